"""What is worth knowing about the rows before training on them. It needs no model."""

import sqlite3
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from webui.core.i18n import Translator
from webui.core.statistics import wilson_interval
from webui.data import identity, split
from webui.data.conversation import Conversation
from webui.data.dataset import Dataset, held_out_source, read_beginning, stream
from webui.data.options import DataOptions
from webui.data.text import without_surrogates

# Answers count as the labels of a classification if they are this few, this short, and each used this often.
_MAX_LABELS = 300
_MAX_LABEL_CHARACTERS = 60
_MIN_ROWS_PER_LABEL = 3
_MAX_IMBALANCE = 5  # rows of the commonest label for each of the rarest

# Each row is a few hashes in a temporary database, so that a file of any length takes the same memory.
_TABLE = """
CREATE TABLE rows (
    number INTEGER PRIMARY KEY, file, line, prompt, answer, loose_question, is_trained, is_copy, is_held_out
)"""
_INSERT = "INSERT INTO rows VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)"
# Each of these selects a row's number, and that of the earlier or the trained row that it clashes with.
_DUPLICATES = """
SELECT number, earlier FROM (
    SELECT number, MIN(number) OVER (PARTITION BY prompt, answer) AS earlier
    FROM rows WHERE NOT is_copy AND number <= :own_rows
) WHERE number > earlier"""
_CONFLICTS = """
SELECT number, earlier FROM (
    SELECT number, LAG(number) OVER prompts AS earlier, ROW_NUMBER() OVER prompts AS place FROM (
        SELECT prompt, MIN(number) AS number FROM rows WHERE is_trained AND number <= :own_rows GROUP BY prompt, answer
    ) WINDOW prompts AS (PARTITION BY prompt ORDER BY number)
) WHERE place = 2"""
_OVERLAP = """
SELECT number, trained FROM rows JOIN (
    SELECT loose_question, MIN(number) AS trained FROM rows WHERE NOT is_held_out GROUP BY loose_question
) USING (loose_question) WHERE is_held_out"""


class SurveyLine(NamedTuple):
    needs_a_look: bool
    text: str


class Place(NamedTuple):
    file: str
    line: str


class Clashes(NamedTuple):
    """How many rows clash with another, and the first such pair."""

    total: int = 0
    row: Place | None = None
    other: Place | None = None


@dataclass
class Survey:
    rows: int  # that were looked at
    is_whole: bool
    duplicates: Clashes
    conflicts: Clashes  # the same prompt, and another answer; a prompt counts once, however many answers it has
    held_out: int
    overlap: Clashes  # a held-out row, with a training row that asks the same but for case and punctuation
    labels: list[tuple[str, int]]  # commonest first; none unless the answers are a few short texts

    @property
    def has_few_held_out(self) -> bool:
        return self.is_whole and self.held_out < split.MIN_TELLING_ROWS

    def findings(self, words: Translator) -> list[SurveyLine]:
        findings = [
            self._clash_finding("duplicates", self.duplicates, words),
            self._clash_finding("conflicts", self.conflicts, words),
        ]
        if self.overlap.total or self.held_out >= split.MIN_TELLING_ROWS:
            findings.append(self._clash_finding("overlap", self.overlap, words))
        if self.has_few_held_out:
            findings.append(self._few_held_out_finding(words))
        if self.labels:
            findings.append(self._labels_finding(words))
        if self.is_whole:
            return findings
        scope = words("ui.survey.beginning", count=self.rows)
        return [SurveyLine(needs_a_look, f"{scope} {text}") for needs_a_look, text in findings]

    def _clash_finding(self, name: str, clashes: Clashes, words: Translator) -> SurveyLine:
        total, row, other = clashes
        if row is None or other is None:
            return SurveyLine(False, words(f"ui.survey.no_{name}", count=0, rows=self.held_out))
        count = words(f"ui.survey.{name}", count=total, rows=self.held_out)
        key = "ui.survey.lines" if row.file == other.file else "ui.survey.files"
        example = words(key, line=row.line, file=row.file, other_line=other.line, other_file=other.file)
        return SurveyLine(True, f"{count} {example}")

    def _few_held_out_finding(self, words: Translator) -> SurveyLine:
        if not self.held_out:
            return SurveyLine(True, words("ui.survey.none_held_out"))
        worst_case = wilson_interval(self.held_out / 2, self.held_out)
        facts = {"rows": self.held_out, "low": worst_case.low, "high": worst_case.high}
        return SurveyLine(True, words("ui.survey.few_held_out", least=split.MIN_TELLING_ROWS, **facts))

    def _labels_finding(self, words: Translator) -> SurveyLine:
        commonest, many = self.labels[0]
        rarest, few = self.labels[-1]
        key = "ui.survey.even_labels" if many == few else "ui.survey.labels"
        text = words(key, count=len(self.labels), most=commonest, many=many, least=rarest, few=few)
        return SurveyLine(many > _MAX_IMBALANCE * few, text)


