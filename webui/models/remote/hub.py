"""Download a model or an adapter from the hub, from a mirror that serves less than the hub does, or from ModelScope."""

import contextlib
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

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
from webui.models.folder import (
    ADAPTER_CONFIG,
    CARD,
    CONFIG,
    GENERATION_CONFIG,
    PROCESSOR_FILES,
    REFERENCE,
    TOKENIZER_FILES,
    has_tokenizer,
    is_adapter,
)
from webui.models.remote import modelscope
from webui.models.remote.download import Progress, RemoteFile, download
from webui.models.stored.tensors import ADAPTER_WEIGHTS, INDEX, weight_files
from webui.system.access import HUB_ERRORS, Access, failure_cause, own_cache

# No pickles. Python files are only copied here: they run only if the user trusts the model's code.
_SETTINGS_PATTERNS = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken", "*.py", "LICENSE*"]
# What to ask for, one by one, where a mirror serves no file listing.
_SETTINGS_FILES = (GENERATION_CONFIG, *TOKENIZER_FILES, *PROCESSOR_FILES, INDEX, CARD, REFERENCE)
_CONFIGS = (CONFIG, ADAPTER_CONFIG)  # of a whole model, and of an adapter
# After these problems, a whole copy in the cache is used instead.
_FALL_BACK_TO_CACHE = ("model_unavailable.network", "model_unavailable.offline", "model_unavailable.token")
_REACH_ATTEMPTS = 2
_DEFAULT_ACCESS = Access()


def _has_config(folder: Path) -> bool:
    return any((folder / name).exists() for name in _CONFIGS)


def _missing_weights(folder: Path) -> list[str]:
    names = [ADAPTER_WEIGHTS] if is_adapter(folder) else weight_files(folder)
    return [name for name in names if not (folder / name).exists()]


def _cached_snapshot(repo: str, revision: str | None) -> Path | None:
    for name in _CONFIGS:
        config = try_to_load_from_cache(repo, name, revision=revision)
        if isinstance(config, str):  # other values mean that the file is not cached, or known not to exist
            return Path(config).parent
    return None


def cached_settings(repo: str, revision: str | None, access: Access) -> list[Path]:
    """Returns the cached folders that hold the repository's config, with that of the source in use first.

    The hub and ModelScope may each have left one. A revision belongs to only one of them.
    """
    folders = [_cached_snapshot(repo, revision), modelscope.folder_of(repo, revision)]
    if access.source == "modelscope":
        folders.reverse()
    return [folder for folder in folders if folder and _has_config(folder)]


def cached(repo: str, revision: str | None = None, access: Access = _DEFAULT_ACCESS) -> Path | None:
    """Returns the model's folder in the cache, if all its weights are there."""
    for folder in cached_settings(repo, revision, access):
        if _missing_weights(folder):
            continue
        if is_adapter(folder) or has_tokenizer(folder):  # an adapter may use its base's tokenizer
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
    if revision:
        return revision.startswith(modelscope.PREFIX)
    return access.source == "modelscope"


def fetch(
    repo: str, revision: str | None = None, access: Access = _DEFAULT_ACCESS, progress: Progress | None = None
) -> Path:
    """Downloads what is missing of a model or an adapter, and returns its folder, whose name is the revision.

    If the hub can't be used, a whole copy in the cache is returned instead.
    """
    cached_folder = cached(repo, revision, access)
    if cached_folder and revision:
        return cached_folder
    try:
        with _online(repo, access):
            folder = fetch_settings(repo, revision, access)
            if _is_on_modelscope(folder.name, access):
                _fetch_modelscope_weights(repo, folder, access, progress)
            else:
                _fetch_hub_weights(repo, folder, access, progress)
            return folder
    except ProblemError as failure:
        if cached_folder and failure.problem.key in _FALL_BACK_TO_CACHE:
            return cached_folder
        raise


def _fetch_modelscope_weights(repo: str, folder: Path, access: Access, progress: Progress | None) -> None:
    revision = folder.name
    wanted = _missing_weights(folder)
    modelscope.fetch(repo, revision, lambda name: name in wanted, progress)
    for name in wanted:
        if not (folder / name).exists():
            raise _not_loadable(repo, revision, access, name)


def _fetch_hub_weights(repo: str, folder: Path, access: Access, progress: Progress | None) -> None:
    revision = folder.name
    remotes = []
    for name in _missing_weights(folder):
        url = hf_hub_url(repo, name, revision=revision, endpoint=access.mirror)
        try:
            metadata = get_hf_file_metadata(url, token=access.download_token, endpoint=access.mirror)
        except EntryNotFoundError as cause:
            raise _not_loadable(repo, revision, access, name) from cause
        has_xet = metadata.xet_file_data is not None and not constants.HF_HUB_DISABLE_XET and not access.mirror
        if has_xet and (metadata.size or 0) > constants.MAX_HTTP_DOWNLOAD_SIZE:
            # The hub promises a file this large only over Xet, which its own client speaks.
            hf_hub_download(repo, name, revision=revision, token=access.download_token)
        etag_is_sha256 = re.fullmatch(r"[0-9a-f]{64}", metadata.etag or "")
        remotes.append(RemoteFile(name, url, metadata.size, metadata.etag if etag_is_sha256 else None))
    download(remotes, folder, build_hf_headers(token=access.download_token), progress)


