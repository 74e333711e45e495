"""Download a model from the hub, from a mirror that serves less than the hub does, or from ModelScope."""

import contextlib
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import httpx
import httpx2
from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    get_session,
    hf_hub_download,
    hf_hub_url,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, HfHubHTTPError, RepositoryNotFoundError
from huggingface_hub.utils import build_hf_headers, disable_progress_bars

from webui.models import modelscope
from webui.models.access import Access
from webui.models.download import Progress, Remote, download
from webui.models.folder import CONFIG, GENERATION_CONFIG, PROCESSOR_FILES, TOKENIZER_FILES, has_tokenizer
from webui.models.tensors import INDEX, weight_files
from webui.problems import ProblemError, error

# No pickles. Python files are only copied here; they run only with the user's say.
_SETTINGS = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken", "*.py", "LICENSE*"]
_BY_NAME = (GENERATION_CONFIG, *TOKENIZER_FILES, *PROCESSOR_FILES, INDEX)
_DEFAULT = Access()


def _cached_settings(repo: str, revision: str | None, access: Access) -> list[Path]:
    """From either source, the one in use first. A revision belongs to one of them."""
    config = try_to_load_from_cache(repo, CONFIG, revision=revision)
    found = [Path(config).parent if isinstance(config, str) else None, modelscope.folder_of(repo, revision)]
    ordered = found[::-1] if access.source == "modelscope" else found
    return [each for each in ordered if each and (each / CONFIG).exists()]


def cached(repo: str, revision: str | None = None, access: Access = _DEFAULT) -> Path | None:
    """The model's folder in the cache, if all its weights are there."""
    for folder in _cached_settings(repo, revision, access):
        if has_tokenizer(folder) and all((folder / name).exists() for name in weight_files(folder)):
            return folder
    return None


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
            if _is_on_modelscope(folder.name, access):
                return modelscope.fetch(repo, folder.name, weight_files(folder).__contains__, progress)
            missing = [name for name in weight_files(folder) if not (folder / name).exists()]
            files = [_remote(repo, folder.name, name, access) for name in missing]
            download(files, folder, build_hf_headers(token=access.token), progress)
            return folder
    except ProblemError as failure:
        if have and failure.problem.key in ("model_unavailable.network", "model_unavailable.offline"):
            return have
        raise


def fetch_settings(repo: str, revision: str | None = None, access: Access = _DEFAULT) -> Path:
    """The config and the tokenizer, without the weights."""
    if access.source == "offline" and (have := _cached_settings(repo, revision, access)):
        return have[0]
    with _worded(repo, access), disable_progress_bars():
        if _is_on_modelscope(revision, access):
            return modelscope.fetch(repo, revision, lambda name: any(fnmatch(name, each) for each in _SETTINGS), None)
        if not _is_in_reach(repo, access):
            if have := _cached_settings(repo, revision, access):
                return have[0]
            raise error("model_unavailable.network", model=repo)
        asking: dict[str, Any] = {"revision": revision, "endpoint": access.mirror, "token": access.token}
        folder = Path(str(hf_hub_download(repo, CONFIG, **asking))).parent
        asking["revision"] = folder.name
        with contextlib.suppress(HfHubHTTPError, EntryNotFoundError):  # some mirrors serve no file listing
            snapshot_download(repo, allow_patterns=_SETTINGS, ignore_patterns=["*/*"], **asking)
            if has_tokenizer(folder):
                return folder
        for name in _BY_NAME:
            with contextlib.suppress(EntryNotFoundError):
                hf_hub_download(repo, name, revision=revision, endpoint=access.mirror, token=access.token)
        return folder


def _is_in_reach(repo: str, access: Access) -> bool:
    """Where the hub is blocked, its client would try for minutes before it said so."""
    url = hf_hub_url(repo, CONFIG, endpoint=access.mirror)
    for _ in range(2):
        with contextlib.suppress(httpx2.TransportError, ConnectionError):
            get_session().head(url, timeout=constants.HF_HUB_ETAG_TIMEOUT, follow_redirects=False)
            return True
    return False


def _remote(repo: str, commit: str, name: str, access: Access) -> Remote:
    url = hf_hub_url(repo, name, revision=commit, endpoint=access.mirror)
    try:
        found = get_hf_file_metadata(url, token=access.token, endpoint=access.mirror)
    except EntryNotFoundError as cause:
        raise error("model_unavailable.weights", model=repo, file=name) from cause
    return Remote(name, url, found.size, found.etag if re.fullmatch(r"[0-9a-f]{64}", found.etag or "") else None)


@contextlib.contextmanager
def _worded(repo: str, access: Access) -> Iterator[None]:
    if access.source == "offline":
        raise error("model_unavailable.offline", model=repo)
    try:
        yield
    except GatedRepoError as cause:
        raise error("model_unavailable.gated", model=repo) from cause
    except RepositoryNotFoundError as cause:
        raise error("model_unavailable.unknown", model=repo) from cause
    except (HfHubHTTPError, EntryNotFoundError, httpx.HTTPError, httpx2.HTTPError) as cause:
        raise error("model_unavailable.network", model=repo) from cause
