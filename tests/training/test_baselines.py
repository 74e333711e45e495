"""A tuned model's score stands beside what needs no tuning."""

import json

from tests.support import mock_server, openai_like, run, tiny_training
from webui.core.i18n import Translator
from webui.data.conversation import Conversation
from webui.data.reply_form import ReplyForm
from webui.evaluation import baselines
from webui.evaluation.baselines import Baselines
from webui.kinds.evaluate.spec import EvalSpec


def baseline_replies(known, asked):
    return {name: timed.replies for name, timed in Baselines(known).without_a_model(asked).items()}


def row(question, answer, system="Sort the parcel or the refund."):
    turns = {"system": system, "user": question, "assistant": answer}
    return Conversation([{"role": role, "content": content} for role, content in turns.items()])


def test_labels_get_a_classifier_also_in_chinese():
    known = [
        row(f"{start}{topic}", label)
        for start in ("请问", "我的", "查一下")
        for topic, label in (("快递", "物流"), ("退款", "售后"))
    ]
    asked = [row("退款还没到", "售后"), row("快递到哪了", "物流")]
    assert baseline_replies(known, asked) == {"nearest": ["售后", "物流"], "classical": ["售后", "物流"]}


def test_free_text_gets_the_nearest_rows_answer_and_never_its_own():
    known = [
        row("list all files", "Run ls with the option -a to see them"),
        row("show disk space", "Run df and read it"),
    ]
    asked = [row("how much disk space is left", "Its own answer, which is not among those of the training")]
    assert baseline_replies(known, asked) == {"nearest": ["Run df and read it"]}


def test_questions_without_words_get_no_baseline():
    assert baseline_replies([row("?", "a"), row("", "b")], [row("!", "a")]) == {}


def test_a_sample_of_a_large_sorted_file_has_its_last_label_too(monkeypatch):
    monkeypatch.setattr(baselines, "_MAX_CHARACTERS", 2000)
    known = [row(f"{word} {number}", word) for word in ("parcel", "refund", "invoice") for number in range(1000)]
    assert baseline_replies(known, [row("invoice", "invoice"), row("parcel", "parcel")])["classical"] == [
        "invoice",
        "parcel",
    ]


def test_the_prompted_base_is_told_every_label_and_shown_each_before_any_twice():
    known = [row(f"{word} {number}", word) for word in ("parcel", "refund", "invoice") for number in range(50)]
    form = ReplyForm(labels=["invoice", "parcel", "refund"])
    one, other = Baselines(known).prompted([row("a", "parcel"), row("b", "refund")], form, example_characters=50)
    assert one.messages[:-2] == other.messages[:-2] and one.system == known[0].system
    assert one.messages[1]["content"].count("invoice\nparcel\nrefund") == 1
    assert sorted(message["content"] for message in one.messages[2:-2:2]) == form.labels


def test_a_training_that_loses_to_the_classifier_says_so_first_and_so_does_its_evaluation(manager, base):
    job = run(manager, tiny_training(base, "a", max_steps=1, score="exact_match", eval_fraction=0.4))
    metrics = job.state.metrics
    assert metrics["baseline_score"] == max(metrics["baseline_classical"], metrics["baseline_nearest"]) > 0.5
    assert metrics["base_score"] == 0 < metrics["baseline_prompted"] < 0.5
    assert job.result.summary(job.state, Translator("en"))[0].startswith("Tuning lost. Exact match")
    assert job.result.summary(job.state, Translator("zh"))[0].startswith("微调不如不微调")

    requests = []

    def api(method, path, body):
        requests.extend([json.loads(body)] if body else [])
        return openai_like(text="Team: billing")(method, path, body)

    with mock_server(api) as url:
        evaluation = run(manager, EvalSpec(model="a", teacher=f"{url}/v1"))
    summary = evaluation.result.evaluation
    assert summary.gain == "worse_beside_baseline"
    for name in ("baseline_score", "baseline_classical", "baseline_nearest"):
        assert evaluation.state.metrics[name] == metrics[name]
    assert 0 < evaluation.state.metrics["baseline_prompted"] < 0.5
    assert all(each.rows_per_second for each in (*summary.baselines, *summary.side_by_side.contenders))
    assert "Team: account\nTeam: billing" in requests[-1]["messages"][0]["content"]
