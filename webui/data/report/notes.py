"""What reading did that the user must be told, counted over the rows in bounded memory."""

import json
from dataclasses import dataclass
from typing import Any

from webui.data.records import Line, plain
from webui.data.text import without_surrogates

_MAX_NOTES = 500  # rows may have keys that are all different
_OTHERS = "…"  # the key under which any further ones are counted
_EXCERPT_CHARACTERS = 60


@dataclass
class Note:
    """How often one thing happened, and its first occurrence."""

    file: str
    line: Line
    example: str
    count: int = 0


class Notes(dict[str, Note]):
    def add(self, key: str, file: str, line: Line, example: Any) -> None:
        if key not in self and len(self) >= _MAX_NOTES:
            key = _OTHERS
        if key not in self:
            self[key] = Note(file, line, excerpt(example))
        self[key].count += 1


def excerpt(value: Any) -> str:
    """Returns the beginning of any value, on one line."""
    text = value if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False, default=str)
    one_line = " ".join(without_surrogates(text).split())
    if len(one_line) <= _EXCERPT_CHARACTERS:
        return one_line
    return one_line[:_EXCERPT_CHARACTERS] + "…"
