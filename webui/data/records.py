"""What every file format is read into: records of named values. They know nothing of conversations."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
_BEGINNING_CHARACTERS = 4_000_000
Line = int | str  # "1 (#17)" is the 17th of the rows that share line 1


class BadRow(Exception):
    """One row is unusable, and the rest may be fine. The reason is a key in locales/*/problems/, under bad_row."""

    def __init__(self, reason: str, **params: Any) -> None:
        self.reason = reason
        self.params = params


class Cell(NamedTuple):
    """A value as its file stores it. A layout sees less: text that is trimmed, or formatted as Excel shows it."""

    value: Any
    shown: str | None = None  # by Excel, if the value is no text
    number_format: str | None = None
    arrow_type: Any = None  # in a Parquet file
    is_untyped: bool = False  # as in a CSV file, where a number is text too


class CellText(str):
    """A cell's text, which remembers the cell."""

    cell: Cell

    @classmethod
    def of(cls, text: str, cell: Cell) -> "CellText":
        remembering = cls(text)
        remembering.cell = cell
        return remembering


@dataclass(slots=True)
class Record:
    line: Line  # on which it starts
    value: dict[str, Any] | BadRow
    raw: str = ""  # as it stands in the file, where the value can't show that
    dropped: dict[str, Any] | None = None  # fields that belong to the row, and that no layout is to see
    cells: dict[str, Cell] | None = None  # if they were asked for, and `value` does not have them as they were

    def quote(self) -> str:
        """Returns the record as text, to show the user."""
        return self.raw or json.dumps(plain(self.value), ensure_ascii=False, default=str)


class Number(str):
    """A JSON number, kept as it was typed, so that the answer 1.10 does not become 1.1."""


class RepeatedKey(dict[str, Any]):
    """A JSON object that gave one key different values. Parsers differ in which they keep."""

    key: str


def json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For a JSON parser's `object_pairs_hook`."""
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                ambiguous = RepeatedKey(members)
                ambiguous.key = key
                return ambiguous
    return members


def repeated_key(value: Any) -> str | None:
    """Returns the first key that has two values, at any depth."""
    if isinstance(value, RepeatedKey):
        return value.key
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return next((key for key in map(repeated_key, items) if key is not None), None)


def beginning(items: Iterator[T], count: int, characters: Callable[[T], int]) -> list[T]:
    """Takes the first `count` items from the iterator, or fewer if they are large."""
    taken = []
    size = 0
    for item in items:
        taken.append(item)
        size += characters(item)
        if len(taken) >= count or size > _BEGINNING_CHARACTERS:
            break
    return taken


def plain(value: Any) -> Any:
    """Returns a copy of parsed JSON in which every `Number` is an int or a float."""
    if isinstance(value, Number):
        return json.loads(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value


def is_filled(value: Any) -> bool:
    """Returns whether a value says anything. Zero and false do."""
    return bool(value) or isinstance(value, int | float)