def survey(data: Dataset, options: DataOptions) -> Survey:
    """Surveys the beginning of the data, which for most files is all of it."""
    source = held_out_source(options)
    if source is None:
        return _survey(data.rows, None, options, data.is_whole)
    held_out = read_beginning(source)
    return _survey(data.rows, held_out.rows, options, data.is_whole and held_out.is_whole)


def survey_all(rows: Iterable[Conversation], options: DataOptions) -> Survey:
    """Surveys all the rows of the data, as they are read."""
    source = held_out_source(options)
    return _survey(rows, stream(source, []) if source else None, options, is_whole=True)


def _survey(
    rows: Iterable[Conversation], held_out: Iterable[Conversation] | None, options: DataOptions, is_whole: bool
) -> Survey:
    answers = Counter[str]()
    question_keys = array("q")

    def counted() -> Iterator[Conversation]:
        for row in rows:
            question_keys.append(split.question_key(row))
            if row.messages and row.file != identity.FILE and len(answers) <= _MAX_LABELS:
                answers[row.messages[-1]["content"][: _MAX_LABEL_CHARACTERS + 1]] += 1
            yield row

    with closing(sqlite3.connect("")) as database:
        database.execute(_TABLE)
        database.executemany(_INSERT, _hashed(counted(), is_held_out=False))
        own_rows = len(question_keys)
        if held_out is None:
            mask = split.held_out_mask(question_keys, options.eval_fraction, options.seed)
            numbers = [(int(index) + 1,) for index in np.flatnonzero(mask)]
            changed = database.executemany("UPDATE rows SET is_held_out = TRUE WHERE number = ?", numbers)
        else:
            changed = database.executemany(_INSERT, _hashed(held_out, is_held_out=True))
        return Survey(
            rows=own_rows,
            is_whole=is_whole,
            duplicates=_clashes(database, _DUPLICATES, own_rows),
            conflicts=_clashes(database, _CONFLICTS, own_rows),
            held_out=max(0, changed.rowcount),
            overlap=_clashes(database, _OVERLAP, own_rows),
            labels=_labels(answers),
        )


def _hashed(rows: Iterable[Conversation], is_held_out: bool) -> Iterator[tuple[object, ...]]:
    previous = None
    for row in rows:
        place = Place(without_surrogates(row.file), str(row.line))
        prompt = hash(repr((row.messages[:-1], row.tools, row.text, row.images)))
        answer = hash(repr(row.messages[-1:]))
        is_trained = bool(row.text) or row.messages[-1].get("weight") != 0  # else it conflicts with no other answer
        is_copy = place == previous  # a weight repeats rows on purpose
        yield *place, prompt, answer, split.loose_key(row), is_trained, is_copy, is_held_out
        previous = place


def _clashes(database: sqlite3.Connection, query: str, own_rows: int) -> Clashes:
    # Beside MIN, SQLite gives the other columns of the row that has the least value.
    first = f"WITH pairs (number, other) AS ({query}) SELECT COUNT(*), MIN(number), other FROM pairs"
    total, number, other = database.execute(first, {"own_rows": own_rows}).fetchone()
    if not total:
        return Clashes()

    def place_of(number: int) -> Place:
        return Place(*database.execute("SELECT file, line FROM rows WHERE number = ?", [number]).fetchone())

    return Clashes(total, place_of(number), place_of(other))


def _labels(answers: Counter[str]) -> list[tuple[str, int]]:
    are_few = 1 < len(answers) <= min(_MAX_LABELS, answers.total() / _MIN_ROWS_PER_LABEL)
    if are_few and max(map(len, answers)) <= _MAX_LABEL_CHARACTERS:
        return answers.most_common()
    return []
