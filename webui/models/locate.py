"""From what the user typed (a workspace name, a folder or a hub id) to folders on disk."""

import os
import re
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from webui.core.events import Run
from webui.core.fields import is_hub_id
from webui.core.problems import ProblemError, error
from webui.core.workspace import Workspace, read_json
from webui.models import hub
from webui.models.download import Progress
from webui.models.folder import (
    ADAPTER_CONFIG,
    CONFIG,
    GENERATION_CONFIG,
    ONNX,
    Card,
    gguf_in,
    has_processor,
    has_tokenizer,
    is_adapter,
    read_card,
)
from webui.models.shape import stored_bits
from webui.models.tensors import ADAPTER_WEIGHTS, read_header
from webui.system.access import Access
from webui.system.hosting import allowed_folders
from webui.system.keys import Keys


class Source(BaseModel):
    """Everything needed to load a model."""

    base: str  # the whole weights' hub id or absolute path
    weights: Path
    revision: str | None = None
    adapter: Path | None = None
    gguf: Path | None = None  # in `weights`
    quantize: str | None = None  # as it is loaded
    vision: bool = False  # loaded with its vision tower
    trust_remote_code: bool = False

    @property
    def format(self) -> str:
        return "gguf" if self.gguf else "onnx" if (self.weights / ONNX).is_file() else "safetensors"

    @property
    def is_quantised(self) -> bool:
        return bool(self.quantize or stored_bits(self.weights))

    @property
    def folder(self) -> Path:
        """The artefact itself."""
        return self.adapter or self.weights

    @property
    def tokenizer(self) -> Path:
        return self.folder if has_tokenizer(self.folder) else self.weights

    @property
    def processor(self) -> Path:
        return self.folder if has_processor(self.folder) else self.weights

    @property
    def generation_config(self) -> Path:
        own = self.folder / GENERATION_CONFIG
        return own if own.exists() else self.weights / GENERATION_CONFIG


def local_folder(model: str, workspace: Workspace) -> Path | None:
    # os.path.isdir, unlike Path.is_dir, says no to a name that is too long to be a path.
    if "/" not in model and not model.startswith(".") and os.path.isdir(workspace.models / model):  # noqa: PTH112
        return workspace.models / model
    path = os.path.expanduser(model)  # noqa: PTH111 (Path's version raises on an unknown user)
    if path.lower().endswith(".gguf") and os.path.isfile(path):  # noqa: PTH113
        return Path(path).absolute()  # a model in one file. In the hub's cache, it is a link to a nameless one.
    return Path(path).resolve() if model and os.path.isdir(path) else None  # noqa: PTH112


def settled(model: str, workspace: Workspace) -> str:
    """The same model, named so that any process finds it. Refuses what can't be one, without the network."""
    model = model.strip()
    folder = local_folder(model, workspace)
    if folder is None:
        if not is_hub_id(model):
            raise error("model_unavailable.nowhere", model=model[:200])
        return model
    if not (folder / CONFIG).is_file() and not is_adapter(folder) and not gguf_in(folder):
        raise error("missing_file.model", folder=folder, file=CONFIG)
    return folder.name if folder.parent == workspace.models else str(folder)


def cards(workspace: Workspace) -> dict[str, Card]:
    """Of every model in the workspace, newest first."""
    found = {}
    for name in workspace.model_names():
        try:
            found[name] = read_card(workspace.models / name)
        except ProblemError:  # listed all the same: using it says what is wrong
            found[name] = Card()
    return found


def trained_on(adapter: Path) -> str | None:
    return read_card(adapter).base or read_json(adapter / ADAPTER_CONFIG).get("base_model_name_or_path")


def _has_vision(weights: Path, adapter: Path | None = None) -> bool:
    """An adapter that was trained on the language model alone names its layers without the level above."""
    if adapter and (adapter / ADAPTER_WEIGHTS).exists():
        with suppress(ProblemError):  # the check reports it
            if not re.search(
                r"\.(language_model|text_model|vis\w+)\.", " ".join(read_header(adapter / ADAPTER_WEIGHTS))
            ):
                return False
    return has_processor(weights) and "vision_config" in read_json(weights / CONFIG)


def _may_be_on_hub(model: str) -> bool:
    """The hub's oldest models have no owner in their ids, and adapters still name them so."""
    return is_hub_id(model) or bool(re.fullmatch(r"[A-Za-z0-9][\w.-]*", model))


def _named(repo: str, folder: Path) -> Path:
    """A whole model's folder keeps its name, which is its revision."""
    return hub.under_own_name(repo, folder) if is_adapter(folder) else folder


