"""The ways in which a training by reward learns nothing, or the wrong thing, while it seems to run well."""

from statistics import fmean

from webui.core.problems import Problem, problem
from webui.core.statistics import mean_interval
from webui.data.scorers.answers import expected_answer
from webui.training.config import TrainSpec
from webui.training.grpo.rollouts import RolloutGroup, mean_reward, rollouts_of

_MOST_CUT_SHARE = 0.9
_COMPARED_SHARE = 0.25  # of the steps so far, at each end
_MIN_COMPARED_STEPS = 3


def lack_of_signal(groups: list[RolloutGroup], request: TrainSpec, step: int) -> Problem | None:
    """Returns why these groups teach nothing, if that is so. Step 0 is the trial."""
    rollouts = rollouts_of(groups)
    cut_share = fmean(rollout.is_cut for rollout in rollouts)
    if cut_share >= _MOST_CUT_SHARE:
        longer = request.changed(max_reply_tokens=4 * request.max_reply_tokens)
        return problem("no_signal.cut", share=cut_share, limit=request.max_reply_tokens, step=step, action=longer)
    if any(group.has_spread for group in groups):
        return None
    if not any(group.rewards for group in groups):
        return problem("no_signal.no_reward", count=len(rollouts))
    has_answers = all(expected_answer(group.row) for group in groups)
    first_supervised = _supervised(request) if has_answers else None
    return problem("no_signal.flat", count=len(groups), reward=mean_reward(groups), step=step, action=first_supervised)


def _supervised(request: TrainSpec) -> TrainSpec:
    reset = ("objective", "reward", "judge_url", "judge_model", "learning_rate", "max_steps", "epochs", "deploy")
    return request.changed(**{name: TrainSpec.model_fields[name].default for name in reset}, preset="quick")


def ends_of(rewards: list[float]) -> tuple[list[float], list[float]]:
    """Returns the rewards of the first steps and of the last."""
    count = max(1, round(_COMPARED_SHARE * len(rewards)))
    return rewards[:count], rewards[-count:]


def may_be_gamed(rewards: list[float], held_out_scores: list[float]) -> bool:
    """Returns whether the reward has clearly risen, and the held-out score has not risen at all."""
    first, last = ends_of(rewards)
    if len(first) < _MIN_COMPARED_STEPS or len(held_out_scores) < 2:
        return False
    has_risen = mean_interval(last).low > mean_interval(first).high
    return has_risen and held_out_scores[-1] <= held_out_scores[0]
