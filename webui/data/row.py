"""A row that remembers which of its fields were used.

A layout gets at a row's values only through this class. Whatever it does not take is reported as unused, so a layout
can't drop a field in silence.
"""

import ast
import json
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from webui.data.columns import normal
from webui.data.formats.json_shapes import is_too_deep
from webui.data.records import BadRow, is_filled, json_object, plain, repeated_key

_SHALLOW_CHARACTERS = 128  # a shorter text can't be nested too deeply


@dataclass(slots=True)
class Trace:
    """What became of one record's fields."""

    roles: dict[str, str] = field(default_factory=dict)  # of the columns that were used
    notes: dict[str, Any] = field(default_factory=dict)  # the key of a warning or a remark, and an example for it
    # The path and the untaken fields of the record, and of each object in it that was looked into. The rows themselves
    # would make a reference cycle, and so stay in memory until the garbage collector runs.
    objects: list[tuple[str, dict[str, Any]]] = field(default_factory=list)

    def unused(self) -> dict[str, Any]:
        """Returns a value for each field that says something and was not taken, by its path."""
        found: dict[str, Any] = {}
        for path, untaken in self.objects:
            for key, value in untaken.items():
                if is_filled(value):
                    found.setdefault(_joined(path, key), value)
        return found


def _joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


class Row:
    """A record, or an object inside one.

    A *name* is in lower case with underscores, and matches any spelling, such as toolCalls or "Tool calls". A *key* is
    spelled as in the file. A *column* is a key, or a path of keys such as data.text.
    """

    def __init__(self, values: dict[str, Any], trace: Trace | None = None, path: str = "") -> None:
        self.values = values
        self.untaken = dict(values)
        self.trace = trace or Trace()
        self.trace.objects.append((path, self.untaken))
        self._path = path
        self._keys_by_name = _keys_by_name(tuple(values))
        self._children: dict[str, Row] = {}

    def path_of(self, key: str) -> str:
        return _joined(self._path, key)

    def has(self, name: str) -> bool:
        """Returns whether the field is there, even if it is empty."""
        return name in self._keys_by_name

    def key(self, *names: str) -> str | None:
        """Returns the key of the first of these fields that is not empty."""
        for name in names:
            key = self._keys_by_name.get(name)
            if key is not None and is_filled(self.values[key]):
                return key
        return None

    def filled_keys(self, names: tuple[str, ...]) -> list[str]:
        """Returns the keys of all of these fields that are not empty."""
        present = [self._keys_by_name[name] for name in names if name in self._keys_by_name]
        return [key for key in present if is_filled(self.values[key])]

    def peek(self, *names: str) -> Any:
        """Returns the first of these fields that is not empty, without counting it as used."""
        key = self.key(*names)
        return None if key is None else self.values[key]

    def take(self, *names: str) -> Any:
        """Returns the first of these fields that is not empty, and counts all of it as used."""
        key = self.key(*names)
        return None if key is None else self.take_column(key)

    def expect(self, name: str, value: Any) -> None:
        """Counts a field as used if it only says what is assumed anyway."""
        if self.peek(name) == value:
            self.take(name)

    def peek_column(self, column: str) -> Any:
        return value_at(self.values, column)

    def take_column(self, column: str) -> Any:
        holder, key = self.holder_of(column)
        holder.untaken.pop(key, None)
        return holder.values.get(key)

    def holder_of(self, column: str) -> tuple["Row", str]:
        """Returns the object that has the column, and its key there."""
        key = _first_step(self.values, column)
        if key is None:
            return self, column
        return self._open(key, _as_object(self.values[key])).holder_of(column.removeprefix(key + "."))

    def take_all(self) -> dict[str, Any]:
        self.untaken.clear()
        return self.values

    def child(self, *names: str) -> "Row | None":
        """Returns the object in the first of these fields. Its own fields are accounted for one by one."""
        key = self.key(*names)
        return None if key is None else self.child_at(key)

    def child_at(self, key: str) -> "Row":
        value = parsed(self.values[key], key)
        if not isinstance(value, dict):
            raise BadRow("nested", column=key)
        return self._open(key, value)

    def children(self, *names: str) -> list["Row"]:
        """Returns the objects in the first of these fields, which is a list of them."""
        key = self.key(*names)
        return [] if key is None else self.children_at(key)

    def children_at(self, key: str) -> list["Row"]:
        """A single object counts as a list of one."""
        value = parsed(self.take_column(key), key)
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, dict) for item in items):
            raise BadRow("nested", column=key)
        return [self.adopt(item, f"{key}[]") for item in items]

    def adopt(self, values: dict[str, Any], key: str) -> "Row":
        """Returns an object from within a field that was taken whole, so that its own fields are accounted for."""
        return Row(values, self.trace, self.path_of(key))

    def use_as(self, role: str, column: str) -> None:
        """Records the role of a column, for the report."""
        self.trace.roles[self.path_of(column)] = role

    def note(self, key: str, example: Any = "") -> None:
        self.trace.notes.setdefault(key, example)

    def _open(self, key: str, values: dict[str, Any]) -> "Row":
        if key not in self._children:
            self.untaken.pop(key, None)
            self._children[key] = self.adopt(values, key)
        return self._children[key]


@lru_cache(maxsize=256)
def _keys_by_name(keys: tuple[str, ...]) -> dict[str, str]:
    """Of several keys with one name, the one that is spelled like the name wins, and else the first."""
    by_name = {normal(key): key for key in reversed(keys)}
    return by_name | {key: key for key in keys if key in by_name}


def _as_object(value: dict[str, Any] | list[Any]) -> dict[str, Any]:
    """Returns a list as an object whose keys are 0, 1 and so on."""
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value


def _first_step(values: dict[str, Any], column: str) -> str | None:
    """Returns the key with which a path begins, or None if the column is no path. A key may itself have dots."""
    if column in values:
        return None
    steps = (key for key, value in values.items() if column.startswith(key + ".") and isinstance(value, dict | list))
    return next(steps, None)


def value_at(values: dict[str, Any], column: str) -> Any:
    key = _first_step(values, column)
    if key is None:
        return values.get(column)
    return value_at(_as_object(values[key]), column.removeprefix(key + "."))


def parsed(value: Any, column: str) -> Any:
    """Returns a list or an object, which tables and ShareGPT files hold as text, or raises `BadRow`."""
    if not isinstance(value, str):
        return value
    try:
        nested = _from_text(value)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise BadRow("nested", column=column) from None
    if len(value) > _SHALLOW_CHARACTERS and is_too_deep(nested):
        raise BadRow("nested", column=column)
    if (key := repeated_key(nested)) is not None:
        raise BadRow("repeated_key", name=key)
    return nested


def _from_text(text: str) -> Any:
    try:
        return json.loads(text, strict=False, object_pairs_hook=json_object)
    except ValueError:  # pandas and Hermes' datasets write Python's notation, with single quotes
        return json.loads(json.dumps(ast.literal_eval(text.strip())))


def structure_in(value: Any) -> Any:
    """Returns the list or the object that a text spells out. Returns any other value as it is."""
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
        return value
    try:
        return parsed(value, "")
    except BadRow:
        return value


def as_json(value: Any, column: str) -> Any:
    """Returns a value that is kept whole, such as a call's arguments, in JSON's own types."""
    return plain(parsed(value, column))
