"""The options of a multiple-choice question, and an answer that gives one of them by its number."""

import re
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any, Self

from webui.data import columns
from webui.data.layouts.cells import QUOTED_CHARACTERS, as_text, is_nested
from webui.data.options import NO_COLUMN, ColumnOptions
from webui.data.records import BadRow, is_filled
from webui.data.row import Row, structure_in
from webui.data.sample import Sample

_LETTERED = re.compile(r"(?:(?:option|choice|answer|opt?|选项)_?)?([a-j])(?:_?选项)?")
_NUMBERED = re.compile(r"(?:option|choice|选项)_?(\d)")
_INTEGER = re.compile(r"-?\d{1,4}")
_LABEL_NAMES = ("label", "key")
_TEXT_NAMES = ("text", "value")


@dataclass(frozen=True)
class Choices:
    columns: tuple[str, ...]  # one that holds them all, or one for each
    first_number: int | None = None  # of the first option, if the answers are numbers of options
    is_guess: bool = False  # the answers fit both 0 and 1 as the first number

    @classmethod
    def find(cls, sample: Sample, options: ColumnOptions) -> Self | None:
        wanted = options.choices_column
        if wanted is None:
            in_use = [sample.find(name or "") for name in (options.prompt_column, options.answer_column)]
            found = _columns_by_name(sample, options.names_the_answer)
            is_free = found and set(found).isdisjoint(in_use) and not options.prompt_template
            return cls(tuple(found)) if is_free else None
        if wanted.lower() == NO_COLUMN:
            return None
        names = [wanted] if sample.find(wanted) else wanted.split(",")
        return cls(tuple(sample.require(name.strip()) for name in names))

    def for_answers_in(self, column: str, sample: Sample, options: ColumnOptions) -> Self:
        """Returns these choices, knowing whether the answers are numbers of options, and where they start."""
        numbered = []
        for row in map(Row, sample.rows):
            answer = str(row.peek_column(column))
            if _INTEGER.fullmatch(answer):
                numbered.append((answer, self._options(row)))
        if 2 * len(numbered) <= len(sample.values(column)):
            return self
        if options.first_choice:
            return replace(self, first_number=int(options.first_choice))
        if all(answer in labelled or answer in labelled.values() for answer, labelled in numbered):
            return self
        has_zero = any(int(answer) == 0 for answer, _ in numbered)
        has_last = any(int(answer) == len(labelled) for answer, labelled in numbered)
        if has_zero != has_last:
            return replace(self, first_number=0 if has_zero else 1)
        columns_start_at_one = len(self.columns) > 1 and not self.columns[0].endswith("0")
        return replace(self, first_number=1 if columns_start_at_one and not has_zero else 0, is_guess=True)

    def listed(self, row: Row) -> str:
        """Returns the options as they follow the question, one on each line."""
        for column in self.columns:
            row.use_as("choices", column)
        lines = [_line(label, text) for label, text in self._options(row).items()]
        return "\n".join(lines)

    def answer(self, written: str, row: Row) -> str:
        """Returns an option's number as that option's line. Any other answer stays as it is."""
        if self.first_number is None or not _INTEGER.fullmatch(written):
            return written
        labelled = list(self._options(Row(row.values)).items())
        index = int(written) - self.first_number
        if not 0 <= index < len(labelled):
            raise BadRow("choice", answer=written[:QUOTED_CHARACTERS], count=len(labelled))
        return _line(*labelled[index])

    def _options(self, row: Row) -> dict[str, str]:
        """Returns each option's text by its label. A cell that lists them in its own words is one, with no label."""
        if len(self.columns) > 1:
            cells = (as_text(row.take_column(column)) for column in self.columns)
            return {letter: cell for letter, cell in zip(ascii_uppercase, cells, strict=False) if cell}
        holder, key = row.holder_of(self.columns[0])
        value = structure_in(holder.take_column(key))
        if not is_nested(value):
            return {"": as_text(value)} if is_filled(value) else {}
        if isinstance(value, dict) and isinstance(value.get("text"), list):  # a list of objects, stored by column
            by_column = holder.adopt(value, key)
            texts = by_column.take("text") or []
            labels = by_column.peek("label")
            has_labels = isinstance(labels, list) and len(labels) == len(texts)
            return _labelled(by_column.take("label") if has_labels else [None] * len(texts), texts, key)
        if isinstance(value, dict):
            return _labelled(list(value), list(value.values()), key)
        if all(isinstance(item, dict) for item in value):
            items = [holder.adopt(item, f"{key}[]") for item in value]
            labels = [item.take(*_LABEL_NAMES) for item in items]
            return _labelled(labels, [item.take(*_TEXT_NAMES) for item in items], key)
        return _labelled([None] * len(value), value, key)


def _labelled(labels: list[Any], texts: list[Any], column: str) -> dict[str, str]:
    """An option without a label gets its letter, or its number if there are more options than letters."""
    defaults = ascii_uppercase if len(texts) <= len(ascii_uppercase) else range(1, len(texts) + 1)
    labelled = {}
    for label, default, text in zip(labels, defaults, texts, strict=False):
        labelled[as_text(label) or str(default)] = as_text(text)
    if len(labelled) < len(texts):
        raise BadRow("nested", column=column)
    return labelled


def _line(label: str, text: str) -> str:
    has_its_label = re.match(rf"\(?{re.escape(label)}[.):．、）] ?\S", text) and not label.isdigit()
    return text if has_its_label or not label else f"{label}. {text}"


def _are_options(value: Any) -> bool:
    """Tells options from the "choices" of an API's reply."""
    items = structure_in(value)
    if not isinstance(items, list):
        return True
    return all(not isinstance(item, dict) or Row(item).key(*_TEXT_NAMES) for item in items)


def _columns_by_name(sample: Sample, is_answer_named: bool) -> list[str]:
    """Returns the column named "choices", or else the columns A, B, C or option1, option2 beside an answer."""
    column = sample.named(*columns.ROLES["choices"])
    if column and sample.mostly(column, _are_options):
        return [column]
    for pattern, firsts in ((_LETTERED, "a"), (_NUMBERED, "01")):
        matches = {name: pattern.fullmatch(columns.normal(name)) for name in sample.names}
        by_mark = {match[1]: name for name, match in matches.items() if match}
        marks = sorted(by_mark)
        others = [name for name in sample.names if name not in by_mark.values()]
        has_answer = is_answer_named or columns.in_first_group(others, columns.ANSWERS)
        is_series = len(marks) > 1 and marks[0] in firsts and ord(marks[-1]) - ord(marks[0]) == len(marks) - 1
        if is_series and has_answer and len(others) > 1:
            return [by_mark[mark] for mark in marks]
    return []
