"""The task's score while training, replay, the rows that a model doubts, and what to do next."""

import csv
import io
import json
from collections import Counter

import pytest
import torch
from openai import OpenAI

from tests.rows import SAMPLE
from tests.support import EN, SYSTEM, in_this_process, run, tiny_training, tuneproof
from webui.core.problems import ProblemError
from webui.data.dataset import read_beginning
from webui.data.options import DataOptions
from webui.data.snapshot import HELD_OUT_FILE, job_rows
from webui.data.tokenize.chat_format import IGNORED, Example
from webui.evaluation.responses import GENERAL_PROMPTS
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.training.analysis import review
from webui.training.analysis.advice import advise, rare_labels
from webui.training.analysis.answering import Answerer
from webui.training.analysis.sample_losses import SampleLosses
from webui.training.result import TrainResult
from webui.training.rows import replay

TEAMS = {"parcel": "delivery", "card": "billing", "password": "account", "jacket": "returns"}
FLIPPED = (8, 41, 74, 107)


def tickets(count):
    words = list(TEAMS)
    return [(f"Ticket {number}: my {words[number % 4]}", TEAMS[words[number % 4]]) for number in range(count)]


def write(file, rows):
    file.write_text(json.dumps([{"question": question, "answer": answer} for question, answer in rows]))
    return str(file)


def held_out_questions(folder):
    return {row.messages[-2]["content"] for row in job_rows(folder, HELD_OUT_FILE)}


@pytest.mark.parametrize("metric", ["exact_match", "rouge_l"])
def test_the_score_before_and_after_is_what_a_client_counts(manager, base, metric):
    job = run(manager, tiny_training(base, "m", system=SYSTEM, score=metric, eval_fraction=0.3))
    metrics = job.state.metrics
    evaluation = run(manager, EvalSpec(model="m", metric=metric)).state.metrics
    assert (metrics["score"], metrics["scored_rows"]) == (pytest.approx(evaluation["score"]), evaluation["rows"])
    assert metrics["base_score"] < 0.1 < metrics["score"] < 1
    assert (job.result.score_curve[0], job.result.score_curve[-1]) == (
        (0, metrics["base_score"]),
        (60, metrics["score"]),
    )
    scores = f"{metrics['score']:.0%}, against {metrics['baseline_score']:.0%}"
    headline = f"{scores} for a simpler method, on {evaluation['rows']} rows"
    assert headline in job.result.summary(job.state, EN)[0]
    if metric == "exact_match":
        chat = OpenAI(base_url=run(manager, DeploySpec(model="m")).result.url, api_key="unused").chat.completions
        rows = list(job_rows(job.folder, HELD_OUT_FILE))
        replies = [chat.create(model="m", messages=row.messages[:-1], max_tokens=30).choices[0].message for row in rows]
        right = sum(reply.content == row.messages[-1]["content"] for reply, row in zip(replies, rows, strict=True))
        assert metrics["score"] == right / len(rows)


def test_scoring_changes_nothing_that_is_learned_and_can_be_turned_off(manager, base):
    options = {"max_steps": 12, "lora_dropout": 0.1}
    scored, unscored = (
        in_this_process(manager, tiny_training(base, score, score=score, **options)) for score in ("chrf", "none")
    )
    assert scored.curves == unscored.curves
    assert "score" in scored.metrics and "score" not in unscored.metrics


def test_a_run_that_is_too_short_to_score_in_a_tenth_of_its_time_is_not_scored(manager, base):
    assert "score" not in in_this_process(manager, tiny_training(base, "m", max_steps=1, eval_fraction=0.4)).metrics


def test_keep_best_follows_a_score_that_was_chosen(manager, base):
    options = {"keep_best": True, "eval_steps": 5, "eval_fraction": 0.3}
    state = in_this_process(manager, tiny_training(base, "m", score="exact_match", **options))
    scores = dict(TrainResult.of(state).score_curve)
    losses = dict(state.curves["held_out"])
    assert list(scores) == list(range(0, 61, 5))
    assert state.metrics["score"] == scores[state.metrics["steps"]] == max(scores.values())
    assert state.metrics["steps"] != min(losses, key=losses.get)


def test_a_row_stays_on_its_side_when_rows_are_added(manager, base, tmp_path):
    for name, rows in (("first", tickets(100)), ("second", tickets(200)[::-1])):
        in_this_process(manager, tiny_training(base, name, data=write(tmp_path / f"{name}.json", rows), max_steps=1))
    first, second = (held_out_questions(manager.workspace.jobs / f"train-{name}") for name in ("first", "second"))
    assert first and first == second & {question for question, _ in tickets(100)}


