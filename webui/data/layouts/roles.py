"""The columns that stand beside a question and its answer, such as the system prompt and the tools."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from webui.core.fields import flag
from webui.core.problems import Problem, warning
from webui.data import columns
from webui.data.layouts.cells import is_false, is_true
from webui.data.options import NO_COLUMN, ColumnOptions
from webui.data.records import is_filled
from webui.data.row import Row, structure_in
from webui.data.sample import Sample

_TEXT_ROLES = ("system", "context", "reasoning", "rejected")
_MAX_LABEL_CHARACTERS = 20
_MAX_LABEL_WORDS = 2


def _is_structured(value: Any) -> bool:
    """Tells tool definitions or a history from a spreadsheet's "screwdriver" or "none so far"."""
    structure = structure_in(value)
    if isinstance(structure, list):
        return all(isinstance(item, dict | list) for item in structure)
    return isinstance(structure, dict)


def _is_link(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, str) and first.lstrip("[\"' ").lower().startswith(("http://", "https://"))


def _is_flag(value: Any) -> bool:
    return is_false(value) or is_true(value)


def _looks_like_a_label(value: Any) -> bool:
    """Tells a spreadsheet's "SAP" or "yes" from a system prompt or an answer."""
    if not isinstance(value, str) or value.endswith((".", "。", "!", "！")):
        return False
    return len(value) <= _MAX_LABEL_CHARACTERS and len(value.split()) <= _MAX_LABEL_WORDS


def _fits(role: str, column: str, sample: Sample) -> bool:
    """Returns whether a column that has a role's name also has its kind of content. An empty one may have it later."""
    values = sample.values(column)
    if role == "rating":
        return all(map(_is_flag, values))
    if role == "images":  # links are never fetched, and the row's text can still be learned
        return not (values and sample.mostly(column, _is_link))
    return role not in ("tools", "history") or not values or sample.mostly(column, _is_structured)


@dataclass(frozen=True)
class Roles:
    """A role that the user did not set is looked up by name in each row, since only a few rows may have it."""

    chosen: dict[str, str | None]  # a role's column, or None if the role is turned off
    excluded: frozenset[str]  # columns that have another use, or only happen to have a role's name

    @classmethod
    def of(cls, sample: Sample, options: ColumnOptions, in_use: Iterable[str] = ()) -> Self:
        """`in_use` are the columns of the question and the answer, which are given no second meaning."""
        chosen: dict[str, str | None] = {}
        excluded = set(in_use)
        for role, names in columns.ROLES.items():
            wanted = getattr(options, f"{role}_column")
            if wanted is None:
                namesakes = [column for column in sample.names if columns.normal(column) in names]
                excluded.update(column for column in namesakes if not _fits(role, column, sample))
            elif wanted.lower() == NO_COLUMN:
                chosen[role] = None
            elif role != "choices":  # those may be several columns, which `Choices` finds
                chosen[role] = sample.require(wanted)
        excluded.update(column for column in chosen.values() if column)
        return cls(chosen, frozenset(excluded))

    def is_off(self, role: str) -> bool:
        return role in self.chosen and self.chosen[role] is None

    def columns_in(self, row: Row, role: str) -> list[str]:
        """Returns the columns that have this role, and are not empty in this row."""
        if role in self.chosen:
            column = self.chosen[role]
            return [column] if column and is_filled(row.peek_column(column)) else []
        return [key for key in row.filled_keys(columns.ROLES[role]) if key not in self.excluded]

    def claim(self, row: Row, role: str) -> str | None:
        """Returns the column that has this role in this row, and records that it has. The caller takes its value."""
        for column in self.columns_in(row, role):
            row.use_as(role, column)
            return column
        return None

    def doubts(self, sample: Sample, roles: Iterable[str] = _TEXT_ROLES) -> list[Problem]:
        """Warns of each column that got its role from its name, though its cells look like something else."""
        doubts = []
        for role in roles:
            column = sample.named(*columns.ROLES[role])
            if column is None or role in self.chosen or column in self.excluded:
                continue
            is_alpacas_input = columns.normal(column) in columns.INPUTS
            values = sample.values(column)
            if values and all(map(_looks_like_a_label, values)) and not is_alpacas_input:
                params = {"file": sample.file, "column": column, "example": values[0], "flag": flag(f"{role}_column")}
                doubts.append(warning(f"guessed_reading.{role}", **params))
        return doubts
