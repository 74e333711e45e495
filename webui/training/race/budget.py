"""What fits into a time budget: how many candidates, and how many steps. It goes by steps that were timed here."""

import math
import time
from dataclasses import dataclass
from typing import Self

from webui.core.events import Events, Run, read_events
from webui.core.problems import warning
from webui.training.config import TrainSpec
from webui.training.inputs import TrainingInputs
from webui.training.plan import Limits, Plan
from webui.training.race.standings import Changes, Race, round_shares

# Each candidate's learning rate and epochs, against the defaults. If time is short, the last ones are left out.
_VARIATIONS = ((1, 1), (0.5, 1), (2, 1), (1, 0.5), (0.25, 1), (1, 2), (0.5, 2), (2, 2))
_STEP_SLACK = 1.15  # times the steps' own time, for evaluations, checkpoints and scores
# After the last step come the reference, the baselines, the doubted rows, and the check in a fresh process.
_ENDING_SECONDS = 20
_ENDING_TOKENS = 8000  # that could be trained on in the time
_ENDING_SHARE = 0.1  # of the steps' own time


def variations(request: TrainSpec, default_plan: Plan) -> list[Changes]:
    """Returns the candidates for a time budget, the defaults first. What the user set is not varied."""
    epochs = default_plan.resolved.epochs
    all_changes: list[Changes] = []
    for rate_factor, epochs_factor in _VARIATIONS:
        changes: Changes = {}
        if not request.learning_rate and request.learning_rate_factor == 1:
            changes["learning_rate"] = float(f"{rate_factor * default_plan.learning_rate:.2g}")
        if epochs and not request.epochs:
            changes["epochs"] = epochs_factor * epochs
        if changes not in all_changes:
            all_changes.append(changes)
    return all_changes


@dataclass(frozen=True)
class Budget:
    minutes: float
    end: float  # in seconds since the epoch

    @classmethod
    def of(cls, request: TrainSpec, run: Run) -> Self | None:
        if not request.budget_seconds:
            return None
        return cls(request.budget_seconds / 60, time.time() + request.budget_seconds - _seconds_run(run))

    def affordable(
        self, plans: list[Plan], race: Race, inputs: TrainingInputs, may_leave_out: bool
    ) -> tuple[int, float]:
        """Returns how many of the candidates can race, and the share of their steps that there is time for."""
        for count in range(len(plans), 0, -1):
            longest_first = sorted((_steps_seconds(plan, race) for plan in plans[:count]), reverse=True)
            steps_seconds = (_STEP_SLACK + _ENDING_SHARE) * longest_first[0]  # the winner's own training
            seconds = self._seconds_for_steps(plans[0], race, inputs)
            earlier_share = 0.0
            for number, share in enumerate(round_shares(count)):
                running = longest_first[: math.ceil(count / 2**number)]
                steps_seconds += (share - earlier_share) * sum(running)
                seconds -= len(running) * race.load_seconds
                earlier_share = share
            if steps_seconds <= seconds or not may_leave_out:
                break
        return count, min(1, seconds / steps_seconds)

    def fitted(self, plan: Plan, race: Race, inputs: TrainingInputs) -> Plan:
        """Returns the winner's plan, with no more steps than there is time for."""
        seconds = (_STEP_SLACK + _ENDING_SHARE) * _steps_seconds(plan, race)
        return plan.shortened(plan.max_steps * self._seconds_for_steps(plan, race, inputs) / seconds)

    def limits(self, plan: Plan, race: Race, inputs: TrainingInputs) -> Limits:
        """Returns the time at which the training must stop, should its steps have become slower."""
        ending_seconds = _ending_seconds(plan, race, inputs) + _ENDING_SHARE * _steps_seconds(plan, race)
        return Limits(deadline=self.end - ending_seconds)

    def warn_if_overrun(self, events: Events) -> None:
        if (seconds := time.time() - self.end) > 0:
            events.problem(warning("out_of_time.overrun", minutes=self.minutes, seconds=math.ceil(seconds)))

    def _seconds_for_steps(self, plan: Plan, race: Race, inputs: TrainingInputs) -> float:
        return self.end - time.time() - race.load_seconds - _ending_seconds(plan, race, inputs)


def _steps_seconds(plan: Plan, race: Race) -> float:
    return plan.max_steps * plan.batch_size * race.row_seconds[plan.resolved.model]


def _ending_seconds(plan: Plan, race: Race, inputs: TrainingInputs) -> float:
    lengths = inputs.data.lengths
    row_tokens = lengths.mean - lengths.shared + lengths.shared / plan.batch_size + plan.resolved.reply_room
    token_seconds = race.row_seconds[plan.resolved.model] / max(1, row_tokens)
    return _ENDING_SECONDS + race.load_seconds + _ENDING_TOKENS * token_seconds


def _seconds_run(run: Run) -> float:
    """Returns how long the job has run, without the time in which it was queued or stopped."""
    seconds = 0.0
    previous = None
    for event in read_events(run.folder):
        if event["type"] != "restart" and previous:
            seconds += event["at"] - previous
        previous = None if event["type"] == "restart" else event["at"]
    return seconds + (time.time() - previous if previous else 0)
