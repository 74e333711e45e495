"""GRPO's loss as TRL's GRPOTrainer has it by default: one update for each batch of samples, and no KL term.

The policy ratio is then 1, so nothing is clipped. The gradient is that of each reply's cross-entropy times its
advantage, over all the step's reply tokens. A reply without an advantage adds none, and is not run at all.
"""

import random
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

import torch

from webui.core.problems import ProblemError, warning
from webui.core.workspace import read_json, write_json
from webui.forward.passes import sum_by_row
from webui.forward.proof import MOST_DIFFERENCE
from webui.training.batching import Batch, Batcher
from webui.training.grpo import signal
from webui.training.grpo.rollouts import Rollout, RolloutGroup, figures, mean_reward, rollouts_of, widest
from webui.training.grpo.samples import HELD_OUT_SCORE, REWARD
from webui.training.grpo.sampling import RolloutSampler
from webui.training.objective import History, StepLoss, TrainingSetup
from webui.training.result import TrainResult

_TRIAL_FILE = "trial.json"
_TELLING_FILE = "telling-rewards.json"  # those that have told two replies of a group apart, also before a resume
_TRIAL_PROMPTS = 4
_MAX_TRIAL_PROMPTS = 32  # a rare reward needs more of them to show
_WATCHED_GROUPS = 64  # the latest, in which a run must still have something to learn
_SAMPLER_GAP = "sampler_gap"


