"""GRPO's loss as TRL's GRPOTrainer has it by default: one update for each batch of samples, and no KL term.

The policy ratio is then 1, so nothing is clipped. The gradient is that of each reply's cross-entropy times its
advantage, over all the step's reply tokens. A reply without an advantage adds none, and is not run at all.
"""

import random
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from statistics import fmean
from typing import Any

import torch

from webui.core.problems import ProblemError, warning
from webui.core.statistics import is_noise, mean_interval
from webui.core.workspace import read_json, write_json
from webui.data.conversation import Conversation
from webui.data.scorers.answers import expected_answer
from webui.data.scorers.registry import scorers, suggest
from webui.data.scorers.scorer import Scorer
from webui.forward.passes import sum_by_row
from webui.forward.proof import MOST_DIFFERENCE
from webui.generation.request import Request, SamplingParams
from webui.models.size.sizes import loaded_sizes
from webui.training.analysis.answering import ReplyReader
from webui.training.batching import Batch, Batcher
from webui.training.grpo import signal
from webui.training.grpo.grading import Grader
from webui.training.grpo.reward_process import Group
from webui.training.grpo.rewards import parse_reward
from webui.training.grpo.rollouts import Rollout, RolloutGroup, figures, mean_reward, rollouts_of, widest
from webui.training.grpo.samples import HELD_OUT_SCORE, REWARD
from webui.training.objective import History, Loss, Setting
from webui.training.result import TrainResult

_TRIAL_FILE = "trial.json"
_FIRST_SCORES_FILE = "first-scores.json"
_TELLING_FILE = "telling-rewards.json"  # those that have told two replies of a group apart, also before a resume
_TRIAL_PROMPTS = 4
_MAX_TRIAL_PROMPTS = 32  # a rare reward needs more of them to show
_WATCHED_GROUPS = 64  # the latest, in which a run must still have something to learn
_SCORED_ROWS = 200
_SAMPLER_GAP = "sampler_gap"


