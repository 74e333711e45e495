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


class Tree(ABC):
    title: str

    @abstractmethod
    def names(self) -> list[str]:
        """Every file, with / between folders."""

    @abstractmethod
    def size(self, name: str) -> int | None:
        """None if there is no such file here."""

    @abstractmethod
    def open(self, name: str) -> IO[bytes]: ...

    def resolve(self, beside: str, path: str) -> str | None:
        """The name that `path` has when it is written in the file `beside`, unless it leads outside."""
        name = posixpath.normpath(posixpath.join(posixpath.dirname(beside), path.replace("\\", "/")))
        return None if name.split("/")[0] in ("..", "") or path[1:2] == ":" or "\0" in name else name


class Folder(Tree):
    def __init__(self, root: Path, chosen: str | None = None) -> None:
        """`chosen` is a file that the user named, which may be a link to anywhere."""
        self._root, self._chosen, self.title = root.resolve(), chosen, root.name

    def names(self) -> list[str]:
        def walk() -> Iterator[str]:
            for folder, folders, files in os.walk(self._root):
                folders[:] = [each for each in folders if not each.startswith(".")]
                yield from (Path(folder, file).relative_to(self._root).as_posix() for file in files)

        if len(found := list(islice(walk(), limits.MAX_FILES + 1))) > limits.MAX_FILES:
            raise error("too_large.files", file=self.title, limit=limits.MAX_FILES)
        return sorted(found)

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
            beside, path = "", str(Path(path).relative_to(self._root))
        return super().resolve(beside, path)


class Zip(Tree):
    """Read in place. Nothing is unpacked under a name that the archive chose."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._archive, self.title = archive, path.name
        members = [each for each in archive.infolist() if not each.is_dir()]
        if len(members) > limits.MAX_FILES:
            raise error("too_large.files", file=self.title, limit=limits.MAX_FILES)
        limits.check_unpacked(self.title, sum(each.file_size for each in members), path.stat().st_size)
        self._members = {name: each for each in members if (name := self.resolve("", _member_name(each)))}

    def names(self) -> list[str]:
        return sorted(self._members)

    def size(self, name: str) -> int | None:
        return self._members[name].file_size if name in self._members else None

    def open(self, name: str) -> IO[bytes]:
        try:
            return self._archive.open(self._members[name])
        except (RuntimeError, zipfile.BadZipFile) as cause:  # a password, or a method that Python lacks
            raise error("unreadable_data.damaged", file=self.title, cause=str(cause).rpartition("> ")[2]) from cause


def _member_name(member: zipfile.ZipInfo) -> str:
    """macOS and Chinese Windows don't say which encoding a name has."""
    if not member.flag_bits & 0x800:
        for encoding in ("utf-8", "gbk"):
            with suppress(UnicodeError):
                return member.filename.encode("cp437").decode(encoding)
    return member.filename
