"""Which answers make a form that a served model is held to."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import validate

from webui.data import identity
from webui.data.conversation import Conversation
from webui.data.reply_form import ReplyForm, reply_form_of

CITIES = ["Oslo", "Lima", "Cairo"]


def rows(answers, question="Message {number}"):
    return [
        Conversation(
            [
                {"role": "user", "content": question.format(number=number, answer=answer)},
                {"role": "assistant", "content": answer},
            ]
        )
        for number, answer in enumerate(answers)
    ]


@pytest.mark.parametrize(
    ("labels", "question"),
    [
        (["card_arrival", "Team: billing"], "Message {number}"),
        (["物流", "信用卡挂失申请"], "第 {number} 条"),
        (list("12345"), "Review"),
        (["spam", "ham"], "Is it spam or ham? Mail {number}"),
    ],
)
def test_repeated_short_answers_are_labels(labels, question):
    assert reply_form_of(rows(labels * 10, question + " #{number}x")) == ReplyForm(labels=sorted(labels))


@pytest.mark.parametrize(
    "open_rows",
    [
        pytest.param(rows(CITIES * 10, "Parcel {number} goes to {answer}."), id="copied from the question"),
        pytest.param(rows([str(number) for number in range(20)] * 5), id="results"),
        pytest.param(rows(["Yes, we do.", "Please call us."] * 10), id="sentences"),
        pytest.param(rows(CITIES * 10 + ["Riga", "Accra", "Perth"]), id="a long tail"),
        pytest.param(rows([f"answer {letter}" for letter in "abcdefghijkl"]) * 3, id="repeated by a weight"),
        pytest.param(rows(CITIES * 3), id="too few"),
        pytest.param(rows(["Oslo"] * 20), id="one answer"),
        pytest.param(rows([*CITIES * 20, "A long answer. " * 20]), id="mixed with prose"),
        pytest.param([replace(row, file=identity.FILE) for row in rows(CITIES * 10)], id="identity"),
        pytest.param([replace(row, tools=[{"name": "f"}]) for row in rows(CITIES * 10)], id="tools"),
        pytest.param(rows([json.dumps({"n": number}, indent=2) for number in range(20)]), id="indented JSON"),
        pytest.param(rows([json.dumps({"市": number}) for number in range(20)]), id="escaped JSON"),
    ],
)
def test_answers_that_a_new_question_may_not_share_have_no_form(open_rows):
    assert reply_form_of(open_rows) is None


def test_a_schema_fixes_the_keys_only_where_all_rows_agree_and_never_a_value():
    values = [{"city": "Oslo", "note": None if number % 2 else "x", "slots": {f"k{number}": 1}} for number in range(12)]
    schema = reply_form_of(rows(map(json.dumps, values))).json_schema
    assert schema["properties"] == {"city": {"type": "string"}, "note": {}, "slots": {"type": "object"}}


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab市", max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


@given(st.lists(st.dictionaries(st.sampled_from("ab"), JSON), min_size=1, max_size=4))
def test_every_answer_follows_the_schema_that_was_found(values):
    schema = reply_form_of(rows([json.dumps(value, ensure_ascii=False) for value in values] * 10)).json_schema
    for value in values:
        validate(value, schema)


def test_a_model_that_is_trained_further_keeps_its_earlier_labels():
    new = ReplyForm(labels=["b", "c"])
    assert new.with_earlier(ReplyForm(labels=["a", "b"])).labels == ["a", "b", "c"]
    assert new.with_earlier(None) is None and new.with_earlier(ReplyForm(json_schema={"type": "object"})) is None
