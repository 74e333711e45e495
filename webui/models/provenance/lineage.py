"""What each model in the workspace was made from."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from webui.core.fields import is_hub_id
from webui.core.workspace import Workspace
from webui.data.conversation import Conversation
from webui.data.dataset import BEGINNING_ROWS, read_beginning
from webui.data.options import DataOptions
from webui.data.snapshot import job_rows
from webui.models.folder import Card, is_adapter, read_card
from webui.models.locate import on_disk
from webui.models.provenance.origins import find_parent


def parents(card: Card) -> list[str]:
    """Returns the models that this one was made from, with the nearest first and the base last."""
    names = [card.exported_from, card.adapter, *card.combined, card.started_from, card.base]
    return [name for name in names if name]


def parent_folders(folder: Path, card: Card, workspace: Workspace) -> list[Path | None]:
    """Returns where each of the card's parents is now, with None for one that is not here."""
    return [find_parent(name, folder, card, workspace) for name in parents(card)]


def base_on_disk(folder: Path, workspace: Workspace) -> Path | None:
    """Returns the weights of the base on a model's card, if they are here."""
    card = read_card(folder)
    if card.base is None:
        return None
    if is_hub_id(card.base):
        return on_disk(card.base, workspace, card.base_revision)
    return find_parent(card.base, folder, card, workspace)


def merged_adapter(folder: Path, workspace: Workspace) -> Path | None:
    """Returns the one adapter that went into a merged model or an export, if it is here."""
    card = read_card(folder)
    if card.adapter:
        return find_parent(card.adapter, folder, card, workspace)
    if card.combined or not card.exported_from:
        return None
    # An export's card keeps the identities that its merged model named, so that model need not be here.
    for name in (card.exported_from, *card.parent_weights):
        parent = find_parent(name, folder, card, workspace)
        if parent and is_adapter(parent):
            return parent
    return None


def ancestry(folder: Path, workspace: Workspace) -> list[Path]:
    """Returns the folder, and then the jobs' results that led to it, as far as they are still on disk."""
    chain = [folder]
    while True:
        card = read_card(chain[-1])
        names = parents(card)
        if not names:
            return chain
        parent = find_parent(names[0], chain[-1], card, workspace)
        if parent is None or parent in chain or not read_card(parent).job:
            return chain
        chain.append(parent)


def training_folders(folder: Path, workspace: Workspace) -> list[Path]:
    """Returns the job folders of the trainings that went into a model, the last first."""
    # The card of a folder elsewhere names a job of another workspace.
    own_ancestors = [ancestor for ancestor in ancestry(folder, workspace) if ancestor.is_relative_to(workspace.root)]
    jobs = (read_card(ancestor).job for ancestor in own_ancestors)
    return [workspace.jobs / job for job in jobs if job and job.startswith("train-")]


def training_folder(folder: Path, workspace: Workspace) -> Path | None:
    """Returns the job folder of the last training that went into a model."""
    return next(iter(training_folders(folder, workspace)), None)


def text_rows(folder: Path, workspace: Workspace, data: str | None, system: str | None = None) -> list[Conversation]:
    """Returns the first rows of `data`, or else of the model's training data. Rows with images are left out."""
    rows: Iterable[Conversation] = ()
    if data:
        rows = read_beginning(DataOptions(data=data, system=system)).rows
    elif job := training_folder(folder, workspace):
        rows = islice(job_rows(job), BEGINNING_ROWS)
    return [row for row in rows if not row.images]


def disk_bytes(folder: Path) -> int:
    total = 0
    for directory, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # a checkpoint that was just rotated out
                total += Path(directory, name).lstat().st_size
    return total
