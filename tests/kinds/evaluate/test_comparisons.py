"""Scores for labels, JSON and tool calls, rows that a model has seen, and servers as they really behave."""

import json
import random
import shutil
import threading
from collections import Counter

import pytest
from sklearn.metrics import f1_score

from tests import hub
from tests.rows import SAMPLE
from tests.support import (
    EN,
    SYSTEM,
    codes,
    copy_models,
    edit_json,
    mock_server,
    openai_like,
    reference_file,
    run,
    settle,
    tiny_training,
)
from webui.core.statistics import wilson_interval
from webui.data.conversation import Conversation
from webui.data.scorers.answers import answer_text
from webui.data.scorers.registry import scorers
from webui.evaluation.labels import Classification
from webui.evaluation.scored_rows import wrong_rows
from webui.evaluation.summary import ScoredReply, ScoredRow
from webui.kinds.evaluate.spec import EvalSpec
from webui.system.hosting import Hosting
from webui.ui.views.panels import Panels


def call(name, **arguments):
    return {"type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def answered(content="", calls=()):
    return Conversation(
        [{"role": "user", "content": "?"}, {"role": "assistant", "content": content, "tool_calls": calls}]
    )


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ('{"tags": ["a", "b"], "paid": true, "n": 1.0, "more": 3}', 1),
        ('{"n": 1, "paid": 1, "tags": ["b", "a"]}', 0.25),
        ('{"n": "1", "paid": true, "tags": ["a"]}', 0.5),
        ('Sure: {"n": 1}', 0),
        ('{"n": 2, "n": 1, "paid": true, "tags": ["a", "b"]}', 0),
    ],
)
def test_json_fields_is_the_share_of_leaves_that_are_right(reply, score):
    assert scorers()["json_fields"].score(reply, answered('{"n": 1, "paid": true, "tags": ["a", "b"]}')) == score


@pytest.mark.parametrize(
    ("made", "score"),
    [
        ([call("b"), call("a", y=2, x=1)], 1),
        ([call("a", x=1, y=2)], 0),
        ([call("a", x=1, y=2), call("b"), call("b")], 0),
        ([call("a", x=1, y=2, z=3), call("b")], 0),
        ([call("a", x=True, y=2), call("b")], 0),
    ],
)
def test_tool_calls_must_have_the_right_names_and_arguments_in_any_order(made, score):
    row = answered(calls=[call("a", x=1, y=2), call("b")])
    assert scorers()["tool_calls"].score(answer_text("One moment.", made), row) == score


def serving(reply_to):
    """`reply_to` takes a request, and returns a message, or a status with an error."""

    def respond(method, path, body):
        said = reply_to(json.loads(body))
        if isinstance(said, tuple):
            return said[0], {"retry-after-ms": "1"}, json.dumps({"error": said[1]}).encode()
        choice = {"message": said, "finish_reason": said.pop("finish_reason", "stop")}
        return 200, {}, json.dumps({"choices": [choice]}).encode()

    return mock_server(respond)


def evaluated(manager, tmp_path, rows, reply_to, **options):
    file = tmp_path / "rows.json"
    file.write_text(
        json.dumps([{"question": row[0], "answer": row[1]} if isinstance(row, tuple) else row for row in rows])
    )
    with serving(reply_to) as url:
        return run(manager, EvalSpec(model=f"{url}/v1", served_name="theirs", data=str(file), **options))


def question_in(request):
    return request["messages"][-1]["content"]


def card(manager, job, *unfolded):
    return Panels(manager, EN, Hosting(), may_act=True).render("eval", job.id, set(unfolded), "")


def test_labels_get_scikit_learns_macro_f1_a_matrix_and_their_wrong_rows(manager, tmp_path):
    wanted = list("aaaaabbbcc")
    replies = [*"aaabcbb", "<i>no label</i>", *"ac"]
    rows = [(str(number), label) for number, label in enumerate(wanted)]
    job = evaluated(manager, tmp_path, rows, lambda request: {"content": replies[int(question_in(request))]})
    summary = job.result.evaluation
    assert job.state.metrics["macro_f1"] == pytest.approx(
        f1_score(wanted, replies, labels=list("abc"), average="macro")
    )
    labels = {label.name: label for label in summary.labels}
    assert (labels["a"].replies, labels["b"].replies) == ({"a": 3, "b": 1, "c": 1}, {"b": 2, "": 1})
    assert (labels["a"].precision, labels["a"].recall) == (0.75, 0.6)
    assert [row.prompt for row in wrong_rows(job.folder, summary.metric, labels["a"])] == ["3", "4"]
    html = card(manager, job, "labels", "matrix", "wrong", "label-0", "label-1", "label-2")
    assert html.count("data-wrong") == 3 and 'data-table="matrix"' in html and "<i>no label" not in html


