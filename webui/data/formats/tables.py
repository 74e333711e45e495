"""Rows of cells, from a sheet or from separated text, as records under their header."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from webui.core.problems import error
from webui.data.columns import is_heading, normal
from webui.data.records import BadRow, Record, beginning

Row = tuple[int, list[str] | Record]  # its line, and its cells or why it has none
_Sample = list[tuple[int, list[str]]]

ROWS_SAMPLED = 200
_HEADER_WITHIN_ROWS = 10  # a title or notes may stand above it
_MAX_NAME_CHARACTERS = 40
_MAX_NAME_WORDS = 3
_SENTENCE_ENDS = tuple("?？.。!！")


class _Header(NamedTuple):
    line: int  # the data starts after it
    names: list[str]


def records(rows: Iterator[Row], file: str) -> Iterator[Record]:
    head = beginning(rows, ROWS_SAMPLED, lambda row: len(str(row)))
    if not head:
        return
    header_line, names = _find_header(head, file)
    for name, count in Counter(names).items():
        if name and count > 1:
            raise error("unreadable_data.repeated", file=file, column=name, line=header_line)
    width = max((number for number, name in enumerate(names, 1) if name), default=0)

    for line, cells in chain(head, rows):
        if line <= header_line or cells == names:  # files that were joined repeat their header
            continue
        if isinstance(cells, Record):
            yield cells
        elif any(cells[width:]):
            yield Record(line, BadRow("cells", found=len(cells), expected=width), " | ".join(cells))
        else:
            padded = cells + [""] * width
            yield Record(line, {name: cell for name, cell in zip(names, padded, strict=False) if name})


def wide_rows(rows: Iterable[Row]) -> _Sample:
    """Returns the rows that have at least two cells."""
    return [(line, cells) for line, cells in rows if isinstance(cells, list) and len(cells) > 1]


def has_known_header(rows: Iterable[Row]) -> bool:
    return _known_header(wide_rows(islice(rows, ROWS_SAMPLED))) is not None


def ends_sentence(cell: str) -> bool:
    return cell.endswith(_SENTENCE_ENDS)


def could_be_header(cells: list[str]) -> bool:
    return all(map(_could_be_name, cells))


def _could_be_name(cell: str) -> bool:
    return len(cell) <= _MAX_NAME_CHARACTERS and len(cell.split()) <= _MAX_NAME_WORDS and not ends_sentence(cell)


def _find_header(head: list[Row], file: str) -> _Header:
    line, cells = head[0]
    if isinstance(cells, list) and len(cells) == 1 and normal(cells[0]) == "text":
        return _Header(line, cells)  # the only table that may have a single column
    sample = wide_rows(head)
    if not sample:
        raise error("unreadable_data.columns", file=file)
    return _known_header(sample) or _guess_header(sample)


def _known_header(sample: _Sample) -> _Header | None:
    """Returns the first row that has at least two known names of columns."""
    for line, cells in sample[:_HEADER_WITHIN_ROWS]:
        headings = [cell for cell in cells if is_heading(cell)]
        if len(headings) > 1:
            return _Header(line, cells)
    return None


def _guess_header(sample: _Sample) -> _Header:
    """Returns the row that looks like a header. A table without one gets numbered columns."""
    widths = Counter(len(cells) for _, cells in sample)
    [(width, _)] = widths.most_common(1)
    full_rows = [(line, cells) for line, cells in sample if len(cells) == width and _count_filled(cells) > 1]
    if not full_rows:
        full_rows = sample

    candidates = (_Header(line, cells) for line, cells in full_rows[:_HEADER_WITHIN_ROWS] if could_be_header(cells))
    first = _Header(*full_rows[0])
    likeliest = next(candidates, first)
    if any(map(is_heading, likeliest.names)):
        return likeliest
    if could_be_header(first.names) and not _recurs_below(first.names, full_rows[1:]):
        return first
    return _Header(first.line - 1, [str(number) for number in range(1, width + 1)])


def _count_filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _recurs_below(first: list[str], later_rows: _Sample) -> bool:
    """Returns whether a cell of the first row comes again in its column, as a label would and a heading would not."""
    for _, cells in later_rows:
        for above, below in zip(first, cells, strict=False):
            if above and above == below:
                return True
    return False
