"""Find the training rows whose answers the trained model most doubts. Wrong labels gather there.

A model learns the pattern of the many sooner than the exceptions, so after a few epochs those still surprise it.
"""

import heapq
import math
from itertools import islice
from statistics import fmean

from webui.data.conversation import Conversation
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.scorer import Scorer
from webui.data.split import question_key
from webui.training.analysis.answering import ROWS_AT_ONCE, Answerer, RowReply, has_answer
from webui.training.analysis.review import Doubt
from webui.training.analysis.sample_losses import MAX_ROWS, SampleLosses
from webui.training.objective import TrainingSetup
from webui.training.rows.prepare import Prepared

_LISTED_SHARE = 0.1
_MAX_LISTED = 500
_MIN_DOUBT = -math.log(0.9)
# Where an answer could be worded in many ways, the model's own are long, and are only a hint.
_MAX_LISTED_IF_PROSE = 16
_PROSE_REPLY_TOKENS = 48


def doubted_rows(answerer: Answerer, scorer: Scorer, setup: TrainingSetup) -> list[Doubt]:
    """Returns the most doubted tenth of the rows, the most doubted first. Every process must call it."""
    events = setup.run.events
    events.phase("doubting")
    rows_trained = setup.plan.max_steps * setup.plan.batch_size
    rows = _distinct_rows(setup.data, scorer, min(rows_trained, MAX_ROWS))
    indices = {id(row): index for index, row in rows}
    listed = min(
        math.ceil(_LISTED_SHARE * len(rows)), _MAX_LISTED if scorer.has_one_right_wording else _MAX_LISTED_IF_PROSE
    )

    def doubt_of(attempt: RowReply) -> float:
        return _doubt(attempt, scorer, setup.sample_losses)

    most_doubted: list[RowReply] = []
    for start in range(0, len(rows), ROWS_AT_ONCE):
        attempts = answerer.attempts([row for _, row in rows[start : start + ROWS_AT_ONCE]])
        most_doubted = heapq.nlargest(listed, most_doubted + attempts, key=doubt_of)
        events.progress(min(start + ROWS_AT_ONCE, len(rows)), len(rows))
    most_doubted = [attempt for attempt in most_doubted if doubt_of(attempt) >= _MIN_DOUBT]

    max_tokens = None if scorer.has_one_right_wording else _PROSE_REPLY_TOKENS
    replies = answerer.replies(most_doubted, scorer=None, max_tokens=max_tokens)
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
            doubt=doubt_of(attempt),
        )
        for attempt, reply in zip(most_doubted, replies, strict=True)
    ]


def _distinct_rows(data: Prepared, scorer: Scorer, count: int) -> list[tuple[int, Conversation]]:
    """Returns the first rows, each with its index in the job's data. A weight may have repeated them."""
    rows: dict[tuple[int, str], tuple[int, Conversation]] = {}
    for index, whole_row in islice(data.training_rows(), count):
        if has_answer(whole_row):
            row = scorer.scored_part(whole_row)
            rows.setdefault((question_key(row), expected_answer(row)), (index, row))
    return list(rows.values())


def _doubt(attempt: RowReply, scorer: Scorer, sample_losses: SampleLosses) -> float:
    """Returns the loss of the answer's least likely token. Prose always has an unlikely word, so it gets the mean."""
    if not scorer.has_one_right_wording:
        return -fmean(attempt.logprobs)
    tokens = attempt.tokens_after_reasoning
    before_last_step = sample_losses.largest(attempt.question.ids + attempt.question.trained_ids, tokens)
    return max(-min(attempt.logprobs[-tokens:]), before_last_step)