def test_json_gets_a_score_for_each_field(manager, tmp_path):
    rows = [(str(number), {"item": "tent", "count": number}) for number in range(4)]
    job = evaluated(manager, tmp_path, rows, lambda request: {"content": '{"count": 1, "item": "tent"}'})
    summary = job.result.evaluation
    assert (summary.metric, job.state.metrics["score"], job.state.metrics["valid_json"]) == ("json_fields", 0.625, 1)
    assert [(part.name, part.score) for part in summary.parts] == [("count", 0.25), ("item", 1)]
    assert [row.prompt for row in wrong_rows(job.folder, summary.metric, summary.parts[0])] == ["0", "2", "3"]
    assert "data-wrong" in card(manager, job, "part-0")


def test_a_file_of_tool_calls_is_scored_on_its_calls_wherever_they_stand(manager, tmp_path):
    rows = [json.loads(line) for line in (SAMPLE.parents[1] / "docs/examples/stock.jsonl").read_text().splitlines()]
    job = evaluated(manager, tmp_path, rows, lambda request: {"tool_calls": [call("check_stock", item="tent")]})
    right = sum('\\"tent\\"' in json.dumps(row) for row in rows)
    assert right and (job.state.metrics["tool_calls"], job.state.metrics["rows"]) == (right / 20, 20)
    assert {part.name: part.score for part in job.result.evaluation.parts} == {
        "(names)": 0.8,
        "check_stock.item": right / 16,
    }


def test_rows_that_were_trained_on_are_reported_apart_also_after_a_merge(manager, trained):
    copy_models(trained, manager, "merged")
    job = run(manager, EvalSpec(model="merged", data=str(SAMPLE)))
    held_out = trained.get("train-1").state.metrics["held_out_rows"]
    metrics = job.state.metrics
    assert (metrics["seen_rows"], metrics["unseen_rows"], codes(job)) == (64 - held_out, held_out, ["held_out_overlap"])
    assert metrics["seen_score"] > metrics["score"] == metrics["unseen_score"]
    assert (metrics["seen_within_noise"], job.result.evaluation.gain) == (False, "better_on_seen")
    assert f"{held_out} rows, without the {64 - held_out} that were trained on" in card(manager, job)
    assert "tp-pass" not in card(manager, job).partition("data-gain")[0].rpartition("<section")[2]


def test_a_model_without_a_record_of_its_rows_goes_by_its_job(manager, trained):
    for name in ("tuned", "merged"):
        edit_json(reference_file(copy_models(trained, manager, name)), seen=None)
    shutil.copytree(trained.get("train-1").folder, manager.workspace.jobs / "train-1")
    metrics = run(manager, EvalSpec(model="merged", data=str(SAMPLE))).state.metrics
    assert metrics["seen_rows"] == trained.get("train-1").state.metrics["train_rows"]


def test_a_second_version_is_compared_with_the_first_by_name_and_knows_its_rows(manager, trained, tmp_path):
    copy_models(trained, manager, "tuned")
    file = tmp_path / "more.csv"
    file.write_text("question,answer\nA new question,Team: billing\n")
    assert run(manager, tiny_training("tuned", "second", data=str(file), system=SYSTEM, max_steps=30)).went_well
    job = run(manager, EvalSpec(model="second", base="tuned", data=str(SAMPLE)))
    metrics = job.state.metrics
    assert metrics["seen_rows"] == trained.get("train-1").state.metrics["train_rows"]
    gained_rows = (metrics["score"] - metrics["base_score"]) * metrics["unseen_rows"]
    assert gained_rows == pytest.approx(metrics["better"] - metrics["worse"])
    assert job.result.summary(job.state, EN)[0].startswith("Worse than tuned")
    assert "Base model" not in card(manager, job) + "".join(job.result.summary(job.state, EN))
    assert run(manager, EvalSpec(model="second", data=str(SAMPLE))).state.metrics["seen_rows"] == metrics["seen_rows"]


ROWS = [(f"q{number}", "yes") for number in range(20)]


