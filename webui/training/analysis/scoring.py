"""The task's own score on held-out rows, before, during and after a training, in about a tenth of its time."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

from webui.core.statistics import mean_interval
from webui.data.conversation import Conversation
from webui.data.reply_form import ReplyForm
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.registry import scorers, suggest
from webui.data.scorers.scorer import Scorer
from webui.data.split import MIN_TELLING_ROWS
from webui.data.tokenize.chat_format import IGNORED, common_prefix
from webui.evaluation.baselines import EXAMPLE_CHARACTERS
from webui.forward.passes import Passes
from webui.training.analysis.answering import ROWS_AT_ONCE, Answerer, DecodedReply, has_answer
from webui.training.config import NO_SCORE
from webui.training.distributed import process_group
from webui.training.plan import Plan
from webui.training.rows.prepare import Prepared
from webui.verify.seen import Seen

_TIME_SHARE = 0.1
_EXAMPLES_TIME_SHARE = 0.04  # for the examples that the base is prompted with
_CHARACTERS_PER_TOKEN = 2  # with the marks around each turn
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


@dataclass
class TaskScore:
    scorer: Scorer
    rows: list[Conversation]
    answerer: Answerer
    form: ReplyForm | None  # that the tuned model will be served with
    example_characters: int  # that there is time to prompt the base with
    scored: list[tuple[Conversation, float]] = field(default_factory=list)  # each row's score, the last time
    _seconds: list[float] = field(default_factory=list)

    def replies(self, is_tuned: bool = True, to_the_end: bool = True) -> Iterator[tuple[Conversation, DecodedReply]]:
        """Without `to_the_end`, a reply that is sure to be wrong may be only its beginning."""
        for start in range(0, len(self.rows), ROWS_AT_ONCE):
            attempts = self.answerer.attempts(self.rows[start : start + ROWS_AT_ONCE])
            scorer = None if to_the_end else self.scorer
            replies = self.answerer.replies(attempts, scorer, form=self.form if is_tuned else None)
            yield from zip((attempt.row for attempt in attempts), replies, strict=True)

    def score_rows(self, is_tuned: bool) -> list[tuple[Conversation, float]]:
        """Scores the model as it is. Every process must call it."""
        return [(row, self.scorer.score(reply.text, row)) for row, reply in self.replies(is_tuned, to_the_end=False)]

    def metrics(self, is_tuned: bool) -> dict[str, float]:
        began = time.monotonic()
        self.scored = self.score_rows(is_tuned)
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


def task_score(
    passes: Passes, answerer: Answerer, data: Prepared, plan: Plan, seen: Seen, form: ReplyForm | None
) -> TaskScore | None:
    """Returns None if there is nothing to score, or too little time. Rows that the model has seen are left out."""
    scorer = task_scorer(data, plan)
    if scorer is None or plan.resolved.score == NO_SCORE or plan.objective.samples_replies:
        return None
    rows = [scorer.scored_part(row) for row in data.held_out_rows if has_answer(row) and row not in seen]
    training_cost, row_cost = _costs(passes, scorer, data, plan)
    scorings = 2 + plan.max_steps // plan.eval_steps if plan.keeps_best_score else 2
    count = int(_TIME_SHARE * training_cost / (scorings * row_cost))
    if plan.resolved.score:
        count = max(count, _ROWS_IF_ASKED_FOR)
    if not rows or count < min(_MIN_ROWS, len(rows)):
        return None
    count = max(count, MIN_TELLING_ROWS)  # on fewer, even a clear gain could be chance
    if count < len(rows):  # a file may be sorted by label
        rows = random.Random(plan.seed).sample(rows, count)

    times_computed = 1 if passes.uses_prefix_tree else len(rows)
    affordable_characters = int(_EXAMPLES_TIME_SHARE * training_cost * _CHARACTERS_PER_TOKEN / times_computed)
    example_characters = min(EXAMPLE_CHARACTERS, affordable_characters)
    return TaskScore(scorer, sorted(rows, key=lambda row: row.characters), answerer, form, example_characters)


def _costs(passes: Passes, scorer: Scorer, data: Prepared, plan: Plan) -> tuple[float, float]:
    """Returns the cost of all the steps, and that of scoring one row."""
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
    return plan.max_steps * step_cost, row_cost


def _generated_share(scorer: Scorer) -> float:
    """Returns the share of rows that one forward pass is not expected to settle."""
    if scorer.needs_exact_reply:
        return 0
    return 0.5 if scorer.has_one_right_wording else 1
