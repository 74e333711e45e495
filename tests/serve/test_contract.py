"""One suite for every engine, through the gateway, with OpenAI's own client and the types made from its schema."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Literal

import jsonschema
import openai
import psutil
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, Field, HttpUrl, TypeAdapter
from transformers import AutoTokenizer

from tests import support, tiny
from tests.models.test_system_prompt import system_turn
from tests.serve.test_limits import SELF, as_format, as_tool, chain
from tests.support import edit_json, listening_addresses, need, run, tiny_training, wait_for
from webui.export.config import ExportSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.serve.gateway import traffic
from webui.serve.protocol.schemas import MAX_DEPTH

CONTEXT = 1024
TURNS = [{"role": "user", "content": "Where is my parcel?"}]
CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}
FUNCTION = {"name": "weather", "description": "Today's", "parameters": CITY | {"additionalProperties": False}}
TOOLS = [{"type": "function", "function": FUNCTION}]
WEATHER = [{"role": "user", "content": "Weather in Oslo?"}]
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Oslo"}}}
ELSEWHERE = [{"role": "user", "content": "And in Bern?"}]
WRONG_CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Bern"}}}  # by the schema
# The client's types take a missing key for null. OpenAI's schema does not.
ALWAYS_THERE = {"choice": {"index", "finish_reason", "logprobs"}, "message": {"role", "content", "refusal"}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two adapters on one base. `first` routes tickets and calls a tool, and `second` knows its name."""
    root = tmp_path_factory.mktemp("contract")
    tokenizer = tiny.real_template_tokenizer("qwen2_5")
    tokenizer.eos_token = "<|im_end|>"
    sizes = {"head_dim": 32, "hidden_size": 128, "max_position_embeddings": CONTEXT, "pad_token_id": tiny.SPARE}
    base = tiny.make_model(root / "base", tokenizer=tokenizer, eos_token_id=tokenizer.eos_token_id, **sizes)
    edit_json(base / "generation_config.json", max_new_tokens=3)  # which is no limit on a request
    turns = [*WEATHER, {"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": "-9"}]
    turns += [{"role": "assistant", "content": "Cold."}, *ELSEWHERE, {"role": "assistant", "tool_calls": [WRONG_CALL]}]
    row = {"messages": [*turns, *turns[2:4]], "tools": TOOLS}
    (calls := root / "calls.jsonl").write_text(json.dumps(row))
    with support.managed(root / "workspace") as manager:
        shared = {"learning_rate": 0.004, "eval_fraction": 0, "batch_size": 4}
        for spec in (
            tiny_training(base, "first", mix=[f"{calls}#20"], max_steps=120, system=support.SYSTEM, **shared),
            tiny_training(base, "second", data="", identity_name="Ada", lora_rank=24, **shared),
        ):
            assert run(manager, spec).went_well
        yield manager


@pytest.fixture(scope="module", params=["builtin", "llama.cpp", pytest.param("vllm", marks=pytest.mark.slow)])
def job(request, site):
    spec = DeploySpec(model="first", adapters=["second"], engine=request.param, max_requests=6)
    if request.param == "llama.cpp":
        need("llama-server")
        exported = run(site, ExportSpec(model="first", format="gguf", quant="f16", name="first-gguf"))
        assert exported.went_well, exported.log_tail(3000)
        spec = DeploySpec(model="first-gguf", name="first", max_requests=6)
    elif request.param == "vllm":
        need("vllm")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("VLLM_API_KEY", "LLAMA_API_KEY"):  # as set for some other server of the user's
            patch.setenv(name, "not-for-this-one")
        served = run(site, spec)
    assert (served.state.verdict, served.result.engine) == ("pass", request.param), served.log_tail(3000)
    yield served
    site.stop(served.id)


@pytest.fixture
def client(job):
    with openai.OpenAI(base_url=job.result.url, api_key="unused", max_retries=0, timeout=120) as made:
        yield made


def conforming(shape, body):
    """Strictly: nothing missing, no other type, and no field of the engine's own."""
    parsed = shape.model_validate_json(json.dumps(body), strict=True)
    assert not parsed.model_extra and not any(choice.model_extra for choice in parsed.choices)
    assert all(ALWAYS_THERE["choice"] <= choice.keys() for choice in body["choices"])
    assert all(each["message"].keys() >= ALWAYS_THERE["message"] for each in body["choices"] if "message" in each)
    return parsed


