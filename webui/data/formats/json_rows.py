"""JSON and JSON Lines, read through a window that holds one row at the least."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from webui.core.problems import error
from webui.data.limits import MAX_DEPTH, MAX_ROW_CHARACTERS
from webui.data.records import BadRow, Number, Record

_JSON = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None, strict=False)
_GAP = re.compile(r"(?:[\s,\ufeff]+|(?://|#|```)[^\n]*)*")  # what may stand between two rows
_START = re.compile(r"""\{\s*["'}]|\[\s*(?:[\[{\]]|//)""")
_NEXT_ROW = re.compile(r"\n\{|\Z")
_KEY = re.compile(r'[\s{,]*"([^"]*)"\s*:\s*')
_WRAPPERS = ("data", "rows", "records", "items", "examples", "train")


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def is_json(head: str) -> bool:
    return bool(_START.match(head, _skip(head, 0))) or len(re.findall(r'^\{".*\}$', head[:100_000], re.M)) > 1


class _Window:
    def __init__(self, pieces: Iterable[str]) -> None:
        self._pieces = iter(pieces)
        self.text, self.at, self.line, self.is_last = "", 0, 1, False

    def move(self, position: int) -> None:
        self.line += self.text.count("\n", self.at, position)
        self.at = position

    def next_value(self) -> str:
        """Its first character; none at the end of the file."""
        while True:
            if not self.is_last and len(self.text) - self.at <= MAX_ROW_CHARACTERS:
                self._fill()
            if (start := _skip(self.text, self.at)) == self.at:
                return self.text[start : start + 1]
            self.move(start)

    def _fill(self) -> None:
        parts, size = [self.text[self.at :]], len(self.text) - self.at
        while size <= 2 * MAX_ROW_CHARACTERS and not self.is_last:
            piece = next(self._pieces, None)
            self.is_last = piece is None
            parts.append(piece or "")
            size += len(parts[-1])
        self.text, self.at = "".join(parts), 0

    def overflowed(self, cause: Exception, offset: int) -> bool:
        """Whether a value failed to parse only because the window ends inside it."""
        far = offset + getattr(cause, "pos", 0) > len(self.text) - 16
        return not self.is_last and (far or str(cause).startswith("Unterminated"))

    def enter_wrapper(self) -> bool:
        """Step into the rows of {"data": [...]}, where that is too large to parse whole."""
        position = self.at
        while key := _KEY.match(self.text, position):
            if key[1] in _WRAPPERS and self.text.startswith("[", key.end()):
                self.move(key.end() + 1)
                return True
            try:
                position = _JSON.raw_decode(self.text, key.end())[1]
            except (ValueError, RecursionError):
                break
        return False


def read(pieces: Iterable[str], file: str) -> Iterator[Record]:
    """Rows that share a line are told apart by their number."""
    previous, number = 0, 0
    for line, value, raw in _values(_Window(pieces), file):
        previous, number = line, number + 1 if line == previous else 1
        yield Record(line if number == 1 else f"{line} (#{number})", value, raw)


def _values(window: _Window, file: str) -> Iterator[tuple[int, dict[str, Any] | BadRow, str]]:
    window.next_value()
    head = window.text[window.at : window.at + 1000]
    in_array = bool(re.match(r"\[\s*(?:[{\]]|//)", head)) and not re.search(r"\]\n\[", window.text)
    window.move(window.at + in_array)
    line, wrapped = 1, False
    while first := window.next_value():
        text, start = window.text, window.at
        if in_array and first == "]":
            if wrapped:
                return
            window.move(start + 1)
            in_array = False
            continue
        line, spans_lines = window.line, in_array or text.startswith(("{\n", "[\n"), start)
        # Up to the next row only: an error in the whole window would cost a count of all the lines before it.
        following = None if spans_lines else _NEXT_ROW.search(text, start)
        offset = start if following else 0
        try:
            value, end = _JSON.raw_decode(text[start : following.start()] if following else text, start - offset)
        except (ValueError, RecursionError) as cause:
            reason = getattr(cause, "msg", f"nested over {MAX_DEPTH} deep")
            if (following is None or following.start() == len(text)) and window.overflowed(cause, offset):
                if in_array or not window.enter_wrapper():
                    raise error("too_large.row", file=file, line=line, limit=MAX_ROW_CHARACTERS) from None
                in_array = wrapped = True
                continue
            if spans_lines:  # no telling where the next row starts
                where = line + text.count("\n", start, getattr(cause, "pos", start))
                raise error("unreadable_data.json", file=file, line=where, cause=reason) from None
            window.move(text.find("\n", start) + 1 or len(text))
            yield line, BadRow("json", cause=reason), text[start : window.at].rstrip("\n")
            continue
        window.move(offset + end)
        raw = text[start : window.at]
        if raw.count("[") + raw.count("{") > MAX_DEPTH and _is_too_deep(value):
            yield line, BadRow("json", cause=f"nested over {MAX_DEPTH} deep"), raw
            continue
        rows = _rows_in(value)
        if len(rows) == 1 and len(raw) > MAX_ROW_CHARACTERS:
            raise error("too_large.row", file=file, line=line, limit=MAX_ROW_CHARACTERS)
        for row in rows:
            if isinstance(row, dict):
                yield line, row, raw if len(rows) == 1 else ""
            else:
                yield line, BadRow("not_object"), json.dumps(row, ensure_ascii=False)
    if in_array:
        raise error("unreadable_data.cut", file=file, line=line)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nests = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if not nests:
            return False
        level = [inner for each in nests for inner in each]
    return True


def _rows_in(value: Any) -> list[Any]:
    """The value itself, or the rows that it wraps, as in {"data": [...]}."""
    if isinstance(value, list):
        is_chat = all(isinstance(each, dict) and "role" in each for each in value)
        return [{"messages": value}] if value and is_chat else value
    if (
        isinstance(value, dict)
        and not any(isinstance(each, str) for each in value.values())
        and (rows := _frame(value))
    ):
        return rows
    if isinstance(value, dict):
        for key in _WRAPPERS:
            if isinstance(value.get(key), list) and all(isinstance(each, dict) for each in value[key]):
                return _rows_in(value[key])
    return [value]


def _frame(value: dict[str, Any]) -> list[Any]:
    """The rows of a table as pandas writes it: split, by row number, or by column."""
    parts = list(value.values())
    names, data = value.get("columns"), value.get("data")
    if isinstance(names, list) and isinstance(data, list) and all(isinstance(each, list) for each in data):
        return [dict(zip(map(str, names), each, strict=False)) for each in data]
    if parts and all(isinstance(each, dict) for each in parts):
        if all(key.isdigit() for key in value):
            return parts
        if all(key.isdigit() for each in parts for key in each):
            return [{name: column.get(key) for name, column in value.items()} for key in parts[0]]
    is_column = [isinstance(each, list) and not any(isinstance(cell, dict) for cell in each) for each in parts]
    if len(parts) > 1 and all(is_column) and len({len(each) for each in parts}) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    return []
