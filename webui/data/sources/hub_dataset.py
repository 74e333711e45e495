"""A dataset on the hub, read with the token, the mirror and the offline choice of the Settings tab.

Files are fetched as they are opened, and a loading script is never run. The list of files is kept for offline use:
from the cached files alone, a split of which half the shards are here would look whole.
"""

from functools import cached_property
from pathlib import Path
from typing import IO

from huggingface_hub import HfApi, hf_hub_download
from pydantic import BaseModel

from webui.core.problems import ProblemError, error
from webui.core.workspace import Workspace, read_json, write_json
from webui.data.sources.trees import FileTree
from webui.system.access import HUB_ERRORS, Access, failure_cause, own_cache

_PROBLEMS = {
    "token": "missing_file.token_data",
    "gated": "missing_file.gated_data",
    "unknown": "missing_file.hub_data",
    "network": "missing_file.unreachable_data",
    "offline": "missing_file.offline_data",
}
_TIMEOUT_SECONDS = 20


class _Listing(BaseModel):
    commit: str | None
    sizes: dict[str, int]


class HubDataset(FileTree):
    def __init__(self, repo: str) -> None:
        self.title = repo
        self._access = Access.of(Workspace())
        self._kept_listing = own_cache() / "datasets" / f"{repo}.json"
        # Why the hub is not asked. While this is set, only the cache serves.
        self._obstacle: str | None = "offline" if self._access.source == "offline" else None

    def _refusal(self, cause: str) -> ProblemError:
        return error(_PROBLEMS[cause], data=self.title)

    def _ask_for_listing(self) -> _Listing:
        """Fetches the list of files, and keeps it for offline use."""
        api = HfApi(endpoint=self._access.mirror, token=self._access.download_token)
        info = api.dataset_info(self.title, files_metadata=True, timeout=_TIMEOUT_SECONDS)
        # A name that `resolve` would change or refuse could lead out of the cache.
        files = [file for file in info.siblings or () if self.resolve("", file.rfilename) == file.rfilename]
        listing = _Listing(commit=info.sha, sizes={file.rfilename: file.size or 0 for file in files})
        self._kept_listing.parent.mkdir(parents=True, exist_ok=True)
        write_json(self._kept_listing, listing.model_dump())
        return listing

    @cached_property
    def _listing(self) -> _Listing:
        """Returns the hub's list of files, or the kept one if the hub is turned off or out of reach."""
        if self._obstacle is None:
            try:
                return self._ask_for_listing()
            except HUB_ERRORS as failure:
                self._obstacle = failure_cause(failure)
        kept = read_json(self._kept_listing)
        if not kept or self._obstacle not in ("offline", "network"):
            raise self._refusal(self._obstacle)
        return _Listing.model_validate(kept)

    def names(self) -> list[str]:
        return sorted(self._listing.sizes)

    def size(self, name: str) -> int | None:
        return self._listing.sizes.get(name)

    def open(self, name: str) -> IO[bytes]:
        commit = self._listing.commit  # may set the obstacle
        try:
            path = hf_hub_download(
                self.title,
                name,
                repo_type="dataset",
                revision=commit,
                endpoint=self._access.mirror,
                token=self._access.download_token,
                local_files_only=self._obstacle is not None,
            )
        except HUB_ERRORS as failure:
            raise self._refusal(self._obstacle or failure_cause(failure)) from failure
        return Path(str(path)).open("rb")