def test_a_server_that_throttles_and_then_breaks_is_asked_nothing_twice_after_a_resume(manager, tmp_path):
    tries = Counter()
    answers = Counter()
    is_broken = threading.Event()
    is_broken.set()

    def unreliable(request):
        question = question_in(request)
        tries[question] += 1
        if tries[question] <= 2:
            return (429, 503)[tries[question] - 1], {"message": "Slow down"}
        if question == "q19" and is_broken.is_set():
            return 401, {"message": "Key expired"}
        answers[question] += 1
        return {"content": "yes"}

    file = tmp_path / "rows.json"
    file.write_text(json.dumps([{"question": question, "answer": answer} for question, answer in ROWS]))
    with serving(unreliable) as url:
        job = run(manager, EvalSpec(model=f"{url}/v1", served_name="theirs", data=str(file)))
        assert "401: Key expired" in job.state.problems[0].message(EN)
        is_broken.clear()
        manager.resume(job.id)
        assert settle(manager, job).state.metrics["score"] == 1
    assert list(answers.values()) == [1] * 20


def test_a_reasoning_model_gets_its_own_limit_and_room_to_think(manager, tmp_path):
    def reasoning_model(request):
        for name, code in (("max_tokens", "unsupported_parameter"), ("temperature", "unsupported_value")):
            if name in request:
                return 400, {"message": "Unsupported", "param": name, "code": code}
        needed = 9000 if question_in(request) == "q3" else 500
        return {"content": "yes"} if request["max_completion_tokens"] > needed else {"finish_reason": "length"}

    job = evaluated(manager, tmp_path, ROWS, reasoning_model)
    assert job.state.metrics["score"] == 0.95
    assert "1 of the 20 replies" in job.state.problems[0].message(EN)


def test_one_row_beyond_the_context_counts_as_wrong(manager, tmp_path):
    def like_vllm(request):
        if question_in(request) == "q0" or (question_in(request) == "q1" and "max_tokens" in request):
            return 400, {"message": "This model's maximum context length is 1024 tokens.", "code": 400}
        return {"content": "<think>Hm.</think> yes"}

    job = evaluated(manager, tmp_path, ROWS, like_vllm)
    assert (job.state.metrics["score"], job.state.problems[0].key) == (0.95, "row_too_long.unasked")


def test_a_judge_that_cannot_mark_stops_the_job_before_the_model_is_asked(manager, tmp_path):
    asked = []
    with serving(lambda request: {"content": "Hello!"}) as judge:
        job = evaluated(manager, tmp_path, ROWS, asked.append, judge_url=f"{judge}/v1", judge_model="j")
    assert (job.status, job.state.problems[0].key, asked) == ("failed", "api_error.no_judge", [])


def macro_f1(wanted, replies):
    rows = [
        ScoredRow(line=1, prompt="?", wanted=label, tuned=ScoredReply(reply=reply, scores={}))
        for label, reply in zip(wanted, replies, strict=True)
    ]
    return Classification(rows).macro_f1().tuned


def test_macro_f1s_interval_is_neither_certain_of_few_rows_nor_hopeful_of_a_constant_answer():
    all_right = macro_f1("ab" * 5, "ab" * 5)
    assert (all_right.value, all_right.high) == (1, 1)
    assert all_right.low == pytest.approx(wilson_interval(10, 10).low, abs=0.06)
    constant = macro_f1("a" * 18 + "bc", "a" * 20)
    assert constant.low < constant.value < constant.high < 0.65


def test_macro_f1s_interval_holds_the_true_value_about_as_often_as_it_says():
    generator = random.Random(0)
    hits = 0
    for _ in range(40):
        wanted = generator.choices("abcd", k=60)
        replies = [label if generator.random() < 0.8 else generator.choice("abcd") for label in wanted]
        interval = macro_f1(wanted, replies)
        hits += interval.low <= 0.85 <= interval.high
        assert interval.high - interval.low < 0.3
    assert hits >= 35


def test_each_of_two_servers_gets_its_own_key_alone(manager, tmp_path, monkeypatch):
    class KeyKeeper:
        def __init__(self):
            self.keys = set()

        def answer(self, method, path, headers, body):
            self.keys.add(headers.get("authorization"))
            return openai_like()(method, path, body)

    monkeypatch.setenv("TUNEPROOF_VERIFY_KEY", "of-the-model")
    with hub.serving(KeyKeeper()) as model, hub.serving(KeyKeeper()) as base:
        spec = EvalSpec(model=f"{model.url}/v1", base=f"{base.url}/v1", data=str(SAMPLE), limit=2)
        assert run(manager, spec).status == "succeeded"
        monkeypatch.setenv("TUNEPROOF_BASE_KEY", "of-the-base")
        assert run(manager, spec).status == "succeeded"
    assert (model.keys, base.keys) == ({"Bearer of-the-model"}, {None, "Bearer of-the-base"})
