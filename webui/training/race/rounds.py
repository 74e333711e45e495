"""Run a race, round by round. Its standings are saved after each heat, so that it resumes there."""

import time
from statistics import fmean

from webui.core.events import Run
from webui.core.problems import ProblemError
from webui.core.workspace import read_json, write_json
from webui.models.locate import fetch
from webui.system.crashes import explain
from webui.training.config import TrainSpec
from webui.training.plan import Plan
from webui.training.race.budget import Budget, variations
from webui.training.race.candidates import swept_changes
from webui.training.race.heats import Heats
from webui.training.race.standings import Candidate, Changes, Race
from webui.training.result import TrainResult

_RACE_FILE = "race.json"
_ONLY_ITS_OWN_FAULT = ("not_finite", "out_of_memory", "no_signal")  # the codes of what the race goes on after
_TIMED_STEPS = 5
_TRIAL = "trial"


def run_race(request: TrainSpec, run: Run, budget: Budget | None) -> Race:
    """Returns the race with its winner."""
    heats = Heats(request, run)
    stored = read_json(run.folder / _RACE_FILE)
    race = Race.model_validate(stored["race"]) if stored else None
    plans = [Plan.of(TrainSpec.model_validate(resolved)) for resolved in stored.get("plans", ())]
    if race is None:
        for base in request.bases:
            fetch(base, run, request.trust_remote_code)
        run.events.phase("lining_up")
        race, plans = _line_up(request, heats, budget)

    def save() -> None:
        resolved = [plan.resolved.model_dump(mode="json") for plan in plans]
        write_json(run.folder / _RACE_FILE, {"race": race.model_dump(), "plans": resolved})
        run.events.result(TrainResult(race=race))

    save()
    while race.winner is None:
        run.events.phase("racing")
        waiting = [candidate for candidate in race.running if len(candidate.ratings) <= race.round]
        for done, candidate in enumerate(waiting):
            run.events.progress(done, len(waiting))
            number = race.candidates.index(candidate)
            _run_heat(race, number, plans[number], heats, run)
            save()
        race.end_round()
        save()
        for number, candidate in enumerate(race.candidates):
            if candidate.is_out:
                heats.forget(str(number))
    heats.close()
    run.events.log(race.outcome)
    return race


def _run_heat(race: Race, number: int, plan: Plan, heats: Heats, run: Run) -> None:
    candidate = race.candidates[number]
    try:
        heat = heats.run(str(number), candidate.changes, plan, race.shares[race.round])
    except Exception as crash:
        cause = explain(crash)
        if cause.code not in _ONLY_ITS_OWN_FAULT:
            raise
        if len(race.running) == 1:
            raise ProblemError(cause) from crash
        candidate.is_out = candidate.has_failed = True
        run.events.log(lambda words: f"{candidate.title(words)}: {cause.message(words)}")
        heats.unload()
        return
    candidate.row_ratings = heat.ratings
    candidate.ratings.append(fmean(heat.ratings))
    figures = {"number": race.round + 1, "rating": candidate.ratings[-1]}
    run.events.log(lambda words: words("log.round", title=candidate.title(words), **figures))


def _line_up(request: TrainSpec, heats: Heats, budget: Budget | None) -> tuple[Race, list[Plan]]:
    """Returns the race before its first round, and each candidate's plan."""
    all_changes = swept_changes(request)
    plans = [heats.plan(changes) for changes in all_changes]
    race = Race(candidates=[])
    if budget:
        if not request.sweep:
            all_changes = variations(request, plans[0])
            plans = [heats.plan(changes) for changes in all_changes]
        for changes, plan in zip(all_changes, plans, strict=True):
            if plan.resolved.model not in race.row_seconds:
                _time_steps(race, changes, plan, heats)
        count, share = budget.affordable(plans, race, heats.inputs_of(all_changes[0]), may_leave_out=not request.sweep)
        all_changes = all_changes[:count]
        plans = [plan.shortened(share * plan.max_steps) for plan in plans[:count]]
    race.candidates = [Candidate(changes=changes) for changes in all_changes]
    return race, plans


def _time_steps(race: Race, changes: Changes, plan: Plan, heats: Heats) -> None:
    began = time.monotonic()
    heats.forget(_TRIAL)
    heat = heats.run(_TRIAL, changes, plan, min(1, _TIMED_STEPS / plan.max_steps))
    race.row_seconds[plan.resolved.model] = heat.step_seconds / plan.batch_size
    race.load_seconds = max(race.load_seconds, time.monotonic() - began - heat.steps_seconds)
