"""Read the table three times: to see its columns, to ask about each row, and to write it with the replies."""

import heapq
import math
import os
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from operator import attrgetter
from pathlib import Path

from webui.admission.subject import identity_of_subject, subject_of
from webui.core.events import Events, Run
from webui.core.i18n import Translator
from webui.core.problems import Problem, error, warning
from webui.core.workspace import flush
from webui.data.conversation import Conversation
from webui.data.formats.writing import MAX_SHEET_CHARACTERS, MAX_SHEET_ROWS, WRITERS, Column, Columns
from webui.data.images import store_in
from webui.data.options import TableOptions
from webui.data.records import Cell
from webui.data.report.account import LoadReport
from webui.data.snapshot import IMAGES_FOLDER, ROWS_FILE, write_rows
from webui.evaluation.asking import Replier, UrlAccess, connect
from webui.evaluation.confidence import Coverage
from webui.evaluation.predicting import Calibrator, Prediction, out_of_reach
from webui.kinds.predict.asking import Outcome, SavedOutcomes, outcomes_in_order
from webui.kinds.predict.result import PredictResult, ShownRow
from webui.kinds.predict.spec import PredictSpec
from webui.kinds.predict.table import AddedColumns, TableRow, reason_for, table_rows
from webui.kinds.train.recipe import read_as_in_training
from webui.models.calibration import Calibration
from webui.training.analysis import review

_ROWS_SHOWN = 10
_ROWS_REVIEWED = 200
_SHOWN_CHARACTERS = 500
_FAILURES_NAMED = 3
# A column that the model does not read is still in the table, and a row that fails keeps its place.
_NOT_WORTH_A_WARNING = ("unused_data.fields", "bad_row.")


def predict_table(spec: PredictSpec, run: Run) -> None:
    events = run.events
    events.resolved(spec)
    subject = subject_of(spec.model, run.workspace)
    identity = identity_of_subject(spec.model, run.workspace)
    events.result(PredictResult(model=spec.model, folder=str(subject.folder or "")))
    if subject.card.verdict == "fail":
        events.problem(warning("overridden.predicts", model=spec.model))

    events.phase("reading")
    reading, notes = read_as_in_training(spec.reading(), subject.folder, run.workspace)
    keep = store_in(run.folder / IMAGES_FOLDER)
    columns, total = _survey(reading, notes, partial(table_rows, reading, keep=keep), events)
    _require_room(spec, columns, total)

    def rows() -> Iterator[TableRow]:
        return table_rows(reading, LoadReport(""), keep)

    questions = (row.question for row in rows() if isinstance(row.question, Conversation))
    with closing(SavedOutcomes(run.folder, identity)) as saved:
        with connect(spec.model, questions, run, spec.trust_remote_code, UrlAccess(None, "")) as connection:
            replier = Replier(connection.model)
            calibration, min_logprob = _calibrate(spec, Calibrator(subject.folder, run.workspace), replier, run)
            added = AddedColumns(columns, calibration, min_logprob, Translator(spec.language or "en"))
            events.result(PredictResult(engine=connection.started_engine))
            events.phase("predicting")
            tally = _Tally(added, total, events)
            for row, outcome in outcomes_in_order(rows(), attrgetter("question"), replier, saved, spec.max_tokens):
                tally.add(row, outcome)
        tally.report(has_target=min_logprob is not None)

        events.phase("writing")
        output = _write(spec, columns | added.columns(), _answered(rows(), added, saved, total, spec), run)
    form = subject.card.reply_form
    reviewed = tally.save_for_review(run.folder)
    events.result(
        PredictResult(added_columns=[*added.columns()], labels=form.labels if form else [], rows_to_review=reviewed)
    )
    events.output(output)


def _survey(
    reading: TableOptions, notes: list[Problem], read: Callable[[LoadReport], Iterator[TableRow]], events: Events
) -> tuple[Columns, int]:
    """Returns the table's columns and its number of rows, and reports how it is read."""
    account = LoadReport(reading.data)
    columns = defaultdict[str, Column](Column)
    for row in read(account):
        for name, cell in row.cells.items():
            columns[name].add(cell)
    account.require_usable(skip_bad_rows=True)
    for problem in notes + account.warnings(limit=0):
        if not problem.key.startswith(_NOT_WORTH_A_WARNING):
            events.problem(problem)
    events.log(account.summary)
    used = [column for column, role in account.roles.items() if role in ("question", "context", "conversation")]
    events.result(PredictResult(questions_from=reading.prompt_template or ", ".join(used)))
    return dict(columns), account.rows + account.left_out


def _require_room(spec: PredictSpec, columns: Columns, rows: int) -> None:
    """Raises if the table would lose something in a workbook."""
    if spec.format != "xlsx":
        return
    if rows > MAX_SHEET_ROWS:
        raise error("too_large.sheet_rows", rows=rows, limit=MAX_SHEET_ROWS)
    for name, column in columns.items():
        if column.longest > MAX_SHEET_CHARACTERS:
            raise error("too_large.sheet_cell", column=name, characters=column.longest, limit=MAX_SHEET_CHARACTERS)


def _calibrate(
    spec: PredictSpec, calibrator: Calibrator, replier: Replier, run: Run
) -> tuple[Calibration | None, float | None]:
    """Returns the calibration, and with a target the log-probability below which a reply is unsure."""
    if spec.target_accuracy is None:
        calibration = calibrator.calibration(replier, run, afresh=False)
        run.events.result(PredictResult(is_calibrated=calibration is not None))
        return calibration, None
    calibration, threshold = calibrator.threshold(replier, spec.target_accuracy, run)
    run.events.result(PredictResult(is_calibrated=True, coverage=Coverage.of(calibration, threshold)))
    if threshold is None:
        run.events.problem(warning("no_calibration.all_unsure", **out_of_reach(calibration, spec.target_accuracy)))
    return calibration, threshold.logprob if threshold else math.inf


