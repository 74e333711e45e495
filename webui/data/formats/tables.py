"""Rows of cells, from a sheet or from separated text, as records under their header."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice, zip_longest
from typing import NamedTuple

from webui.core.problems import error
from webui.data.columns import folded
from webui.data.formats import headers
from webui.data.options import ColumnOptions, DataOptions
from webui.data.records import BadRow, Cell, CellText, Record, beginning
from webui.data.report.notes import Notes

Row = tuple[int, list[str] | Record]  # its line, and its cells or why it has none
_Sample = list[tuple[int, list[str]]]

ROWS_SAMPLED = 200
_HEADER_WITHIN_ROWS = 10  # a title or notes may stand above it


class Merged(CellText):
    """The text of a merged cell, in one of the other cells that it covers."""


class FromAbove(Merged):
    pass


class FromLeft(Merged):
    pass


class _Header(NamedTuple):
    first_line: int  # whatever stands above it is a title
    last_line: int  # the data starts after it
    names: list[str]


def blank_row(line: int) -> Row:
    return line, Record(line, BadRow("blank"), " ", cells={})


def _is_blank(row: Row) -> bool:
    _, cells = row
    return isinstance(cells, Record) and cells.cells == {}


def _without_blank_ends(rows: Iterator[Row]) -> Iterator[Row]:
    blank_lines = range(0)
    for row in dropwhile(_is_blank, rows):
        line, _ = row
        if _is_blank(row):
            blank_lines = range(blank_lines.start if blank_lines else line, line + 1)
            continue
        yield from map(blank_row, blank_lines)
        blank_lines = range(0)
        yield row


def records(rows: Iterator[Row], file: str, options: DataOptions, notes: Notes) -> Iterator[Record]:
    if options.keeps_table:
        rows = _without_blank_ends(rows)
    head = beginning(rows, ROWS_SAMPLED, lambda row: len(str(row)))
    if not head:
        return
    header = _find_header(head, options)
    if header is None:
        header = _numbered(head)
        if options.header is None:
            first_row = next((cells for line, cells in _own_cells(head) if line >= header.first_line), [])
            notes.add("guessed_reading.no_header", file, header.first_line, " | ".join(first_row))
    for name, count in Counter(header.names).items():
        if name and count > 1:
            raise error("unreadable_data.repeated", file=file, column=name, line=header.first_line)

    for line, cells in chain(head, rows):
        if line < header.first_line:
            title = cells.quote() if isinstance(cells, Record) else " ".join(filter(None, _without_merged(cells)))
            if title.strip():
                notes.add("ui.data.title", file, line, title)
        elif line <= header.last_line:
            continue
        elif isinstance(cells, Record):
            yield cells
        elif options.keeps_table:
            yield _record_with_cells(line, cells, header.names)
        elif cells != header.names:  # files that were joined repeat their header
            yield _record(line, cells, header.names)


def _record_with_cells(line: int, texts: list[str], names: list[str]) -> Record:
    is_header = texts == names and len(names) > 1
    record = Record(line, BadRow("header"), " | ".join(texts)) if is_header else _record(line, texts, names)
    width = max((number for number, name in enumerate(names, 1) if name), default=0)
    record.cells = {}
    for index, (name, text) in enumerate(zip_longest(names, texts, fillvalue="")):
        if text or index < width:
            record.cells[name or f"Unnamed: {index}"] = _cell_of(text)
    return record


def _cell_of(text: str) -> Cell:
    return text.cell if isinstance(text, CellText) else Cell(text or None)


def covering(kind: type[Merged], text: str) -> str:
    """Returns a merged cell's text as it stands in another cell that it covers."""
    return kind.of(text, _cell_of(text))


def _record(line: int, cells: list[str], names: list[str]) -> Record:
    """A column between others that has no name is called as pandas calls it."""
    own = _without_merged(cells)
    is_banner = _count_filled(own) == 1 and not any(isinstance(cell, FromAbove) for cell in cells)
    width = max((number for number, name in enumerate(names, 1) if name), default=0)
    if any(own[width:]):
        return Record(line, BadRow("cells", found=len(cells), expected=width), " | ".join(cells))
    values = {}
    for index, (name, cell) in enumerate(zip_longest(names[:width], cells[:width], fillvalue="")):
        if isinstance(cell, FromLeft) and (is_banner or not name):  # a heading across the table answers nothing
            cell = ""
        if name or cell:
            values[name or f"Unnamed: {index}"] = str(cell)
    return Record(line, values)


