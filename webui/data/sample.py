"""The first rows of a file, from which its layout is told."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from webui.core.problems import ProblemError, error
from webui.data.columns import folded, normal
from webui.data.records import is_filled
from webui.data.report.notes import excerpt
from webui.data.row import value_at

_STRAY_KEY_RARITY = 10  # a key that fewer than one row in this many has is not a column
_ROWS_FOR_PATHS = 20
_MAX_PATH_STEPS = 5
_MAX_OFFERED = 200


class Sample:
    def __init__(self, file: str, rows: list[dict[str, Any]]) -> None:
        self.file = file
        self._spellings = _usual_spellings(rows)
        self._keys = {key for row in rows for key in row if self._spellings.get(folded(key), key) == key}
        self.rows = [self.respelled(row) for row in rows]
        counts = Counter(key for row in self.rows for key in row)
        self.names = [key for key, count in counts.items() if count >= len(rows) / _STRAY_KEY_RARITY]

    def respelled(self, row: dict[str, Any]) -> dict[str, Any]:
        """Returns the row with its keys as the file first spells them: "answer" and "Answer" are one column."""
        if row.keys() <= self._keys:
            return row
        respelled = {self._spellings.get(folded(key), key): value for key, value in row.items()}
        return respelled if len(respelled) == len(row) else row

    @cached_property
    def offered(self) -> list[str]:
        """The columns that the user can pick: the keys, and the paths to the values inside nested ones."""
        paths = [path for row in self.rows[:_ROWS_FOR_PATHS] for path in _paths(row, _MAX_PATH_STEPS)]
        return list(dict.fromkeys([*self.names, *paths]))[:_MAX_OFFERED]

    @property
    def is_numbered(self) -> bool:
        """Whether the columns have no names, because the file has no header."""
        return self.names == [str(number) for number in range(1, len(self.names) + 1)]

    def named(self, *names: str) -> str | None:
        """Returns the first column that has one of these names."""
        return next((column for name in names for column in self.names if normal(column) == name), None)

    def values(self, column: str) -> list[Any]:
        """Returns the column's values that are not empty."""
        values = (value_at(row, column) for row in self.rows)
        return [value for value in values if is_filled(value)]

    def mostly(self, column: str, condition: Callable[[Any], object]) -> bool:
        """Returns whether most of the column's values meet the condition. A few bad rows don't decide a layout."""
        values = self.values(column)
        return 2 * sum(1 for value in values if condition(value)) > len(values)

    def find(self, wanted: str) -> str | None:
        """Returns the file's spelling of a column that the user named, if exactly one column is meant."""
        if wanted in self._keys or self.values(wanted):
            return wanted
        matches = [column for column in self.offered if folded(column) == folded(wanted)]
        has_symbols = re.search(r"[^\w\s-]", wanted)
        if not matches and not has_symbols:  # "answer" may mean "Answer:", but "Price (£)" never means "Price ($)"
            matches = [column for column in self.offered if normal(column) == normal(wanted)]
        return matches[0] if len(matches) == 1 else None

    def require(self, wanted: str) -> str:
        column = self.find(wanted)
        if column is None:
            raise error("ambiguous_columns.absent", file=self.file, column=wanted, columns=self.offered)
        return column

    def first_row(self, *columns: str) -> str:
        """Returns these columns of the first row, to show the user."""
        return " | ".join(excerpt(value_at(self.rows[0], column) or "") for column in columns)

    def ask(self) -> ProblemError:
        """Returns the refusal that makes the page and the command ask which column is which."""
        if self.is_numbered:
            first_row = self.first_row(*self.names)
            return error("ambiguous_columns.numbered", file=self.file, columns=self.offered, first_row=first_row)
        return error("ambiguous_columns.ask", file=self.file, columns=self.offered)


def _usual_spellings(rows: list[dict[str, Any]]) -> dict[str, str]:
    """Returns each key's first spelling. Two spellings that stand in one row are two columns, and are left out."""
    spellings: dict[str, str] = {}
    distinct = set()
    for keys in dict.fromkeys(map(tuple, rows)):
        counts = Counter(map(folded, keys))
        distinct |= {name for name, count in counts.items() if count > 1}
        for key in keys:
            spellings.setdefault(folded(key), key)
    return {name: key for name, key in spellings.items() if name not in distinct}


def _paths(value: Any, steps_left: int) -> Iterator[str]:
    """Yields the path of each value inside this one. Of a list, only the first item is followed."""
    if isinstance(value, list) and value:
        value = {"0": value[0]}
    if not isinstance(value, dict) or not steps_left:
        return
    for key, item in value.items():
        inner = [f"{key}.{path}" for path in _paths(item, steps_left - 1)]
        yield from inner or [key]
