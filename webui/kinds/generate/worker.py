"""Ask the teacher about every row, and write what it said as a data file."""

import json
import time
from collections import Counter
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial

from webui.core.events import Events, Run
from webui.core.problems import error, warning
from webui.core.workspace import read_json, write_text
from webui.data.conversation import Conversation
from webui.data.records import BadRow
from webui.data.report.rejects import UNUSABLE_FILE, Reject
from webui.data.scorers.answers import expected_answer
from webui.data.snapshot import ROWS_FILE, write_rows
from webui.data.task_columns import COLUMNS_FILE
from webui.evaluation.asking import results_in_order
from webui.kinds.generate import estimate, trials
from webui.kinds.generate.prompts import read_prompts
from webui.kinds.generate.questions import QuestionsTask
from webui.kinds.generate.result import GenerateResult, WrittenRow
from webui.kinds.generate.spec import TRIAL_ROWS, GenerateSpec
from webui.kinds.generate.tasks import AnswerTask, LabelTask, Task, Written, outcomes_of
from webui.kinds.generate.teacher import Teacher, open_teacher
from webui.training.analysis import review

TASKS: dict[str | None, type[Task]] = {"label": LabelTask, "answer": AnswerTask, "questions": QuestionsTask}
_HOPELESS_ROWS = 50  # if none of the first so many gives a row, the rest are not paid for
_REPORT_SECONDS = 1
_REJECTS_NAMED = 3
_REVIEWED_ROWS = 200
_LABELS_SHOWN = 20
_ROWS_THAT_SHOULD_DIFFER = 20
_SHOWN_CHARACTERS = 500

Outcomes = list[Written | BadRow]


def generate(spec: GenerateSpec, run: Run) -> None:
    events = run.events
    events.resolved(spec)
    prompts = read_prompts(spec, run)
    for problem in prompts.warnings:
        events.problem(problem)
    plan = GenerateResult(
        asked_rows=len(prompts.rows),
        rows_in_source=prompts.rows_in_source,
        estimated_tokens=estimate.prompt_tokens(spec, prompts.rows),
    )
    events.result(plan)

    trials.take_over_replies(spec, run)
    with open_teacher(spec.teacher, prompts.rows, spec.served_name, run, spec.trust_remote_code) as teacher:
        events.result(GenerateResult(teacher=teacher.title, teacher_identity=teacher.identity))
        events.phase("teaching")
        concurrency = spec.concurrency or teacher.replier.at_once
        outcomes = _ask_about(prompts.rows, TASKS[spec.task](spec), teacher, concurrency, events)

    rows: list[Conversation] = []
    written: dict[int, Written] = {}  # the teacher's, by their index in `rows`
    rejects: list[Reject] = []
    corrections = trials.corrections_of_trials(spec, run)
    corrected_rows = 0
    for row in prompts.all_rows:
        if prompts.keeps(row):
            rows.append(row)
            continue
        for outcome in outcomes.get(_question_of(row), ()):
            if isinstance(outcome, BadRow):
                rejects.append(Reject.of(row.file, row.line, outcome, row.question_text))
            elif (reviewed := (outcome.row.question_text, expected_answer(outcome.row))) in corrections:
                if correction := corrections[reviewed]:
                    rows.append(correction.applied(outcome.row, turn=len(outcome.row.messages) - 1))
                    corrected_rows += 1
            else:
                labelled = replace(outcome.row, file=row.file, line=row.line)
                labelled.labelled_by = _origin(outcome, spec, teacher, run)
                written[len(rows)] = replace(outcome, row=labelled)
                rows.append(labelled)
    _report_rejects(rejects, len(rows), run)
    events.metrics({"rows": len(written) + corrected_rows, "left_out": len(rejects) + prompts.unreadable_rows})
    if not (written or corrected_rows):
        raise error("no_rows.teacher", first=rejects[0].problem()) if rejects else error("no_rows.all_dropped")

    write_rows(run.folder / ROWS_FILE, rows)
    review.save_doubts(run.folder, _least_confident(written))
    events.result(_findings(list(written.values()), spec, events))
    name = f"{spec.name}-first-{plan.asked_rows}" if plan.is_trial else spec.name
    events.output(review.keep_rows(rows, f"{name}.jsonl", run.workspace, read_json(run.folder / COLUMNS_FILE)))


