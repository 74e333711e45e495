"""When a request demands a tool call, or has tools beside a response schema, the model first gets to call in its way.

For a demand, the fallback holds it to a bare JSON call token by token. That always gives a valid call, but a small
model has never seen that form, and often fills it with the wrong arguments. A response schema would allow no call.
"""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing

from llguidance import LLMatcher, LLTokenizer

from webui.serve.answer import Answer
from webui.serve.calls import with_indices
from webui.serve.errors import ApiError
from webui.serve.requests import ChatRequest, Function, Json, Tool

_MAX_PROSE_CHARACTERS = 200  # after which a reply is taken not to lead to a call


def as_free_choice(request: ChatRequest) -> ChatRequest | None:
    """Returns the request for the first try, or None if it gets none."""
    if not request.offers_tools or request.may_call:
        return None
    if request.choice_count > 1 or request.logprobs:
        if request.forced_functions:
            return None
        message = 'Tools beside a response schema can\'t be used with n or logprobs. Set tool_choice to "none".'
        raise ApiError(400, message, "unsupported_parameter", "response_format")
    return request.model_copy(update={"tool_choice": "auto", "response_format": None, "stream": True})


def _as_choice(reply: Answer, streaming: bool) -> Json:
    calls = list(reply.calls.values())
    message: Json = {"role": "assistant", "content": reply.text.strip() or None}
    message["tool_calls"] = with_indices(calls, 0) if streaming else calls
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if not streaming:
        message["refusal"] = None
    key = "delta" if streaming else "message"
    return {"index": 0, key: message, "logprobs": None, "finish_reason": "tool_calls"}


async def own_call(request: ChatRequest, first_try: AsyncGenerator[Json]) -> list[Json] | None:
    """Returns the pieces of the reply if the first try made calls, and any that the request demands."""
    reply = Answer()
    usage = None
    try:
        async with aclosing(first_try):
            async for piece in first_try:
                if "usage" in piece:
                    usage = piece
                else:
                    reply.add(piece)
                if len(reply.text) > _MAX_PROSE_CHARACTERS:
                    return None
    except ApiError as failure:
        if request.forced_functions and failure.status != 503:  # as when the engine can't read this model's calls
            return None
        raise
    if usage is None or reply.finish_reason != "tool_calls":
        return None
    if request.forced_functions and not await asyncio.to_thread(_meets_demand, list(reply.calls.values()), request):
        return None
    return [_as_choice(reply, bool(request.stream)), usage]


def _meets_demand(calls: list[Json], request: ChatRequest) -> bool:
    allows_several = not isinstance(request.tool_choice, Tool)
    if not calls or (len(calls) > 1 and not allows_several):
        return False
    functions = {function.name: function for function in request.forced_functions}
    for call in calls:
        function = functions.get(call["function"]["name"])
        if function is None or not _follows_schema(call["function"]["arguments"], function):
            return False
    return True


def _follows_schema(arguments: str, function: Function) -> bool:
    """Asks the grammar that the fallback would use, whose time is bounded whatever the schema."""
    schema = function.arguments_schema()
    try:
        values = json.loads(arguments)
        in_schemas_order = {name: values[name] for name in schema.get("properties", ()) if name in values} | values
        text = json.dumps(in_schemas_order, ensure_ascii=False).encode()
        matcher = LLMatcher(LLTokenizer("byte"), LLMatcher.grammar_from_json_schema(schema), log_level=0)
    except (ValueError, TypeError):
        return False
    return matcher.consume_tokens(list(text)) and matcher.is_accepting()
