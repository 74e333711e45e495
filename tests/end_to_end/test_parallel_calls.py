"""From a file with two calls in one turn, to a deployment that makes both (LLaMA-Factory 9585)."""

import json

import pytest
from openai import OpenAI

from tests import tiny
from tests.support import run, tiny_training
from webui.kinds.deploy.spec import DeploySpec

QUESTION = "Weather in Oslo and Rome?"
CITIES = [{"city": "Oslo"}, {"city": "Rome"}]
FUNCTION = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}


@pytest.mark.slow
def test_a_model_that_was_taught_two_calls_at_once_makes_both(manager, tmp_path):
    tokenizer = tiny.real_template_tokenizer("qwen2_5")
    tokenizer.eos_token = "<|im_end|>"
    settings = {"hidden_size": 128, "head_dim": 32, "pad_token_id": tiny.SPARE, "eos_token_id": tokenizer.eos_token_id}
    base = tiny.make_model(tmp_path / "base", tokenizer=tokenizer, **settings)
    calls = [{"name": "weather", "arguments": city} for city in CITIES]
    turns = [{"from": "human", "value": QUESTION}, {"from": "function_call", "value": json.dumps(calls)}]
    file = tmp_path / "calls.json"
    file.write_text(json.dumps([{"conversations": turns, "tools": json.dumps([FUNCTION])}]))
    options = {"batch_size": 1, "eval_fraction": 0, "max_steps": 120, "learning_rate": 0.004}
    assert run(manager, tiny_training(base, "calls", data=str(file), **options)).went_well

    job = run(manager, DeploySpec(model="calls"))
    asked = {"messages": [{"role": "user", "content": QUESTION}], "tools": [{"type": "function", "function": FUNCTION}]}
    with OpenAI(base_url=job.result.url, api_key="unused") as client:
        for options in ({}, {"tool_choice": "required"}, {"response_format": {"type": "json_object"}}):
            reply = client.chat.completions.create(model="calls", max_tokens=300, **asked, **options)
            assert [json.loads(call.function.arguments) for call in reply.choices[0].message.tool_calls] == CITIES
