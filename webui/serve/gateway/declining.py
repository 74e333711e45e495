"""Decline a chat whose reply is less probable than its deployment's target accuracy allows.

That is known only at the reply's end. So the engine is asked for the whole reply, and a stream is made of that.
"""

import json
from collections.abc import AsyncIterable, AsyncIterator, Callable

from webui.serve.http import sse_event
from webui.serve.protocol.answer import Answer
from webui.serve.protocol.calls import with_indices
from webui.serve.protocol.requests import Json

_REFUSAL = {"role": "assistant", "content": None, "refusal": "The model is not sure enough of its answer to this."}


def for_judging(chat: Json) -> Json:
    """Returns what the engine is asked. The threshold was found with greedy replies, so those are the default."""
    whole = {name: value for name, value in chat.items() if name not in ("stream", "stream_options")}
    return whole | {"logprobs": True, "temperature": chat.get("temperature") or 0}


async def declining(
    pieces: AsyncIterable[bytes], chat: Json, min_logprob: float, count: Callable[[bool], None]
) -> AsyncIterator[bytes]:
    """`chat` is the request as the client sent it. `count` is told whether it was declined."""
    completion = json.loads(b"".join([piece async for piece in pieces]))
    for choice in completion["choices"]:
        answer = Answer()
        answer.add(choice)
        if answer.logprob < min_logprob:
            choice.update(message=_REFUSAL, logprobs=None, finish_reason="stop")
        elif not chat.get("logprobs"):
            choice["logprobs"] = None
    count(any(choice["message"] is _REFUSAL for choice in completion["choices"]))
    yield (_as_stream(completion, chat) if chat.get("stream") else json.dumps(completion)).encode()


def _as_stream(completion: Json, chat: Json) -> str:
    envelope = {name: completion[name] for name in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    chunks = []
    for choice in completion["choices"]:
        delta = dict(choice["message"])
        if "tool_calls" in delta:
            delta["tool_calls"] = with_indices(delta["tool_calls"], 0)
        first = {"index": choice["index"], "delta": delta, "logprobs": choice["logprobs"], "finish_reason": None}
        last: Json = first | {"delta": {}, "logprobs": None, "finish_reason": choice["finish_reason"]}
        chunks += [envelope | {"choices": [first]}, envelope | {"choices": [last]}]
    if isinstance(options := chat.get("stream_options"), dict) and options.get("include_usage"):
        chunks.append(envelope | {"choices": [], "usage": completion["usage"]})
    return "".join(map(sse_event, chunks)) + "data: [DONE]\n\n"
