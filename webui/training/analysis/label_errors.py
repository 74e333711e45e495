"""Find the training rows whose answers the trained model most doubts. Wrong labels gather there.

A model learns the pattern of the many sooner than the exceptions, so after a few epochs those still surprise it.
"""

import heapq
import math
from itertools import islice
from operator import itemgetter
from statistics import fmean

from webui.data.conversation import Conversation
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.scorer import Scorer
from webui.data.split import question_key
from webui.training.analysis.answering import ROWS_AT_ONCE, Answerer, RowReply, has_answer
from webui.training.analysis.review import Doubt
from webui.training.analysis.sample_losses import MAX_ROWS, SampleLosses
from webui.training.distributed import process_group
from webui.training.objective import TrainingSetup
from webui.training.rows.prepare import Prepared

_LISTED_SHARE = 0.1
_MAX_LISTED = 500
_MIN_DOUBT = -math.log(0.9)
# Where an answer could be worded in many ways, the model's own are long, and are only a hint.
_MAX_LISTED_IF_PROSE = 16
_PROSE_REPLY_TOKENS = 48


def doubted_rows(answerer: Answerer, scorer: Scorer, setup: TrainingSetup, kept_step: int) -> list[Doubt]:
    """Returns the most doubted tenth of the rows, the most doubted first. Every process must call it."""
    setup.run.events.phase("doubting")
    rows_trained = setup.plan.max_steps * setup.plan.batch_size
    rows = _distinct_rows(setup.data, scorer, min(rows_trained, MAX_ROWS))
    indices = {id(row): index for index, row in rows}
    most_doubted = _most_doubted([row for _, row in rows], answerer, scorer, setup, kept_step)

    max_tokens = None if scorer.has_one_right_wording else _PROSE_REPLY_TOKENS
    replies = answerer.replies([attempt for _, attempt in most_doubted], scorer=None, max_tokens=max_tokens)
    return [
        Doubt(
            index=indices[id(attempt.row)],
            file=attempt.row.file,
            line=attempt.row.line,
            prompt=attempt.row.question_text,
            answer=expected_answer(attempt.row),
            turn=len(attempt.row.messages) - 1,
            reply=reply.text,
            reply_is_cut=reply.is_cut,
            doubt=doubt,
        )
        for (doubt, attempt), reply in zip(most_doubted, replies, strict=True)
    ]


def _distinct_rows(data: Prepared, scorer: Scorer, count: int) -> list[tuple[int, Conversation]]:
    """Returns the first rows, each with its index in the job's data. A weight may have repeated them."""
    rows: dict[tuple[int, str], tuple[int, Conversation]] = {}
    for index, whole_row in islice(data.training_rows(), count):
        if has_answer(whole_row):
            row = scorer.scored_part(whole_row)
            rows.setdefault((question_key(row), expected_answer(row)), (index, row))
    return list(rows.values())


def _most_doubted(
    rows: list[Conversation], answerer: Answerer, scorer: Scorer, setup: TrainingSetup, kept_step: int
) -> list[tuple[float, RowReply]]:
    """Returns the list, with each row's doubt.

    Training on a row lowers its loss. So rows are run by falling loss in training, until that is too low to be listed.
    """
    max_listed = _MAX_LISTED if scorer.has_one_right_wording else _MAX_LISTED_IF_PROSE
    listed = min(math.ceil(_LISTED_SHARE * len(rows)), max_listed)
    waiting = [(_loss_in_training(row, answerer, scorer, setup.sample_losses, kept_step), row) for row in rows]
    waiting.sort(key=itemgetter(0), reverse=True)

    most_doubted: list[tuple[float, RowReply]] = []
    for start in range(0, len(waiting), ROWS_AT_ONCE):
        least_doubt = most_doubted[-1][0] if len(most_doubted) == listed else _MIN_DOUBT
        if setup.plan.sharding == "fsdp":  # every process must make the same passes
            least_doubt = min(process_group.all_gather(least_doubt))
        candidates = [row for loss, row in waiting[start : start + ROWS_AT_ONCE] if loss >= least_doubt]
        if not candidates:
            break
        doubted = [(_doubt(attempt, scorer, setup.sample_losses), attempt) for attempt in answerer.attempts(candidates)]
        doubted = [(doubt, attempt) for doubt, attempt in doubted if doubt >= _MIN_DOUBT]
        most_doubted = heapq.nlargest(listed, most_doubted + doubted, key=itemgetter(0))
        setup.run.events.progress(start + len(candidates), len(waiting))
    return most_doubted


def _loss_in_training(
    row: Conversation, answerer: Answerer, scorer: Scorer, sample_losses: SampleLosses, kept_step: int
) -> float:
    """Returns infinity if that is not known, or is of a later model than the one that was kept."""
    if row.images:  # to find its tokens would take about as long as to run it
        return math.inf
    question = answerer.question(row)
    visit = sample_losses.last_visit(question.ids + question.trained_ids)
    if visit is None or visit.step > kept_step:
        return math.inf
    return float(visit.last_losses.max()) if scorer.has_one_right_wording else visit.mean


def _doubt(attempt: RowReply, scorer: Scorer, sample_losses: SampleLosses) -> float:
    """Returns the loss of the answer's least likely token. Prose always has an unlikely word, so it gets the mean."""
    if not scorer.has_one_right_wording:
        return -fmean(attempt.logprobs)
    tokens = attempt.tokens_after_reasoning
    visit = sample_losses.last_visit(attempt.question.ids + attempt.question.trained_ids)
    before_last_step = float(visit.last_losses[-tokens:].max()) if visit and visit.is_revisit else 0
    return max(-min(attempt.logprobs[-tokens:]), before_last_step)
