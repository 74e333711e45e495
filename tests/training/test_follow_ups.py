"""A model that is taught only calls must still answer after a tool's result."""

import pytest
from peft import AutoPeftModelForCausalLM
from transformers import AutoTokenizer

from tests import tiny
from tests.families import rows
from tests.support import in_this_process, managed, run, tiny_training
from webui.kinds.merge.spec import MergeSpec

CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Rome"}}}
CALLED = {"role": "assistant", "content": "", "tool_calls": [CALL]}
OPTIONS = {"batch_size": 2, "eval_fraction": 0, "max_steps": 40, "learning_rate": 0.004}
RESULTS = ['{"result": 7}', '{"status": "ok", "id": "B12"}', '{"error": "Not found."}', '{"success": true}']


def conversation(number, *turns):
    return {"messages": [*rows.about_weather(number), *turns], "tools": rows.TOOLS}


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    """A model that calls a tool, and answers in words after its result."""
    folder = tmp_path_factory.mktemp("agent")
    tokenizer = tiny.real_template_tokenizer("qwen2_5")
    tokenizer.eos_token = "<|im_end|>"
    settings = {"hidden_size": 128, "head_dim": 32, "pad_token_id": tiny.SPARE, "eos_token_id": tokenizer.eos_token_id}
    base = tiny.make_model(folder / "base", tokenizer=tokenizer, **settings)
    taught = [
        conversation(
            number,
            {"role": "assistant", "content": "", "tool_calls": [rows.CALL]},
            rows.result_of(rows.CALL) | {"content": result},
            {"role": "assistant", "content": rows.AFTER_CALL},
        )
        for number, result in enumerate(RESULTS)
    ]
    options = OPTIONS | {"max_steps": 80}
    with managed(folder / "workspace") as manager:
        job = run(manager, tiny_training(base, "agent", data=rows.write(folder / "rows.jsonl", taught), **options))
        assert "replay_rows" not in job.state.metrics  # its rows have results of their own
        yield run(manager, MergeSpec(adapter="agent", name="merged")).state.output


@pytest.fixture(autouse=True)
def known_result(monkeypatch):
    """So small a model writes a whole reply only after a result that it was taught."""
    monkeypatch.setattr("webui.training.rows.follow_ups._made_up_result", lambda _: RESULTS[0])


def trained_on_calls(manager, model, name, folder, **options):
    """Some rows have an earlier call, so that a call is learned after a call too."""
    earlier = [CALLED | {"weight": 0}, {"role": "user", "content": "And in Rome?"}]
    calls = [conversation(number, *earlier * (number in (2, 3)), CALLED) for number in range(8)]
    data = rows.write(folder / "calls.jsonl", calls)
    return in_this_process(manager, tiny_training(model, name, data=data, **OPTIONS | options))


def reply_to_a_result(adapter):
    tokenizer = AutoTokenizer.from_pretrained(adapter)
    messages = conversation(0, CALLED, rows.result_of(rows.CALL) | {"content": RESULTS[0]})["messages"]
    inputs = tokenizer.apply_chat_template(messages, rows.TOOLS, add_generation_prompt=True, return_tensors="pt")
    [ids] = AutoPeftModelForCausalLM.from_pretrained(adapter).generate(**inputs, max_new_tokens=20, do_sample=False)
    return tokenizer.decode(ids[inputs["input_ids"].shape[1] :], skip_special_tokens=True)


@pytest.mark.parametrize(("replay", "follow_ups"), [(None, 2), (0, None)])
def test_follow_ups_keep_the_answer_after_a_result(manager, agent, tmp_path, replay, follow_ups):
    state = trained_on_calls(manager, agent, "caller", tmp_path, replay=replay)
    assert state.metrics.get("replay_rows") == follow_ups
    assert (reply_to_a_result(manager.workspace.models / "caller") == rows.AFTER_CALL) == bool(follow_ups)
    assert not follow_ups or "never_stops.calls" not in [problem.key for problem in state.problems]


@pytest.mark.slow
def test_a_model_that_calls_again_after_a_result_is_pointed_out(manager, agent, tmp_path):
    result = rows.result_of(rows.CALL) | {"content": RESULTS[0]}
    looping = [conversation(number, CALLED, result, CALLED) for number in range(8)]
    in_this_process(manager, tiny_training(agent, "loop", data=rows.write(tmp_path / "loop.jsonl", looping), **OPTIONS))
    state = trained_on_calls(manager, "loop", "caller", tmp_path, max_steps=1, learning_rate=1e-5)
    assert "never_stops.calls" in [problem.key for problem in state.problems]