class GrpoLoss(Loss):
    def __init__(self, batcher: Batcher, setting: Setting) -> None:
        super().__init__(batcher, setting)
        self._spec = self.plan.resolved
        self._is_held_out = batcher.examples is setting.data.held_out
        self._reader = ReplyReader(setting.chat)
        self._cleanup = ExitStack()
        self._step = 0
        self._groups: list[RolloutGroup] = []  # of the latest step
        self._recent_groups: deque[RolloutGroup] = deque(maxlen=_WATCHED_GROUPS)
        self._trained: list[tuple[Rollout, float]] = []  # with their advantages, by their index in the step's batch
        self._gaps: list[float] = []  # between the sampler's and the trainer's log-probability of each token
        self._has_warned_of_gap = False
        self._trial_reward = 0.0

    @cached_property
    def _grader(self) -> Grader:
        return Grader(self._spec, self._cleanup)

    @cached_property
    def _rows(self) -> Sequence[Conversation]:
        data = self.setting.data
        return data.held_out_rows if self._is_held_out else [row for _, row in data.training_rows()]

    @cached_property
    def _telling_rewards(self) -> set[str]:
        return set(read_json(self.setting.run.folder / _TELLING_FILE).get("names", ()))

    def close(self) -> None:
        self._cleanup.close()

    def roll_out(self, indices: Sequence[int], greedy: bool = False) -> list[RolloutGroup]:
        """Samples with the weights as they are now, and has the replies graded."""
        chat = self.setting.chat
        examples = [self.batcher.examples[index] for index in indices]
        prompts = [example.ids[: example.answer_start] for example in examples]
        count = 1 if greedy else self._spec.group_size
        samples = [[self._request(prompt, greedy) for _ in range(count)] for prompt in prompts]
        assert self.setting.engine
        self.setting.engine.complete([request for group in samples for request in group])
        groups = []
        for index, prompt, replies in zip(indices, prompts, samples, strict=True):
            row = self._rows[index]
            ids = [request.reply for request in replies]
            texts = chat.tokenizer.batch_decode(ids, skip_special_tokens=True)
            answers = [self._reader.read(prompt, row.tools, reply) for reply in ids]
            graded = Group(row, ids, texts, [answer.text for answer in answers], self._step, self.plan.max_steps)
            rollouts = [
                Rollout(
                    request.reply,
                    request.logprobs,
                    text,
                    answer.text,
                    answer.is_cut,
                    grades,
                    self._grader.total(grades),
                )
                for request, text, answer, grades in zip(
                    replies, texts, answers, self._grader.grades(graded), strict=True
                )
            ]
            groups.append(RolloutGroup(row, prompt, rollouts))
        return groups

    def _request(self, prompt: list[int], greedy: bool) -> Request:
        """Its seed comes from torch's generator, whose state a checkpoint keeps."""
        return Request(
            prompt,
            max_tokens=max(1, min(self._spec.max_reply_tokens, self._context - len(prompt))),
            stop_ids=self.setting.chat.stop_ids,
            sampling=SamplingParams(temperature=0 if greedy else 1),
            random=random.Random(0 if greedy else int(torch.randint(2**62, ()))),
            top_logprobs=0,
        )

    @cached_property
    def _context(self) -> int:
        return loaded_sizes(self.batcher.passes.model).context

    def before_training(self) -> None:
        """Tries the reward, and raises if it can teach nothing. A resumed job shows its first trial again."""
        if self._is_held_out:
            return
        run = self.setting.run
        if not (run.folder / _TRIAL_FILE).exists():
            run.events.phase("trying_reward")
            groups = self._trial_groups()
            shown = [group.shown() for group in groups[-_TRIAL_PROMPTS:]]
            run.events.result(TrainResult(trial=shown))
            if cause := signal.lack_of_signal(groups, self.setting.request, step=0):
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
            groups += self.roll_out(indices[start : start + _TRIAL_PROMPTS])
            cause = signal.lack_of_signal(groups, self.setting.request, step=0)
            if cause is None or cause.key == "no_signal.cut":
                break
        return groups

    def step_batch(self, indices: Sequence[int], step: int) -> Batch:
        self._step = step
        return self.batch_of(self.roll_out(indices))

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
        sampled_logprobs = losses.new_tensor([logprob for rollout, _ in trained for logprob in rollout.logprobs])
        self._gaps.extend((losses.detach() + sampled_logprobs).tolist())
        ratios = (losses.detach() - losses).exp()
        advantages = losses.new_tensor([advantage for _, advantage in trained])
        return -(advantages * sum_by_row(ratios, micro_batch.examples)).sum()

    def end_step(self) -> dict[str, float]:
        events = self.setting.run.events
        events.result(TrainResult(extremes=widest(self._groups).shown(only_extremes=True)))
        gap = fmean(token_gap**2 for token_gap in self._gaps) ** 0.5
        if gap > MOST_DIFFERENCE[getattr(torch, self.plan.precision)] and not self._has_warned_of_gap:
            self._has_warned_of_gap = True
            events.problem(warning("no_signal.sampler", step=self._step + 1, gap=gap))
        self._recent_groups += self._groups
        telling = self._telling_rewards.union(*(group.telling_rewards() for group in self._groups))
        if telling != self._telling_rewards:
            self._telling_rewards = telling
            write_json(self.setting.run.folder / _TELLING_FILE, {"names": sorted(telling)})
        if len(self._recent_groups) == _WATCHED_GROUPS:
            self._stop_without_signal(list(self._recent_groups))
        return figures(self._groups) | {_SAMPLER_GAP: gap}

    def _stop_without_signal(self, groups: list[RolloutGroup]) -> None:
        """A model that has come to give equally good replies has learned what it can, and is kept."""
        cause = signal.lack_of_signal(groups, self.setting.request, self._step + 1)
        if cause is None:
            return
        reward = mean_reward(groups)
        if cause.key != "no_signal.flat" or reward <= self._trial_reward:
            raise ProblemError(cause)
        self.is_finished = True
        self.setting.run.events.problem(warning("no_signal.settled", step=self._step + 1, reward=reward))

    @cached_property
    def _scorer(self) -> Scorer | None:
        """The held-out score's own. Where rows lack answers, that score is the reward."""
        if not all(map(expected_answer, self._rows)):
            return None
        rewarded = [reward.argument for reward in map(parse_reward, self._spec.reward) if reward.sort == "scorer"]
        named = [name for name in (self._spec.score, *rewarded) if name in scorers()]
        return scorers()[named[0]] if named else suggest(self._rows)

    def metrics(self) -> dict[str, float]:
        """Scores the greedy replies to the held-out rows. The "loss", by which the best step is kept, is minus that."""
        rows = range(len(self.batcher))
        indices = sorted(random.Random(self.plan.seed).sample(rows, min(len(rows), _SCORED_ROWS)))
        scores = []
        for group in self.roll_out(indices, greedy=True):
            [reply] = group.rollouts
            scores.append(self._scorer.score(reply.answer, group.row) if self._scorer else reply.reward or 0.0)

        run = self.setting.run
        run.events.result(TrainResult(metric=self._scorer.name if self._scorer else REWARD))
        if not (run.folder / _FIRST_SCORES_FILE).exists():
            write_json(run.folder / _FIRST_SCORES_FILE, {"scores": scores})
        first_scores = read_json(run.folder / _FIRST_SCORES_FILE)["scores"]
        score = mean_interval(scores)
        return {
            "loss": -score.value,
            "score": score.value,
            "score_low": score.low,
            "score_high": score.high,
            "scored_rows": len(scores),
            "within_noise": is_noise([now - first for now, first in zip(scores, first_scores, strict=True)]),
        }

    def after_training(self) -> None:
        if self._telling_rewards:  # or nothing has told any apart, which has a message of its own
            for name in [name for name in self._grader.weights if name not in self._telling_rewards]:
                self.setting.run.events.problem(warning("no_signal.dead", name=name))

    def review(self, history: History) -> dict[str, float]:
        events = self.setting.run.events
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