class GrpoLoss(StepLoss):
    def __init__(self, batcher: Batcher, setup: TrainingSetup) -> None:
        super().__init__(batcher, setup)
        self.sampler = RolloutSampler(batcher, [row for _, row in setup.data.training_rows()], setup)
        self._step = 0
        self._groups: list[RolloutGroup] = []  # of the latest step
        self._recent_groups: deque[RolloutGroup] = deque(maxlen=_WATCHED_GROUPS)
        self._trained: list[tuple[Rollout, float]] = []  # with their advantages, by their index in the step's batch
        self._gaps: list[torch.Tensor] = []  # between the sampler's and the trainer's log-probabilities
        self._has_warned_of_gap = False
        self._trial_reward = 0.0

    @cached_property
    def _telling_rewards(self) -> set[str]:
        return set(read_json(self.setup.run.folder / _TELLING_FILE).get("names", ()))

    def close(self) -> None:
        self.sampler.close()

    def before_training(self) -> None:
        """Tries the reward, and raises if it can teach nothing. A resumed job shows its first trial again."""
        run = self.setup.run
        if not (run.folder / _TRIAL_FILE).exists():
            run.events.phase("trying_reward")
            groups = self._trial_groups()
            shown = [group.shown() for group in groups[-_TRIAL_PROMPTS:]]
            run.events.result(TrainResult(trial=shown))
            if cause := signal.lack_of_signal(groups, self.setup.request, step=0):
                raise ProblemError(cause)
            trial = {"reward": mean_reward(groups), "groups": [group.model_dump() for group in shown]}
            write_json(run.folder / _TRIAL_FILE, trial)
        stored = read_json(run.folder / _TRIAL_FILE)
        self._trial_reward = stored["reward"]
        run.events.result(TrainResult(trial=stored["groups"]))

    def _trial_groups(self) -> list[RolloutGroup]:
        rows = range(len(self.batcher))
        indices = random.Random(self.plan.seed).sample(rows, min(len(rows), _MAX_TRIAL_PROMPTS))
        groups: list[RolloutGroup] = []
        for start in range(0, len(indices), _TRIAL_PROMPTS):
            groups += self.sampler.roll_out(indices[start : start + _TRIAL_PROMPTS])
            cause = signal.lack_of_signal(groups, self.setup.request, step=0)
            if cause is None or cause.key == "no_signal.cut":
                break
        return groups

    def step_batch(self, indices: Sequence[int], step: int) -> Batch:
        self._step = step
        return self.batch_of(self.sampler.roll_out(indices, step))

    def batch_of(self, groups: list[RolloutGroup]) -> Batch:
        """Returns the replies that have an advantage. If none has, one is run all the same, to check the sampler."""
        self._groups = groups
        self._gaps = []
        replies = [
            (group, rollout, advantage)
            for group in groups
            for rollout, advantage in zip(group.rollouts, group.advantages(), strict=True)
        ]
        trained = [(group, rollout, advantage) for group, rollout, advantage in replies if advantage] or replies[:1]
        self._trained = [(rollout, advantage) for _, rollout, advantage in trained]
        return Batch(list(range(len(trained))), [[group.example(rollout)] for group, rollout, _ in trained])

    def begin_step(self, batch: Batch) -> float:
        return sum(len(rollout.ids) for rollout in rollouts_of(self._groups))

    def summed(self, model: Any, micro_batch: Batch) -> torch.Tensor:
        trained = [self._trained[index] for index in micro_batch.indices]
        losses = self.batcher.passes.token_losses(model, micro_batch.examples)
        sampled_logprobs = self.batcher.on_device([logprob for rollout, _ in trained for logprob in rollout.logprobs])
        self._gaps.append(losses.detach() + sampled_logprobs)
        ratios = (losses.detach() - losses).exp()
        advantages = self.batcher.on_device([advantage for _, advantage in trained])
        return -(advantages * sum_by_row(ratios, micro_batch.examples)).sum()

    def end_step(self, loss: float) -> dict[str, float]:
        events = self.setup.run.events
        events.result(TrainResult(extremes=widest(self._groups).shown(only_extremes=True)))
        gap = float(torch.cat(self._gaps).square().mean().sqrt())
        if gap > MOST_DIFFERENCE[getattr(torch, self.plan.precision)] and not self._has_warned_of_gap:
            self._has_warned_of_gap = True
            events.problem(warning("no_signal.sampler", step=self._step + 1, gap=gap))
        self._recent_groups += self._groups
        telling = self._telling_rewards.union(*(group.telling_rewards() for group in self._groups))
        if telling != self._telling_rewards:
            self._telling_rewards = telling
            write_json(self.setup.run.folder / _TELLING_FILE, {"names": sorted(telling)})
        if len(self._recent_groups) == _WATCHED_GROUPS:
            self._stop_without_signal(list(self._recent_groups))
        return figures(self._groups) | {_SAMPLER_GAP: gap}

    def _stop_without_signal(self, groups: list[RolloutGroup]) -> None:
        """A model that has come to give equally good replies has learned what it can, and is kept."""
        cause = signal.lack_of_signal(groups, self.setup.request, self._step + 1)
        if cause is None:
            return
        reward = mean_reward(groups)
        if cause.key != "no_signal.flat" or reward <= self._trial_reward:
            raise ProblemError(cause)
        self.is_finished = True
        self.setup.run.events.problem(warning("no_signal.settled", step=self._step + 1, reward=reward))

    def after_training(self) -> None:
        if self._telling_rewards:  # or nothing has told any apart, which has a message of its own
            for name in [name for name in self.sampler.grader.weights if name not in self._telling_rewards]:
                self.setup.run.events.problem(warning("no_signal.dead", name=name))

    def review(self, history: History) -> dict[str, float]:
        events = self.setup.run.events
        rewards = [entry[REWARD] for entry in history if REWARD in entry]
        evaluations = [entry for entry in history if "eval_score" in entry]
        if evaluations:
            events.point(HELD_OUT_SCORE, int(evaluations[-1]["step"]), evaluations[-1]["eval_score"])
        if not rewards:
            return {}
        events.result(
            TrainResult(may_be_gamed=signal.may_be_gamed(rewards, [entry["eval_score"] for entry in evaluations]))
        )
        first, last = signal.ends_of(rewards)
        largest_gap = max(entry[_SAMPLER_GAP] for entry in history if _SAMPLER_GAP in entry)
        return {"reward_first": fmean(first), "reward_last": fmean(last), _SAMPLER_GAP: largest_gap}
