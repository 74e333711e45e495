"""The user's table, and the columns that a model's replies add to it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from webui.core.i18n import Translator
from webui.core.problems import Problem, warning
from webui.data import reading
from webui.data.conversation import Conversation
from webui.data.formats.writing import EMPTY, Column, Columns
from webui.data.images import StoreImage
from webui.data.options import TableOptions
from webui.data.records import BadRow, Cell, Line, Record, plain
from webui.data.report.account import LoadReport
from webui.data.report.rejects import Reject
from webui.kinds.predict.asking import Outcome
from webui.models.calibration import Calibration

_UNPARSED = "unparsed"  # the column for a row that could not be split into cells
_MAX_FIELDS = 200  # a reply's keys may be the row's own words, and then each row has others
_CONFIDENCE_DIGITS = 4


@dataclass(frozen=True)
class TableRow:
    cells: dict[str, Cell]
    question: Conversation | Problem  # or why it has none
    file: str
    line: Line


def table_rows(options: TableOptions, account: LoadReport, keep: StoreImage) -> Iterator[TableRow]:
    for record, row in reading.read_with_records(options, account, keep):
        question = row.problem() if isinstance(row, Reject) else row
        yield TableRow(_cells_of(record), question, row.file, row.line)


def _cells_of(record: Record) -> dict[str, Cell]:
    if record.cells is not None:
        return record.cells
    if isinstance(record.value, BadRow):
        return {_UNPARSED: Cell(record.quote())}
    return {name: Cell(plain(value)) for name, value in (record.value | (record.dropped or {})).items()}


def reason_for(problem: Problem, row: TableRow) -> Problem:
    """What the model made of a row is saved without a place, as equal rows share it."""
    if problem is row.question:
        return problem
    return warning("bad_row.no_prediction", file=row.file, line=row.line, cause=problem)


class AddedColumns:
    """Turns outcomes into cells. A name that the table has already gets a number."""

    def __init__(
        self, taken: Columns, calibration: Calibration | None, min_logprob: float | None, words: Translator
    ) -> None:
        """Without `min_logprob`, no row is marked."""
        self._taken = set(taken)
        self._calibration = calibration
        self._min_logprob = min_logprob
        self._words = words
        self._prediction = self._free_name("prediction")
        self._confidence = self._free_name("confidence")
        self._unsure = self._free_name("unsure") if min_logprob is not None else None
        self._error = self._free_name("error")
        self._fields: dict[str, str] = {}  # each one's column
        self._columns = defaultdict[str, Column](Column)

    def _free_name(self, wish: str) -> str:
        names = (f"{wish}_{number}" if number > 1 else wish for number in count(1))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def confidence(self, outcome: Outcome) -> float | None:
        if isinstance(outcome, Problem) or self._calibration is None:
            return None
        return round(self._calibration.confidence(outcome.logprob), _CONFIDENCE_DIGITS)

    def is_unsure(self, outcome: Outcome) -> bool:
        """With a target, a row that failed is left to the user too."""
        if self._min_logprob is None:
            return False
        return isinstance(outcome, Problem) or outcome.logprob < self._min_logprob

    def note(self, row: TableRow, outcome: Outcome) -> None:
        """Every row must be noted before the first is written."""
        for key in _fields_of(outcome):
            if key not in self._fields and len(self._fields) < _MAX_FIELDS:
                self._fields[key] = self._free_name(key)
        for name, cell in self.cells(row, outcome).items():
            self._columns[name].add(cell)

    def cells(self, row: TableRow, outcome: Outcome) -> dict[str, Cell]:
        cells = {
            self._prediction: EMPTY if isinstance(outcome, Problem) else Cell(outcome.text, is_untyped=True),
            self._confidence: Cell(self.confidence(outcome)),
        }
        if self._unsure:
            cells[self._unsure] = Cell(self.is_unsure(outcome))
        fields = _fields_of(outcome)
        cells |= {name: Cell(fields.get(key)) for key, name in self._fields.items()}
        if isinstance(outcome, Problem):
            cells[self._error] = Cell(reason_for(outcome, row).message(self._words))
        return cells

    def columns(self) -> Columns:
        """The reasons come last, and only if a row has failed."""
        names = (self._prediction, self._confidence, self._unsure, *self._fields.values(), self._error)
        return {name: self._columns[name] for name in names if name and name in self._columns}


def _fields_of(outcome: Outcome) -> dict[str, Any]:
    if not isinstance(outcome, Problem) and outcome.text.startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(outcome.text)
    return {}
