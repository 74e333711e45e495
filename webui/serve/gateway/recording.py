"""Put a chat's reply together as it passes through the gateway, and add both to the request log."""

import asyncio
import json
import sqlite3
import sys
from collections.abc import AsyncIterable, AsyncIterator

from webui.serve.gateway.request_log import LoggedChat, RequestLog
from webui.serve.gateway.routes import Route
from webui.serve.protocol.answer import Answer
from webui.serve.protocol.requests import Json, Prompt
from webui.serve.protocol.sse import END_OF_STREAM, EventSplitter


async def recorded(pieces: AsyncIterable[bytes], chat: Json, route: Route, log: RequestLog) -> AsyncIterator[bytes]:
    """Yields the pieces. A reply that fails, or whose client hangs up, is not kept."""
    received = []
    is_saved = False
    async for piece in pieces:
        received.append(piece)
        if chat.get("stream") and piece.endswith(b"data: " + END_OF_STREAM + b"\n\n"):  # a client may hang up on this
            await asyncio.to_thread(_save, b"".join(received), chat, route, log)
            is_saved = True
        yield piece
    if not is_saved:
        await asyncio.shield(asyncio.to_thread(_save, b"".join(received), chat, route, log))


def _save(body: bytes, chat: Json, route: Route, log: RequestLog) -> None:
    answer = Answer()
    for chunk in EventSplitter().chunks(body) if chat.get("stream") else [json.loads(body)]:
        for choice in chunk.get("choices", ()):
            if choice["index"] == 0:
                answer.add(choice)
    if answer.finish_reason is None:
        return
    reply: Json = {"role": "assistant", "content": answer.text}
    if answer.reasoning:
        reply["reasoning_content"] = answer.reasoning
    if answer.calls:
        reply["tool_calls"] = list(answer.calls.values())
    asked = Prompt.model_validate(chat)
    if route.system and asked.takes_default_system:  # so that a corrected row is learned as it was asked
        asked = asked.with_system(route.system)
    prompt = asked.normalized(include={"tools"})
    exchange = LoggedChat(
        served_model=route.served_model or route.name,
        messages=prompt["messages"],
        tools=prompt.get("tools"),
        reply=reply,
        is_cut=answer.finish_reason == "length",
    )
    try:
        log.add(route.name, route.job, exchange)
    except (sqlite3.Error, OSError) as cause:  # a full disk must not stop the serving
        print(f"A request was not logged: {cause}", file=sys.stderr, flush=True)
