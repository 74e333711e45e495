"""Groups of replies with their rewards, and what they can teach."""

from dataclasses import dataclass
from statistics import fmean, stdev

from webui.data.conversation import Conversation, text_of
from webui.data.tokenize.chat_format import IGNORED, Example
from webui.training.grpo.grading import Grades
from webui.training.grpo.samples import FLAT_GROUPS, REPLY_TOKENS, REWARD, REWARD_PREFIX, ShownGroup, ShownReply

_DEVIATION_FLOOR = 1e-4  # TRL's
_SHOWN_CHARACTERS = 500


@dataclass
class Rollout:
    """One reply."""

    ids: list[int]
    logprobs: list[float]  # as the sampler saw them
    text: str
    answer: str
    is_cut: bool
    grades: Grades
    reward: float | None


@dataclass
class RolloutGroup:
    row: Conversation
    prompt_ids: list[int]
    rollouts: list[Rollout]

    @property
    def rewards(self) -> list[float]:
        return [rollout.reward for rollout in self.rollouts if rollout.reward is not None]

    @property
    def has_spread(self) -> bool:
        return len(set(self.rewards)) > 1

    def telling_rewards(self) -> list[str]:
        """Returns the names of the rewards that differ between its replies."""
        by_name = {name: {rollout.grades[name] for rollout in self.rollouts} for name in self.rollouts[0].grades}
        return [name for name, values in by_name.items() if len(values - {None}) > 1]

    def advantages(self) -> list[float]:
        """Returns how far each reward is above the group's mean, in standard deviations."""
        if not self.has_spread:
            return [0.0] * len(self.rollouts)
        mean = fmean(self.rewards)
        deviation = stdev(self.rewards) + _DEVIATION_FLOOR
        return [0.0 if rollout.reward is None else (rollout.reward - mean) / deviation for rollout in self.rollouts]

    def example(self, rollout: Rollout) -> Example:
        return Example(self.prompt_ids + rollout.ids, [IGNORED] * len(self.prompt_ids) + rollout.ids)

    def shown(self, only_extremes: bool = False) -> ShownGroup:
        best_first = sorted(self.rollouts, key=lambda rollout: (rollout.reward is None, -(rollout.reward or 0)))
        replies = [
            ShownReply(
                text=rollout.text[:_SHOWN_CHARACTERS],
                reward=rollout.reward,
                grades=rollout.grades,
                is_cut=rollout.is_cut,
            )
            for rollout in ([best_first[0], best_first[-1]] if only_extremes else best_first)
        ]
        prompt = text_of(self.row.messages[-2])[:_SHOWN_CHARACTERS]
        return ShownGroup(line=self.row.line, prompt=prompt, replies=replies)


def rollouts_of(groups: list[RolloutGroup]) -> list[Rollout]:
    return [rollout for group in groups for rollout in group.rollouts]


def mean_reward(groups: list[RolloutGroup]) -> float:
    return fmean([reward for group in groups for reward in group.rewards] or [0])


def figures(groups: list[RolloutGroup]) -> dict[str, float]:
    """Returns a step's point on each of the curves."""
    rollouts = rollouts_of(groups)
    points = {
        REWARD: mean_reward(groups),
        REPLY_TOKENS: fmean(len(rollout.ids) for rollout in rollouts),
        FLAT_GROUPS: fmean(not group.has_spread for group in groups),
    }
    for name in rollouts[0].grades:
        if values := [value for rollout in rollouts if (value := rollout.grades[name]) is not None]:
            points[REWARD_PREFIX + name] = fmean(values)
    return points


def widest(groups: list[RolloutGroup]) -> RolloutGroup:
    """Returns the group whose best and worst replies are furthest apart."""
    return max(groups, key=lambda group: max(group.rewards, default=0) - min(group.rewards, default=0))