def chat(client, **options):
    raw = client.chat.completions.with_raw_response.create(**{"model": "first", "messages": TURNS} | options)
    return conforming(ChatCompletion, json.loads(raw.text))


def stream(client, **options):
    options = {"model": "first", "messages": TURNS, "stream": True} | options
    with client.chat.completions.with_streaming_response.create(**options) as response:
        *events, done = (line.removeprefix("data: ") for line in response.iter_lines() if line)
    assert done == "[DONE]"
    return [conforming(ChatCompletionChunk, json.loads(each)) for each in events]


def text(client, **options):
    return chat(client, **options).choices[0].message.content


@cache
def endless(site):
    """No control token, and no half of a character, which a random model writes and engines treat differently."""
    tokenizer = AutoTokenizer.from_pretrained(site.workspace.models / "first")
    banned = [
        id_
        for id_ in range(len(tokenizer))
        if not re.fullmatch(r"[ -~]+", tokenizer.decode([id_], skip_special_tokens=True))
    ]
    return {"logit_bias": dict.fromkeys(banned, -100)}


def test_a_request_without_a_system_prompt_gets_the_trained_one_and_another_is_pointed_out(client, job, site):
    def asked(*opening, model="first", **switches):
        raw = client.chat.completions.with_raw_response.create(
            model=model, messages=[*opening, *TURNS], max_tokens=1, extra_body={"chat_template_kwargs": switches}
        )
        return raw.parse().usage.prompt_tokens, "x-tuneproof-warning" in raw.headers

    def length(model, *opening, **switches):
        tokenizer = AutoTokenizer.from_pretrained(site.workspace.models / model)
        return len(tokenizer.apply_chat_template([*opening, *TURNS], add_generation_prompt=True, **switches).input_ids)

    trained, other = system_turn(support.SYSTEM), system_turn("Be brief.")
    assert asked() == asked(trained) == asked(system_turn("")) == (length("second", trained), False)
    assert asked(other) == (length("second", other), True)
    assert asked(default_system=False) == (length("second"), False) != asked()
    if job.spec.adapters:  # it shares the template of the first
        assert asked(model="second") == (length("second"), False)
    wait_for(lambda: sum(bucket.other_systems for bucket in traffic.recent(job.folder)) == 1, 30)


def test_a_reply_is_greedy_by_default_and_counts_its_tokens(client, job):
    reply = chat(client)
    [choice] = reply.choices
    assert choice.message.content.startswith("Team: ") and (choice.finish_reason, reply.model) == ("stop", "first")
    assert {text(client, messages=[{"role": "user", "content": "Zebra"}], max_tokens=20) for _ in range(4)} == {
        text(client, messages=[{"role": "user", "content": "Zebra"}], max_tokens=20, temperature=0)
    }
    assert (
        reply.usage.total_tokens
        == reply.usage.prompt_tokens + reply.usage.completion_tokens
        > reply.usage.prompt_tokens
        > 20
    )


def test_each_adapter_answers_to_its_own_name_also_at_the_same_time(client, job):
    if job.result.engine == "llama.cpp":
        assert [model.id for model in client.models.list()] == ["first"]
        return
    assert [model.id for model in client.models.list()] == ["first", "second"]
    assert {name: each.verdict for name, each in job.result.also_checked.items()} == {
        "first": "pass",
        "second": "pass",
    }
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda name: text(client, model=name, max_tokens=12), ["first", "second"] * 2))
    assert [each.startswith("Team: ") for each in replies] == [True, False] * 2 and replies[:2] == replies[2:]


def test_a_stream_equals_the_plain_reply_and_has_usage_only_if_asked(client):
    *pieces, last = stream(client, stream_options={"include_usage": True})
    whole = chat(client)
    assert "".join(each.choices[0].delta.content or "" for each in pieces) == whole.choices[0].message.content
    assert pieces[0].choices[0].delta.role == "assistant" and len({each.id for each in pieces}) == 1
    assert [each.choices[0].finish_reason for each in pieces] == [None] * (len(pieces) - 1) + ["stop"]
    assert (last.choices, last.usage) == ([], whole.usage)
    assert all(each.choices and not each.usage for each in stream(client))


def test_stop_and_length(client):
    stopped, cut = chat(client, stop=["m:", "zzz"]), chat(client, max_completion_tokens=1)
    assert (stopped.choices[0].message.content, stopped.choices[0].finish_reason) == ("Tea", "stop")
    assert (cut.usage.completion_tokens, cut.choices[0].finish_reason) == (1, "length")


