"""Reads one value of a row as text, as a list or as a flag. A value that can't be read raises `BadRow`."""

import json
from collections.abc import Iterable
from typing import Any

from webui.data.records import BadRow, plain
from webui.data.text import UNDECODABLE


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


def as_nested(value: Any, column: str) -> Any:
    """Returns a list or an object, which tables and ShareGPT files hold as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else plain(value)
    except (ValueError, RecursionError):
        raise BadRow("nested", column=column) from None


def list_in(row: dict[str, Any], column: str) -> list[Any]:
    """Returns the list in a column, which is empty if the column is."""
    value = row.get(column) or []
    if isinstance(value, str):
        value = as_nested(value, column)
    if not isinstance(value, list):
        raise BadRow("nested", column=column)
    return value


def is_false(value: Any) -> bool:
    """Returns whether the value says false or zero. An empty one does not."""
    return as_text(value).lower() in ("false", "0", "0.0")


def first_filled(row: dict[str, Any], columns: Iterable[str]) -> str | None:
    """Returns the first of the columns that is not empty in this row."""
    for column in columns:
        if row.get(column):
            return column
    return None
