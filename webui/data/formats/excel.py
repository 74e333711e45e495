"""A workbook's sheets as rows of cells, each cell as Excel shows it."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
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

Sheets = dict[str, Callable[[], Iterator[tables.Row]]]  # by name; each call reads the sheet from its top

_FIXED_POINT = re.compile(r"(?P<whole>[#,]*0+)(?:\.(?P<decimals>0+))?(?P<percent>%?)")
_IGNORED_IN_FORMAT = re.compile(r"_.|;.*")  # spacing, and the sections for negative numbers and zero
_PRECISION = 15  # Excel's significant digits
_MAX_DECIMALS = 10
_ROWS_SAMPLED = 12


def shown(value: Any, number_format: str | None) -> str:
    """Returns a cell's value as Excel shows it: 7 under the format 000 is 007, and 1.1 under 0.00 is 1.10."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if not isinstance(value, int | float):
        # Excel writes control characters, and so the CR of a line break, as _x000D_.
        return str(value).replace("_x000D_", "").strip()
    fixed_point = _FIXED_POINT.fullmatch(_IGNORED_IN_FORMAT.sub("", number_format or ""))
    if fixed_point and abs(value) < 10**_PRECISION:
        return _in_fixed_point(value, fixed_point)
    return str(value) if isinstance(value, int) else f"{value:.{_PRECISION}g}"


def _in_fixed_point(value: float, number_format: re.Match[str]) -> str:
    whole = number_format["whole"]
    decimals = len(number_format["decimals"] or "")
    percent_sign = number_format["percent"]

    number = Decimal(f"{value:.{_PRECISION}g}").scaleb(2 if percent_sign else 0)
    last_place = Decimal(1).scaleb(-min(decimals, _MAX_DECIMALS))
    rounded = number.quantize(last_place, ROUND_HALF_UP)

    width = whole.count("0")
    if decimals:
        width += len(".") + decimals
    if value < 0:
        width += len("-")
    grouping = "," if "," in whole else ""
    return f"{rounded:0{width}{grouping}.{decimals}f}{percent_sign}"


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
def open_xlsx(stream: IO[bytes], size: int, file: str) -> Iterator[Sheets]:
    with _failures_as_problems(file):
        archive = zipfile.ZipFile(stream)
        if not is_workbook(archive):
            raise error("unreadable_data.format", file=file, format="zip")
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_unpacked(file, unpacked, size, limits.MAX_WORKBOOK_BYTES)
        with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)) as book:
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            yield {sheet.title: partial(_xlsx_rows, sheet) for sheet in visible}


def _xlsx_rows(sheet: Any) -> Iterator[tables.Row]:
    sheet.reset_dimensions()  # other programs state them wrongly
    width = 0
    for line, row in enumerate(sheet.iter_rows(), 1):
        # A formula that failed (the type "e") is no answer.
        cells = ["" if cell.data_type == "e" else shown(cell.value, cell.number_format) for cell in row]
        width = max(width, len(cells))
        if any(cells):
            padding = [""] * (width - len(cells))
            yield line, cells + padding


@contextmanager
def open_xls(stream: IO[bytes], size: int, file: str) -> Iterator[Sheets]:
    with _failures_as_problems(file):
        limits.check_unpacked(file, size, size, limits.MAX_WORKBOOK_BYTES)
        book = xlrd.open_workbook(file_contents=stream.read(), formatting_info=True, logfile=StringIO())
        visible = [sheet for sheet in book.sheets() if not sheet.visibility]  # xlrd's 0 means visible
        yield {sheet.name: partial(_xls_rows, book, sheet) for sheet in visible}


def _xls_rows(book: Any, sheet: Any) -> Iterator[tables.Row]:
    for line, row in enumerate(sheet.get_rows(), 1):
        cells = [_xls_cell(book, cell) for cell in row]
        if any(cells):
            yield line, cells


def _xls_cell(book: Any, cell: Any) -> str:
    if cell.ctype == xlrd.XL_CELL_DATE:
        return shown(xlrd.xldate_as_datetime(cell.value, book.datemode), None)
    value = cell.value
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        value = bool(value)
    elif cell.ctype == xlrd.XL_CELL_ERROR:
        value = None
    style = book.xf_list[cell.xf_index]
    number_format = book.format_map.get(style.format_key)
    return shown(value, number_format.format_str if number_format else None)


def choose_sheet(sheets: Sheets, wanted: str | None, file: str) -> str:
    """Returns the sheet that was named, else the only one with a known header, else the only one with a table."""
    if wanted in sheets:
        return wanted
    heads = {name: list(islice(read_rows(), _ROWS_SAMPLED)) for name, read_rows in sheets.items()}
    filled = [name for name, head in heads.items() if head]
    if not filled:
        raise error("no_rows.empty", file=file)
    with_header = [name for name in filled if tables.has_known_header(heads[name])]
    with_table = [name for name in filled if len(tables.wide_rows(heads[name])) > 1]
    likely = with_header or with_table or filled
    if wanted is None and len(likely) == 1:
        return likely[0]
    raise error("ambiguous_part.ask", file=file, parts=filled)
