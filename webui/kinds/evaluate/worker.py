"""Ask the base and then the model, one at a time so that each has the device, and compare what they said."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from webui.core.events import Run
from webui.core.fields import is_url
from webui.core.problems import ProblemError, error, warning
from webui.core.workspace import write_text
from webui.data import dataset
from webui.data.images import keep_in
from webui.data.layouts import Conversation, text_of
from webui.data.snapshot import SET_ASIDE, job_rows
from webui.kinds.evaluate import judge, results, scores
from webui.kinds.evaluate.asking import GENERAL, Asker, Heard, in_parallel
from webui.kinds.evaluate.result import EvalResult
from webui.kinds.evaluate.results import Answer, Row, Summary
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.evaluate.subject import Subject, subject_of
from webui.models.locate import fetch
from webui.serve.client import Client
from webui.serve.launch import Launch
from webui.serve.registry import default_engine
from webui.serve.running import start_engine


def _rows(spec: EvalSpec, subject: Subject, run: Run) -> list[Conversation]:
    accounts, skipped = dataset.Accounts(), 0
    if spec.data:
        options = spec.reading().changed(system=spec.system or subject.card.system)
        found = dataset.stream(options, accounts, keep=keep_in(run.folder / "images"))
    elif subject.held_out:
        found = (row.with_system(spec.system) for row in job_rows(subject.held_out, SET_ASIDE))
    else:
        raise error("invalid_option.held_out", model=spec.model)

    def can_be_scored(row: Conversation) -> bool:
        nonlocal skipped
        skipped += (is_odd := row.is_bad or any("tool_calls" in each for each in row.messages[-1:]))
        return not is_odd

    if not (rows := list(islice(filter(can_be_scored, found), spec.limit))):
        raise error("no_rows.empty", file=accounts[0].file if accounts else spec.model)
    for each in [*dataset.warnings(accounts), *[warning("bad_row.unscored", count=skipped)] * bool(skipped)]:
        run.events.problem(each)
    return rows


@contextmanager
def _asker(model: str, spec: EvalSpec, run: Run, of: Subject | None = None) -> Iterator[Asker]:
    """`of` is the subject whose base this is: it is loaded as that was in training."""
    if is_url(model):
        with Client(url=model, model=spec.served_name, key=os.environ.get("TUNEPROOF_VERIFY_KEY")) as client:
            yield Asker(client.with_some_model(), False, False, run.events)
    elif route := subject_of(model, run.workspace).route:
        with Client(socket=route.socket, model=route.name) as client:
            yield Asker(client, True, client.describe().thinks, run.events)
    else:
        source = fetch(model, run, spec.trust_remote_code, revision=of.card.base_revision if of else None)
        source.quantize = of.card.quantize if of and not source.is_quantised else source.quantize
        run.events.phase("loading")
        launch = Launch(source=source, name="candidate", engine=default_engine(source).name, batches=True)
        with start_engine(launch) as engine:
            run.events.result(EvalResult(engine=launch.engine))
            yield Asker(engine.client, True, launch.thinks, run.events)


def _scored(rows: list[Conversation], names: list[str], tuned: Heard, base: Heard | None) -> list[Row]:
    def answer(reply: str | None, wanted: str) -> Answer:
        return Answer(reply=reply or "", scores={name: scores.SCORES[name](reply or "", wanted) for name in names})

    return [
        Row(
            line=row.line,
            prompt=text_of(row.turns()[-2]),
            wanted=(wanted := row.messages[-1]["content"].strip()),
            tuned=answer(tuned.replies[at], wanted),
            base=answer(base.replies[at], wanted) if base else None,
        )
        for at, row in enumerate(rows)
    ]


def _judge(spec: EvalSpec, rows: list[Row], run: Run) -> str | None:
    run.events.phase("judging")
    cases = [(row, side) for row in rows for side in (row.tuned, row.base) if side]
    with Client(url=spec.judge_url or "", model=spec.judge_model, key=os.environ.get("TUNEPROOF_JUDGE_KEY")) as client:
        client.with_some_model()
        marks = in_parallel(lambda case: judge.mark(client, case[0], case[1].reply), cases, run.events)
    for (_, side), mark in zip(cases, marks, strict=True):
        side.scores["judge"] = mark
    if unmarked := marks.count(None):
        run.events.problem(warning("api_error.unmarked", count=unmarked, total=len(marks)))
    return client.model


def _add_losses(summary: Summary, tuned: Heard, base: Heard | None) -> None:
    def fitting(heard: Heard) -> results.Losses:
        return [each for each in heard.losses if each[1]]

    if fitting(tuned):
        summary.figures["perplexity"] = results.perplexity(fitting(tuned), fitting(base) if base else None)
    if base is None:
        return
    pairs = [
        (a[0] - b[0], b[1]) for a, b in zip(tuned.general_losses, base.general_losses, strict=False) if a[1] and b[1]
    ]
    replies = [
        results.General(prompt=a, base=b, tuned=c) for a, b, c in zip(GENERAL, base.general, tuned.general, strict=True)
    ]
    summary.forgetting = results.Forgetting(
        drop=sum(each for each, _ in pairs) / sum(count for _, count in pairs) if pairs else None,
        likeness=sum(scores.SCORES["chrf"](each.tuned, each.base) if each.base != each.tuned else 1 for each in replies)
        / len(replies),
        replies=replies,
    )


def evaluate(spec: EvalSpec, run: Run) -> None:
    events, subject = run.events, subject_of(spec.model, run.workspace)
    events.phase("reading")
    rows = _rows(spec, subject, run)
    asked = [row for row in rows if row.messages]
    answers = [row.messages[-1]["content"].strip() for row in asked]
    suggested = scores.suggest(answers) if asked else "perplexity"
    metric, base_name = spec.metric or suggested, spec.base or subject.base
    events.resolved(spec.changed(base=base_name, metric=metric if asked else None))
    is_exact, base = metric == "exact_match" and not spec.judge_url, None
    if base_name:
        try:
            with _asker(base_name, spec, run, None if spec.base else subject) as asker:
                events.phase("evaluating_base")
                base = asker.hear(rows, is_exact, spec.max_tokens)
                asker.ask_general(base, base)
        except ProblemError as failure:  # a merged model outlives its base
            if spec.base:
                raise
            events.problem(warning("not_checked.base", cause=failure.problem))
            base_name, base = None, None
    with _asker(spec.model, spec, run) as asker:
        events.phase("evaluating")
        tuned = asker.hear(rows, is_exact, spec.max_tokens)
        if base:
            asker.ask_general(tuned, base)
    if too_long := tuned.replies.count(None):
        events.problem(warning("row_too_long.unasked", count=too_long))

    names = [name for name in scores.SCORES if name in (metric, suggested, "exact_match", "rouge_l", "chrf")]
    scored = _scored(asked, names, tuned, base)
    judged_by = _judge(spec, scored, run) if spec.judge_url and scored else None
    summary = results.summarise(scored, metric, base_name, bool(asked) and scores.are_labels(answers))
    summary.rows, summary.judge = len(rows), judged_by
    _add_losses(summary, tuned, base)
    write_text(run.folder / results.ROWS_FILE, "".join(row.model_dump_json() + "\n" for row in scored))
    events.metrics(summary.metrics())
    events.result(EvalResult(evaluation=summary))