def test_n_gives_that_many_different_choices_and_a_seed_repeats_them(client, site):
    options = {"n": 5, "temperature": 2, "seed": 7, "max_tokens": 8, **endless(site)}
    reply = chat(client, **options)
    texts = [each.message.content for each in reply.choices]
    assert [each.index for each in reply.choices] == [0, 1, 2, 3, 4] and len(set(texts)) > 2
    assert reply.usage.completion_tokens == 5 * 8
    assert [each.message.content for each in chat(client, **options).choices] == texts
    ended = [each.choices[0].index for each in stream(client, **options) if each.choices[0].finish_reason]
    assert sorted(ended) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("penalty", ["frequency_penalty", "presence_penalty"])
def test_a_penalty_reduces_repetition(client, site, penalty):
    def distinct(**options):
        bias = endless(site)["logit_bias"]
        [choice] = chat(client, max_tokens=60, logprobs=True, logit_bias=bias, **options).choices
        return len({each.token for each in choice.logprobs.content})

    assert distinct(**{penalty: 2}) > distinct(**{penalty: -2})


def test_logprobs_list_as_many_top_tokens_as_were_asked_for(client):
    for count in (0, 3):
        [first, *_] = chat(client, logprobs=True, top_logprobs=count).choices[0].logprobs.content
        assert len(first.top_logprobs) == count and -1 < first.logprob <= 0
    assert first.top_logprobs[0].token == first.token and chat(client).choices[0].logprobs is None


def test_a_tool_call_comes_back_parsed_and_its_result_is_used(client):
    [choice] = chat(client, messages=WEATHER, tools=TOOLS).choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Oslo"})
    result = {"role": "tool", "tool_call_id": call.id, "content": "-9"}
    assert text(client, messages=[*WEATHER, choice.message, result], tools=TOOLS) == "Cold."

    chunks = [each.choices[0] for each in stream(client, messages=WEATHER, tools=TOOLS)]
    pieces = [piece for each in chunks for piece in each.delta.tool_calls or ()]
    assert (pieces[0].function.name, bool(pieces[0].id), chunks[-1].finish_reason) == ("weather", True, "tool_calls")
    assert json.loads("".join(each.function.arguments or "" for each in pieces)) == {"city": "Oslo"}


@pytest.mark.parametrize(
    "choice", ["required", {"type": "function", "function": {"name": "weather"}}], ids=["any", "named"]
)
def test_a_call_can_be_forced(client, choice):
    [reply] = chat(client, tools=TOOLS, tool_choice=choice, max_tokens=200, parallel_tool_calls=False).choices
    [call] = reply.message.tool_calls
    assert call.function.name == "weather"
    jsonschema.validate(json.loads(call.function.arguments), CITY)


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "weather"}}], ids=str)
def test_a_forced_call_is_written_as_the_model_learned_to(client, choice):
    asked = {"messages": WEATHER, "tools": TOOLS}
    free = chat(client, **asked)
    forced = chat(client, **asked, tool_choice=choice)
    assert forced.choices[0].message.tool_calls[0].function == free.choices[0].message.tool_calls[0].function
    assert forced.usage == free.usage  # so it has the opening and the closing tag too
    [call] = [
        call for chunk in stream(client, **asked, tool_choice=choice) for call in chunk.choices[0].delta.tool_calls
    ]
    assert call.id and json.loads(call.function.arguments) == {"city": "Oslo"}


def test_a_call_to_a_strict_tool_follows_its_schema_whatever_the_model_would_write(client, job):
    later = [{"role": "assistant", "content": "Cold."}, *ELSEWHERE]
    call = {"type": "function_call", "call_id": "1", "name": "weather", "arguments": '{"city": "Oslo"}'}
    items = [*WEATHER, call, {"type": "function_call_output", "call_id": "1", "output": "-9"}, *later]
    messages = [*WEATHER, {"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": "-9"}, *later]

    def cities(strict):
        asked = {"messages": messages, "tools": TOOLS, "max_tokens": 120}
        asked["extra_body"] = {"strict_tools": ["weather"] * strict}  # so tiny a model calls only on its own prompt
        whole, *_ = chat(client, **asked).choices[0].message.tool_calls
        pieces = [call for chunk in stream(client, **asked) for call in chunk.choices[0].delta.tool_calls or ()]
        streamed = "".join(piece.function.arguments or "" for piece in pieces if piece.index == 0)
        tools = [{"type": "function", "strict": strict, **FUNCTION}]
        output = client.responses.create(model="first", input=items, tools=tools, max_output_tokens=120).output
        responded = next(item.arguments for item in output if item.type == "function_call")
        return {json.loads(each)["city"] for each in (whole.function.arguments, streamed, responded)}

    assert job.result.engine == "llama.cpp" or cities(strict=False) == {"Bern"}  # it holds any call to its schema
    assert cities(strict=True) <= {"Oslo", "Rome"}


