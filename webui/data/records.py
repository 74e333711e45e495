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
        self.reason, self.params = reason, params


@dataclass(slots=True)
class Record:
    line: Line  # on which it starts
    value: dict[str, Any] | BadRow
    raw: str = ""  # as it stands in the file, where the value can't show that

    def quote(self) -> str:
        return self.raw or json.dumps(plain(self.value), ensure_ascii=False, default=str)


class Number(str):
    """A JSON number as it was typed: 1.10 is an answer, not 1.1."""


def beginning(items: Iterator[T], count: int, characters: Callable[[T], int]) -> list[T]:
    """The first `count` items, or fewer if they are large."""
    taken, size = [], 0
    for item in items:
        taken.append(item)
        size += characters(item)
        if len(taken) >= count or size > _BEGINNING_CHARACTERS:
            break
    return taken


def plain(value: Any) -> Any:
    """Parsed JSON with its numbers as numbers again."""
    if isinstance(value, Number):
        return json.loads(value)
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list) else value