def _question_of(row: Conversation) -> str:
    return json.dumps([row.messages[:-1], row.tools, row.images])


def _ask_about(
    rows: list[Conversation], task: Task, teacher: Teacher, concurrency: int, events: Events
) -> dict[str, Outcomes]:
    """Returns what came of each distinct question. It gives up if nothing comes of the first ones."""
    distinct = {_question_of(row): row for row in rows}
    outcomes: dict[str, Outcomes] = {}
    has_written = False
    began = time.monotonic()
    reported = began
    answers = results_in_order(partial(outcomes_of, task, teacher), list(distinct.values()), events, concurrency)
    with closing(answers):
        for question, row_outcomes in zip(distinct, answers, strict=True):
            outcomes[question] = row_outcomes
            has_written = has_written or any(isinstance(outcome, Written) for outcome in row_outcomes)
            if not has_written and len(outcomes) >= _HOPELESS_ROWS:
                break
            if time.monotonic() - reported > _REPORT_SECONDS:
                events.result(GenerateResult(used_tokens=teacher.used_tokens))
                reported = time.monotonic()
    seconds = None if teacher.saved.were_reused else time.monotonic() - began
    events.result(GenerateResult(used_tokens=teacher.used_tokens, seconds=seconds))
    return outcomes


def _origin(written: Written, spec: GenerateSpec, teacher: Teacher, run: Run) -> dict[str, object]:
    origin: dict[str, object] = {
        "teacher": teacher.title,
        "job": run.job,
        "task": spec.task,
        "instruction": spec.instruction,
        "confidence": None if written.confidence is None else round(written.confidence, 4),
    }
    if written.passage:
        origin |= {"passage": written.passage, "source": f"{written.row.file} {written.row.line}"}
    return origin


def _report_rejects(rejects: list[Reject], kept: int, run: Run) -> None:
    write_text(run.folder / UNUSABLE_FILE, "".join(json.dumps(asdict(reject)) + "\n" for reject in rejects))
    first_by_reason = {reject.reason: reject for reject in reversed(rejects)}
    for reject in list(first_by_reason.values())[:_REJECTS_NAMED]:
        run.events.problem(reject.problem())
    if rejects:
        run.events.problem(warning("bad_row.total", count=len(rejects), left=kept, file=rejects[0].file))


def _least_confident(written: dict[int, Written]) -> list[review.Doubt]:
    """Rows without a confidence stay in their order. Of equal rows the first is listed."""
    distinct: dict[str, int] = {}
    for index, outcome in written.items():
        distinct.setdefault(repr(outcome.row.messages), index)
    doubts = []
    for index in sorted(distinct.values(), key=lambda index: written[index].confidence or 0)[:_REVIEWED_ROWS]:
        outcome = written[index]
        doubt = review.Doubt(
            index=index,
            turn=len(outcome.row.messages) - 1,
            file=outcome.row.file,
            line=outcome.row.line,
            prompt=outcome.row.question_text,
            answer=expected_answer(outcome.row),
            confidence=outcome.confidence,
            passage=outcome.passage,
        )
        doubts.append(doubt)
    return doubts


def _findings(written: list[Written], spec: GenerateSpec, events: Events) -> GenerateResult:
    answers = Counter(expected_answer(outcome.row) for outcome in written)
    if len(answers) == 1 and len(written) >= _ROWS_THAT_SHOULD_DIFFER:
        [answer] = answers
        events.problem(warning("bad_row.all_alike", count=len(written), answer=answer[:_SHOWN_CHARACTERS]))
    examples = [
        WrittenRow(
            prompt=outcome.row.question_text[:_SHOWN_CHARACTERS],
            answer=expected_answer(outcome.row)[:_SHOWN_CHARACTERS],
            confidence=outcome.confidence,
        )
        for outcome in written[:TRIAL_ROWS]
    ]
    label_counts = dict(answers.most_common(_LABELS_SHOWN)) if spec.task == "label" else {}
    return GenerateResult(examples=examples, label_counts=label_counts)
