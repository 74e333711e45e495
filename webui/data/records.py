"""What every file format is read into: records of named values. They know nothing of conversations."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")
_BEGINNING_CHARACTERS = 4_000_000
Line = int | str  # "1 (#17)" is the 17th of the rows that share line 1


class BadRow(Exception):
    """One row is unusable, and the rest may be fine. The reason is a key in locales/*/problems/, under bad_row."""

    def __init__(self, reason: str, **params: Any) -> None:
        self.reason = reason
        self.params = params


@dataclass(slots=True)
class Record:
    line: Line  # on which it starts
    value: dict[str, Any] | BadRow
    raw: str = ""  # as it stands in the file, where the value can't show that
    dropped: dict[str, Any] | None = None  # fields that belong to the row, and that no layout is to see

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