@pytest.mark.slow
def test_replay_lessens_forgetting_and_its_answers_are_generated_once(manager, base):
    forgetting = {}
    for name, share in (("plain", None), ("replayed", 0.5)):
        job = run(manager, tiny_training(base, name, replay=share, system=SYSTEM))
        forgetting[name] = run(manager, EvalSpec(model=name)).result.evaluation.forgetting.drop
    assert job.state.metrics["replay_rows"] == job.state.metrics["train_rows"]
    assert forgetting["replayed"] < forgetting["plain"] / 2
    again = run(manager, tiny_training(base, "again", replay=0.2, max_steps=1))
    assert ["general questions" in (each.folder / "log.txt").read_text() for each in (job, again)] == [True, False]


def test_replay_prompts_are_many_in_both_languages_and_not_those_that_measure_forgetting():
    prompts = replay.prompts()
    assert len(set(prompts)) == len(prompts) > 350
    assert set(prompts).isdisjoint(GENERAL_PROMPTS)
    assert 5 < sum(not prompt.isascii() for prompt in prompts[:50]) < 25


def tickets_with_flipped_labels():
    rows = tickets(160)
    for index in FLIPPED:
        rows[index] = rows[index][0], rows[index + 1][1]
    return rows


@pytest.fixture
def noisy(manager, base, tmp_path):
    data = write(tmp_path / "tickets.json", tickets_with_flipped_labels())
    return run(manager, tiny_training(base, "noisy", data=data, eval_fraction=0, max_steps=80))


def test_wrong_labels_are_doubted_most_and_the_decisions_make_a_new_version(manager, noisy, tmp_path):
    doubts = review.read_doubts(noisy.folder)
    assert {doubt.index for doubt in doubts[:4]} == set(FLIPPED)
    assert all(doubt.reply == tickets(160)[doubt.index][1] for doubt in doubts[:4])
    tuneproof(manager, "report", noisy.id, tmp_path / "doubts.csv", check=True)
    listed = list(csv.DictReader(io.StringIO((tmp_path / "doubts.csv").read_text("utf-8-sig"))))
    assert [row["Question"] for row in listed] == [doubt.prompt for doubt in doubts]

    def new_version(*decisions):
        decided = [review.Decision(index=index, choice=choice, answer=answer) for index, choice, answer in decisions]
        return review.new_version(noisy.folder, noisy.spec.data, decided, manager.workspace)

    for decision, message in (((8, "keep", "billing"), "No row was changed"), ((8, "keep", " "), "is empty")):
        with pytest.raises(ProblemError, match=message):
            new_version(decision)
    version = new_version((8, "accept", ""), (41, "keep", '⚙ route {"to": "人工"}'), (74, "drop", ""))
    assert (version.file.name, version.changed, version.dropped) == ("tickets-v2.jsonl", 2, 1)
    answers = {
        row.messages[0]["content"]: row.messages[1] for row in read_beginning(DataOptions(data=str(version.file))).rows
    }
    assert len(answers) == 159 and "Ticket 74: my password" not in answers
    assert answers["Ticket 8: my parcel"]["content"] == "delivery"
    assert answers["Ticket 41: my card"]["tool_calls"][0]["function"]["arguments"] == {"to": "人工"}


@pytest.fixture
def attempts(monkeypatch):
    """What the trained model made of each row that it was run on."""
    made = []
    attempt = Answerer.attempts

    def noting(*arguments):
        made.extend(new := attempt(*arguments))
        return new

    monkeypatch.setattr(Answerer, "attempts", noting)
    return made


@pytest.mark.parametrize(("epochs", "counts"), [(1, False), (2, True)])
def test_a_rows_loss_before_its_last_step_counts_from_the_second_epoch(manager, base, attempts, epochs, counts):
    in_this_process(manager, tiny_training(base, "m", system=SYSTEM, epochs=epochs, max_steps=None, eval_fraction=0))
    at_the_end = {attempt.row.line: -min(attempt.logprobs) for attempt in attempts}
    doubts = review.read_doubts(manager.workspace.jobs / "train-m")
    assert all(doubt.doubt >= at_the_end[doubt.line] for doubt in doubts)
    assert any(doubt.doubt > at_the_end[doubt.line] for doubt in doubts) == counts


