"""Decline a chat whose reply is less probable than its deployment's target accuracy allows.

That is known only at the reply's end. So a stream is held back until then, and no client sees a word of it.
"""

import json
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Callable

from webui.serve.http import sse_event
from webui.serve.protocol.answer import Answer
from webui.serve.protocol.requests import Json
from webui.serve.protocol.sse import END_OF_STREAM, EventSplitter

REFUSAL = "The model is not sure enough of its answer to this."


def with_logprobs(chat: Json) -> Json:
    """The threshold was found with greedy replies, so those are the default."""
    return chat | {"logprobs": True, "temperature": chat.get("temperature") or 0}


async def declining(
    pieces: AsyncIterable[bytes], chat: Json, min_logprob: float, count: Callable[[bool], None]
) -> AsyncIterator[bytes]:
    """`chat` is the request as the client sent it. `count` is told whether it was declined."""
    body = b"".join([piece async for piece in pieces])
    is_stream = bool(chat.get("stream"))
    splitter = EventSplitter()
    chunks = splitter.chunks(body) if is_stream else [json.loads(body)]
    if is_stream and not splitter.has_ended:  # it broke off, so only its error is passed on
        yield "".join(sse_event(chunk) for chunk in chunks if "error" in chunk).encode()
        return

    answers = defaultdict[int, Answer](Answer)
    for chunk in chunks:
        for choice in chunk["choices"]:
            answers[choice["index"]].add(choice)
    unsure = {index for index, answer in answers.items() if answer.logprob < min_logprob}
    count(bool(unsure))

    events = []
    for chunk in chunks:
        choices = [choice for each in chunk["choices"] for choice in _judged(each, each["index"] in unsure, chat)]
        if not is_stream:
            yield json.dumps(chunk | {"choices": choices}).encode()
            return
        events += (
            [sse_event(chunk | {"choices": [choice]}) for choice in choices] if chunk["choices"] else [sse_event(chunk)]
        )
    yield "".join(events).encode() + b"data: " + END_OF_STREAM + b"\n\n"


def _judged(choice: Json, is_unsure: bool, chat: Json) -> list[Json]:
    """Returns what the client gets in place of a choice, or of a piece of one."""
    if not is_unsure:
        return [choice if chat.get("logprobs") else choice | {"logprobs": None}]
    refusal = {"role": "assistant", "content": None, "refusal": REFUSAL}
    last = {"index": choice["index"], "logprobs": None, "finish_reason": "stop"}
    if "message" in choice:
        return [last | {"message": refusal}]
    if choice["finish_reason"] is None:
        return []
    return [last | {"delta": refusal, "finish_reason": None}, last | {"delta": {}}]
