"""Write rows of cells as CSV, Excel, JSON Lines or Parquet, a few at a time. A cell keeps what its format can hold."""

import csv
import datetime
import json
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from webui.data.records import Cell
from webui.data.report.rejects import escape_formula
from webui.data.text import without_surrogates

MAX_SHEET_ROWS = 1_048_575  # below the header
MAX_SHEET_CHARACTERS = 32_767  # in a cell
EMPTY = Cell(None)
_SHEET_DIGITS = 15  # Excel rounds a longer number, such as an id
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", re.ASCII)
_PADDED_NUMBER = re.compile(r"0\d+", re.ASCII)
# XML has no place for these. Excel writes them as _x0001_, and so a text that looks like that needs an escape too.
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_BATCH_ROWS = 4096


@dataclass
class Column:
    """What all the cells of a column are. That decides how each is written."""

    types: set[type] = field(default_factory=set)
    arrow_types: set[Any] = field(default_factory=set)
    are_plain_numbers: bool = True  # those that have no type, so that "12" beside "007" stays text
    has_padded_numbers: bool = False  # as 7 is under Excel's format 000
    longest: int = 0

    def add(self, cell: Cell) -> None:
        self.arrow_types.add(cell.arrow_type)
        value = cell.value
        if value is None:
            return
        self.types.add(str if isinstance(value, int) and abs(value) >= 2**63 else type(value))
        if cell.is_untyped:
            self.are_plain_numbers &= bool(_PLAIN_NUMBER.fullmatch(value)) and _fits_sheet(value)
        self.has_padded_numbers |= bool(_PADDED_NUMBER.fullmatch(cell.shown or ""))
        if isinstance(value, str | dict | list | bytes):
            self.longest = max(self.longest, len(_text(cell)))

    def value(self, cell: Cell) -> Any:
        """Returns the cell for a format that has types, but no number formats."""
        if cell.value is not None and (self.has_padded_numbers or isinstance(cell.value, str)):
            return _text(cell)
        return cell.value


Columns = dict[str, Column]
Rows = Iterable[dict[str, Cell]]


def _fits_sheet(number: object) -> bool:
    return sum(map(str.isdigit, str(number))) <= _SHEET_DIGITS


def _json(value: Any) -> str:
    return without_surrogates(json.dumps(value, ensure_ascii=False, default=_as_json_value))


def _as_json_value(value: Any) -> str:
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


def _text(cell: Cell) -> str:
    if cell.value is None:
        return ""
    if cell.shown is not None:
        return cell.shown
    return _json(cell.value) if isinstance(cell.value, dict | list) else without_surrogates(str(cell.value))


def _write_csv(file: Path, columns: Columns, rows: Rows) -> None:
    with file.open("w", encoding="utf-8-sig", newline="") as opened:  # without the mark, Excel garbles Chinese
        writer = csv.writer(opened)
        writer.writerow(escape_formula(without_surrogates(name)) for name in columns)
        for row in rows:
            writer.writerow(escape_formula(_text(row.get(name, EMPTY))) for name in columns)


def _write_json_lines(file: Path, columns: Columns, rows: Rows) -> None:
    with file.open("w", encoding="utf-8") as opened:
        for row in rows:
            values = {name: column.value(row[name]) for name, column in columns.items() if name in row}
            opened.write(
                _json({name: None if _is_not_finite(value) else value for name, value in values.items()}) + "\n"
            )


def _is_not_finite(value: Any) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def _write_workbook(file: Path, columns: Columns, rows: Rows) -> None:
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"

    def sheet_cell(cell: Cell, column: Column) -> Any:
        value, number_format = _in_sheet(cell, column)
        written = WriteOnlyCell(sheet, value)
        if isinstance(value, str):
            written.data_type = "s"  # or "=1+1" would be a formula
        elif number_format:
            written.number_format = number_format
        return written

    sheet.append([sheet_cell(Cell(name), column) for name, column in columns.items()])
    for row in rows:
        sheet.append([sheet_cell(row.get(name, EMPTY), column) for name, column in columns.items()])
    book.save(file)


def _in_sheet(cell: Cell, column: Column) -> tuple[Any, str | None]:
    """Returns the value and its number format."""
    value = cell.value
    if value is None or _is_not_finite(value):
        return None, None
    if cell.is_untyped and column.are_plain_numbers:
        _, _, decimals = value.partition(".")
        return (float(value), "0." + "0" * len(decimals)) if decimals else (int(value), "0")
    is_number = isinstance(value, float) or (isinstance(value, int | Decimal) and _fits_sheet(value))
    is_local_time = isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None)
    if is_number or is_local_time or cell.shown is not None:
        return value, cell.number_format
    return _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", _text(cell)), None


def _write_parquet(file: Path, columns: Columns, rows: Rows) -> None:
    import pyarrow  # slow to import
    from pyarrow.parquet import ParquetWriter

    by_python_types = {
        frozenset({bool}): pyarrow.bool_(),
        frozenset({int}): pyarrow.int64(),
        frozenset({float}): pyarrow.float64(),
        frozenset({int, float}): pyarrow.float64(),
        frozenset({datetime.datetime}): pyarrow.timestamp("us"),
    }

    def arrow_type(column: Column) -> Any:
        """Returns None for a column that becomes text."""
        if len(column.arrow_types) == 1 and None not in column.arrow_types:
            return next(iter(column.arrow_types))
        return None if column.has_padded_numbers else by_python_types.get(frozenset(column.types))

    def array(cells: list[Cell], own_type: Any) -> Any:
        if own_type is None:
            return pyarrow.array([None if cell.value is None else _text(cell) for cell in cells], pyarrow.string())
        return pyarrow.array([cell.value for cell in cells], own_type)

    types = {name: arrow_type(column) for name, column in columns.items()}
    schema = pyarrow.schema((without_surrogates(name), array([], own).type) for name, own in types.items())
    remaining = iter(rows)
    with ParquetWriter(file, schema) as writer:
        while batch := list(islice(remaining, _BATCH_ROWS)):
            arrays = [array([row.get(name, EMPTY) for row in batch], own) for name, own in types.items()]
            writer.write_batch(pyarrow.record_batch(arrays, schema=schema))


WRITERS: dict[str, Callable[[Path, Columns, Rows], None]] = {
    "csv": _write_csv,
    "xlsx": _write_workbook,
    "jsonl": _write_json_lines,
    "parquet": _write_parquet,
}