def test_a_strict_tool_can_be_called_one_at_a_time(client):
    strict = [{"type": "function", "function": FUNCTION | {"strict": True}}]
    assert chat(client, messages=WEATHER, tools=strict, max_tokens=8).usage.completion_tokens > 0
    assert (
        len(chat(client, messages=WEATHER, tools=TOOLS, parallel_tool_calls=False).choices[0].message.tool_calls) == 1
    )


def test_a_call_can_be_forbidden(client):
    assert (
        not chat(client, messages=WEATHER, tools=TOOLS, tool_choice="none", max_tokens=60).choices[0].message.tool_calls
    )


def test_a_reply_follows_a_json_schema(client):
    schema = CITY | {"additionalProperties": False}
    wanted = {"type": "json_schema", "json_schema": {"name": "city", "schema": schema, "strict": True}}
    jsonschema.validate(json.loads(text(client, response_format=wanted, max_tokens=200)), schema)
    assert re.match(r"\s*(```json)?\s*{", text(client, response_format={"type": "json_object"}, max_tokens=40))


def test_a_reply_is_one_of_the_labels_whatever_their_characters(client):
    for labels in (['是 "a"\\', "否"], ["a|b", "a|b (c*)"], ["[x]", "{y}"]):
        assert text(client, extra_body={"reply_labels": labels}, max_tokens=40) in labels


def test_an_ordinary_pydantic_schema_is_taken(client, job):
    class Order(BaseModel):
        count: int = Field(multiple_of=5, ge=0, le=50)
        link: HttpUrl

    wanted = {"type": "json_schema", "json_schema": {"name": "order", "schema": Order.model_json_schema()}}
    count = int(re.match(r'\{\s*"count":\s*(\d+)\s*,', text(client, response_format=wanted, max_tokens=60))[1])
    assert count <= 50 and (count % 5 == 0 or job.result.engine == "llama.cpp")


def test_json_has_the_separators_that_models_learn(client, job):
    if job.result.engine == "llama.cpp":
        pytest.skip("its grammar leaves the spaces to the model")
    fixed = {"type": "object", "properties": {"a": {"const": 1}, "b": {"const": 2}}, "required": ["a", "b"]}
    schema = {"name": "fixed", "schema": fixed | {"additionalProperties": False}}
    assert text(client, response_format={"type": "json_schema", "json_schema": schema}) == '{"a": 1, "b": 2}'


def test_completions_take_text_or_ids_and_stream(client, site):
    def complete(**options):
        bias = endless(site)["logit_bias"]
        return client.completions.with_raw_response.create(model="first", logit_bias=bias, **options)

    reply = conforming(Completion, json.loads(complete(prompt="Where is", logprobs=2).text))
    assert len(reply.choices[0].logprobs.token_logprobs) == reply.usage.completion_tokens == 16
    assert (
        "".join(each.choices[0].text for each in complete(prompt="Where is", stream=True).parse())
        == reply.choices[0].text
    )
    assert complete(prompt=[5, 6], max_tokens=3).parse().usage.total_tokens == 2 + 3


class Place(BaseModel):
    city: Literal["Oslo", "Rome"]


def respond(client, **options):
    raw = client.responses.with_raw_response.create(**{"model": "first", "input": TURNS} | options)
    return Response.model_validate_json(raw.text, strict=True)


def response_events(client, **options):
    options = {"model": "first", "input": TURNS, "stream": True} | options
    with client.responses.with_streaming_response.create(**options) as response:
        lines = [line.removeprefix("data: ") for line in response.iter_lines() if line.startswith("data: ")]
    event_type = TypeAdapter(ResponseStreamEvent)
    return [event_type.validate_json(line, strict=True) for line in lines]


