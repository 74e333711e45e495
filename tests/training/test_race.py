"""A sweep or a time budget is a race, which ends in one model."""

import json
import re
import time

import pytest

from tests import tiny
from tests.support import EN, codes, in_this_process, pipeline, run, settle, tiny_training, wait_for, weights
from webui.actions.confine import confine
from webui.core.events import read_events
from webui.core.i18n import Translator
from webui.core.problems import ProblemError
from webui.data.snapshot import HELD_OUT_FILE, job_rows
from webui.data.split import question_key
from webui.models.folder import read_card
from webui.system.hosting import Hosting
from webui.training.config import TrainSpec
from webui.training.race import heats
from webui.training.race.standings import Candidate, Race
from webui.training.result import TrainResult
from webui.ui.views.panels import Panels

RATES = "learning-rate=1e-6, 1e-5,0.01,1e-4"


def is_alike(one, other):
    return one.keys() == other.keys() and all(one[name].equal(other[name]) for name in one)


def test_the_winner_is_the_plain_training_with_its_settings_and_losers_stop_early(manager, base):
    job = run(manager, tiny_training(base, "a", sweep=[RATES], max_steps=40, eval_fraction=0.2))
    race = job.result.race
    assert job.state.verdict == "pass" and manager.workspace.model_names() == ["a"]
    assert race.winner.changes == {"learning_rate": 0.01} and job.state.resolved["learning_rate"] == 0.01
    assert sorted(len(candidate.ratings) for candidate in race.candidates)[:2] == [1, 1]
    assert not (job.folder / "race").exists()
    assert "Learning rate 0.01 won a race of 4" in "\n".join(job.result.summary(job.state, EN))
    assert "胜出" in "\n".join(job.result.summary(job.state, Translator("zh")))
    page = Panels(manager, EN, Hosting(), may_act=True).render("jobs", chosen=job.id, unfolded=set(), page_url="")
    [winners_row] = re.findall(r'<tr aria-current="true">\s*<td>Learning rate.*?</tr>', page, re.DOTALL)
    assert "Learning rate 0.01" in winners_row and "Winner" in winners_row

    in_this_process(manager, tiny_training(base, "plain", max_steps=40, eval_fraction=0.2))
    assert is_alike(weights(manager.workspace.models / "a"), weights(manager.workspace.models / "plain"))


def test_no_candidate_sees_a_row_that_the_winner_is_scored_on(manager, base, monkeypatch):
    asked = set()
    run_heat = heats.run_heat

    def noting(inputs, loaded, run):
        asked.update(map(question_key, [*inputs.data.held_out_rows, *(row for _, row in inputs.data.training_rows())]))
        run_heat(inputs, loaded, run)

    monkeypatch.setattr(heats, "run_heat", noting)
    in_this_process(manager, tiny_training(base, "a", sweep=["seed=1,2"], max_steps=2, eval_fraction=0.3))
    scored = set(map(question_key, job_rows(manager.workspace.jobs / "train-a", HELD_OUT_FILE)))
    assert len(scored) > 10 and len(asked) + len(scored) == 64 and not asked & scored


def test_a_candidate_does_not_depend_on_those_that_had_the_model_before_it(manager, base):
    def ratings(name, rates):
        state = in_this_process(manager, tiny_training(base, name, sweep=[f"learning_rate={rates}"], max_steps=8))
        return {each.changes["learning_rate"]: each.ratings[0] for each in TrainResult.of(state).race.candidates}

    assert ratings("a", "0.01,0.002") == ratings("b", "0.002,0.01")


def test_bases_race_and_the_better_one_is_deployed(manager, base, trained, tmp_path):
    spaced = tiny.make_model(tmp_path / "other base")
    knowing = trained.workspace.models / "merged"
    settings = tiny_training(base, "a", max_steps=4, learning_rate=1e-3, deploy=True).model_dump(exclude={"model"})
    training, _, deployment = pipeline(manager, TrainSpec(**settings | {"sweep": [f"model={spaced}, {knowing}"]}))
    assert read_card(manager.workspace.models / "a").base == str(knowing) == training.state.resolved["model"]
    assert deployment.serving


