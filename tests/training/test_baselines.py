"""A tuned model's score stands beside what takes no language model."""

from tests.support import run, tiny_training
from webui.core.i18n import Translator
from webui.data.conversation import Conversation
from webui.evaluation import baselines
from webui.evaluation.baselines import baseline_replies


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


def test_a_training_that_loses_to_the_classifier_says_so(manager, base):
    job = run(manager, tiny_training(base, "a", max_steps=1, score="exact_match", eval_fraction=0.3))
    metrics = job.state.metrics
    assert metrics["score"] == 0 and metrics["baseline_classical"] > 0.5 and "baseline_nearest" in metrics
    assert "so the tuned model is worse" in job.result.summary(job.state, Translator("en"))[1]
    assert "更差" in job.result.summary(job.state, Translator("zh"))[1]
