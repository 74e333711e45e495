"""JSON and JSON Lines, read through a window that holds one row at the least."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from webui.core.problems import ProblemError, error
from webui.data.formats.json_shapes import WRAPPER_KEYS, is_too_deep, unwrap
from webui.data.limits import MAX_DEPTH, MAX_ROW_CHARACTERS
from webui.data.records import BadRow, Line, Number, Record, RepeatedKey, json_object, repeated_key

_decoder = partial(json.JSONDecoder, parse_int=Number, parse_float=Number, parse_constant=lambda _: None, strict=False)
_GAP = re.compile(r"(?:[\s,\ufeff]+|(?://|#|```)[^\n]*)*")  # what may stand between two rows
_FILE_START = re.compile(r"""\{\s*["'}]|\[\s*(?:[\[{\]"]|//)""")
_OBJECT_LINE = re.compile(r'^\{".*\}$', re.M)
_ARRAY_OF_ROWS = re.compile(r"\[\s*(?:[{\]]|//)")
_KEY = re.compile(r'[\s{,]*"([^"]*)"\s*:\s*')

_CHARACTERS_SAMPLED = 100_000
_ARRAY_START_CHARACTERS = 1000
_CUT_TOKEN_CHARACTERS = 16  # an error this near the window's end may be a token that the window cuts, such as "fals"
_TOO_DEEP = f"nested over {MAX_DEPTH} deep"


def is_json(head: str) -> bool:
    """Returns whether a text begins like JSON or, in case its first lines are damaged, has lines of it."""
    if _FILE_START.match(head, _skip_gap(head, 0)):
        return True
    return len(_OBJECT_LINE.findall(head[:_CHARACTERS_SAMPLED])) > 1


def read(pieces: Iterable[str], file: str) -> Iterator[Record]:
    """Yields the records. Those that share a line are told apart by their number on it."""
    previous_line: Line = 0
    number = 0
    for record in _Parser(_Window(pieces), file).records():
        if record.line == previous_line:
            number += 1
            record.line = f"{record.line} (#{number})"
        else:
            previous_line = record.line
            number = 1
        yield record


def _skip_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


class _Window:
    """The part of the text that is in memory, and a position in it."""

    def __init__(self, pieces: Iterable[str]) -> None:
        self.text = ""
        self.position = 0
        self.line = 1  # of the position, in the file
        self._pieces = iter(pieces)
        self._reaches_file_end = False

    def move_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def seek_value(self) -> str:
        """Moves to the next value, with room for a whole row. Returns its first character, or "" at the file's end."""
        while True:
            if not self._reaches_file_end and len(self.text) - self.position <= MAX_ROW_CHARACTERS:
                self._fill()
            start = _skip_gap(self.text, self.position)
            if start == self.position:
                return self.text[start : start + 1]
            self.move_to(start)

    def _fill(self) -> None:
        parts = [self.text[self.position :]]
        size = len(self.text) - self.position
        while size <= 2 * MAX_ROW_CHARACTERS:
            piece = next(self._pieces, None)
            if piece is None:
                self._reaches_file_end = True
                break
            parts.append(piece)
            size += len(piece)
        self.text = "".join(parts)
        self.position = 0

    def ends_inside_value(self, failure: Exception, offset: int) -> bool:
        """Returns whether parsing the text from `offset` on failed only because the window ends."""
        if self._reaches_file_end:
            return False
        failed_at = offset + getattr(failure, "pos", 0)
        return failed_at > len(self.text) - _CUT_TOKEN_CHARACTERS or str(failure).startswith("Unterminated")

    def enter_wrapper(self) -> dict[str, Any] | None:
        """Moves to the first row of {"data": [...]} and returns the fields before it, or else returns None."""
        fields: dict[str, Any] = {}
        position = self.position
        while key := _KEY.match(self.text, position):
            if key.group(1) in WRAPPER_KEYS and self.text.startswith("[", key.end()):
                self.move_to(key.end() + 1)
                return fields
            try:
                fields[key.group(1)], position = _decoder().raw_decode(self.text, key.end())
            except (ValueError, RecursionError):
                break
        return None


class _Parser:
    """Parses one value at a time: a line of JSON Lines, or an item of the array that holds the rows."""

    def __init__(self, window: _Window, file: str) -> None:
        self._window = window
        self._file = file
        self._line = 1  # on which the latest value starts
        self._is_first_value = True
        self._in_array = False
        self._wrapper: dict[str, Any] | None = None  # the other fields of {"data": [...]}, while its array is read
        self._decoder = _decoder(object_pairs_hook=self._object)
        self._has_met_repeated_key = False  # until then no row is searched for one

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = json_object(pairs)
        self._has_met_repeated_key |= isinstance(members, RepeatedKey)
        return members

    def records(self) -> Iterator[Record]:
        window = self._window
        self._enter_top_array()
        while first_character := window.seek_value():
            if self._in_array and first_character == "]":
                if self._wrapper is not None:
                    return
                window.move_to(window.position + 1)
                self._in_array = False
            else:
                self._line = window.line
                yield from self._parse_value()
                self._is_first_value = False
        if self._in_array:
            raise error("unreadable_data.cut", file=self._file, line=self._line)

    def _enter_top_array(self) -> None:
        """Moves inside the array if the file is a single one, and not JSON Lines with an array on each line."""
        window = self._window
        window.seek_value()
        head = window.text[window.position : window.position + _ARRAY_START_CHARACTERS]
        if _ARRAY_OF_ROWS.match(head) and "]\n[" not in window.text:
            self._in_array = True
            window.move_to(window.position + 1)

    def _parse_value(self) -> Iterable[Record]:
        """Moves past the value at the window's position, and returns its records."""
        window = self._window
        text = window.text
        start = window.position
        spans_lines = self._in_array or text.startswith(("{\n", "[\n"), start)
        if spans_lines:
            offset = 0
            stop = len(text)
        else:
            # The parser gets this row only: for an error, it counts all the lines before it in what it was given.
            offset = start
            next_row = text.find("\n{", start)
            stop = len(text) if next_row == -1 else next_row
        try:
            value, end = self._decoder.raw_decode(text[offset:stop], start - offset)
        except (ValueError, RecursionError) as failure:
            if stop == len(text) and window.ends_inside_value(failure, offset):
                self._enter_oversized_value()
                return []
            return [self._skip_invalid_line(failure, spans_lines)]
        window.move_to(offset + end)
        raw = text[start : window.position]
        is_whole_file = self._is_first_value and not self._in_array and not window.seek_value()
        return self._records_in(value, raw, is_whole_file)

    def _enter_oversized_value(self) -> None:
        """Goes on inside a value that is larger than the window. Only a wrapper of rows may be that large."""
        self._wrapper = None if self._in_array else self._window.enter_wrapper()
        if self._wrapper is None:
            raise self._too_large() from None
        self._in_array = True

    def _skip_invalid_line(self, failure: Exception, spans_lines: bool) -> Record:
        """Returns the line as a bad row. If the value spans lines, the next row can't be found, and reading stops."""
        window = self._window
        start = window.position
        reason = getattr(failure, "msg", _TOO_DEEP)
        if spans_lines:
            line = self._line + window.text.count("\n", start, getattr(failure, "pos", start))
            raise error("unreadable_data.json", file=self._file, line=line, cause=reason) from None
        line_end = window.text.find("\n", start)
        window.move_to(len(window.text) if line_end == -1 else line_end + 1)
        raw = window.text[start : window.position].rstrip("\n")
        return Record(self._line, BadRow("json", cause=reason), raw)

    def _records_in(self, value: Any, raw: str, is_whole_file: bool) -> Iterator[Record]:
        brackets = raw.count("[") + raw.count("{")  # far quicker than walking the value
        if brackets > MAX_DEPTH and is_too_deep(value):
            yield Record(self._line, BadRow("json", cause=_TOO_DEEP), raw)
            return
        rows, wrapper = unwrap(value, is_whole_file)
        is_single_row = len(rows) == 1
        if is_single_row and len(raw) > MAX_ROW_CHARACTERS:
            raise self._too_large()
        for row in rows:
            if self._has_met_repeated_key and (key := repeated_key(row)) is not None:
                yield Record(self._line, BadRow("repeated_key", name=key), raw if is_single_row else json.dumps(row))
            elif isinstance(row, dict):
                yield Record(self._line, row, raw if is_single_row else "", dropped=wrapper or self._wrapper)
            else:
                yield Record(self._line, BadRow("not_object"), json.dumps(row, ensure_ascii=False))

    def _too_large(self) -> ProblemError:
        return error("too_large.row", file=self._file, line=self._line, limit=MAX_ROW_CHARACTERS)
