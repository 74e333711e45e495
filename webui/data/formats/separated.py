"""CSV and its relatives: which character separates the cells, if any does, and the text as rows of cells."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from webui.data.columns import is_heading, is_made_of_heading_words
from webui.data.formats import headers, tables
from webui.data.limits import MAX_ROW_CHARACTERS
from webui.data.records import BadRow, Cell, CellText, Record
from webui.data.text import BYTE_ORDER_MARK

csv.field_size_limit(MAX_ROW_CHARACTERS)

_CHINESE_COMMA = "，"
_SEPARATORS = ("\t", ",", ";", "|", _CHINESE_COMMA)  # of two that fit equally well, the earlier wins
ONE_COLUMN = "\x1f"  # as a separator, this control character leaves each line as one cell
_MIN_REGULAR_SHARE = 0.6  # of a table's rows, which must have the same number of cells
_TITLE_AND_FOOTER_ROWS = 2


def rows(lines: Iterable[str], separator: str, keeps_table: bool = False) -> Iterator[tables.Row]:
    """Yields each row. A stray quote spoils its own line, not the rest of the file."""
    source = iter(lines)
    to_reread = deque[str]()  # lines that a stray quote swallowed
    row_lines = list[str]()  # those that the reader has taken for its current row
    line_number = 1

    def feed() -> Iterator[str]:
        while True:
            line = to_reread.popleft() if to_reread else next(source, None)
            if line is None:
                return
            row_lines.append(line)
            yield line

    while True:
        try:
            for row in _csv_reader(feed(), separator):
                is_hint = line_number == 1 and _is_separator_hint(row_lines[0])
                cells = [cell.strip().lstrip(BYTE_ORDER_MARK) for cell in row]
                if keeps_table:
                    cells = list(map(_remembering, cells, row))
                if any(cells) and not is_hint:
                    yield line_number, cells
                elif keeps_table and not is_hint:
                    yield tables.blank_row(line_number)
                line_number += len(row_lines)
                row_lines.clear()
            return
        except csv.Error:
            bad_line, *swallowed = row_lines
            if cells := _salvage(bad_line, separator):
                yield line_number, list(map(_remembering, cells, cells))
            else:
                yield line_number, Record(line_number, BadRow("quote"), bad_line.rstrip("\n"))
            to_reread.extendleft(reversed(swallowed))
            line_number += 1
            row_lines.clear()


def _remembering(text: str, written: str) -> str:
    return CellText.of(text, Cell(written.lstrip(BYTE_ORDER_MARK) or None, is_untyped=True))


def _csv_reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _is_separator_hint(line: str) -> bool:
    """Returns whether the line is Excel's "sep=;"."""
    return line.lstrip('"').lower().startswith("sep=")


def _salvage(line: str, separator: str) -> list[str]:
    """Returns the cells of a line that is not strict CSV, or none if one of its quotes is never closed.

    It may have spaces after a closing quote, or come from a program that never quotes.
    """
    without_spaces = re.sub(f'" +(?={re.escape(separator)}|$)', '"', line)
    try:
        cells = next(_csv_reader([without_spaces], separator))
    except csv.Error:
        if line.count('"') % 2 == 1:
            return []
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def may_have_header(lines: list[str], separator: str) -> bool:
    """Returns whether the first row could be a header."""
    _, cells = next(rows(lines, separator), (0, None))
    if not isinstance(cells, list):
        return False
    return bool(cells[-1]) and headers.could_be_header(cells)


class _Fit(NamedTuple):
    """How much like a table a text is under one separator. The greater fits better."""

    has_known_header: bool
    regular_rows: int  # the most that have the same number of cells, of two or more


def _fit(sample: list[tables.Row]) -> _Fit:
    widths = Counter(len(cells) for _, cells in tables.wide_rows(sample))
    return _Fit(tables.has_known_header(sample), max(widths.values(), default=0))


def find_separator(lines: list[str], must_be_table: bool) -> str | None:
    """Returns the separator, or None for prose, which has commas too, but not the same number in every line."""
    samples = {separator: list(islice(rows(lines, separator), tables.ROWS_SAMPLED)) for separator in _SEPARATORS}
    fits = {separator: _fit(sample) for separator, sample in samples.items()}
    separator = max(fits, key=lambda candidate: fits[candidate])
    sample = samples[separator]
    has_known_header, regular_rows = fits[separator]
    if has_known_header or (regular_rows and must_be_table):
        return separator

    first_line = next((line for line in lines if line.strip()), "")
    heading = first_line.strip().strip('"')
    is_spaced = _is_used_as_punctuation(separator, lines, sample)
    is_one_column = is_made_of_heading_words(heading) and is_spaced and regular_rows and separator not in heading
    if must_be_table or heading.casefold() == "text" or is_one_column or (is_heading(heading) and not regular_rows):
        return ONE_COLUMN  # any commas are text
    if regular_rows < max(1, _MIN_REGULAR_SHARE * (len(sample) - _TITLE_AND_FOOTER_ROWS)):
        return None
    if is_spaced and _reads_as_sentences(sample, regular_rows) and not may_have_header(lines, separator):
        return None
    return separator


def _is_used_as_punctuation(separator: str, lines: list[str], sample: list[tables.Row]) -> bool:
    last_line, _ = sample[-1] if sample else (0, None)
    text = "".join(lines[:last_line])
    return separator == _CHINESE_COMMA or (separator in ",;" and not re.search(separator + r"\S", text))


def _reads_as_sentences(sample: list[tables.Row], regular_rows: int) -> bool:
    """Returns whether many of the rows are a single sentence."""
    sentences = 0
    for _, cells in tables.wide_rows(sample):
        if headers.ends_sentence(cells[-1]) and not headers.ends_sentence(cells[0]):
            sentences += 1
    return 2 * sentences >= regular_rows
