"""Text as records: JSON, JSON Lines or a table, told apart by content. Knows nothing of conversations."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from webui.data.text import MAX_FILE_BYTES
from webui.problems import error

csv.field_size_limit(MAX_FILE_BYTES)


class BadRow(Exception):
    """One row is unusable, and the rest may be fine. The reason is a key in locales/*/problems.yaml, under bad_row."""

    def __init__(self, reason: str, **params: Any) -> None:
        self.reason, self.params = reason, params


@dataclass
class Record:
    number: int  # the line on which it starts
    value: dict[str, Any] | BadRow


class Number(str):
    """A JSON number as it was typed: 1.10 is an answer, not 1.1."""


def plain(value: Any) -> Any:
    """Parsed JSON with its numbers as numbers again."""
    if isinstance(value, Number):
        return json.loads(value)
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list) else value


_JSON = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None, strict=False)
_GAP = re.compile(r"(?:[\s,\ufeff]+|(?://|#|```)[^\n]*)*")  # what may stand between two rows
_JSON_START = re.compile(r"""\{\s*["'}]|\[\s*(?:[\[{\]]|//)""")
_NEXT_ROW = re.compile(r"\n\{|\Z")


def read_records(text: str, file: str, is_heading: Callable[[str], bool]) -> list[Record]:
    start = _skip(text, 0)
    if _JSON_START.match(text, start) or len(re.findall(r'^\{".*\}$', text[:100_000], re.M)) > 1:
        return list(_json_records(text, start, file))
    return list(_table_records(text, file, is_heading))


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _json_records(text: str, position: int, file: str) -> Iterator[Record]:
    in_array = bool(re.match(r"\[\s*(?:[{\]]|//)", text[position : position + 1000])) and not re.search(r"\]\n\[", text)
    position += in_array
    line, counted = 1, 0
    while (position := _skip(text, position)) < len(text):
        if in_array and text[position] == "]":
            position, in_array = position + 1, False
            continue
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = _decode(text, position, in_array)
        except (ValueError, RecursionError) as cause:
            reason = getattr(cause, "msg", "nested too deeply")
            if in_array or text.startswith(("{\n", "[\n"), position):  # no telling where the next row starts
                where = getattr(cause, "lineno", line)
                raise error("unreadable_data.json", file=file, line=where, cause=reason) from None
            position = text.find("\n", position) + 1 or len(text)
            yield Record(line, BadRow("json", cause=reason))
            continue
        for row in _rows_in(value):
            yield Record(line, row if isinstance(row, dict) else BadRow("not_object"))
    if in_array:
        raise error("unreadable_data.cut", file=file, line=line)


def _decode(text: str, position: int, in_array: bool) -> tuple[Any, int]:
    if in_array or text.startswith(("{\n", "[\n"), position):
        return _JSON.raw_decode(text, position)
    # Up to the next row only: an error in the whole text would cost a count of all the lines before it.
    following = _NEXT_ROW.search(text, position)
    value, length = _JSON.raw_decode(text[position : following.start() if following else None])
    return value, position + length


def _rows_in(value: Any) -> list[Any]:
    """The value itself, or the rows that it wraps, as in {"data": [...]}."""
    if isinstance(value, list):
        is_chat = all(isinstance(each, dict) and "role" in each for each in value)
        return [{"messages": value}] if value and is_chat else value
    if isinstance(value, dict):
        for key in ("data", "rows", "records", "items", "examples", "train"):
            if isinstance(value.get(key), list) and all(isinstance(each, dict) for each in value[key]):
                return _rows_in(value[key])
    return [value]


def _cells(lines: list[str], separator: str) -> Iterator[tuple[int, list[str] | BadRow]]:
    """Each row that is not blank. A stray quote costs its own line, not the rest of the file."""
    start = 0
    while start < len(lines):
        offset = start
        rest = (lines[index] for index in range(offset, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                if any(cells := [cell.strip().lstrip("\ufeff") for cell in row]):
                    yield start + 1, cells
                start = offset + reader.line_num
        except csv.Error:
            # Spaces after a closing quote, or a file that never quotes, still leave one line readable.
            tidy = re.sub(f'" +(?={re.escape(separator)}|$)', '"', lines[start])
            try:
                row = next(csv.reader([tidy], delimiter=separator, skipinitialspace=True, strict=True))
                yield start + 1, [cell.strip() for cell in row]
            except csv.Error:
                paired = lines[start].count('"') % 2 == 0
                cells = [cell.strip() for cell in lines[start].split(separator)]
                yield start + 1, cells if paired else BadRow("quote")
            start += 1


def _sample(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The first rows that have two cells or more."""
    rows = islice(_cells(lines, separator), 200)
    return [(line, row) for line, row in rows if isinstance(row, list) and len(row) > 1]


def _find_header(rows: list[tuple[int, list[str]]], is_heading: Callable[[str], bool]) -> tuple[int, list[str]]:
    """The header's line and names. A table without one gets numbered columns, and starts after the line given."""
    width = Counter(len(row) for _, row in rows).most_common(1)[0][0]
    for line, row in rows[:10]:
        if sum(map(is_heading, row)) > 1:
            return line, row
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
    return len(cell) <= 40 and len(cell.split()) <= 3 and not cell.endswith(tuple("?？.。!！"))


def _table_records(text: str, file: str, is_heading: Callable[[str], bool]) -> Iterator[Record]:
    lines = [line + "\n" for line in text.split("\n")]
    if lines[0].strip().strip('"').lower().startswith("sep="):
        lines[0] = "\n"
    samples = {separator: _sample(lines, separator) for separator in "\t,;|，"}

    def fit(separator: str) -> tuple[bool, int]:
        named = any(sum(map(is_heading, row)) > 1 for _, row in samples[separator][:10])
        return named, max(Counter(len(row) for _, row in samples[separator]).values(), default=0)

    separator = max(samples, key=fit)
    if not samples[separator]:
        raise error("unreadable_data.columns" if text.strip() else "no_rows.empty", file=file)
    header_line, header = _find_header(samples[separator], is_heading)
    if repeated := [name for name, times in Counter(filter(None, header)).items() if times > 1]:
        raise error("unreadable_data.repeated", file=file, column=repeated[0], line=header_line)
    width = max((index + 1 for index, name in enumerate(header) if name), default=0)
    for line, row in _cells(lines, separator):
        if line <= header_line or row == header:
            continue
        if isinstance(row, BadRow):
            yield Record(line, row)
        elif any(row[width:]):
            yield Record(line, BadRow("cells", found=len(row), expected=width))
        else:
            padded = row + [""] * width
            yield Record(line, {name: cell for name, cell in zip(header, padded, strict=False) if name})
