"""Ask the base and then the model, one at a time so that each has the device, and compare what they said."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from webui.core.events import Run
from webui.core.fields import is_url
from webui.core.problems import ProblemError, error, warning
from webui.core.workspace import write_text
from webui.data import dataset
from webui.data.conversation import Conversation, text_of
from webui.data.images import store_in
from webui.data.scorers.answers import are_labels, expected_answer
from webui.data.scorers.chrf import chrf
from webui.data.scorers.registry import scorers, suggest
from webui.data.scorers.scorer import Scorer
from webui.data.snapshot import HELD_OUT_FILE, job_rows
from webui.kinds.evaluate import judge, statistics
from webui.kinds.evaluate.asking import GENERAL_PROMPTS, Asker, Responses
from webui.kinds.evaluate.result import EvalResult
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.evaluate.subject import Subject, subject_of
from webui.kinds.evaluate.summary import PERPLEXITY, ROWS_FILE, Answer, Forgetting, GeneralReplies, Row
from webui.models.folder import Card
from webui.models.locate import fetch
from webui.models.origins import local_base
from webui.serve.client import Client
from webui.serve.launch import Launch
from webui.serve.registry import default_engine
from webui.serve.running import start_engine


def evaluate(spec: EvalSpec, run: Run) -> None:
    subject = subject_of(spec.model, run.workspace)
    run.events.phase("reading")
    rows = _read_rows(spec, subject, run)
    conversations = [row for row in rows if row.messages]  # the rest is raw text, which has only a perplexity

    suggested = suggest(conversations).name if conversations else PERPLEXITY
    metric = spec.metric or suggested
    base_name = spec.base or subject.base
    run.events.resolved(spec.changed(base=base_name, metric=metric if conversations else None))

    # A judge must see whole replies, even where the main score would let them be cut short.
    needs_exact_reply = metric in scorers() and scorers()[metric].needs_exact_reply and not spec.judge_url
    base = _ask_base(spec, subject, rows, needs_exact_reply, run)
    tuned = _ask_tuned(spec, base, rows, needs_exact_reply, run)

    reported = [
        scorer for scorer in scorers().values() if scorer.is_always_reported or scorer.name in (metric, suggested)
    ]
    scored = _scored_rows(conversations, reported, tuned, base)
    judge_name = None
    if spec.judge_url and scored:
        judge_name = judge.add_marks(scored, spec.judge_url, spec.judge_model, run.events)

    has_labels = bool(conversations) and are_labels(conversations)
    summary = statistics.summarise(scored, metric, base_name if base else None, has_labels)
    summary.rows = len(rows)
    summary.judge = judge_name
    if perplexity := statistics.perplexity(tuned.losses, base.losses if base else []):
        summary.figures[PERPLEXITY] = perplexity
    if base:
        summary.forgetting = _forgetting(tuned, base)

    write_text(run.folder / ROWS_FILE, "".join(row.model_dump_json() + "\n" for row in scored))
    run.events.metrics(summary.metrics())
    run.events.result(EvalResult(evaluation=summary))


def _read_rows(spec: EvalSpec, subject: Subject, run: Run) -> list[Conversation]:
    """Returns the rows that can be scored, up to the limit, and warns of those that were left out."""
    accounts = dataset.Accounts()
    if spec.data:
        options = spec.reading().changed(system=spec.system or subject.card.system)
        stream = dataset.stream(options, accounts, keep=store_in(run.folder / "images"))
    elif subject.held_out:
        stream = (row.with_system(spec.system) for row in job_rows(subject.held_out, HELD_OUT_FILE))
    else:
        raise error("invalid_option.held_out", model=spec.model)

    rows = []
    skipped = 0
    for row in stream:
        ends_in_tool_call = bool(row.messages) and "tool_calls" in row.messages[-1]
        if row.is_bad or ends_in_tool_call:
            skipped += 1
            continue
        rows.append(row)
        if len(rows) == spec.limit:
            break

    if not rows:
        raise error("no_rows.empty", file=accounts[0].file if accounts else spec.model)
    for problem in dataset.warnings(accounts):
        run.events.problem(problem)
    if skipped:
        run.events.problem(warning("bad_row.unscored", count=skipped))
    return rows


@contextmanager
def _asker(model: str, spec: EvalSpec, run: Run, tuned_card: Card | None = None) -> Iterator[Asker]:
    """Connects to a URL or a deployment, or else starts an engine for the model.

    Given the card of a model that was tuned from it, the model is loaded as it was in that training.
    """
    if is_url(model):
        with Client(url=model, model=spec.served_name, key=os.environ.get("TUNEPROOF_VERIFY_KEY")) as client:
            yield Asker(client=client.with_some_model(), is_ours=False, thinks=False, events=run.events)
    elif route := subject_of(model, run.workspace).route:
        with Client(socket=route.socket, model=route.name) as client:
            yield Asker(client=client, is_ours=True, thinks=client.describe().thinks, events=run.events)
    else:
        revision = tuned_card.base_revision if tuned_card else None
        source = fetch(model, run, spec.trust_remote_code, revision=revision)
        if tuned_card and not source.is_quantised:
            source.quantize = tuned_card.quantize
        run.events.phase("loading")
        launch = Launch(source=source, name="candidate", engine=default_engine(source).name, batches=True)
        with start_engine(launch) as engine:
            run.events.result(EvalResult(engine=launch.engine))
            yield Asker(client=engine.client, is_ours=True, thinks=launch.thinks, events=run.events)


def _ask_base(
    spec: EvalSpec, subject: Subject, rows: list[Conversation], needs_exact_reply: bool, run: Run
) -> Responses | None:
    """Returns None if there is no base. A merged model outlives its base, so only one that was named has to work."""
    model = spec.base or subject.base
    if not model:
        return None
    tuned_card = None if spec.base else subject.card
    try:
        if subject.folder and not spec.base:
            model = str(local_base(subject.folder, run.workspace) or model)
        with _asker(model, spec, run, tuned_card) as asker:
            run.events.phase("evaluating_base")
            base = asker.ask_rows(rows, needs_exact_reply, spec.max_tokens)
            base.general_replies = asker.general_replies()
            base.general_losses = asker.general_losses(base.general_replies)
    except ProblemError as failure:
        if spec.base:
            raise
        run.events.problem(warning("not_checked.base", cause=failure.problem))
        return None
    return base


def _ask_tuned(
    spec: EvalSpec, base: Responses | None, rows: list[Conversation], needs_exact_reply: bool, run: Run
) -> Responses:
    with _asker(spec.model, spec, run) as asker:
        run.events.phase("evaluating")
        tuned = asker.ask_rows(rows, needs_exact_reply, spec.max_tokens)
        if base:
            tuned.general_replies = asker.general_replies()
            tuned.general_losses = asker.general_losses(base.general_replies)
    if too_long := tuned.replies.count(None):
        run.events.problem(warning("row_too_long.unasked", count=too_long))
    return tuned


def _scored_rows(
    conversations: list[Conversation], reported: list[Scorer], tuned: Responses, base: Responses | None
) -> list[Row]:
    def scored_answer(reply: str | None, row: Conversation) -> Answer:
        text = reply or ""  # a row that did not fit the context counts as wrong
        return Answer(reply=text, scores={scorer.name: scorer.score(text, row) for scorer in reported})

    return [
        Row(
            line=row.line,
            prompt=text_of(row.turns()[-2]),
            wanted=expected_answer(row),
            tuned=scored_answer(tuned.replies[index], row),
            base=scored_answer(base.replies[index], row) if base else None,
        )
        for index, row in enumerate(conversations)
    ]


def _forgetting(tuned: Responses, base: Responses) -> Forgetting:
    """Returns how far the model has moved from its base on the general prompts."""
    replies = []
    likenesses = []
    for prompt, base_reply, tuned_reply in zip(
        GENERAL_PROMPTS, base.general_replies, tuned.general_replies, strict=True
    ):
        replies.append(GeneralReplies(prompt=prompt, base=base_reply, tuned=tuned_reply))
        # chrF would give two empty replies a 0.
        likenesses.append(1 if tuned_reply == base_reply else chrf(tuned_reply, base_reply))
    return Forgetting(
        drop=statistics.loss_increase(tuned.general_losses, base.general_losses),
        likeness=sum(likenesses) / len(likenesses),
        replies=replies,
    )