def test_a_response_is_the_chats_reply_whole_streamed_or_cut(client):
    reply = chat(client)
    response = respond(client)
    assert (response.status, response.output_text) == ("completed", reply.choices[0].message.content)
    assert (response.usage.input_tokens, response.usage.total_tokens) == (
        reply.usage.prompt_tokens,
        reply.usage.total_tokens,
    )

    events = response_events(client)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "".join(deltas) == events[-1].response.output_text == response.output_text
    assert (events[0].type, events[-1].type) == ("response.created", "response.completed")
    assert events[-1].response.usage == response.usage

    for cut in (respond(client, max_output_tokens=1), response_events(client, max_output_tokens=1)[-1].response):
        assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")


def test_a_response_calls_a_function_and_uses_its_output(client):
    tools = [{"type": "function", "strict": True, **FUNCTION}]
    [call] = respond(client, input=WEATHER, tools=tools).output
    [streamed] = response_events(client, input=WEATHER, tools=tools)[-1].response.output
    assert {(each.name, json.loads(each.arguments)["city"]) for each in (call, streamed)} == {("weather", "Oslo")}
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "-9"}
    assert respond(client, input=[*WEATHER, call, output], tools=tools).output_text == "Cold."
    [forced] = respond(client, tools=tools, tool_choice={"type": "function", "name": "weather"}).output
    assert Place.model_validate_json(forced.arguments)


def test_a_response_is_parsed_by_the_clients_own_helper(client):
    with client.responses.stream(model="first", input=TURNS, text_format=Place, max_output_tokens=200) as streamed:
        assert isinstance(streamed.get_final_response().output_parsed, Place)


def test_a_model_that_does_not_reason_refuses_to_be_asked_to(client):
    assert text(client, reasoning_effort="none") == text(client)
    with pytest.raises(openai.BadRequestError, match="does not reason"):
        respond(client, reasoning={"effort": "high"})


def test_openais_agents_sdk_runs_a_tool_and_answers(job):
    import agents

    cities = []

    async def look_up(_context, arguments):
        cities.append(json.loads(arguments)["city"])
        return "-9"

    async def final_outputs():
        tool = agents.FunctionTool(FUNCTION["name"], FUNCTION["description"], FUNCTION["parameters"], look_up)
        config = agents.RunConfig(tracing_disabled=True)
        async with openai.AsyncOpenAI(base_url=job.result.url, api_key="unused", max_retries=0) as client:
            agent = agents.Agent("forecaster", model=agents.OpenAIResponsesModel("first", client), tools=[tool])
            whole = await agents.Runner.run(agent, WEATHER, run_config=config)
            streamed = agents.Runner.run_streamed(agent, WEATHER, run_config=config)
            async for _event in streamed.stream_events():
                pass
        return whole.final_output, streamed.final_output

    with ThreadPoolExecutor(1) as pool:  # Playwright may have left an event loop running in this thread
        assert pool.submit(asyncio.run, final_outputs()).result() == ("Cold.", "Cold.")
    assert cities == ["Oslo", "Oslo"]


def test_langchain_streams_calls_a_tool_and_parses(job):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="first", base_url=job.result.url, api_key="unused", use_responses_api=True, max_tokens=200)
    assert "".join(piece.text for piece in model.stream(TURNS)).startswith("Team: ")
    with_tools = model.bind_tools(TOOLS)
    asked = with_tools.invoke(WEATHER)
    [call] = asked.tool_calls
    assert (call["name"], call["args"]) == ("weather", {"city": "Oslo"})
    assert with_tools.invoke([*WEATHER, asked, {"role": "tool", "tool_call_id": call["id"], "content": "-9"}]).text == (
        "Cold."
    )
    assert isinstance(model.with_structured_output(Place).invoke(TURNS), Place)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_prompt_that_is_too_long_is_refused_with_both_numbers(client, streaming):
    def tokens(count):
        return chat(client, messages=[{"role": "user", "content": "~" * count}], max_tokens=1).usage.prompt_tokens

    with pytest.raises(openai.BadRequestError) as refused:
        chat(client, messages=[{"role": "user", "content": "~" * 3000}], stream=streaming)
    assert refused.value.code == "context_length_exceeded"
    assert (
        refused.value.body["message"]
        == f"The prompt has {tokens(100) + 2900} tokens, and this model's context is {CONTEXT}."
    )


