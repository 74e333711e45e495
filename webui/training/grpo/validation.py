"""The score of a training by reward on its held-out rows. Its loss says nothing of its progress."""

import random
from functools import cached_property

from webui.core.statistics import mean_interval
from webui.core.workspace import read_json, write_json
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.registry import scorers, suggest
from webui.data.scorers.scorer import Scorer
from webui.evaluation.comparison import Comparison
from webui.training.batching import Batcher
from webui.training.grpo.rewards import parse_reward
from webui.training.grpo.samples import REWARD
from webui.training.grpo.sampling import RolloutSampler
from webui.training.objective import TrainingSetup
from webui.training.result import TrainResult

_FIRST_SCORES_FILE = "first-scores.json"
_SCORED_ROWS = 200


class HeldOutScore:
    def __init__(self, batcher: Batcher, setup: TrainingSetup) -> None:
        unseen = {index: row for index, row in enumerate(setup.data.held_out_rows) if row not in setup.seen}
        self.batcher = Batcher(batcher.passes, [batcher.examples[index] for index in unseen])
        self._setup = setup
        self._spec = setup.plan.resolved
        self._rows = list(unseen.values())
        self._sampler = RolloutSampler(self.batcher, self._rows, setup)

    def before_training(self) -> None:
        """There is nothing to compute: the first scores come from the first evaluation."""

    def close(self) -> None:
        self._sampler.close()

    @cached_property
    def _scorer(self) -> Scorer | None:
        """The held-out score's own. Where rows lack answers, that score is the reward."""
        if not all(map(expected_answer, self._rows)):
            return None
        rewarded = [reward.argument for reward in map(parse_reward, self._spec.reward) if reward.sort == "scorer"]
        named = [name for name in (self._spec.score, *rewarded) if name in scorers()]
        return scorers()[named[0]] if named else suggest(self._rows)

    def ratings(self) -> list[float]:
        """Scores the greedy replies to the held-out rows."""
        rows = range(len(self.batcher))
        indices = sorted(random.Random(self._setup.plan.seed).sample(rows, min(len(rows), _SCORED_ROWS)))
        scores = []
        for group in self._sampler.roll_out(indices, greedy=True):
            [reply] = group.rollouts
            scores.append(self._scorer.score(reply.answer, group.row) if self._scorer else reply.reward or 0.0)
        return scores

    def metrics(self) -> dict[str, float]:
        scores = self.ratings()
        run = self._setup.run
        run.events.result(TrainResult(metric=self._scorer.name if self._scorer else REWARD))
        if not (run.folder / _FIRST_SCORES_FILE).exists():
            write_json(run.folder / _FIRST_SCORES_FILE, {"scores": scores})
        first_scores = read_json(run.folder / _FIRST_SCORES_FILE)["scores"]
        score = mean_interval(scores)
        return {
            "score": score.value,
            "score_low": score.low,
            "score_high": score.high,
            "scored_rows": len(scores),
            "within_noise": len(scores) != len(first_scores) or Comparison(scores, first_scores).within_noise,
        }
