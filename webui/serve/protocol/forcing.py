"""When a request demands a tool call, or has tools beside a response schema, the model first gets to call in its way.

For a demand, the fallback holds it to a bare JSON call token by token. That always gives a valid call, but a small
model has never seen that form, and often fills it with the wrong arguments. A response schema would allow no call.
The same fallback mends a call to a strict tool that breaks its schema.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from llguidance import LLMatcher, LLTokenizer

from webui.data.conversation import plain_call
from webui.serve.protocol.answer import Answer
from webui.serve.protocol.calls import Delta, with_indices
from webui.serve.protocol.choices import ChoiceWriter
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import ChatRequest, Function, Json, Tool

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
    delta = Delta(reply.text, reply.reasoning, list(reply.calls.values()))
    return [ChoiceWriter(0, bool(request.stream)).chat(delta, "tool_calls"), usage]


async def with_strict_calls(
    request: ChatRequest, pieces: AsyncGenerator[Json], generate: Callable[[ChatRequest], AsyncGenerator[Json]]
) -> AsyncGenerator[Json]:
    """Passes a reply on with its calls held back to its end, where any that breaks a strict schema is written again."""
    key = "delta" if request.stream else "message"
    replies = defaultdict[int, Answer](Answer)
    endings = []
    counts: Json = {}
    async with aclosing(pieces):
        async for piece in pieces:
            if "usage" in piece:
                counts = piece["usage"]
                continue
            replies[piece["index"]].add(piece)
            piece[key].pop("tool_calls", None)
            if piece["finish_reason"]:
                endings.append(piece)
            else:
                yield piece

    for ending in endings:
        calls = list(replies[ending["index"]].calls.values())
        if ending["finish_reason"] == "tool_calls":
            calls, tokens = await _mended(calls, request, generate)
            counts |= {name: counts[name] + tokens for name in ("completion_tokens", "total_tokens")}
            ending["finish_reason"] = "tool_calls" if calls else "length"
        if calls:
            ending[key]["tool_calls"] = with_indices(calls, 0) if request.stream else calls
        yield ending
    yield {"usage": counts}


async def _mended(
    calls: list[Json], request: ChatRequest, generate: Callable[[ChatRequest], AsyncGenerator[Json]]
) -> tuple[list[Json], int]:
    """Returns calls that follow their schemas, and the tokens that were generated for that."""
    strict = request.strict_functions
    sound = []
    broken = {}
    for call in calls:
        function = strict.get(call["function"]["name"])
        if function is None or await asyncio.to_thread(_follows_schema, call["function"]["arguments"], function):
            sound.append(call)
        else:
            broken[function.name] = function

    tokens = 0
    for function in broken.values():
        settings = {"tool_choice": Tool(function=function), "n": 1, "stream": False, "stream_options": None}
        choice, counts = [piece async for piece in generate(request.model_copy(update=settings))]
        tokens += counts["usage"]["completion_tokens"]
        made = [plain_call(call) for call in sound]
        sound += [call for call in choice["message"].get("tool_calls", ()) if plain_call(call) not in made]
    return sound, tokens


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
