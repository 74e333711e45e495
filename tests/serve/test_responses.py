"""The translation between responses and chats. test_contract.py tries it on every engine."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from webui.serve.gateway.responses.output import response_events
from webui.serve.gateway.responses.recent import RecentItems
from webui.serve.gateway.responses.request import ResponseRequest
from webui.serve.http import sse_event
from webui.serve.protocol.errors import ApiError


def request(**fields):
    return ResponseRequest.read(json.dumps({"model": "m", "input": "Hi"} | fields).encode())


def user(part):
    return [{"role": "user", "content": [part]}]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"store": True}, "store"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"background": True}, "background"),
        ({"truncation": "auto"}, "truncation"),
        ({"prompt": {"id": "p"}}, "prompt"),
        ({"include": ["message.output_text.logprobs"]}, "logprobs"),
        ({"text": {"verbosity": "low"}}, "text.verbosity"),
        ({"reasoning": {"summary": "detailed"}}, "reasoning.summary"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tool_choice": {"type": "allowed_tools"}}, "allowed_tools"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "item_reference"),
        ({"input": user({"type": "input_file", "file_id": "a"})}, "input_file"),
        ({"input": user({"type": "input_image", "file_id": "a"})}, "input_image"),
        ({"input": [{"type": "function_call", "name": "f"}]}, "input[0]"),
        ({"input": [{"role": "user", "content": 7}]}, "input[0]"),
        ({"input": [{"type": ["a"]}]}, "type"),
        ({"input": []}, "empty"),
    ],
)
def test_what_has_no_counterpart_is_refused_by_name(fields, named):
    with pytest.raises(ApiError) as refused:
        request(**fields).as_chat()
    assert refused.value.status == 400 and named in refused.value.body["error"]["message"]


def test_fields_that_ask_for_nothing_are_taken():
    idle = {"store": False, "background": False, "truncation": "disabled", "previous_response_id": None, "user": "a"}
    idle["client_metadata"] = {"x-codex-installation-id": "1"}
    assert request(**idle).as_chat() == {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def events_for(*chunks, recent=None):
    async def pieces():
        stream = "".join(map(sse_event, chunks)).encode()
        if "error" not in chunks[-1]:
            stream += b"data: [DONE]\n\n"
        for start in range(0, len(stream), 7):
            yield stream[start : start + 7]

    async def read():
        events = response_events(request(stream=True), recent or RecentItems(), pieces())
        return b"".join([piece async for piece in events]).decode()

    with ThreadPoolExecutor(1) as pool:
        lines = pool.submit(asyncio.run, read()).result().splitlines()
    event_type = TypeAdapter(ResponseStreamEvent)
    return [event_type.validate_json(line[len("data: ") :], strict=True) for line in lines if line.startswith("data: ")]


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def test_a_turn_of_reasoning_text_and_calls_comes_back_as_one_message():
    calls = [
        {"id": f"call_{name}", "type": "function", "function": {"name": name, "arguments": "{}"}} for name in ("a", "b")
    ]
    output = events_for(
        chunk(reasoning_content="想"),
        chunk(reasoning_content="一想"),
        chunk(content="Wait."),
        *(chunk(tool_calls=[call | {"index": index}]) for index, call in enumerate(calls)),
        chunk("tool_calls"),
    )[-1].response.output
    assert [item.type for item in output] == ["reasoning", "message", "function_call", "function_call"]
    [turn] = request(input=[item.model_dump() for item in output]).as_chat()["messages"]
    assert turn == {"role": "assistant", "reasoning_content": "想一想", "content": "Wait.", "tool_calls": calls}


def test_an_engine_that_dies_in_a_stream_fails_the_response():
    last = events_for(chunk(content="Te"), {"error": {"message": "It stopped."}})[-1]
    assert (last.type, last.response.error.message) == ("response.failed", "It stopped.")
    assert (last.response.output[0].status, last.response.output_text) == ("incomplete", "Te")


def test_a_reply_that_is_sent_back_by_its_id_is_the_reply():
    recent = RecentItems()
    [item] = events_for(chunk(content="Hello."), chunk("stop"), recent=recent)[-1].response.output
    references = [{"type": "item_reference", "id": item.id}]
    [turn] = request(input=recent.resolved(references, 1000)).as_chat()["messages"]
    assert turn == {"role": "assistant", "content": "Hello."}
    with pytest.raises(ApiError, match="too long"):
        recent.resolved(references * 100, 1000)
    with pytest.raises(ApiError, match="store=false"):
        RecentItems().resolved(references, 1000)


def test_all_instructions_become_one_system_prompt_at_the_start():
    turns = [{"role": role, "content": role} for role in ("developer", "user", "system")]
    assert request(instructions="Be brief.", input=turns).as_chat()["messages"] == [
        {"role": "system", "content": "Be brief.\n\ndeveloper\n\nsystem"},
        {"role": "user", "content": "user"},
    ]
