"""Large files, with progress, and from where an earlier try stopped. The hub's own client starts each anew."""

import fcntl
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from huggingface_hub import constants
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import disable_progress_bars

from webui.core.problems import error

Progress = Callable[[int, int], object]  # megabytes done, and in all


@dataclass(frozen=True)
class Remote:
    name: str
    url: str
    size: int | None
    sha256: str | None


class _Counted:
    def __init__(self, file: IO[bytes], note: Callable[[int], object]) -> None:
        self._file, self._note = file, note

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._note(self._file.tell())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def _append(remote: Remote, writer: Any, have: int, headers: dict[str, str]) -> None:
    """Writes all after the first `have` bytes. A CDN serves at most 50 GB at once, so a larger file comes in ranges."""
    if remote.size is None or remote.size <= constants.MAX_HTTP_DOWNLOAD_SIZE:
        http_get(remote.url, writer, resume_size=have, headers=headers, expected_size=remote.size)
        return
    range_bytes = constants.MAX_HTTP_DOWNLOAD_SIZE // 5
    for start in range(have, remote.size, range_bytes):
        end = min(start + range_bytes, remote.size)
        http_get(remote.url, writer, headers=headers | {"Range": f"bytes={start}-{end - 1}"}, expected_size=end - start)


def _one(remote: Remote, target: Path, headers: dict[str, str], note: Callable[[int], object]) -> None:
    partial = target.with_name(f".{target.name}.partial")
    with partial.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # another job may be at the same file
        if target.exists():
            return partial.unlink(missing_ok=True)
        if (have := file.seek(0, 2)) > (remote.size or 0):
            have = file.seek(file.truncate(0))
        with disable_progress_bars():
            _append(remote, _Counted(file, note), have, headers)
        file.seek(0)
        if remote.sha256 and hashlib.file_digest(file, "sha256").hexdigest() != remote.sha256:
            partial.unlink()
            raise error("damaged_file.download", file=remote.name)
        partial.rename(target)


def download(files: list[Remote], folder: Path, headers: dict[str, str], progress: Progress | None) -> None:
    total, before = sum(each.size or 0 for each in files), 0

    def note(written: int) -> None:
        if progress:
            progress((before + written) // 10**6, total // 10**6)

    folder.mkdir(parents=True, exist_ok=True)
    for each in files:
        if not (folder / each.name).exists():
            _one(each, folder / each.name, headers, note)
        before += each.size or 0
