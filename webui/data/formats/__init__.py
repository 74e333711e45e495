"""A file as a stream of records. The format is told by content. Only a table of one column needs its name for that."""

import gzip
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO

from webui.core.problems import error
from webui.data import limits, transcripts
from webui.data.formats import json_rows, prose, separated, tables
from webui.data.formats.found import Found
from webui.data.options import DataOptions
from webui.data.records import Record
from webui.data.text import BLOCK_BYTES, DecodedText, lines

# The bytes with which each format begins.
ZIP = b"PK\x03\x04"  # an .xlsx file is one
_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_RANDOM_ACCESS = (ZIP, _PARQUET, _OLD_EXCEL)  # these can't be read from front to back
_UNSUPPORTED = {b"%PDF-": "PDF", b"ARROW1": "Arrow", b"Rar!\x1a": "RAR", b"7z\xbc\xaf": "7z", b"\x80\x04\x95": "pickle"}
_MAGIC_BYTES = 8

_GZIP_BYTES_TRIED = 16 * limits.MEGABYTE  # of the packed file. More are, while they unpack as a bomb does.
_LINES_SAMPLED = 2000
_CHARACTERS_SAMPLED = 100_000
_TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")


def read_records(stream: IO[bytes], size: int, file: str, options: DataOptions, found: Found) -> Iterator[Record]:
    """Yields the records of a file of `size` bytes, and notes its encoding or sheet in `found`."""
    try:
        if _begins(stream, _GZIP):
            yield from _from_gzip(stream, size, file, options, found)
        else:
            yield from _from_plain(stream, size, file, options, found)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as cause:
        raise error("unreadable_data.damaged", file=file, cause=cause) from cause


def _begins(stream: IO[bytes], magic: bytes | tuple[bytes, ...]) -> bool:
    head = stream.read(_MAGIC_BYTES)
    stream.seek(0)
    return head.startswith(magic)


def _from_gzip(stream: IO[bytes], size: int, file: str, options: DataOptions, found: Found) -> Iterator[Record]:
    with gzip.GzipFile(fileobj=stream) as unpacked:

        def blocks() -> Iterator[bytes]:
            while block := unpacked.read(BLOCK_BYTES):
                limits.check_unpacked(file, unpacked.tell(), size)
                yield block

        # Unpacking is far quicker than parsing, so a decompression bomb is refused before any row.
        for _ in blocks():
            if stream.tell() > _GZIP_BYTES_TRIED and unpacked.tell() <= limits.plausible_size(stream.tell()):
                break
        unpacked.seek(0)
        if not unpacked.peek(_MAGIC_BYTES).startswith(_RANDOM_ACCESS):
            yield from _from_text(blocks(), file, options, found)
            return
        with tempfile.TemporaryFile() as copy:
            copy.writelines(blocks())
            copy.seek(0)
            yield from _from_plain(copy, unpacked.tell(), file, options, found)


def _from_plain(stream: IO[bytes], size: int, file: str, options: DataOptions, found: Found) -> Iterator[Record]:
    for magic, name in _UNSUPPORTED.items():
        if _begins(stream, magic):
            raise error("unreadable_data.format", file=file, format=name)
    if not _begins(stream, _RANDOM_ACCESS):
        blocks = iter(lambda: stream.read(BLOCK_BYTES), b"")
        yield from _from_text(blocks, file, options, found)
    elif isinstance(stream, zipfile.ZipExtFile):  # each seek would unpack it from its start
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            yield from _from_plain(copy, size, file, options, found)
    elif _begins(stream, _PARQUET):
        from webui.data.formats import parquet  # slow to import

        yield from parquet.read(stream, file, options.keeps_table)
    else:
        yield from _from_workbook(stream, size, file, options, found)


def _from_workbook(stream: IO[bytes], size: int, file: str, options: DataOptions, found: Found) -> Iterator[Record]:
    from webui.data.formats import excel  # slow to import

    open_workbook = excel.open_xlsx if _begins(stream, ZIP) else excel.open_xls
    with open_workbook(stream, size, file) as sheets:
        chosen = excel.choose_sheet(sheets, options.data_part, file, found.notes)
        found.sheets.append(chosen)
        rows = sheets[chosen].rows(file, found.notes, options.keeps_table)
        yield from tables.records(rows, file, options, found.notes)


def _from_text(blocks: Iterator[bytes], file: str, options: DataOptions, found: Found) -> Iterator[Record]:
    text = DecodedText(blocks, file, options.encoding)
    rest = iter(text)
    head = "".join(islice(rest, 2))
    pieces = chain([head], rest)
    if json_rows.is_json(head):
        records = json_rows.read(pieces, file)
    elif transcripts.is_transcript(head[:_CHARACTERS_SAMPLED]) and not (options.raw_text or options.names_columns):
        records = prose.read_transcripts(lines(pieces, file))
    elif separator := _table_separator(head, file, options):
        rows = separated.rows(lines(pieces, file), separator, options.keeps_table)
        records = tables.records(rows, file, options, found.notes)
    elif options.takes_prompts and not prose.has_paragraphs(head):
        records = prose.read_lines(lines(pieces, file))
    else:
        records = prose.read(lines(pieces, file))
    for record in records:
        found.encoding = text.encoding  # it may be detected only late in the file
        yield record


def _table_separator(head: str, file: str, options: DataOptions) -> str | None:
    """Returns what separates the cells of a text that begins with `head`, or None if it is to be read as prose."""
    first_lines = head.split("\n", _LINES_SAMPLED)[:_LINES_SAMPLED]
    sample = [line + "\n" for line in first_lines]
    separator = separated.find_separator(sample, must_be_table=options.names_columns or options.header is not None)
    is_named_as_table = file.lower().endswith(_TABLE_SUFFIXES)
    is_likely_prose = options.raw_text or (options.takes_prompts and not is_named_as_table)
    if separator and is_likely_prose and not (options.names_columns or separated.may_have_header(sample, separator)):
        separator = None
    return separator or (separated.ONE_COLUMN if is_named_as_table else None)
