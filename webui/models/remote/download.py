"""Download large files with progress, resuming where an earlier try stopped. The hub's own client starts each anew."""

import fcntl
import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from huggingface_hub import constants
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import disable_progress_bars

from webui.core.problems import error

Progress = Callable[[int, int], object]  # megabytes done, and in all
_FileProgress = Callable[[int], object]  # bytes of one file that are on disk
_MEGABYTE = 10**6
_RANGES_PER_LARGEST_RESPONSE = 5


@dataclass(frozen=True)
class RemoteFile:
    """A file to download."""

    name: str
    url: str
    size: int | None
    sha256: str | None


class _ReportingFile:
    """Wraps a file, and reports its position after each write."""

    def __init__(self, file: IO[bytes], report: _FileProgress) -> None:
        self._file = file
        self._report = report

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._report(self._file.tell())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def _append(remote: RemoteFile, writer: Any, offset: int, headers: dict[str, str]) -> None:
    """Writes the bytes from `offset` on. A CDN serves at most 50 GB at once, so a larger file comes in ranges."""
    if remote.size is None or remote.size <= constants.MAX_HTTP_DOWNLOAD_SIZE:
        http_get(remote.url, writer, resume_size=offset, headers=headers, expected_size=remote.size)
        return
    range_bytes = constants.MAX_HTTP_DOWNLOAD_SIZE // _RANGES_PER_LARGEST_RESPONSE
    for start in range(offset, remote.size, range_bytes):
        end = min(start + range_bytes, remote.size)
        http_get(remote.url, writer, headers=headers | {"Range": f"bytes={start}-{end - 1}"}, expected_size=end - start)


def _download_file(remote: RemoteFile, target: Path, headers: dict[str, str], report: _FileProgress) -> None:
    partial = target.with_name(f".{target.name}.partial")
    with partial.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # another job may be downloading the same file
        if target.exists():  # and has finished it by now
            partial.unlink(missing_ok=True)
            return
        offset = file.seek(0, os.SEEK_END)
        can_resume = offset <= (remote.size or 0)
        if not can_resume:
            file.truncate(0)
            offset = file.seek(0)
        with disable_progress_bars():
            _append(remote, _ReportingFile(file, report), offset, headers)
        file.seek(0)
        if remote.sha256 and hashlib.file_digest(file, "sha256").hexdigest() != remote.sha256:
            partial.unlink()
            raise error("damaged_file.download", file=remote.name)
        partial.rename(target)


def download(files: list[RemoteFile], folder: Path, headers: dict[str, str], progress: Progress | None) -> None:
    """Downloads those of the files that the folder lacks. Each gets its name only once it is whole."""
    total_bytes = sum(remote.size or 0 for remote in files)
    finished_bytes = 0

    def report(file_bytes: int) -> None:
        if progress:
            progress((finished_bytes + file_bytes) // _MEGABYTE, total_bytes // _MEGABYTE)

    folder.mkdir(parents=True, exist_ok=True)
    for remote in files:
        target = folder / remote.name
        if not target.exists():
            _download_file(remote, target, headers, report)
        finished_bytes += remote.size or 0
