"""A file as a stream of records. The format is told by content, never by the name."""

import gzip
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

from webui.core.problems import error
from webui.data import limits
from webui.data.formats import json_rows, prose, tables
from webui.data.options import DataOptions
from webui.data.records import Record
from webui.data.text import BLOCK_BYTES, Text, lines

ZIP, _GZIP, _PARQUET, _OLD_EXCEL = b"PK\x03\x04", b"\x1f\x8b", b"PAR1", b"\xd0\xcf\x11\xe0"
_DOCUMENTS = {b"%PDF-": "PDF", b"ARROW1": "Arrow", b"Rar!\x1a": "RAR", b"7z\xbc\xaf": "7z", b"\x80\x04\x95": "pickle"}
_LINES_SAMPLED = 2000


@dataclass
class Found:
    """What reading a file showed about it."""

    encoding: str | None = None
    sheet: str | None = None


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.NameToInfo


def read_records(stream: IO[bytes], size: int, file: str, options: DataOptions, found: Found) -> Iterator[Record]:
    try:
        if _begins(stream, _GZIP):
            yield from _from_gzip(stream, size, file, options, found)
        else:
            yield from _from_plain(stream, size, file, options, found)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as cause:
        raise error("unreadable_data.damaged", file=file, cause=cause) from cause


def _begins(stream: IO[bytes], magic: bytes | tuple[bytes, ...]) -> bool:
    head = stream.read(8)
    stream.seek(0)
    return head.startswith(magic)


def _from_gzip(stream: IO[bytes], size: int, file: str, options: DataOptions, found: Found) -> Iterator[Record]:
    with gzip.GzipFile(fileobj=stream) as unpacked:

        def blocks() -> Iterator[bytes]:
            while block := unpacked.read(BLOCK_BYTES):
                limits.check_unpacked(file, unpacked.tell(), size)
                yield block

        # Unpacking is far quicker than parsing, so a file that packs beyond belief is refused before any row.
        for _ in islice(blocks(), 80):
            pass
        unpacked.seek(0)
        if not unpacked.peek(8).startswith((ZIP, _PARQUET, _OLD_EXCEL)):
            yield from _from_text(blocks(), file, options, found)
            return
        with tempfile.TemporaryFile() as copy:  # these formats are read from their end
            copy.writelines(blocks())
            copy.seek(0)
            yield from _from_plain(copy, unpacked.tell(), file, options, found)


def _from_plain(stream: IO[bytes], size: int, file: str, options: DataOptions, found: Found) -> Iterator[Record]:
    for magic, kind in _DOCUMENTS.items():
        if _begins(stream, magic):
            raise error("unreadable_data.format", file=file, format=kind)
    if not _begins(stream, (ZIP, _PARQUET, _OLD_EXCEL)):
        yield from _from_text(iter(lambda: stream.read(BLOCK_BYTES), b""), file, options, found)
    elif isinstance(stream, zipfile.ZipExtFile):  # each seek would unpack it from its start
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            yield from _from_plain(copy, size, file, options, found)
    elif _begins(stream, _PARQUET):
        from webui.data.formats import parquet  # these two are slow to import

        yield from parquet.read(stream, file)
    else:
        from webui.data.formats import excel

        with (excel.sheets if _begins(stream, ZIP) else excel.old_sheets)(stream, size, file) as sheets:
            found.sheet = excel.choose(sheets, options.data_part, file)
            yield from tables.records(sheets[found.sheet](), file)


def _from_text(blocks: Iterator[bytes], file: str, options: DataOptions, found: Found) -> Iterator[Record]:
    text = Text(blocks, file, options.encoding)
    rest = iter(text)
    head = "".join(islice(rest, 2))
    pieces = chain([head], rest)
    if json_rows.is_json(head):
        records = json_rows.read(pieces, file)
    else:
        sample = [line + "\n" for line in head.split("\n", _LINES_SAMPLED)[:_LINES_SAMPLED]]
        separator = tables.find_separator(sample, file, insist=bool(options.prompt_column or options.answer_column))
        if separator is None or (options.raw_text and not tables.is_named(sample, separator)):
            records = prose.read(lines(pieces, file))
        else:
            records = tables.records(tables.cells(lines(pieces, file), separator), file)
    for record in records:
        found.encoding = text.encoding
        yield record
