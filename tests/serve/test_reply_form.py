"""A served model answers with one of its labels, or in its JSON, and the check looks behind that."""

import json

import pytest
from openai import OpenAI

from tests.support import copy_models, in_this_process, run, tiny_training
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.verify.spec import VerifySpec
from webui.models.folder import read_card

LABELS = ["Team: account", "Team: billing", "Team: delivery", "Team: returns"]
QUESTION = [{"role": "user", "content": "Write a poem about the sea."}]


def reply(client, **fields):
    return (
        client.chat.completions.create(model="a", messages=QUESTION, max_tokens=60, **fields).choices[0].message.content
    )


def test_a_barely_trained_model_gives_a_label_unless_asked_for_free_text(manager, base):
    training = run(manager, tiny_training(base, "a", max_steps=3, score="exact_match", eval_fraction=0.4))
    assert training.result.reply_form.labels == LABELS
    deployment = run(manager, DeploySpec(model="a"))
    assert deployment.state.report.requests["reply_form"].status == "pass"
    assert not {each.checked for each in deployment.state.report.replies} & set(LABELS)
    with OpenAI(base_url=deployment.result.url, api_key="unused") as client:
        assert {reply(client, temperature=2, seed=seed) for seed in range(6)} <= set(LABELS)
        assert client.responses.create(model="a", input="Hello").output_text in LABELS
        assert reply(client, response_format={"type": "text"}) not in LABELS
        assert reply(client, extra_body={"reply_labels": ['是 "a"\\', "否"]}) in ('是 "a"\\', "否")

    served_score = run(manager, EvalSpec(model=deployment.id)).state.metrics["score"]
    assert served_score == pytest.approx(training.state.metrics["score"]) and served_score > 0
    at_url = run(manager, VerifySpec(target=deployment.result.url, adapter="a"))
    assert at_url.state.report.checks["kept"].status == "pass"


def test_a_json_model_gives_its_keys(manager, base, tmp_path):
    rows = [{"question": f"Order {number}", "answer": {"paid": bool(number % 2)}} for number in range(20)]
    (data := tmp_path / "orders.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run(manager, tiny_training(base, "a", data=str(data), max_steps=3))
    with OpenAI(base_url=run(manager, DeploySpec(model="a")).result.url, api_key="unused") as client:
        assert json.loads(reply(client)).keys() == {"paid"}


def test_a_general_assistant_has_no_form_and_a_merge_keeps_one(manager, base, trained):
    in_this_process(manager, tiny_training(base, "general", max_steps=1, replay=0.1))
    assert read_card(manager.workspace.models / "general").reply_form is None
    assert read_card(copy_models(trained, manager, "merged")).for_elsewhere().reply_form.labels == LABELS
