"""A workbook's sheets as rows of cells."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from io import StringIO
from itertools import islice
from typing import IO, Any, NamedTuple

import xlrd
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

from webui.core.problems import ProblemError, error
from webui.data import limits
from webui.data.formats import tables
from webui.data.formats.excel_cells import Shown, shown
from webui.data.records import CellText
from webui.data.report.notes import Notes
from webui.data.sources.trees import is_workbook
from webui.data.text import BLOCK_BYTES

_ROWS_SAMPLED = 12
_MAX_MERGED_WIDTH = 256  # a title may be merged across all 16,384 columns
_CELL_START = b"<c "
# openpyxl's streaming reader gives neither of these. Text can't hold a "<", so the tags can be sought as bytes.
_MERGED = re.compile(rb"""mergeCell\s[^>]*?ref=["']([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})["']""")
_UNSAVED_FORMULA = re.compile(
    rb'<c r="([A-Z]{1,3}\d{1,7})"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
_LONGEST_TAG_BYTES = 2**14  # a formula has at most 8,192 characters


class _Merge(NamedTuple):
    """A merged range. Its lines count from 1, and its columns from 0."""

    first_line: int
    last_line: int
    columns: range


class Sheet(NamedTuple):
    cells: Callable[[], Iterator[list[Shown]]]  # each call reads every line from the top
    merges: Callable[[Notes], list[_Merge]]  # slow: they stand after the cells

    def head(self) -> list[tables.Row]:
        rows = enumerate(self._texts("", Notes()), 1)
        return list(islice(((line, cells) for line, cells in rows if any(cells)), _ROWS_SAMPLED))

    def rows(self, file: str, notes: Notes, keeps_table: bool) -> Iterator[tables.Row]:
        """Yields the rows, with a merged cell's text in every cell that it covers."""
        merges = self.merges(notes)
        for line, cells in enumerate(_with_merges_filled(self._texts(file, notes, keeps_table), merges), 1):
            if any(cell and not isinstance(cell, tables.Merged) for cell in cells):
                yield line, cells
            elif keeps_table:
                has_unshown = any(isinstance(cell, CellText) and cell.cell.value is not None for cell in cells)
                yield (line, cells) if has_unshown else tables.blank_row(line)

    def _texts(self, file: str, notes: Notes, keeps_table: bool = False) -> Iterator[list[str]]:
        width = 0
        for line, cells in enumerate(self.cells(), 1):
            for cell in cells:
                if not cell.is_exact:
                    notes.add("ui.data.regional", file, line, cell.text)
            width = max(width, len(cells))
            padding = [""] * (width - len(cells))
            yield [cell.remembering() if keeps_table else cell.text for cell in cells] + padding


def _with_merges_filled(rows: Iterable[list[str]], merges: list[_Merge]) -> Iterator[list[str]]:
    by_first_line = defaultdict(list)
    for merge in merges:
        by_first_line[merge.first_line].append(merge)
    texts: dict[_Merge, str] = {}  # of the ranges that reach the current line
    for line, cells in enumerate(rows, 1):
        texts = {merge: text for merge, text in texts.items() if merge.last_line >= line}
        for merge in by_first_line.pop(line, ()):
            if merge.columns.start < len(cells):
                texts[merge] = cells[merge.columns.start]
                cells += [""] * (min(merge.columns.stop, _MAX_MERGED_WIDTH) - len(cells))
        for merge, text in texts.items():
            for column in range(merge.columns.start, min(merge.columns.stop, len(cells))):
                if line > merge.first_line:
                    cells[column] = tables.covering(tables.FromAbove, text)
                if column > merge.columns.start:
                    cells[column] = tables.covering(tables.FromLeft, text)
        yield cells


@contextmanager
def _failures_as_problems(file: str) -> Iterator[None]:
    """Catches every exception, because both libraries meet a damaged file with whichever comes first."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ProblemError:
        raise
    except Exception as cause:
        raise error("unreadable_data.workbook", file=file, cause=str(cause)[:200] or type(cause).__name__) from cause


@contextmanager
def open_xlsx(stream: IO[bytes], size: int, file: str) -> Iterator[dict[str, Sheet]]:
    with _failures_as_problems(file):
        archive = zipfile.ZipFile(stream)
        if not is_workbook(archive):
            raise error("unreadable_data.format", file=file, format="zip")
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_unpacked(file, unpacked, size, limits.MAX_WORKBOOK_BYTES)
        reader = ExcelReader(stream, read_only=True, data_only=True, keep_links=False)
        reader.read()
        members = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
        with closing(reader.wb) as book:
            yield {
                sheet.title: Sheet(partial(_xlsx_cells, sheet), partial(_scan, archive, members[sheet.title], file))
                for sheet in book.worksheets
                if sheet.sheet_state == "visible"
            }


def _xlsx_cells(sheet: Any) -> Iterator[list[Shown]]:
    sheet.reset_dimensions()  # other programs state them wrongly
    for row in sheet.iter_rows():
        yield [_xlsx_cell(cell) for cell in row]


def _xlsx_cell(cell: Any) -> Shown:
    if cell.value is None or cell.data_type == "e":  # a formula that failed is no answer
        return Shown("", value=cell.value)
    return shown(cell.value, cell.number_format, cell.style_array.numFmtId)


def _scan(archive: zipfile.ZipFile, member: str, file: str, notes: Notes) -> list[_Merge]:
    """Returns a sheet's merged ranges, and notes the formulas that were never calculated."""
    merges = []
    with archive.open(member) as xml:
        for piece in _whole_tags(xml):
            for merged in _MERGED.findall(piece):
                first_column, first_line, last_column, last_line = range_boundaries(merged.decode())
                merges.append(_Merge(first_line, last_line, range(first_column - 1, last_column)))
            for place in _UNSAVED_FORMULA.findall(piece):
                line, _ = coordinate_to_tuple(place.decode())
                notes.add("unused_data.formulas", file, line, place.decode())
    return merges


def _whole_tags(xml: IO[bytes]) -> Iterator[bytes]:
    """Yields the bytes in pieces that end between two cells, or else between two tags."""
    pending = b""
    while block := xml.read(BLOCK_BYTES):
        pending += block
        tail = max(0, len(pending) - _LONGEST_TAG_BYTES)
        end = pending.rfind(_CELL_START, tail)
        if end == -1:
            end = max(tail, pending.rfind(b"<", tail))
        yield pending[:end]
        pending = pending[end:]
    yield pending


@contextmanager
def open_xls(stream: IO[bytes], size: int, file: str) -> Iterator[dict[str, Sheet]]:
    with _failures_as_problems(file):
        limits.check_unpacked(file, size, size, limits.MAX_WORKBOOK_BYTES)
        book = xlrd.open_workbook(file_contents=stream.read(), formatting_info=True, logfile=StringIO())
        yield {
            sheet.name: Sheet(partial(_xls_cells, book, sheet), partial(_xls_merges, sheet))
            for sheet in book.sheets()
            if not sheet.visibility  # xlrd's 0 means visible
        }


def _xls_cells(book: Any, sheet: Any) -> Iterator[list[Shown]]:
    for row in sheet.get_rows():
        yield [_xls_cell(book, cell) for cell in row]


def _xls_cell(book: Any, cell: Any) -> Shown:
    value = cell.value
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        value = bool(value)
    elif cell.ctype == xlrd.XL_CELL_ERROR:
        return Shown("", value=xlrd.error_text_from_code.get(value))
    elif cell.ctype == xlrd.XL_CELL_DATE and book.datemode:  # the days count from 1904
        value = xlrd.xldate_as_datetime(value, book.datemode)
    format_id = book.xf_list[cell.xf_index].format_key
    number_format = book.format_map.get(format_id)
    found = shown(value, number_format.format_str if number_format else None, format_id)
    if cell.ctype == xlrd.XL_CELL_DATE:
        return found._replace(value=xlrd.xldate_as_datetime(cell.value, book.datemode))
    is_whole = cell.ctype == xlrd.XL_CELL_NUMBER and value.is_integer()
    return found._replace(value=int(value)) if is_whole else found


def _xls_merges(sheet: Any, _: Notes) -> list[_Merge]:
    return [_Merge(top + 1, bottom, range(left, right)) for top, bottom, left, right in sheet.merged_cells]


def choose_sheet(sheets: dict[str, Sheet], wanted: str | None, file: str, notes: Notes) -> str:
    """Returns the sheet that was named, or else the only one with a table. The others are then noted."""
    if wanted in sheets:
        return wanted
    heads = {name: sheet.head() for name, sheet in sheets.items()}
    filled = [name for name, head in heads.items() if head]
    if not filled:
        raise error("no_rows.empty", file=file)
    with_table = [
        name for name in filled if tables.has_known_header(heads[name]) or len(tables.wide_rows(heads[name])) > 1
    ]
    likely = with_table or filled
    if wanted is not None or len(likely) > 1:
        raise error("ambiguous_part.sheets", file=file, parts=filled)
    [chosen] = likely
    if others := [name for name in filled if name != chosen]:
        notes.add("unused_data.sheets", file, 1, ", ".join(others))
    return chosen