def _without_merged(cells: list[str]) -> list[str]:
    return ["" if isinstance(cell, Merged) else cell for cell in cells]


def _own_cells(rows: Iterable[Row]) -> _Sample:
    return [(line, _without_merged(cells)) for line, cells in rows if isinstance(cells, list)]


def wide_rows(rows: Iterable[Row]) -> _Sample:
    """Returns the rows that have at least two cells."""
    return [(line, cells) for line, cells in _own_cells(rows) if len(cells) > 1]


def has_known_header(rows: Iterable[Row]) -> bool:
    sample = wide_rows(islice(rows, ROWS_SAMPLED))
    return any(headers.has_known_names(cells) for _, cells in sample[:_HEADER_WITHIN_ROWS])


def _full_rows(head: list[Row]) -> _Sample:
    """Returns the rows that have the table's usual width, and more in them than a title has."""
    sample = wide_rows(head) or _own_cells(head)
    widths = Counter(len(cells) for _, cells in sample)
    width = max(widths, key=lambda width: widths[width], default=0)
    return [(line, cells) for line, cells in sample if len(cells) == width and _count_filled(cells) > 1] or sample


def _find_header(head: list[Row], options: ColumnOptions) -> _Header | None:
    """Returns the row that names the columns. In doubt there is none: a row too many harms less than one lost."""
    rows = _full_rows(head)
    if options.header == "no" or not rows:
        return None
    line = _line_with_names(head, rows, options)
    (first_line, first), *below = rows
    if line is None and (options.header == "yes" or headers.stands_out(first, [cells for _, cells in below])):
        line = first_line
    return None if line is None else _header_at(line, head)


def _line_with_names(head: list[Row], full_rows: _Sample, options: ColumnOptions) -> int | None:
    first_line, _ = full_rows[0]
    for line, cells in (wide_rows(head) or full_rows)[:_HEADER_WITHIN_ROWS]:
        telling = cells if line <= first_line else [cell for cell in cells if len(cell.encode()) > 1]  # not "Q" or "A"
        if headers.has_known_names(telling) or _has_a_chosen_name(telling, options):
            return line
    for index, (line, cells) in enumerate(full_rows[:_HEADER_WITHIN_ROWS]):
        below = [later for _, later in full_rows[index + 1 :]]
        if headers.reads_as_names(cells, below) and (line == first_line or headers.stands_out(cells, below)):
            return line
    return None


def _has_a_chosen_name(cells: list[str], options: ColumnOptions) -> bool:
    """A number may be a column's place in a table without a header, so it shows nothing."""
    chosen = {folded(name) for name in (options.prompt_column, options.answer_column, *options.answer_fields) if name}
    template = folded(options.prompt_template or "")
    names = (folded(cell) for cell in cells if cell and not cell.isdigit())
    return any(name in chosen or "{" + name + "}" in template for name in names)


def _header_at(line: int, head: list[Row]) -> _Header:
    """Returns the header with the rows that its merged cells reach down into, as in "Price" above "net" and "gross"."""
    rows = [(number, cells) for number, cells in head if number >= line and isinstance(cells, list)]
    (_, top), *below = rows
    names = ["" if isinstance(cell, FromLeft) else str(cell) for cell in top]
    if not (below and any(isinstance(cell, FromAbove) for cell in below[0][1])):
        return _Header(line, line, names)
    last_line, second = below[0]
    levels = zip_longest(names, top, _without_merged(second), fillvalue="")
    return _Header(line, last_line, [f"{above} {own}".strip() if own else name for name, above, own in levels])


def _numbered(head: list[Row]) -> _Header:
    """Returns the header of a table that has none."""
    rows = _full_rows(head)
    first_line, cells = rows[0] if rows else (1, [""])
    return _Header(first_line, first_line - 1, [str(number) for number in range(1, len(cells) + 1)])


def _count_filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")
