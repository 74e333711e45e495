"""Which of a model's own calls meet a request's demand."""

import asyncio
import json

import pytest

from webui.serve.protocol import forcing
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import ChatRequest
from webui.serve.server import usage

PARAMETERS = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "北京"]}, "days": {"type": "integer"}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [{"function": {"name": "weather", "parameters": PARAMETERS}}, {"function": {"name": "time"}}]
NAMED = {"function": {"name": "weather"}}
OSLO = ("weather", {"city": "Oslo"})


def own_call(tool_choice, calls, finish_reason="tool_calls"):
    async def first_try():
        for index, (name, arguments) in enumerate(calls):
            text = json.dumps(arguments)
            for function in ({"name": name, "arguments": text[:3]}, {"arguments": text[3:]}):
                yield {"delta": {"tool_calls": [{"index": index, "function": function}]}, "finish_reason": None}
        yield {"delta": {}, "finish_reason": finish_reason}
        yield usage(1, 1)

    body = {"model": "m", "messages": [{"role": "user"}], "tools": TOOLS, "tool_choice": tool_choice}
    return asyncio.run(forcing.own_call(ChatRequest.model_validate(body), first_try()))


@pytest.mark.parametrize(
    ("tool_choice", "calls"),
    [(NAMED, [OSLO]), (NAMED, [("weather", {"days": 2, "city": "北京"})]), ("required", [OSLO, ("time", {})])],
)
def test_calls_that_follow_their_schemas_are_kept(tool_choice, calls):
    choice, _ = own_call(tool_choice, calls)
    functions = [call["function"] for call in choice["message"]["tool_calls"]]
    assert [(function["name"], json.loads(function["arguments"])) for function in functions] == calls


@pytest.mark.parametrize(
    ("tool_choice", "calls"),
    [
        (NAMED, [("time", {})]),
        (NAMED, [OSLO, OSLO]),
        ("required", []),
        ("required", [("invented", {})]),
        ("required", [OSLO, ("weather", {"city": "Paris"})]),
        ("required", [("weather", {"days": 2})]),
        ("required", [("weather", {"city": "Oslo", "unit": "C"})]),
        ("required", [("weather", ["Oslo"])]),
    ],
)
def test_any_other_reply_gives_way_to_the_schema(tool_choice, calls):
    assert own_call(tool_choice, calls) is None


def test_a_call_that_was_cut_short_is_not_kept():
    assert own_call("required", [OSLO], finish_reason="length") is None


def test_tools_beside_a_schema_are_refused_where_no_call_could_come():
    body = {"model": "m", "messages": [{"role": "user"}], "tools": TOOLS, "response_format": {"type": "json_object"}}
    assert forcing.as_free_choice(ChatRequest.model_validate(body)).may_call
    assert forcing.as_free_choice(ChatRequest.model_validate(body | {"tool_choice": "none", "n": 2})) is None
    with pytest.raises(ApiError, match="n or logprobs"):
        forcing.as_free_choice(ChatRequest.model_validate(body | {"n": 2}))


def test_only_the_calls_that_break_a_strict_schema_are_written_again():
    def reply(*calls):
        made = [{"function": {"name": name, "arguments": json.dumps(arguments)}} for name, arguments in calls]
        return {"index": 0, "message": {"tool_calls": made}, "finish_reason": "tool_calls"}

    async def pieces(*calls):
        yield reply(*calls)
        yield usage(5, 1)

    async def served():
        tools = [{"function": TOOLS[0]["function"] | {"strict": True}}, TOOLS[1]]
        request = ChatRequest.model_validate({"model": "m", "messages": [{"role": "user"}], "tools": tools})
        own = pieces(OSLO, ("weather", {"city": "Paris"}), ("time", {"zone": 1}))
        mended = forcing.with_strict_calls(request, own, lambda _: pieces(("weather", {"city": "北京"})))
        return [piece async for piece in mended]

    choice, counts = asyncio.run(served())
    arguments = [json.loads(call["function"]["arguments"]) for call in choice["message"]["tool_calls"]]
    assert (arguments, counts) == ([{"city": "Oslo"}, {"zone": 1}, {"city": "北京"}], usage(5, 2))