def fetch_settings(repo: str, revision: str | None = None, access: Access = _DEFAULT_ACCESS) -> Path:
    """Downloads the config and the tokenizer, without the weights, and returns their folder."""
    if access.source == "offline":
        cached_folders = cached_settings(repo, revision, access)
        if cached_folders:
            return cached_folders[0]
    with _online(repo, access), disable_progress_bars():
        if _is_on_modelscope(revision, access):
            return _fetch_modelscope_settings(repo, revision, access)
        if _is_in_reach(repo, access):
            return _fetch_hub_settings(repo, revision, access)
        cached_folders = cached_settings(repo, revision, access)
        if not cached_folders:
            raise error("model_unavailable.network", model=repo)
        return cached_folders[0]


def _is_settings_file(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in _SETTINGS_PATTERNS)


def _fetch_modelscope_settings(repo: str, revision: str | None, access: Access) -> Path:
    folder = modelscope.fetch(repo, revision, _is_settings_file, progress=None)
    if not _has_config(folder):
        raise _not_loadable(repo, revision, access)
    return folder


def _fetch_hub_settings(repo: str, revision: str | None, access: Access) -> Path:
    folder = _fetch_config(repo, revision, access)
    with contextlib.suppress(HfHubHTTPError, EntryNotFoundError):  # some mirrors serve no file listing
        snapshot_download(
            repo,
            revision=folder.name,
            allow_patterns=_SETTINGS_PATTERNS,
            ignore_patterns=["*/*"],
            endpoint=access.mirror,
            token=access.download_token,
        )
        if has_tokenizer(folder):
            return folder
    for name in _SETTINGS_FILES:
        with contextlib.suppress(EntryNotFoundError):
            hf_hub_download(repo, name, revision=revision, endpoint=access.mirror, token=access.download_token)
    return folder


def _fetch_config(repo: str, revision: str | None, access: Access) -> Path:
    """Downloads a model's config, or else an adapter's, and returns the folder that it is in."""
    refusal = None
    for name in _CONFIGS:
        try:
            config = hf_hub_download(repo, name, revision=revision, endpoint=access.mirror, token=access.download_token)
        except RemoteEntryNotFoundError:
            continue
        except LocalEntryNotFoundError as failure:
            cause = failure.__cause__
            if not isinstance(cause, HfHubHTTPError) or cause.response.status_code not in (403, 404):
                raise
            refusal = failure  # some mirrors answer so for a file that the repository lacks
        else:
            return Path(str(config)).parent
    raise refusal or _not_loadable(repo, revision, access)


def _file_names(repo: str, revision: str | None, access: Access) -> list[str]:
    try:
        if _is_on_modelscope(revision, access):
            return [file["Path"] for file in modelscope.listing(repo, revision)]
        info = HfApi(endpoint=access.mirror, token=access.download_token).model_info(repo, revision=revision)
    except HUB_ERRORS:  # some mirrors serve no file listing
        return []
    return [file.rfilename for file in info.siblings or ()]


def _not_loadable(repo: str, revision: str | None, access: Access, weights: str | None = None) -> ProblemError:
    """Says what is wrong with a repository that lacks this file of weights, or that lacks any config."""
    gguf_files = [name for name in _file_names(repo, revision, access) if name.lower().endswith(".gguf")]
    if gguf_files:
        return error("model_unavailable.gguf", model=repo, files=gguf_files)
    if weights:
        return error("model_unavailable.weights", model=repo, file=weights)
    return error("model_unavailable.no_config", model=repo)


def _is_in_reach(repo: str, access: Access) -> bool:
    """Tells whether the hub answers at all. Where it is blocked, its client would retry for minutes."""
    url = hf_hub_url(repo, CONFIG, endpoint=access.mirror)
    for _ in range(_REACH_ATTEMPTS):
        with contextlib.suppress(httpx2.TransportError, ConnectionError):
            get_session().head(url, timeout=constants.HF_HUB_ETAG_TIMEOUT, follow_redirects=False)
            return True
    return False


@contextlib.contextmanager
def _online(repo: str, access: Access) -> Iterator[None]:
    """Guards a block that needs the network: it is refused when offline, and the hub's errors become problems."""
    if access.source == "offline":
        raise error("model_unavailable.offline", model=repo)
    try:
        yield
    except HUB_ERRORS as failure:
        raise error(f"model_unavailable.{failure_cause(failure)}", model=repo) from failure
