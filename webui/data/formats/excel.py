"""A workbook's sheets as rows of cells, each cell as Excel shows it."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from decimal import ROUND_HALF_UP, Decimal
from functools import partial
from io import StringIO
from itertools import islice
from typing import IO, Any

import openpyxl
import xlrd

from webui.core.problems import ProblemError, error
from webui.data import limits
from webui.data.formats import is_workbook, tables

Sheets = dict[str, Callable[[], Iterator[tables.Row]]]
_DIGITS = re.compile(r"(?P<whole>[#,]*0+)(?:\.(?P<decimals>0+))?(?P<percent>%?)")


def shown(value: Any, number_format: str | None) -> str:
    """7 under the format 000 is 007, and 1.1 under 0.00 is 1.10."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if not isinstance(value, int | float):
        # Excel writes control characters, and so the CR of a line break, as _x000D_.
        return "" if value is None else str(value).replace("_x000D_", "").strip()
    digits = _DIGITS.fullmatch(re.sub(r"_.|;.*", "", number_format or ""))
    if digits is None or not abs(value) < 1e15:
        return str(value) if isinstance(value, int) else f"{value:.15g}"
    places = len(digits["decimals"] or "")
    exact = Decimal(f"{value:.15g}").scaleb(2 * len(digits["percent"]))
    rounded = exact.quantize(Decimal(1).scaleb(-min(places, 10)), ROUND_HALF_UP)
    width = digits["whole"].count("0") + places + bool(places) + (value < 0)
    return f"{rounded:0{width}{',' * (',' in digits['whole'])}.{places}f}{digits['percent']}"


def _rows(grid: Iterable[Iterable[str]]) -> Iterator[tables.Row]:
    for line, cells in enumerate(grid, 1):
        if any(row := list(cells)):
            yield line, row


@contextmanager
def _worded(file: str) -> Iterator[None]:
    """Both libraries meet a damaged file with whatever exception comes first."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ProblemError:
        raise
    except Exception as cause:
        raise error("unreadable_data.workbook", file=file, cause=str(cause)[:200] or type(cause).__name__) from cause


@contextmanager
def sheets(stream: IO[bytes], size: int, file: str) -> Iterator[Sheets]:
    def grid(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # other programs state them wrongly
        width = 0
        for row in sheet.iter_rows():
            # A formula that failed is no answer.
            cells = ["" if cell.data_type == "e" else shown(cell.value, cell.number_format) for cell in row]
            width = max(width, len(cells))
            yield cells + [""] * (width - len(cells))

    with _worded(file):
        archive = zipfile.ZipFile(stream)
        if not is_workbook(archive):
            raise error("unreadable_data.format", file=file, format="zip")
        unpacked = sum(each.file_size for each in archive.infolist())
        limits.check_unpacked(file, unpacked, size, limits.MAX_WORKBOOK_BYTES)
        with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)) as book:
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            yield {sheet.title: partial(lambda sheet: _rows(grid(sheet)), sheet) for sheet in visible}


@contextmanager
def old_sheets(stream: IO[bytes], size: int, file: str) -> Iterator[Sheets]:
    def text(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return shown(xlrd.xldate_as_datetime(cell.value, book.datemode), None)
        value = {xlrd.XL_CELL_BOOLEAN: bool(cell.value), xlrd.XL_CELL_ERROR: None}.get(cell.ctype, cell.value)
        known = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        return shown(value, known and known.format_str)

    with _worded(file):
        limits.check_unpacked(file, size, size, limits.MAX_WORKBOOK_BYTES)
        book = xlrd.open_workbook(file_contents=stream.read(), formatting_info=True, logfile=StringIO())
        yield {
            sheet.name: partial(lambda sheet: _rows(map(text, row) for row in sheet.get_rows()), sheet)
            for sheet in book.sheets()
            if not sheet.visibility
        }


def choose(found: Sheets, wish: str | None, file: str) -> str:
    """The sheet that was named, else the only one with a known header, else the only one with a table."""
    if wish in found:
        return wish
    heads = {name: list(islice(rows(), 12)) for name, rows in found.items()}
    used = [name for name, rows in heads.items() if rows]
    named = [name for name in used if tables.has_known_header(heads[name])]
    wide = [name for name in used if sum(isinstance(row, list) and len(row) > 1 for _, row in heads[name]) > 1]
    if not used:
        raise error("no_rows.empty", file=file)
    if wish is None and len(likely := named or wide or used) == 1:
        return likely[0]
    raise error("ambiguous_part.ask", file=file, parts=used)