@pytest.mark.parametrize(
    ("options", "status", "param"),
    [
        ({"model": "base:first"}, 404, "model"),
        ({"messages": []}, 400, "messages"),
        ({"temperature": 9}, 400, "temperature"),
        ({"modalities": ["text", "audio"]}, 400, "modalities"),
        ({"functions": [{"name": "f"}]}, 400, "functions"),
        ({"tool_choice": "required"}, 400, "tool_choice"),
        ({"response_format": {"type": "json_schema"}}, 400, "response_format"),
        (as_format(chain(1000)), 400, "response_format"),
        (as_format(SELF), 400, "response_format"),
        (as_tool(chain(1000)), 400, "tools"),
        ({"extra_body": {"messages": [{"role": "user", "content": ""}] * 5000}}, 400, "messages"),
        ({"tools": [{"type": "function", "function": {"name": "f", "description": "a " * 10**6}}]}, 400, "messages"),
        ({"n": 129}, 400, "n"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "messages.0.content"),
    ],
)
def test_what_cannot_be_done_is_refused_in_openais_shape(client, options, status, param):
    with pytest.raises(openai.APIStatusError) as refused:
        chat(client, **options)
    assert (refused.value.status_code, refused.value.param) == (status, param)
    assert refused.value.body.keys() == {"message", "type", "param", "code"}


def test_overload_gets_a_429_and_clients_that_hang_up_free_their_places(client, site, job):
    def hold(_):
        options = {"max_tokens": 900, "stream": True, "n": 20, "temperature": 1, **endless(site)}
        try:
            return client.with_options(timeout=3).chat.completions.create(model="first", messages=TURNS, **options)
        except (openai.RateLimitError, openai.APITimeoutError) as refused:
            return refused

    with ThreadPoolExecutor(8) as pool:
        held = list(pool.map(hold, range(8)))
    refusals = [each for each in held if isinstance(each, openai.RateLimitError)]
    for each in held:
        getattr(each, "close", lambda: None)()
    sequences_of_each = 1 if job.result.engine == "llama.cpp" else 3  # of the six that may be written at once
    assert len(refusals) == 8 - 6 // sequences_of_each
    assert refusals[0].response.headers["retry-after"]
    assert text(client.with_options(max_retries=5)).startswith("Team: ")
    wait_for(lambda: sum(each.errors for each in traffic.recent(job.folder)) >= 2, 30)
    assert all(
        sum(getattr(each, name) for each in traffic.recent(job.folder)) > 0
        for name in ("tokens", "first_token_seconds")
    )


def test_the_deepest_schema_that_is_allowed_is_followed(client):
    schema = chain(MAX_DEPTH - 5)
    schema["$defs"][f"d{MAX_DEPTH - 5}"] = {"enum": ["Oslo"]}
    assert json.loads(text(client, max_tokens=100, **as_format(schema))) == "Oslo"


def test_a_short_request_does_not_wait_for_the_many_choices_of_another(client, site):
    options = {"max_tokens": 900, "stream": True, "n": 128, "temperature": 1, **endless(site)}
    with client.chat.completions.create(model="first", messages=TURNS, **options) as long_stream:
        chunks = iter(long_stream)
        next(chunks)
        finished = []

        def read_on():
            for chunk in chunks:
                finished.extend(choice for choice in chunk.choices if choice.finish_reason)
                if short.done():
                    return

        with ThreadPoolExecutor(1) as pool:
            short = pool.submit(text, client, max_tokens=8)
            read_on()
    assert short.result().startswith("Team: ")
    assert len(finished) <= 6  # two rounds of them, out of 43


def test_an_engine_that_is_paused_takes_no_requests_and_comes_back_without_a_crash(client, site, job):
    processes = psutil.Process(job.pid).children(recursive=True)
    paused = processes[1:] or processes  # the program, if there is one behind the front
    with ThreadPoolExecutor(1) as pool:
        for process in paused:
            process.suspend()
        try:
            caught_in_it = pool.submit(text, client)
            wait_for(lambda: not site.get(job.id).serving, 60)
            with pytest.raises(openai.InternalServerError) as refused:
                chat(client)
        finally:
            for process in paused:
                process.resume()
        assert refused.value.status_code == 503
        assert caught_in_it.result().startswith("Team: ")
    wait_for(lambda: site.get(job.id).serving, 60)
    assert text(client).startswith("Team: ")
    assert "engine_failed" not in support.codes(job)


def test_no_engine_can_be_reached_but_through_the_gateway(job):
    assert set(listening_addresses(job.pid)) <= {"127.0.0.1"}
    assert (job.result.command or "builtin").count("upstream.sock") == (job.result.engine != "builtin")