def test_a_candidate_that_diverges_is_out_and_the_race_goes_on(manager, base):
    request = tiny_training(base, "a", sweep=["lora_alpha=1e300,16"], max_steps=8)
    diverged, sound = TrainResult.of(in_this_process(manager, request)).race.candidates
    assert diverged.has_failed and not sound.is_out


def test_a_stopped_race_resumes_without_running_a_heat_twice(manager, base):
    job = manager.submit(tiny_training(base, "a", sweep=[RATES, "lora_rank=4,8"], max_steps=80))
    wait_for(lambda: (race := manager.get(job.id).result.race) and race.candidates[1].ratings)
    manager.stop(job.id)
    before = settle(manager, job)
    assert before.status == "stopped" and not before.state.output
    resumed = settle(manager, manager.resume(job.id))
    assert resumed.state.verdict == "pass" and resumed.result.race.winner.changes["learning_rate"] == 0.01
    assert resumed.log.read_text().count("Round 1, Learning rate 1e-06 · LoRA rank 4:") == 1


def test_preferences_and_several_processes_race_too(manager, base, tmp_path):
    pairs = [{"prompt": f"Question {number}", "chosen": "Yes please", "rejected": "No"} for number in range(40)]
    (data := tmp_path / "pairs.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    options = {"data": str(data), "objective": "dpo", "max_steps": 4, "processes": 2}
    job = run(manager, tiny_training(base, "a", sweep=["beta=0.1,0.5"], **options))
    assert job.went_well and [candidate.ratings for candidate in job.result.race.candidates] == [[1], [1]]


def test_a_time_budget_chooses_candidates_and_varies_only_what_was_left_open(manager, base):
    state = in_this_process(
        manager, tiny_training(base, "a", time_budget=60, max_steps=None, epochs=1, learning_rate=None)
    )
    changes = [candidate.changes for candidate in TrainResult.of(state).race.candidates]
    assert len(changes) == 4 and all(each.keys() == {"learning_rate"} for each in changes)


def test_a_budget_that_is_too_small_shortens_the_training_and_says_so(manager, base):
    job = run(manager, tiny_training(base, "a", time_budget=0.001, max_steps=None, epochs=1000))
    assert job.state.metrics["steps"] == 1 and len(job.result.race.candidates) == 1
    assert job.status == "succeeded" and "out_of_time" in codes(job)


def test_steps_that_become_slow_stop_at_the_deadline(manager, base, monkeypatch):
    from webui.training.plan import Limits
    from webui.training.race.budget import Budget

    monkeypatch.setattr(Budget, "limits", lambda *_: Limits(deadline=time.time()))
    state = in_this_process(manager, tiny_training(base, "a", time_budget=60, max_steps=20))
    assert state.metrics["steps"] == 1 and "out_of_time.stopped" in [problem.key for problem in state.problems]


def test_the_time_in_which_a_job_was_stopped_is_not_counted(manager, tmp_path):
    from webui.core.events import EVENTS_FILE, Events, Run
    from webui.training.race.budget import Budget

    now = int(time.time())
    events = [("set", now - 9000), ("set", now - 8900), ("restart", now - 500), ("set", now - 20)]
    (tmp_path / EVENTS_FILE).write_text("".join(json.dumps({"type": kind, "at": at}) + "\n" for kind, at in events))
    budget = Budget.of(tiny_training("m", "a", preset="timed"), Run(manager.workspace, tmp_path, Events(tmp_path)))
    assert len(read_events(tmp_path)) == 4 and budget.end - now == pytest.approx(15 * 60 - 120, abs=2)


def test_a_slow_starter_that_is_in_the_better_half_goes_on():
    race = Race(candidates=[Candidate(changes={}, row_ratings=[place / 10] * 30) for place in range(8)])
    race.end_round()
    assert len(race.running) == 4
    race.end_round()
    assert race.winner is race.candidates[-1] and not race.is_close


def test_a_hosted_page_confines_the_swept_bases(manager):
    request = tiny_training("org/model", "a", sweep=["model=org/model,/etc"])
    with pytest.raises(ProblemError) as refused:
        confine(request, Hosting(password="secret"), manager.workspace)
    assert refused.value.problem.key == "not_allowed.path"
