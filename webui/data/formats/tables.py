"""Separated text as cells, and any rows of cells as records under their header."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from webui.core.problems import error
from webui.data.columns import is_heading, normal
from webui.data.limits import MAX_ROW_CHARACTERS
from webui.data.records import BadRow, Record, beginning

csv.field_size_limit(MAX_ROW_CHARACTERS)

Row = tuple[int, list[str] | Record]  # its line, and its cells or why it has none
_Sample = list[tuple[int, list[str]]]
_ROWS_SAMPLED = 200
_STOPS = tuple("?？.。!！")


def cells(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Each row that is not blank. A stray quote costs its own line, not the rest of the file."""
    source, again, taken, start = iter(lines), deque[str](), list[str](), 1

    def feed() -> Iterator[str]:
        while (line := again.popleft() if again else next(source, None)) is not None:
            taken.append(line)
            yield line

    while True:
        try:
            for row in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True):
                hint = start == 1 and taken[0].lstrip('"').lower().startswith("sep=")
                if not hint and any(found := [cell.strip().lstrip("\ufeff") for cell in row]):
                    yield start, found
                start += len(taken)
                taken.clear()
            return
        except csv.Error:
            yield start, _alone(taken[0], separator) or Record(start, BadRow("quote"), taken[0].rstrip("\n"))
            again.extendleft(reversed(taken[1:]))
            start += 1
            taken.clear()


def _alone(line: str, separator: str) -> list[str] | None:
    """Spaces after a closing quote, or a file that never quotes, still leave one line readable."""
    tidy = re.sub(f'" +(?={re.escape(separator)}|$)', '"', line)
    try:
        row = next(csv.reader([tidy], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        row = [] if line.count('"') % 2 else line.split(separator)
    return [cell.strip() for cell in row] or None


def _wide(rows: Iterable[Row]) -> _Sample:
    return [(line, row) for line, row in rows if isinstance(row, list) and len(row) > 1]


def _named_header(rows: _Sample) -> tuple[int, list[str]] | None:
    return next(((line, row) for line, row in rows[:10] if sum(map(is_heading, row)) > 1), None)


def has_known_header(rows: Iterable[Row]) -> bool:
    return _named_header(_wide(islice(rows, _ROWS_SAMPLED))) is not None


def is_named(lines: list[str], separator: str) -> bool:
    """Whether the first row could be a header."""
    first = (row for _, row in islice(cells(lines, separator), 1) if isinstance(row, list))
    return any(row[-1] and all(map(_could_name, row)) for row in first)


def find_separator(lines: list[str], file: str, insist: bool) -> str | None:
    """None for prose, which has commas too, but not the same number in every line."""
    samples = {separator: list(islice(cells(lines, separator), _ROWS_SAMPLED)) for separator in "\t,;|，"}

    def fit(separator: str) -> tuple[bool, int]:
        widths = Counter(len(row) for _, row in _wide(samples[separator]))
        return has_known_header(samples[separator]), max(widths.values(), default=0)

    separator = max(samples, key=fit)
    (named, alike), rows = fit(separator), samples[separator]
    first = next((line.strip().strip('"') for line in lines if line.strip()), "")
    if named or (alike and insist):
        return separator
    if normal(first) == "text":
        return "\x1f"  # one column, so its commas are text
    if insist or (is_heading(first) and not alike):
        raise error("unreadable_data.columns", file=file)
    if alike < max(1, 0.6 * (len(rows) - 2)):  # a title and a footer are no reason to doubt
        return None
    text = "".join(lines[: rows[-1][0]])
    punctuates = separator == "，" or (separator in ",;" and not re.search(separator + r"\S", text))
    sentences = sum(row[-1].endswith(_STOPS) and not row[0].endswith(_STOPS) for _, row in _wide(rows))
    return None if punctuates and 2 * sentences >= alike and not is_named(lines, separator) else separator


def _find_header(rows: _Sample) -> tuple[int, list[str]]:
    """The header's line and names. A table without one gets numbered columns, and starts after the line given."""
    if named := _named_header(rows):
        return named
    width = Counter(len(row) for _, row in rows).most_common(1)[0][0]
    full = [(line, row) for line, row in rows if len(row) == width and sum(map(bool, row)) > 1] or rows
    line, first = next(((line, row) for line, row in full[:10] if all(map(_could_name, row))), full[0])
    if any(map(is_heading, first)):
        return line, first
    line, first = full[0]
    recurs = any(cell and cell in row[index : index + 1] for index, cell in enumerate(first) for _, row in full[1:])
    if recurs or not all(map(_could_name, first)):
        return line - 1, [str(number) for number in range(1, width + 1)]
    return line, first


def _could_name(cell: str) -> bool:
    return len(cell) <= 40 and len(cell.split()) <= 3 and not cell.endswith(_STOPS)


def records(rows: Iterator[Row], file: str) -> Iterator[Record]:
    head = beginning(rows, _ROWS_SAMPLED, lambda row: len(str(row)))
    if not head:
        return
    header_line, header = head[0]
    if not isinstance(header, list) or [*map(normal, header)] != ["text"]:
        if not (sample := _wide(head)):
            raise error("unreadable_data.columns", file=file)
        header_line, header = _find_header(sample)
    if repeated := [name for name, times in Counter(filter(None, header)).items() if times > 1]:
        raise error("unreadable_data.repeated", file=file, column=repeated[0], line=header_line)
    width = max((index + 1 for index, name in enumerate(header) if name), default=0)
    for line, row in chain(head, rows):
        if line <= header_line or row == header:
            continue
        if isinstance(row, Record):
            yield row
        elif any(row[width:]):
            yield Record(line, BadRow("cells", found=len(row), expected=width), " | ".join(row))
        else:
            padded = row + [""] * width
            yield Record(line, {name: cell for name, cell in zip(header, padded, strict=False) if name})
