"""The task's own score on held-out rows, before, during and after a training, in about a tenth of its time."""

import random
import time
from statistics import fmean

from webui.core.statistics import mean_interval
from webui.data.conversation import Conversation
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.registry import scorers, suggest
from webui.data.scorers.scorer import Scorer
from webui.data.tokenize.chat_format import IGNORED, common_prefix
from webui.forward.passes import Passes
from webui.training.analysis.answering import ROWS_AT_ONCE, Answerer, has_answer
from webui.training.config import NO_SCORE
from webui.training.distributed import process_group
from webui.training.plan import Plan
from webui.training.rows.prepare import Prepared
from webui.verify.seen import Seen

_TIME_SHARE = 0.1
_MIN_ROWS = 10  # if the time allows fewer, nothing is scored
_ROWS_IF_ASKED_FOR = 100  # at least, whatever the time
_SAMPLED_EXAMPLES = 32
# Costs, against one token in a forward pass. The number of rows goes by these and not by the clock, so that it is the
# same in every process, and after a resume.
_TRAINED_TOKEN_COST = 2.5
_ROUNDED_TOKEN_COST = 1.6  # the same, where only the training steps multiply in bfloat16


def task_scorer(data: Prepared, plan: Plan) -> Scorer | None:
    """Returns the scorer that was asked for or that suits the rows, or None if they have no answers to imitate."""
    rows = [row for row in data.probe_rows if has_answer(row)]
    if plan.resolved.score in scorers():
        return scorers()[plan.resolved.score]
    return suggest(rows) if rows and plan.objective.imitates_answers else None


class TaskScore:
    def __init__(self, scorer: Scorer, rows: list[Conversation], answerer: Answerer) -> None:
        self.scorer = scorer
        self.scored: list[tuple[Conversation, float]] = []  # each row's score, the last time
        self._rows = rows
        self._answerer = answerer
        self._seconds: list[float] = []

    def metrics(self) -> dict[str, float]:
        """Scores the model as it is. Every process must call it."""
        began = time.monotonic()
        self.scored = []
        for start in range(0, len(self._rows), ROWS_AT_ONCE):
            attempts = self._answerer.attempts(self._rows[start : start + ROWS_AT_ONCE])
            for attempt, reply in zip(attempts, self._answerer.replies(attempts, self.scorer), strict=True):
                self.scored.append((attempt.row, self.scorer.score(reply.text, attempt.row)))
        scores = [score for _, score in self.scored]
        self._seconds.append(time.monotonic() - began)
        if not scores:
            return {}
        score = mean_interval(scores)
        metrics = {"score": score.value, "score_low": score.low, "score_high": score.high, "scored_rows": len(scores)}
        return process_group.all_gather(metrics)[0]

    @property
    def wrong_answers(self) -> list[str]:
        """The expected answers of the rows that were wrong the last time."""
        return [expected_answer(row) for row, score in self.scored if score < 1]

    @property
    def seconds(self) -> float:
        return sum(self._seconds)

    def has_time(self, run_seconds: float) -> bool:
        """Returns whether it can score now and again at the end, in a run that will take so long."""
        needed = self.seconds + 2 * self._seconds[-1] if self._seconds else 0
        return all(process_group.all_gather(needed <= _TIME_SHARE * run_seconds))


def task_score(passes: Passes, answerer: Answerer, data: Prepared, plan: Plan, seen: Seen) -> TaskScore | None:
    """Returns None if there is nothing to score, or too little time. Rows that the model has seen are left out."""
    scorer = task_scorer(data, plan)
    if scorer is None or plan.resolved.score == NO_SCORE or plan.objective.samples_replies:
        return None
    rows = [scorer.scored_part(row) for row in data.held_out_rows if has_answer(row) and row not in seen]
    count = _affordable_rows(passes, scorer, data, plan)
    if plan.resolved.score:
        count = max(count, _ROWS_IF_ASKED_FOR)
    if not rows or count < min(_MIN_ROWS, len(rows)):
        return None
    if count < len(rows):  # a file may be sorted by label
        rows = random.Random(plan.seed).sample(rows, count)
    return TaskScore(scorer, sorted(rows, key=lambda row: row.characters), answerer)


def _affordable_rows(passes: Passes, scorer: Scorer, data: Prepared, plan: Plan) -> int:
    stride = max(1, len(data.train) // _SAMPLED_EXAMPLES)
    examples = [data.train[index] for index in range(0, len(data.train), stride)]
    tokens = fmean(len(example.ids) for example in examples)
    answer_tokens = fmean(len(example.labels) - example.labels.count(IGNORED) for example in examples)
    shared_tokens = len(common_prefix(*(example.ids for example in examples))) if passes.shares_all_layers else 0
    own_tokens = tokens - shared_tokens
    trained_token_cost = _ROUNDED_TOKEN_COST if passes.fused_bfloat16 else _TRAINED_TOKEN_COST
    step_cost = trained_token_cost * (shared_tokens + plan.batch_size * own_tokens) / process_group.size()

    token_cost = passes.backend.profile.generated_token_cost
    row_cost = (
        own_tokens + shared_tokens / ROWS_AT_ONCE + _generated_share(scorer) * (tokens + token_cost * answer_tokens)
    )
    scorings = 2 + plan.max_steps // plan.eval_steps if plan.keeps_best_score else 2
    return int(_TIME_SHARE * plan.max_steps * step_cost / (scorings * row_cost))


def _generated_share(scorer: Scorer) -> float:
    """Returns the share of rows that one forward pass is not expected to settle."""
    if scorer.needs_exact_reply:
        return 0
    return 0.5 if scorer.has_one_right_wording else 1