@pytest.mark.parametrize("score", ["exact_match", "chrf"])
def test_wrong_rows_are_found_without_running_the_rows_that_training_found_easy(
    manager, base, tmp_path, attempts, score
):
    data = write(tmp_path / "tickets.json", tickets_with_flipped_labels())
    in_this_process(manager, tiny_training(base, "m", data=data, eval_fraction=0, max_steps=80, score=score))
    doubts = review.read_doubts(manager.workspace.jobs / "train-m")
    assert {doubt.index for doubt in doubts[:4]} == set(FLIPPED)
    assert len(attempts) <= 64


def test_every_row_is_run_if_training_last_saw_it_after_the_step_that_is_kept(manager, base, tmp_path, attempts):
    data = write(tmp_path / "tickets.json", tickets(160))
    contrary = write(tmp_path / "held-out.json", [(f"Again: my {word}", "returns") for word in list(TEAMS)[:3]])
    options = {"eval_data": contrary, "keep_best": True, "eval_steps": 10, "max_steps": 80, "batch_size": 8}
    state = in_this_process(manager, tiny_training(base, "m", data=data, **options))
    assert state.metrics["steps"] < 60  # before the last epoch
    assert {attempt.row.question_text for attempt in attempts} >= {question for question, _ in tickets(160)}


def test_the_loss_that_is_kept_of_a_conversation_is_that_of_its_last_answer():
    two_answers = Example([1, 2, 3, 4, 5, 6], [IGNORED, 2, IGNORED, IGNORED, 5, 6])
    cut_in_a_question = Example([1, 2, 7], [IGNORED, 2, IGNORED])
    raw_text = Example([8, 9, 10], [8, 9, 10])
    sample_losses = SampleLosses()
    sample_losses.note([two_answers, cut_in_a_question, raw_text], torch.tensor([9.0, 1, 2, 8, 3, 5]))
    sample_losses.end_step(0, is_revisit=False)
    assert sample_losses.last_visit(two_answers.ids).last_losses.tolist() == [1, 2]
    assert sample_losses.last_visit(cut_in_a_question.ids) is None
    assert sample_losses.last_visit(raw_text.ids).mean == 4


@pytest.mark.parametrize("are_training_rows", [False, True])
def test_the_new_version_holds_every_source_and_is_trained_with_the_same_settings(
    manager, base, tmp_path, are_training_rows
):
    held_out = str(SAMPLE) if are_training_rows else write(tmp_path / "held-out.json", tickets(20)[8:])
    options = {"mix": [write(tmp_path / "more.json", tickets(8)) + "#2x"], "eval_data": held_out, "lora_rank": 4}
    spec = tiny_training(base, "m", prompt_column="question", answer_column="answer", max_steps=12, **options)
    in_this_process(manager, spec)
    folder = manager.workspace.jobs / "train-m"
    decision = review.Decision(index=review.read_doubts(folder)[0].index, choice="keep", answer="Other")
    version = review.new_version(folder, spec.data, [decision], manager.workspace, bool(spec.eval_data))
    again = spec.on_reviewed_data(version.file, version.held_out_file, "m-2")
    metrics = in_this_process(manager, again).metrics
    assert (again.lora_rank, again.mix) == (4, [])
    if are_training_rows:  # the new version then holds out some of its own
        assert metrics["train_rows"] + metrics["held_out_rows"] == 80
    else:
        assert (metrics["train_rows"], metrics["held_out_rows"]) == (80, 12)


@pytest.mark.parametrize(
    ("losses", "rows", "score", "rare", "key"),
    [
        ([3, 1, 0.5, 0.2], 6, 0.9, [], "few_held_out"),
        ([3, 0.4, 0.5, 0.7], 60, 0.9, [], "overfitting"),
        ([3, 1, 0.5, 0.2], 60, 0.9, [], "improving"),
        ([3, 0.5, 0.4, 0.39], 60, 0.9, [], "levelled"),
        ([3, 0.1, 0.01, 0.001], 60, 1, [], "nearly_perfect"),
        ([3, 1, 0.5, 0.2], 60, 0.9, ["lost_card"], "rare_labels"),
    ],
)
def test_the_advice_follows_from_the_curve_and_the_score(losses, rows, score, rare, key):
    advice = advise([(10 * index, loss) for index, loss in enumerate(losses)], rows, score, rare)
    assert advice.key == key and "{" not in advice.text(EN)


def test_only_labels_that_are_both_rare_and_wrong_are_named():
    counts = Counter(common=200, usual=150, also_usual=150, rare=12, rare_but_right=3)
    assert rare_labels(counts, ["common", "rare", "never_seen"]) == ["never_seen", "rare"]
