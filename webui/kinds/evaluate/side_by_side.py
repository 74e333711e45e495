"""A student, its teacher and its base on the same rows: their scores, their sizes and their speeds."""

import time
from contextlib import suppress
from dataclasses import dataclass

from webui.admission.subject import identity_of_subject, subject_of
from webui.core.events import Run
from webui.core.fields import is_url
from webui.core.problems import ProblemError, error, warning
from webui.core.statistics import mean_interval
from webui.core.workspace import Workspace
from webui.data.conversation import Conversation
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.scorer import Scorer
from webui.evaluation.asking import in_parallel
from webui.evaluation.comparison import Comparison
from webui.evaluation.responses import Asker, Responses
from webui.evaluation.statistics import unseen
from webui.evaluation.summary import Contender, SideBySide, short_name
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.evaluate.teaching import Teaching, is_asked_unbidden
from webui.kinds.evaluate.untuned import Untuned
from webui.kinds.generate.spec import GenerateSpec
from webui.kinds.generate.tasks import Written, outcomes_of
from webui.kinds.generate.teacher import Teacher, open_teacher
from webui.kinds.generate.worker import TASKS
from webui.models.locate import find


@dataclass(frozen=True)
class Asked:
    """A model, with its replies to the rows."""

    model: str
    name: str
    responses: Responses


def ask_teacher(
    teaching: Teaching,
    rows: list[Conversation],
    needs_exact_reply: bool,
    untuned: Untuned | None,
    spec: EvalSpec,
    run: Run,
) -> Asked | None:
    """Returns None, with a warning, if a teacher that the user did not name can't be asked."""
    if is_asked_unbidden(teaching, spec):
        run.events.problem(
            warning("not_checked.teacher_url", url=teaching.teacher, action=spec.changed(teacher=teaching.teacher))
        )
        return None
    generation = teaching.generation
    was_this_teacher = generation is not None and generation.teacher == teaching.teacher
    served_name = generation.served_name if generation and was_this_teacher else spec.served_name
    try:
        identity = identity_of_subject(teaching.teacher, run.workspace)
        if identity and teaching.identity not in (None, identity):
            raise error("outdated.teacher", name=short_name(teaching.teacher))
        with open_teacher(teaching.teacher, rows, served_name, run, teaching.trusts_code) as teacher:
            run.events.phase("evaluating_teacher")
            if generation and generation.task != "questions":
                responses = _replies_as_generated(teacher, generation, rows, run)
            else:
                asker = Asker(teacher.replier.model, run.events)
                prompted = None
                if untuned and is_url(teaching.teacher):  # a general model has to be told the task
                    prompted = untuned.ask_with_examples(asker, needs_exact_reply, spec.max_tokens)
                responses = prompted or asker.replies(rows, needs_exact_reply, spec.max_tokens)
            return Asked(teaching.teacher, short_name(teacher.title), responses)
    except ProblemError as failure:
        if spec.teacher:
            raise
        run.events.problem(warning("not_checked.teacher", cause=failure.problem))
        return None


def _replies_as_generated(teacher: Teacher, generation: GenerateSpec, rows: list[Conversation], run: Run) -> Responses:
    """The teacher gets the instruction and the labels that it had when it wrote the student's rows."""
    task = TASKS[generation.task](generation)

    def reply_to(row: Conversation) -> str | None:
        [outcome] = outcomes_of(task, teacher, row)
        return expected_answer(outcome.row) if isinstance(outcome, Written) else None

    began = time.monotonic()
    replies = in_parallel(reply_to, rows, run.events)
    seconds = time.monotonic() - began
    tokens_per_second = teacher.replier.completion_tokens / seconds
    return Responses(replies, tokens_per_second=tokens_per_second or None, rows_per_second=len(rows) / seconds)


def side_by_side(
    by_role: dict[str, Asked],
    rows: list[Conversation],
    were_seen: list[bool],
    scorer: Scorer,
    workspace: Workspace,
    has_speeds: bool,
) -> SideBySide:
    """`has_speeds` is False if some replies may have been saved ones, which take no time."""
    scores: dict[str, list[float]] = {}
    contenders = []
    for role, asked in by_role.items():
        scores[role] = unseen(scorer.score_each(asked.responses.replies, rows), were_seen)
        contender = Contender(
            role=role,
            name=asked.name,
            score=mean_interval(scores[role]),
            bytes=_weight_bytes(asked.model, workspace),
            tokens_per_second=asked.responses.tokens_per_second if has_speeds else None,
            rows_per_second=asked.responses.rows_per_second if has_speeds else None,
        )
        contenders.append(contender)
    comparison = Comparison(scores["student"], scores["teacher"])
    return SideBySide(metric=scorer.name, contenders=contenders, gap_is_noise=comparison.within_noise)


def _weight_bytes(model: str, workspace: Workspace) -> int | None:
    """Returns the size of a model's weights on disk. An adapter's includes its base."""
    if is_url(model):
        return None
    subject = subject_of(model, workspace)
    with suppress(ProblemError):
        source = find(str(subject.folder) if subject.route else model, workspace, trust_remote_code=False)
        if source.gguf:
            return source.gguf.stat().st_size
        pattern = "*.onnx*" if source.format == "onnx" else "*.safetensors"
        return sum(file.stat().st_size for folder in {source.weights, source.folder} for file in folder.glob(pattern))
    return None
