"""From what the user typed (a workspace name, a folder or a hub id) to folders on disk."""

import os
import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from webui.core.events import Run
from webui.core.fields import is_hub_id
from webui.core.problems import ProblemError, error
from webui.core.workspace import Workspace, read_json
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
    require_loadable,
    weights_beside,
)
from webui.models.provenance.identity import weights_identity
from webui.models.provenance.origins import as_of_now, local_base, model_identity
from webui.models.remote import downloads, hub
from webui.models.remote.download import Progress
from webui.models.size.shape import stored_bits, takes_nf4
from webui.models.stored.tensors import ADAPTER_WEIGHTS, read_header
from webui.system.access import Access
from webui.system.hosting import allowed_folders
from webui.system.keys import Keys

_MAX_QUOTED_CHARACTERS = 200
# A level in the names of a multimodal model's layers, which the language model alone does not have.
_MULTIMODAL_LEVEL = re.compile(r"\.(language_model|text_model|vis\w+)\.")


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
        if self.gguf:
            return "gguf"
        if (self.weights / ONNX).is_file():
            return "onnx"
        return "safetensors"

    @property
    def quantize_option(self) -> Literal["nf4"] | None:
        """What `--quantize` calls it."""
        return "nf4" if self.quantize else None

    @property
    def is_quantized(self) -> bool:
        return bool(self.quantize or stored_bits(self.weights))

    @property
    def folder(self) -> Path:
        """The adapter's folder, or else the whole model's."""
        return self.adapter or self.weights

    @property
    def base_identity(self) -> dict[str, str]:
        """The entry for a card's `parent_weights`. A base from the hub has its revision for that."""
        return {} if self.revision else {self.base: weights_identity(self.weights)}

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


def own_files(folder: Path) -> Source:
    """Describes what lies in a folder. An adapter's base is not looked for, so the result can't be loaded."""
    return Source(base=str(folder), weights=folder, gguf=gguf_in(folder))


def local_folder(model: str, workspace: Workspace) -> Path | None:
    """Returns the folder or the GGUF file that a workspace name or a path means, or None if there is none."""
    # os.path.isdir, unlike Path.is_dir, says no to a name that is too long to be a path.
    is_plain_name = "/" not in model and not model.startswith(".")
    if is_plain_name and os.path.isdir(workspace.models / model):  # noqa: PTH112
        return workspace.models / model
    path = os.path.expanduser(model)  # noqa: PTH111 (Path's version raises on an unknown user)
    if path.lower().endswith(".gguf") and os.path.isfile(path):  # noqa: PTH113
        return Path(path).absolute()  # not resolved: in the hub's cache, it is a link to a file named by its digest
    if model and os.path.isdir(path):  # noqa: PTH112
        return Path(path).resolve()
    return None


def canonical_name(model: str, workspace: Workspace) -> str:
    """Returns a name for the model that any process finds: a workspace name, an absolute path or a hub id.

    Refuses what can't be a model, without using the network.
    """
    model = model.strip()
    folder = local_folder(model, workspace)
    if folder is None:
        if not is_hub_id(model):
            raise error("model_unavailable.nowhere", model=model[:_MAX_QUOTED_CHARACTERS])
        return model
    if not (folder / CONFIG).is_file() and not is_adapter(folder) and not gguf_in(folder):
        raise error("missing_file.model", folder=folder, file=CONFIG)
    return folder.name if folder.parent == workspace.models else str(folder)


def stored_cards(workspace: Workspace) -> dict[str, Card]:
    """Returns the card of every model in the workspace, newest first. A pass on it may be of other files."""
    cards_by_name = {}
    for name in workspace.model_names():
        try:
            cards_by_name[name] = read_card(workspace.models / name)
        except ProblemError:  # listed all the same: using it says what is wrong
            cards_by_name[name] = Card()
    return cards_by_name


def cards(workspace: Workspace) -> dict[str, Card]:
    """Returns them with only the verdicts that still hold."""
    stored = stored_cards(workspace).items()
    return {name: as_of_now(card, workspace.models / name, workspace) for name, card in stored}


def identity_of(model: str, workspace: Workspace) -> str | None:
    """Returns the identity of the files that a name or a path means now. A model from the hub has none."""
    folder = local_folder(model, workspace)
    return model_identity(folder, workspace) if folder else None


def trained_on(adapter: Path) -> str | None:
    """Returns the base that an adapter names."""
    return read_card(adapter).base or read_json(adapter / ADAPTER_CONFIG).get("base_model_name_or_path")


def _is_text_only(adapter: Path) -> bool:
    """Tells whether an adapter's layer names show that it was trained on the language model alone."""
    if not (adapter / ADAPTER_WEIGHTS).exists():
        return False
    try:
        tensors = read_header(adapter / ADAPTER_WEIGHTS)
    except ProblemError:  # the check of its files reports the damage
        return False
    return not any(_MULTIMODAL_LEVEL.search(name) for name in tensors)


def _has_vision(weights: Path, adapter: Path | None) -> bool:
    if adapter and _is_text_only(adapter):
        return False
    return has_processor(weights) and "vision_config" in read_json(weights / CONFIG)


def _may_be_on_hub(model: str) -> bool:
    # The hub's oldest models have no owner in their ids, and adapters still name them so.
    return is_hub_id(model) or bool(re.fullmatch(r"[A-Za-z0-9][\w.-]*", model))