class _Tally:
    """Counts the outcomes as they come, and keeps the first rows and the least sure ones."""

    def __init__(self, added: AddedColumns, total: int, events: Events) -> None:
        self._added = added
        self._total = total
        self._events = events
        self._began = time.monotonic()
        self._counts = Counter[str]()
        self._first_rows: list[ShownRow] = []
        self._failures: dict[str, Problem] = {}  # the first of each sort
        # A heap with the surest on top. The row's number settles a tie.
        self._least_sure: list[tuple[float, int, Conversation, Prediction]] = []
        events.progress(0, total)

    def add(self, row: TableRow, outcome: Outcome) -> None:
        self._added.note(row, outcome)
        self._counts["rows"] += 1
        self._events.progress(self._counts["rows"], self._total)
        if isinstance(outcome, Problem):
            self._counts["blank" if outcome.key == "bad_row.blank" else "failed"] += 1
            if outcome.key != "bad_row.blank":
                self._failures.setdefault(outcome.key, reason_for(outcome, row))
            return
        assert isinstance(row.question, Conversation)
        is_unsure = self._added.is_unsure(outcome)
        self._counts["unsure" if is_unsure else "answered"] += 1
        self._keep_if_least_sure(row.question, outcome)
        if len(self._first_rows) < _ROWS_SHOWN:
            shown = ShownRow(
                prompt=row.question.question_text[:_SHOWN_CHARACTERS],
                prediction=outcome.text[:_SHOWN_CHARACTERS],
                confidence=self._added.confidence(outcome),
                is_unsure=is_unsure,
            )
            self._first_rows.append(shown)
            self._events.result(PredictResult(first_rows=self._first_rows))

    def _keep_if_least_sure(self, row: Conversation, prediction: Prediction) -> None:
        heap = self._least_sure
        is_full = len(heap) >= _ROWS_REVIEWED
        if is_full and -prediction.logprob <= heap[0][0]:
            return
        if not any(kept.messages[:-1] == row.messages[:-1] and kept.images == row.images for _, _, kept, _ in heap):
            (heapq.heapreplace if is_full else heapq.heappush)(
                heap, (-prediction.logprob, -self._counts["rows"], row, prediction)
            )

    def report(self, has_target: bool) -> None:
        counts = self._counts
        metrics: dict[str, float | None] = {name: counts[name] for name in ("rows", "answered", "failed", "blank")}
        metrics |= {"unsure": counts["unsure"] if has_target else None, "seconds": time.monotonic() - self._began}
        self._events.metrics(metrics)
        failures = list(self._failures.values())[:_FAILURES_NAMED]
        if failures and not self._first_rows:
            raise error("no_rows.no_prediction", first=failures[0])
        if failures:
            self._events.problem(warning("bad_row.unanswered", count=counts["failed"], total=counts["rows"]))
        for failure in failures:
            self._events.problem(failure)

    def save_for_review(self, folder: Path) -> int:
        """Saves the least sure rows, if their confidence means something. Returns how many they are."""
        kept = [(row, prediction) for _, _, row, prediction in sorted(self._least_sure, reverse=True)]
        if self._counts["unsure"]:
            kept = [(row, prediction) for row, prediction in kept if self._added.is_unsure(prediction)]
        rows: list[Conversation] = []
        doubts = []
        for row, prediction in kept:
            confidence = self._added.confidence(prediction)
            if confidence is None:
                return 0
            doubt = review.Doubt(
                index=len(rows),
                turn=len(row.messages) - 1,
                file=row.file,
                line=row.line,
                prompt=row.question_text,
                answer=prediction.text,
                confidence=confidence,
            )
            doubts.append(doubt)
            rows.append(replace(row, rejected=None, is_bad=False, labelled_by=None))
        write_rows(folder / ROWS_FILE, rows)
        review.save_doubts(folder, doubts)
        return len(doubts)


def _answered(
    rows: Iterator[TableRow], added: AddedColumns, saved: SavedOutcomes, total: int, spec: PredictSpec
) -> Iterator[dict[str, Cell]]:
    """Each row finds its reply by its own question, so a file that was edited meanwhile can't shift them."""
    changed = error("unreadable_data.changed", file=Path(spec.data).name)
    for number, row in zip_longest(range(total), rows):
        if number is None or row is None:
            raise changed
        outcome = row.question if isinstance(row.question, Problem) else saved.get(saved.key(row.question))
        if outcome is None:
            raise changed
        yield row.cells | added.cells(row, outcome)


def _write(spec: PredictSpec, columns: Columns, rows: Iterator[dict[str, Cell]], run: Run) -> Path:
    """The table appears only once it is whole, and never in the place of another file."""
    assert spec.format
    _require_room(spec, columns, 0)
    output = Path(spec.output) if spec.output else None
    with tempfile.TemporaryDirectory(dir=output.parent if output else run.folder, prefix=".writing-") as scratch:
        draft = Path(scratch, f"{spec.job_name}-predictions.{spec.format}")
        WRITERS[spec.format](draft, columns, rows)
        flush(draft.parent)
        if output is None:
            return run.workspace.keep_dataset(draft)
        if os.path.lexists(output):
            raise error("name_taken.output", path=output)
        return draft.rename(output)
