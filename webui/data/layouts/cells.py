"""Reads one value of a row as text or as a flag. A value that can't be read raises `BadRow`."""

import json
from typing import Any

from webui.data.records import BadRow, plain
from webui.data.text import UNDECODABLE

QUOTED_CHARACTERS = 40  # of a value that a problem quotes
_FALSE = ("false", "0", "0.0")
_TRUE = ("true", "1", "1.0")


def as_text(value: Any) -> str:
    """Returns text as it is, nothing for null, and any other value as JSON."""
    if value is None:
        return ""
    text = str(value) if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False, default=str)
    try:
        text.encode()
    except UnicodeEncodeError:
        if UNDECODABLE in text:
            raise BadRow("encoding") from None
        raise BadRow("surrogate") from None
    return text


def is_nested(value: Any) -> bool:
    return isinstance(value, dict | list)


def is_false(value: Any) -> bool:
    """Returns whether the value says false or zero. An empty one does not."""
    return str(value).lower() in _FALSE


def is_true(value: Any) -> bool:
    return str(value).lower() in _TRUE