def _usable_path(repo: str, cached_folder: Path) -> Path:
    """Returns a link with its repository's name for an adapter. A whole model's folder is named for its revision."""
    return hub.under_own_name(repo, cached_folder) if is_adapter(cached_folder) else cached_folder


def _download(repo: str, workspace: Workspace, revision: str | None, progress: Progress | None) -> Path:
    if not _may_be_on_hub(repo):
        raise error("model_unavailable.nowhere", model=repo)
    if revision:  # a resumed training names its base's revision, which an adapter's repository does not have
        earlier = on_disk(repo, workspace)
        if earlier and is_adapter(earlier):
            return earlier
    return _usable_path(repo, downloads.fetch(repo, revision, workspace, progress))


def _base_of(model: str, adapter: Path, workspace: Workspace) -> str:
    """Returns the base that an adapter was trained on, and raises if that has been replaced."""
    require_loadable(adapter)
    base = trained_on(adapter)
    if not base:
        raise error("model_unavailable.no_base", adapter=adapter.name)
    if local_folder(model, workspace):
        return str(local_base(adapter, workspace) or base)
    # Anyone can upload an adapter to the hub, so a hosted page's limits hold for the base that it names.
    folder = local_folder(base, workspace)
    if folder and Keys(workspace).are_always_needed:
        allowed = (workspace.models, *allowed_folders())
        if not any(folder.is_relative_to(root) for root in allowed):
            raise error("not_allowed.path", path=base[:_MAX_QUOTED_CHARACTERS])
    return base


def _base_folder(
    base: str, adapter: Path, workspace: Workspace, revision: str | None, progress: Progress | None
) -> Path:
    """Returns the folder of an adapter's base, which is downloaded if it is not local."""
    folder = local_folder(base, workspace)
    if folder is None:
        if not _may_be_on_hub(base):
            raise error("model_unavailable.base", adapter=adapter.name, model=base)
        folder = downloads.fetch(base, revision, workspace, progress)
    if is_adapter(folder):
        raise error("missing_file.is_adapter", model=base)
    return folder


def fetch(
    model: str, run: Run, trust_remote_code: bool, base: str | None = None, revision: str | None = None
) -> Source:
    """Runs `find` as a phase of a job."""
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
    """Returns where a model's files are, after downloading what is missing.

    `base` replaces the base that an adapter names. `revision` is that of the whole weights, never an adapter's.
    """
    folder = local_folder(model, workspace)
    if folder is None:
        folder = _download(model, workspace, revision, progress)
    elif gguf := gguf_in(folder):
        return Source(base=str(gguf), weights=gguf.parent, gguf=gguf)
    if not is_adapter(folder):
        return _source(model, folder, None, workspace, trust_remote_code)

    adapter = folder
    require_loadable(adapter)
    if files := weights_beside(adapter):
        raise error("weights_mismatch.beside_adapter", adapter=adapter.name, files=files)
    if base:
        is_own_base = base == trained_on(adapter)
    else:
        base = _base_of(model, adapter, workspace)
        is_own_base = True
    base_revision = None
    if is_own_base:
        base_revision = read_card(adapter).base_revision or revision
    weights = _base_folder(base, adapter, workspace, base_revision, progress)
    return _source(base, weights, adapter, workspace, trust_remote_code)


def _source(name: str, weights: Path, adapter: Path | None, workspace: Workspace, trust_remote_code: bool) -> Source:
    """Describes whole weights that were asked for by this name, with the adapter that goes on them."""
    is_local = local_folder(name, workspace) is not None
    if not (weights / CONFIG).is_file():
        raise error("missing_file.model", folder=weights, file=CONFIG)
    quantize = None
    if adapter and takes_nf4(weights):
        quantize = read_card(adapter).quantize
    return Source(
        base=str(weights) if is_local else name,
        weights=weights,
        revision=None if is_local else weights.name,
        adapter=adapter,
        quantize=quantize,
        vision=_has_vision(weights, adapter),
        trust_remote_code=trust_remote_code,
    )


def find_settings(
    model: str, workspace: Workspace, *, trust_remote_code: bool = False, download: bool = True
) -> Source:
    """Returns enough of a model to render prompts and to size it. Its weights are not downloaded."""
    access = Access.of(workspace) if download else Access("offline")
    model = canonical_name(model, workspace)
    folder = _settings_folder(model, workspace, None, access)
    adapter = None
    if is_adapter(folder):
        adapter = folder
        model = canonical_name(_base_of(model, adapter, workspace), workspace)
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
    if folder := on_disk(model, workspace, revision):
        return folder
    return _usable_path(model, hub.fetch_settings(model, revision, access))


def settings_folder(model: str, workspace: Workspace) -> Path:
    """Returns the folder with a settled model's or adapter's own config. It downloads all but the weights."""
    return _settings_folder(model, workspace, None, Access.of(workspace))


def known_folder(model: str, workspace: Workspace) -> Path | None:
    """Returns the folder with a model's or adapter's own config and card, if that needs no download."""
    folder = local_folder(model, workspace)
    if folder or not is_hub_id(model):
        return folder
    cached_folders = hub.cached_settings(model, None, Access.of(workspace))
    return cached_folders[0] if cached_folders else None


def on_disk(model: str, workspace: Workspace, revision: str | None = None) -> Path | None:
    """Returns the folder with a model's or adapter's own weights, if that needs no download."""
    folder = local_folder(model, workspace)
    if folder or not is_hub_id(model):
        return folder
    cached_folder = hub.cached(model, revision, Access.of(workspace))
    return _usable_path(model, cached_folder) if cached_folder else None
