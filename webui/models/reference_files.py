"""Where references are kept. They quote the user's rows, so they stay in the workspace when a model is copied."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from webui.core.problems import ProblemError
from webui.core.workspace import Workspace, write_text
from webui.models.folder import CARD, REFERENCE, read_card
from webui.models.provenance.identity import weights_identity

_NAME_CHARACTERS = 32


def keep(text: str, folder: Path, workspace: Workspace) -> None:
    """Stores a reference under its digest, and names it on the card in `folder`. Models may share one."""
    name = hashlib.sha256(text.encode()).hexdigest()[:_NAME_CHARACTERS]
    read_card(folder).model_copy(update={"reference": name}).save(folder)
    workspace.references.mkdir(exist_ok=True)
    write_text(workspace.references / f"{name}.json", text)


def find(model: Path, workspace: Workspace) -> Path | None:
    """Returns the file with the reference of a model's folder or a GGUF file.

    One that lies in the folder, as in a download from the hub, comes first. Weights that were copied without their card
    get that of the workspace's model with the same identity.
    """
    folder = model.parent if model.is_file() else model
    if (folder / REFERENCE).exists():
        return folder / REFERENCE
    if (folder / CARD).exists():
        return _named_by(folder, workspace)
    identity = weights_identity(model)
    twins = (workspace.models / name for name in workspace.model_names())
    return next((_named_by(twin, workspace) for twin in twins if weights_identity(twin) == identity), None)


def _named_by(folder: Path, workspace: Workspace) -> Path | None:
    file = workspace.references / f"{read_card(folder).reference}.json"
    return file if file.parent == workspace.references and file.is_file() else None


def copy(folder: Path, source: Workspace, target: Workspace) -> None:
    """Gives another workspace the reference that a model's card names."""
    if file := _named_by(folder, source):
        target.references.mkdir(exist_ok=True)
        write_text(target.references / file.name, file.read_text("utf-8"))


def delete_unused(workspace: Workspace) -> None:
    """Deletes the references that no model names, be it complete or still being written."""
    files = set(workspace.references.glob("*.json"))  # first: a card names its reference before that is written
    with suppress(ProblemError):  # a card that can't be read may name any of them
        for file in files - set(_used(workspace)):
            file.unlink(missing_ok=True)


def _used(workspace: Workspace) -> Iterator[Path | None]:
    for _ in range(2):  # a draft may be renamed into place during the first round
        for folder in workspace.models.iterdir():
            yield _named_by(folder, workspace)
