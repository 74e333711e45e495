"""Ask the base and then the model, one at a time so that each has the device, and compare what they said."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from webui.admission.subject import Subject, subject_of
from webui.core.events import Run
from webui.core.fields import is_url
from webui.core.problems import ProblemError, error, warning
from webui.core.workspace import write_text
from webui.data import dataset
from webui.data.conversation import Conversation
from webui.data.images import store_in
from webui.data.scorers.answers import are_labels, expected_answer
from webui.data.scorers.chrf import chrf
from webui.data.scorers.registry import scorers, suggest
from webui.data.scorers.scorer import Scorer
from webui.data.snapshot import HELD_OUT_FILE, job_rows
from webui.evaluation import judge, statistics
from webui.evaluation.asking import UrlAccess, connect
from webui.evaluation.responses import GENERAL_PROMPTS, Asker, Responses
from webui.evaluation.scored_rows import ROWS_FILE
from webui.evaluation.summary import (
    PERPLEXITY,
    Benchmark,
    Forgetting,
    GeneralReplies,
    ScoredReply,
    ScoredRow,
    short_name,
)
from webui.kinds.evaluate.result import EvalResult
from webui.kinds.evaluate.side_by_side import Asked, ask_teacher, side_by_side
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.evaluate.teaching import teaching_of
from webui.kinds.evaluate.untuned import Untuned
from webui.models.folder import Card
from webui.models.provenance.origins import local_base
from webui.serve.client import Client
from webui.serve.remote import RemoteModel
from webui.serve.saved import REPLIES_FILE, SavedReplies
from webui.system.server_keys import server_key
from webui.verify.seen import Seen, seen_by

if TYPE_CHECKING:
    from webui.kinds.evaluate.harness import Harness

_NOT_LABELS = ("json_fields", "tool_calls", "final_number")  # short answers of these kinds would pass for labels
_KEY_VARIABLE = "TUNEPROOF_VERIFY_KEY"
_BASE_KEY_VARIABLE = "TUNEPROOF_BASE_KEY"


@dataclass(frozen=True)
class _Exam:
    """What both models are asked."""

    rows: list[Conversation]
    loss_rows: list[Conversation]  # without those that were trained on
    needs_exact_reply: bool
    harness: "Harness | None"
    untuned: Untuned | None


def evaluate(spec: EvalSpec, run: Run) -> None:
    subject = subject_of(spec.model, run.workspace)
    run.events.phase("reading")
    rows = _read_rows(spec, subject, run) if spec.data or not spec.task_names else []
    conversations = [row for row in rows if row.messages]  # the rest is raw text, which has only a perplexity
    suggested = suggest(conversations).name if conversations else PERPLEXITY
    metric = spec.metric or suggested
    base_name = spec.base or subject.base
    run.events.resolved(spec.changed(base=base_name, metric=metric if conversations else None))

    were_seen = _were_seen(conversations, spec, subject, run)
    scorer = scorers().get(metric)
    if scorer:
        rows = [scorer.scored_part(row) if row.messages else row for row in rows]
        conversations = [row for row in rows if row.messages]
    # A judge must see whole replies, even where the main score would let them be cut short.
    needs_exact_reply = bool(scorer and scorer.needs_exact_reply and not spec.judge_url)
    raw_texts = [row for row in rows if not row.messages]
    loss_rows = statistics.unseen(conversations, were_seen) + raw_texts
    untuned = None
    if scorer and scorer.needs_answer and conversations:
        untuned = Untuned(subject, conversations, scorer, run.workspace)
    exam = _Exam(rows, loss_rows, needs_exact_reply, _harness(spec, run), untuned)

    were_resumed = (run.folder / REPLIES_FILE).exists()
    with _judge(spec, run) as judging_model:
        teaching = teaching_of(spec, subject, run.workspace) if conversations else None
        taught = ask_teacher(teaching, conversations, needs_exact_reply, untuned, spec, run) if teaching else None
        base = _ask_base(spec, subject, exam, run)
        tuned = _ask_tuned(spec, base, exam, run)
        scored = _scored_rows(conversations, _reported(conversations, metric), metric, tuned, base)
        if judging_model and scored:
            judge.add_marks(scored, judging_model, run.events)
    for row, was_seen in zip(scored, were_seen, strict=True):
        row.was_seen = was_seen

    benchmarks = _beside_base(tuned.benchmarks, base.benchmarks if base else [])
    metrics = _benchmark_metrics(benchmarks)
    if rows:
        has_labels = bool(conversations) and suggested not in _NOT_LABELS and are_labels(conversations)
        summary = statistics.summarize(scored, metric, base_name if base else None, has_labels)
        summary.rows = len(rows)
        summary.judge = judging_model.model if judging_model else None
        if perplexity := statistics.perplexity(tuned.losses, base.losses if base else []):
            summary.figures[PERPLEXITY] = perplexity
        if base:
            summary.forgetting = _forgetting(tuned, base)
        if untuned:
            summary.baselines = untuned.beside(tuned, base if base_name == subject.base else None, were_seen)
            summary.rows_per_second = None if were_resumed else tuned.rows_per_second
        summary.labelled_by = sorted({row.teacher for row in conversations if row.teacher})
        if taught:
            by_role = {"student": Asked(spec.model, spec.job_name, tuned), "teacher": taught}
            if base and base_name:
                by_role["base"] = Asked(base_name, short_name(base_name), base)
            common_scorer = scorer or scorers()[suggested]
            summary.side_by_side = side_by_side(
                by_role, conversations, were_seen, common_scorer, run.workspace, not were_resumed
            )
        write_text(run.folder / ROWS_FILE, "".join(row.model_dump_json() + "\n" for row in scored))
        metrics |= summary.metrics()
        run.events.result(EvalResult(evaluation=summary))
    run.events.metrics(metrics)
    run.events.result(EvalResult(benchmarks=benchmarks))


def _were_seen(conversations: list[Conversation], spec: EvalSpec, subject: Subject, run: Run) -> list[bool]:
    """Returns whether either model was trained on each row, and warns if so."""
    folders = [subject.folder, subject_of(spec.base, run.workspace).folder if spec.base else None]
    seen = Seen(*(seen_by(folder, run.workspace).keys for folder in folders if folder))
    were_seen = [row in seen for row in conversations]
    if any(were_seen):
        run.events.problem(warning("held_out_overlap.scored", count=sum(were_seen), total=len(were_seen)))
    return were_seen


def _harness(spec: EvalSpec, run: Run) -> "Harness | None":
    if not spec.task_names:
        return None
    from webui.kinds.evaluate.harness import Harness  # it is optional, and slow to import

    return Harness(spec, run.events)


@contextmanager
def _judge(spec: EvalSpec, run: Run) -> Iterator[RemoteModel | None]:
    if not spec.judge_url:
        yield None
        return
    key = server_key(spec.judge_url, judge.KEY_VARIABLE, run.workspace)
    with RemoteModel(spec.judge_url, spec.judge_model, key, SavedReplies(run.folder)) as judging_model:
        judge.try_once(judging_model)
        yield judging_model


def _reported(conversations: list[Conversation], metric: str) -> list[Scorer]:
    return [
        scorer
        for scorer in scorers().values()
        if scorer.is_always_reported or scorer.name == metric or (conversations and scorer.suits(conversations))
    ]


def _beside_base(benchmarks: list[Benchmark], of_base: list[Benchmark]) -> list[Benchmark]:
    base_values = {(benchmark.task, benchmark.metric): benchmark.value for benchmark in of_base}
    for benchmark in benchmarks:
        benchmark.base_value = base_values.get((benchmark.task, benchmark.metric))
    return benchmarks


def _benchmark_metrics(benchmarks: list[Benchmark]) -> dict[str, float | None]:
    metrics: dict[str, float | None] = {}
    for benchmark in benchmarks:
        metrics[f"{benchmark.task}/{benchmark.metric}"] = benchmark.value
        if benchmark.base_value is not None:
            metrics[f"base_{benchmark.task}/{benchmark.metric}"] = benchmark.base_value
    return metrics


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
        if row.is_bad:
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


def _key_variable(model: str, spec: EvalSpec) -> str:
    """The key of one server is not sent to another."""
    is_other_server = is_url(spec.model) and urlsplit(model)[:2] != urlsplit(spec.model)[:2]
    return _BASE_KEY_VARIABLE if is_other_server else _KEY_VARIABLE


@contextmanager
def _connect(model: str, exam: _Exam, spec: EvalSpec, run: Run, tuned_card: Card | None = None) -> Iterator[Client]:
    access = UrlAccess(spec.served_name, _key_variable(model, spec), SavedReplies(run.folder))
    with connect(model, exam.rows, run, spec.trust_remote_code, access, tuned_card) as connection:
        if connection.started_engine:
            run.events.result(EvalResult(engine=connection.started_engine))
        yield connection.model


def _examine(name: str, model: Client, exam: _Exam, spec: EvalSpec, run: Run) -> tuple[Asker, Responses]:
    asker = Asker(model, run.events)
    responses = asker.replies(exam.rows, exam.needs_exact_reply, spec.max_tokens)
    if responses.cut_replies:
        counts = {"count": responses.cut_replies, "total": len(responses.replies)}
        run.events.problem(warning("row_too_long.cut_replies", model=short_name(name), **counts))
    if responses.filtered_replies:
        counts = {"count": responses.filtered_replies, "total": len(responses.replies)}
        run.events.problem(warning("api_error.filtered", model=short_name(name), **counts))
    if exam.rows:
        responses.losses = asker.losses(exam.loss_rows)
    if exam.harness:
        responses.benchmarks = exam.harness.run(model, is_own_engine=asker.engine is not None)
    return asker, responses


def _ask_base(spec: EvalSpec, subject: Subject, exam: _Exam, run: Run) -> Responses | None:
    """Returns None if there is no base. A merged model outlives its base, so only one that was named has to work."""
    name = spec.base or subject.base
    if not name:
        return None
    tuned_card = None if spec.base else subject.card
    try:
        local = local_base(subject.folder, run.workspace) if subject.folder and not spec.base else None
        with _connect(str(local or name), exam, spec, run, tuned_card) as model:
            run.events.phase("evaluating_base")
            asker, base = _examine(name, model, exam, spec, run)
            if exam.rows:
                base.general_replies = asker.general_replies()
                base.general_losses = asker.general_losses(base.general_replies)
            if exam.untuned and name == subject.base:
                run.events.phase("baselines")
                base.prompted = exam.untuned.ask_with_examples(asker, exam.needs_exact_reply, spec.max_tokens)
    except ProblemError as failure:
        if spec.base:
            raise
        run.events.problem(warning("not_checked.base", cause=failure.problem))
        return None
    return base


def _ask_tuned(spec: EvalSpec, base: Responses | None, exam: _Exam, run: Run) -> Responses:
    with _connect(spec.model, exam, spec, run) as model:
        run.events.phase("evaluating")
        asker, tuned = _examine(spec.model, model, exam, spec, run)
        if base and exam.rows:
            tuned.general_replies = asker.general_replies()
            tuned.general_losses = asker.general_losses(base.general_replies)
    if too_long := tuned.replies.count(None):
        run.events.problem(warning("row_too_long.unasked", count=too_long))
    return tuned


def _scored_rows(
    conversations: list[Conversation], reported: list[Scorer], metric: str, tuned: Responses, base: Responses | None
) -> list[ScoredRow]:
    def scored_answer(reply: str | None, row: Conversation) -> ScoredReply:
        text = reply or ""  # a row that did not fit the context counts as wrong
        scores: dict[str, float | None] = {scorer.name: scorer.score(text, row) for scorer in reported}
        parts = scorers()[metric].parts(text, row) if metric in scorers() else {}
        return ScoredReply(reply=text, scores=scores, parts=parts)

    return [
        ScoredRow(
            line=row.line,
            prompt=row.question_text,
            wanted=expected_answer(row),
            tuned=scored_answer(tuned.replies[index], row),
            base=scored_answer(base.replies[index], row) if base else None,
        )
        for index, row in enumerate(conversations)
    ]


def _forgetting(tuned: Responses, base: Responses) -> Forgetting:
    """Returns how far the model has moved from its base on the general prompts."""
    replies = []
    for prompt, base_reply, tuned_reply in zip(
        GENERAL_PROMPTS, base.general_replies, tuned.general_replies, strict=True
    ):
        # chrF would give two empty replies a 0.
        likeness = 1 if tuned_reply == base_reply else chrf(tuned_reply, base_reply)
        replies.append(GeneralReplies(prompt=prompt, base=base_reply, tuned=tuned_reply, likeness=likeness))
    return Forgetting(
        drop=statistics.loss_increase(tuned.general_losses, base.general_losses),
        likeness=sum(reply.likeness for reply in replies) / len(replies),
        replies=replies,
    )