def _download(repo: str, workspace: Workspace, revision: str | None, progress: Progress | None) -> Path:
    if not _may_be_on_hub(repo):
        raise error("model_unavailable.nowhere", model=repo)
    if revision:  # a resumed training names its base's revision, which an adapter's repository does not have
        earlier = on_disk(repo, workspace)
        if earlier and is_adapter(earlier):
            return earlier
    return _named(repo, hub.fetch(repo, revision, Access.of(workspace), progress))


def _base_of(model: str, adapter: Path, workspace: Workspace) -> str:
    """Returns the base that an adapter names. Anyone can upload an adapter, so a hosted page's limits hold here."""
    base = trained_on(adapter) or ""
    folder = local_folder(base, workspace)
    is_from_hub = local_folder(model, workspace) is None
    if folder and is_from_hub and Keys(workspace).are_always_needed:
        allowed = (workspace.models, *allowed_folders())
        if not any(folder.is_relative_to(root) for root in allowed):
            raise error("not_allowed.path", path=base[:200])
    return base


def fetch(
    model: str, run: Run, trust_remote_code: bool, base: str | None = None, revision: str | None = None
) -> Source:
    """`find`, as a phase of a job."""
    run.events.phase("fetching")
    progress = run.events.progress
    return find(model, run.workspace, base, trust_remote_code=trust_remote_code, revision=revision, progress=progress)


def find(
    model: str,
    workspace: Workspace,
    base: str | None = None,
    *,
    trust_remote_code: bool,
    revision: str | None = None,
    progress: Progress | None = None,
) -> Source:
    """Downloads what is missing. `base` replaces the one that an adapter names. `revision` is the whole weights'."""
    folder = local_folder(model, workspace)
    if folder and (file := gguf_in(folder)):
        return Source(base=str(file), weights=file.parent, gguf=file)
    if folder is None:
        folder = _download(model, workspace, revision, progress)
    adapter = None
    if is_adapter(folder):
        adapter = folder
        named = trained_on(adapter) if base else _base_of(model, adapter, workspace)
        model = base or named or ""
        revision = (read_card(adapter).base_revision or revision) if model == named else None
        folder = local_folder(model, workspace)
        if folder is None and not _may_be_on_hub(model):
            raise error("model_unavailable.base", adapter=adapter.name, model=model)
        folder = folder or hub.fetch(model, revision, Access.of(workspace), progress)
        if is_adapter(folder):
            raise error("missing_file.is_adapter", model=model)
    if local_folder(model, workspace):
        model, revision = str(folder), None
    else:
        revision = folder.name
    if not (folder / CONFIG).is_file():
        raise error("missing_file.model", folder=folder, file=CONFIG)
    return Source(
        base=model,
        weights=folder,
        revision=revision,
        adapter=adapter,
        quantize=read_card(adapter).quantize if adapter and not stored_bits(folder) else None,
        vision=_has_vision(folder, adapter),
        trust_remote_code=trust_remote_code,
    )


def find_settings(
    model: str, workspace: Workspace, *, trust_remote_code: bool = False, download: bool = True
) -> Source:
    """Enough of a model to render prompts and to size it. Its weights are not downloaded."""
    access = Access.of(workspace) if download else Access("offline")
    model = settled(model, workspace)
    folder = _settings_folder(model, workspace, None, access)
    adapter = None
    if is_adapter(folder):
        adapter = folder
        model = settled(_base_of(model, adapter, workspace), workspace)
        folder = _settings_folder(model, workspace, read_card(adapter).base_revision, access)
    return Source(
        base=model,
        weights=folder,
        adapter=adapter,
        gguf=gguf_in(folder),
        quantize=read_card(adapter).quantize if adapter else None,
        vision=_has_vision(folder, adapter),
        trust_remote_code=trust_remote_code,
    )


def _settings_folder(model: str, workspace: Workspace, revision: str | None, access: Access) -> Path:
    return on_disk(model, workspace, revision) or _named(model, hub.fetch_settings(model, revision, access))


def settings_folder(model: str, workspace: Workspace) -> Path:
    """Returns the folder with a settled model's or adapter's own config. It downloads all but the weights."""
    return _settings_folder(model, workspace, None, Access.of(workspace))


def known_folder(model: str, workspace: Workspace) -> Path | None:
    """Returns the folder with a model's or adapter's own config and card, if that needs no download."""
    if not is_hub_id(model) or local_folder(model, workspace):
        return local_folder(model, workspace)
    return next(iter(hub.cached_settings(model, None, Access.of(workspace))), None)


def on_disk(model: str, workspace: Workspace, revision: str | None = None) -> Path | None:
    """Returns the folder with a model's or adapter's own weights, if that needs no download."""
    if not is_hub_id(model) or local_folder(model, workspace):
        return local_folder(model, workspace)
    folder = hub.cached(model, revision, Access.of(workspace))
    return folder and _named(model, folder)
