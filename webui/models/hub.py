"""Download a model or an adapter from the hub, from a mirror that serves less than the hub does, or from ModelScope."""

import contextlib
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import (
    HfApi,
    constants,
    get_hf_file_metadata,
    get_session,
    hf_hub_download,
    hf_hub_url,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError
from huggingface_hub.utils import build_hf_headers, disable_progress_bars

from webui.core.problems import ProblemError, error
from webui.models import modelscope
from webui.models.download import Progress, Remote, download
from webui.models.folder import (
    ADAPTER_CONFIG,
    CARD,
    CONFIG,
    GENERATION_CONFIG,
    PROCESSOR_FILES,
    TOKENIZER_FILES,
    has_tokenizer,
    is_adapter,
)
from webui.models.tensors import ADAPTER_WEIGHTS, INDEX, weight_files
from webui.system.access import HUB_ERRORS, Access, failure_cause, own_cache

# No pickles. Python files are only copied here; they run only with the user's say.
_SETTINGS = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken", "*.py", "LICENSE*"]
_BY_NAME = (GENERATION_CONFIG, *TOKENIZER_FILES, *PROCESSOR_FILES, INDEX, CARD, "tuneproof-reference.json")
_CONFIGS = (CONFIG, ADAPTER_CONFIG)  # of a whole model, and of an adapter
_CACHE_SERVES = ("model_unavailable.network", "model_unavailable.offline", "model_unavailable.token")
_DEFAULT = Access()


def _has_config(folder: Path) -> bool:
    return any((folder / name).exists() for name in _CONFIGS)


def _weight_files(folder: Path) -> list[str]:
    return [ADAPTER_WEIGHTS] if is_adapter(folder) else weight_files(folder)


def cached_settings(repo: str, revision: str | None, access: Access) -> list[Path]:
    """From either source, the one in use first. A revision belongs to one of them."""
    configs = (try_to_load_from_cache(repo, name, revision=revision) for name in _CONFIGS)
    snapshot = next((Path(config).parent for config in configs if isinstance(config, str)), None)
    found = [snapshot, modelscope.folder_of(repo, revision)]
    ordered = found[::-1] if access.source == "modelscope" else found
    return [folder for folder in ordered if folder and _has_config(folder)]


def cached(repo: str, revision: str | None = None, access: Access = _DEFAULT) -> Path | None:
    """The model's folder in the cache, if all its weights are there."""
    for folder in cached_settings(repo, revision, access):
        has_weights = all((folder / name).exists() for name in _weight_files(folder))
        if has_weights and (is_adapter(folder) or has_tokenizer(folder)):  # an adapter may use its base's tokenizer
            return folder
    return None


def under_own_name(repo: str, folder: Path) -> Path:
    """Returns a link to a cached folder, named after its repository: an adapter goes by its folder's name."""
    link = own_cache() / "adapters" / folder.name / repo
    link.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        link.symlink_to(os.path.relpath(folder.resolve(), link.parent.resolve()))
    return link


def _is_on_modelscope(revision: str | None, access: Access) -> bool:
    return revision.startswith(modelscope.PREFIX) if revision else access.source == "modelscope"


def fetch(repo: str, revision: str | None = None, access: Access = _DEFAULT, progress: Progress | None = None) -> Path:
    """Its folder's name is the revision. With no network, a whole copy in the cache serves."""
    have = cached(repo, revision, access)
    if have and revision:
        return have
    try:
        with _worded(repo, access):
            folder = fetch_settings(repo, revision, access)
            _fetch_weights(repo, folder, access, progress)
            return folder
    except ProblemError as failure:
        if have and failure.problem.key in _CACHE_SERVES:
            return have
        raise


def _fetch_weights(repo: str, folder: Path, access: Access, progress: Progress | None) -> None:
    revision = folder.name
    missing = [name for name in _weight_files(folder) if not (folder / name).exists()]
    if _is_on_modelscope(revision, access):
        modelscope.fetch(repo, revision, missing.__contains__, progress)
        if absent := [name for name in missing if not (folder / name).exists()]:
            raise _not_loadable(repo, revision, access, absent[0])
        return
    remotes = []
    for name in missing:
        url = hf_hub_url(repo, name, revision=revision, endpoint=access.mirror)
        try:
            found = get_hf_file_metadata(url, token=access.token, endpoint=access.mirror)
        except EntryNotFoundError as cause:
            raise _not_loadable(repo, revision, access, name) from cause
        has_xet = found.xet_file_data is not None and not constants.HF_HUB_DISABLE_XET and not access.mirror
        if has_xet and (found.size or 0) > constants.MAX_HTTP_DOWNLOAD_SIZE:
            # The hub promises a file this large only over Xet, which its own client speaks.
            hf_hub_download(repo, name, revision=revision, token=access.token)
        sha256 = found.etag if re.fullmatch(r"[0-9a-f]{64}", found.etag or "") else None
        remotes.append(Remote(name, url, found.size, sha256))
    download(remotes, folder, build_hf_headers(token=access.token), progress)


def fetch_settings(repo: str, revision: str | None = None, access: Access = _DEFAULT) -> Path:
    """The config and the tokenizer, without the weights."""
    if access.source == "offline" and (have := cached_settings(repo, revision, access)):
        return have[0]
    with _worded(repo, access), disable_progress_bars():
        if _is_on_modelscope(revision, access):
            folder = modelscope.fetch(repo, revision, lambda name: any(fnmatch(name, each) for each in _SETTINGS), None)
            if not _has_config(folder):
                raise _not_loadable(repo, revision, access)
            return folder
        if not _is_in_reach(repo, access):
            if have := cached_settings(repo, revision, access):
                return have[0]
            raise error("model_unavailable.network", model=repo)
        folder = _fetch_config(repo, revision, access)
        asking: dict[str, Any] = {"revision": folder.name, "endpoint": access.mirror, "token": access.token}
        with contextlib.suppress(HfHubHTTPError, EntryNotFoundError):  # some mirrors serve no file listing
            snapshot_download(repo, allow_patterns=_SETTINGS, ignore_patterns=["*/*"], **asking)
            if has_tokenizer(folder):
                return folder
        for name in _BY_NAME:
            with contextlib.suppress(EntryNotFoundError):
                hf_hub_download(repo, name, revision=revision, endpoint=access.mirror, token=access.token)
        return folder


def _fetch_config(repo: str, revision: str | None, access: Access) -> Path:
    """Downloads a model's config, or else an adapter's, and returns the folder that it is in."""
    forbidden = None
    for name in _CONFIGS:
        try:
            config = hf_hub_download(repo, name, revision=revision, endpoint=access.mirror, token=access.token)
        except RemoteEntryNotFoundError:
            continue
        except LocalEntryNotFoundError as failure:
            cause = failure.__cause__
            if not isinstance(cause, HfHubHTTPError) or cause.response.status_code not in (403, 404):
                raise
            forbidden = failure  # some mirrors answer so for a file that the repository lacks
        else:
            return Path(str(config)).parent
    raise forbidden or _not_loadable(repo, revision, access)


def _not_loadable(repo: str, revision: str | None, access: Access, weights: str | None = None) -> ProblemError:
    """Says what is wrong with a repository that lacks this file of weights, or that lacks any config."""
    names: list[str] = []
    with contextlib.suppress(*HUB_ERRORS):  # some mirrors serve no file listing
        if _is_on_modelscope(revision, access):
            names = [file["Path"] for file in modelscope.listing(repo, revision)]
        else:
            info = HfApi(endpoint=access.mirror, token=access.token).model_info(repo, revision=revision)
            names = [file.rfilename for file in info.siblings or ()]
    if gguf_files := [name for name in names if name.lower().endswith(".gguf")]:
        return error("model_unavailable.gguf", model=repo, files=gguf_files)
    if weights:
        return error("model_unavailable.weights", model=repo, file=weights)
    return error("model_unavailable.no_config", model=repo)


def _is_in_reach(repo: str, access: Access) -> bool:
    """Where the hub is blocked, its client would try for minutes before it said so."""
    url = hf_hub_url(repo, CONFIG, endpoint=access.mirror)
    for _ in range(2):
        with contextlib.suppress(httpx2.TransportError, ConnectionError):
            get_session().head(url, timeout=constants.HF_HUB_ETAG_TIMEOUT, follow_redirects=False)
            return True
    return False


@contextlib.contextmanager
def _worded(repo: str, access: Access) -> Iterator[None]:
    if access.source == "offline":
        raise error("model_unavailable.offline", model=repo)
    try:
        yield
    except HUB_ERRORS as failure:
        raise error(f"model_unavailable.{failure_cause(failure)}", model=repo) from failure
