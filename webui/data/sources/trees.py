"""The places that hold data files: a folder or a zip. No name leads out of its place."""

import os
import posixpath
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

from webui.core.problems import error
from webui.data import limits

_UTF8_NAME_FLAG = 0x800  # of a zip's member


class FileTree(ABC):
    """A set of files, each known by its path from the top."""

    title: str

    @abstractmethod
    def names(self) -> list[str]:
        """Returns the name of every file, with / between folders."""

    @abstractmethod
    def size(self, name: str) -> int | None:
        """Returns the file's size in bytes, or None if there is no such file here."""

    @abstractmethod
    def open(self, name: str) -> IO[bytes]: ...

    def resolve(self, beside: str, path: str) -> str | None:
        """Returns the name that `path` has when it is written in the file `beside`, or None if it leads outside."""
        joined = posixpath.join(posixpath.dirname(beside), path.replace("\\", "/"))
        name = posixpath.normpath(joined)
        leads_outside = name.split("/")[0] in ("..", "")
        has_drive_letter = path[1:2] == ":"
        if leads_outside or has_drive_letter or "\0" in name:
            return None
        return name


class Folder(FileTree):
    def __init__(self, root: Path, chosen: str | None = None) -> None:
        """`chosen` is a file that the user named, which may be a link to anywhere."""
        self.title = root.name
        self._root = root.resolve()
        self._chosen = chosen

    def names(self) -> list[str]:
        names = list(islice(self._walk(), limits.MAX_FILES + 1))
        if len(names) > limits.MAX_FILES:
            raise error("too_large.files", file=self.title, limit=limits.MAX_FILES)
        return sorted(names)

    def _walk(self) -> Iterator[str]:
        for folder, subfolders, files in os.walk(self._root):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            for file in files:
                yield Path(folder, file).relative_to(self._root).as_posix()

    def size(self, name: str) -> int | None:
        path = self._root / name
        with suppress(OSError, RuntimeError, UnicodeError):  # a name too long, or a loop of links
            if path.is_file() and (name == self._chosen or path.resolve().is_relative_to(self._root)):
                return path.stat().st_size
        return None

    def open(self, name: str) -> IO[bytes]:
        return (self._root / name).open("rb")

    def resolve(self, beside: str, path: str) -> str | None:
        if Path(path).is_relative_to(self._root):
            return super().resolve("", str(Path(path).relative_to(self._root)))
        return super().resolve(beside, path)


class Zip(FileTree):
    """An archive that is read in place. Nothing is unpacked under a name that the archive chose."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self.title = path.name
        self._archive = archive
        members = [member for member in archive.infolist() if not member.is_dir()]
        if len(members) > limits.MAX_FILES:
            raise error("too_large.files", file=self.title, limit=limits.MAX_FILES)
        unpacked = sum(member.file_size for member in members)
        limits.check_unpacked(self.title, unpacked, path.stat().st_size)
        self._members: dict[str, zipfile.ZipInfo] = {}
        for member, stored_name in zip(members, _member_names(members), strict=True):
            if name := self.resolve("", stored_name):
                self._members[name] = member

    def names(self) -> list[str]:
        return sorted(self._members)

    def size(self, name: str) -> int | None:
        return self._members[name].file_size if name in self._members else None

    def open(self, name: str) -> IO[bytes]:
        try:
            return self._archive.open(self._members[name])
        except (RuntimeError, zipfile.BadZipFile) as cause:  # a password, or a method that Python lacks
            _, _, message = str(cause).rpartition("> ")  # it may begin by printing the ZipInfo object
            raise error("unreadable_data.damaged", file=self.title, cause=message) from cause


def _member_names(members: list[zipfile.ZipInfo]) -> list[str]:
    """Returns the names in their real encoding, which macOS and Chinese Windows don't state."""
    import chardet  # slow to import

    unstated = {each: each.filename.encode("cp437") for each in members if not each.flag_bits & _UTF8_NAME_FLAG}
    evidence = b"\n".join(name for name in unstated.values() if not name.isascii())
    encoding = chardet.detect(evidence, include_encodings=("utf-8", "gb18030"), no_match_encoding=None)["encoding"]
    return [
        unstated[each].decode(encoding or "cp437", "replace") if each in unstated else each.filename for each in members
    ]


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()
