import subprocess
import sys
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from webui.data.conversation import Conversation
from webui.data.scorers.final_number import final_number
from webui.data.scorers.registry import scorers, suggest


def row_with(answer):
    return Conversation([{"role": "user", "content": "Well?"}, {"role": "assistant", "content": answer}])


def score(name, reply, answer):
    return scorers()[name].score(reply, row_with(answer))


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("3 and 4 make\n#### 1,200 (see step 2)", "1200"),
        ("It is 12.50.", "12.5"),
        (r"\boxed{-7} after 3 tries", "-7"),
        ("10-3", "3"),
        ("答案是－４２。", "-42"),
        ("1,2,3", "3"),
        ("none", None),
    ],
)
def test_the_final_number(text, number):
    assert final_number(text) == (number and Decimal(number))


@pytest.mark.parametrize(
    ("text", "valid"), [('{"a": [1]}', 1), ("[]", 1), ("7", 0), ('{"a": NaN}', 0), ("{'a': 1}", 0), ("[" * 9999, 0)]
)
def test_valid_json(text, valid):
    assert score("valid_json", text, "") == valid


@given(
    *[st.lists(st.sampled_from(["the", "Cat", "cat", "sat", "a", "mat,", "42"]), min_size=1, max_size=80).map(" ".join)]
    * 2
)
def test_rouge_l_equals_googles_on_english(reply, wanted):
    assert score("rouge_l", reply, wanted) == pytest.approx(
        RougeScorer(["rougeL"]).score(wanted, reply)["rougeL"].fmeasure
    )


def test_chinese_is_scored_by_its_characters():
    assert score("rouge_l", "今天天气很好。", "今天天气不好") == pytest.approx(5 / 6)
    near, far = (score("chrf", each, "今天天气很好") for each in ("今天天气不好", "明日下雨"))
    assert 0 == far < near < 1


@pytest.mark.parametrize(
    ("answers", "metric"),
    [
        (["card_arrival", "lost_or_stolen_card_in_the_post"], "exact_match"),
        (["So 2 and 2.\n#### 4", "7"], "final_number"),
        (['{"a": 1}', "[2]"], "json_fields"),
        (["We are sorry that your parcel is late, and will look into it."], "rouge_l"),
        (["很抱歉您的包裹迟到了，我们会尽快处理。"], "chrf"),
    ],
)
def test_the_metric_is_suggested_by_the_answers(answers, metric):
    assert suggest([row_with(answer) for answer in answers]).name == metric


def test_the_spec_the_result_and_the_scorers_import_no_slow_library():
    script = "import sys, webui.kinds.evaluate.spec, webui.kinds.evaluate.result; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "webui.data.scorers.chrf" in imported
    assert not {"sacrebleu", "numpy"} & set(imported)


@pytest.mark.parametrize(
    ("question", "answers", "metric"),
    [
        ("Shares rose 5%.", [0, 1, 2] * 4, "exact_match"),
        ("Where is my card?", list(range(77)) * 2, "exact_match"),
        ("What is 3 + 4?", list(range(40)) * 2, "final_number"),
        ("How many legs?", [2, 4, 6, 8], "final_number"),
    ],
)
def test_numbers_that_stand_for_classes_are_scored_as_labels(question, answers, metric):
    turns = [[{"role": "user", "content": question}, {"role": "assistant", "content": str(each)}] for each in answers]
    assert suggest([Conversation(messages) for messages in turns]).name == metric
