"""From a chat completion, whole or in pieces, to a response and the events that build it."""

import json
import time
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from dataclasses import dataclass
from itertools import count

from webui.serve.gateway.responses.recent import RecentItems
from webui.serve.gateway.responses.request import ResponseRequest
from webui.serve.protocol.answer import Answer, reasoning_of
from webui.serve.protocol.requests import Json
from webui.serve.protocol.sse import EventSplitter

_ECHOED = {"model", "instructions", "max_output_tokens", "temperature", "top_p", "metadata", "text", "reasoning"}


@dataclass(frozen=True)
class _Prose:
    """A type of output item that holds text."""

    id_prefix: str
    item: Json
    part: Json
    event_fields: Json
    text_field: str = "text"


_REASONING = _Prose("rs", {"type": "reasoning", "summary": []}, {"type": "reasoning_text"}, {})
_MESSAGE = _Prose(
    "msg",
    {"type": "message", "role": "assistant"},
    {"type": "output_text", "annotations": [], "logprobs": []},
    {"logprobs": []},
)
_REFUSAL = _Prose("msg", _MESSAGE.item, {"type": "refusal"}, {}, text_field="refusal")


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


class ResponseWriter:
    """Each method that yields events also adds to the response, so it must be run to its end."""

    def __init__(self, request: ResponseRequest, recent: RecentItems) -> None:
        self._recent = recent
        self._answer = Answer()
        self._allows_several_calls = request.parallel_tool_calls is not False
        self._output: list[Json] = []
        self._prose: _Prose | None = None  # of the last item, while it is being written
        self._text = ""  # of that item
        self._numbers = count()
        self.response: Json = request.model_dump(include=_ECHOED) | {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": self._output,
            "parallel_tool_calls": self._allows_several_calls,
            "tool_choice": request.tool_choice or "auto",
            "tools": request.tools or [],
            "store": False,
            "usage": None,
        }

    def _event(self, name: str, /, **fields: object) -> str:
        data = {"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}
        return f"event: {data['type']}\ndata: {json.dumps(data)}\n\n"

    def _item_event(self, name: str, /, **fields: object) -> str:
        return self._event(name, item_id=self._output[-1]["id"], output_index=len(self._output) - 1, **fields)

    def begin(self) -> Iterator[str]:
        yield self._event("created", response=self.response)
        yield self._event("in_progress", response=self.response)

    def add(self, chunk: Json) -> Iterator[str]:
        self._answer.count(chunk)
        for choice in chunk["choices"]:
            self._answer.add(choice)
            message = choice.get("message") or choice.get("delta") or {}
            texts = (reasoning_of(message), message.get("content"), message.get("refusal"))
            for prose, text in zip((_REASONING, _MESSAGE, _REFUSAL), texts, strict=True):
                if text:
                    yield from self._write(prose, text)

    def end(self) -> Iterator[str]:
        """The calls are sent only now, each whole, as no program can act on half of one."""
        answer = self._answer
        status = "incomplete" if answer.finish_reason == "length" else "completed"
        calls = list(answer.calls.values())
        if not self._output and not calls:  # clients expect a message, even an empty one
            yield from self._open(_MESSAGE)
        yield from self._close(status)
        for call in calls if self._allows_several_calls else calls[:1]:
            yield from self._call(call, status)

        input_tokens = answer.prompt_tokens or 0
        output_tokens = answer.completion_tokens or 0
        self.response["usage"] = {
            "input_tokens": input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": input_tokens + output_tokens,
        }
        self.response["status"] = status
        if status == "incomplete":
            self.response["incomplete_details"] = {"reason": "max_output_tokens"}
        yield self._event(status, response=self.response)

    def fail(self, message: str) -> Iterator[str]:
        yield from self._close("incomplete")
        self.response |= {"status": "failed", "error": {"code": "server_error", "message": message}}
        yield self._event("failed", response=self.response)

    def _add_item(self, item: Json) -> str:
        self._output.append(item | {"status": "in_progress"})
        return self._event("output_item.added", output_index=len(self._output) - 1, item=self._output[-1])

    def _finish_item(self, **fields: object) -> str:
        self._output[-1].update(fields)
        self._recent.add(self._output[-1])
        return self._event("output_item.done", output_index=len(self._output) - 1, item=self._output[-1])

    def _open(self, prose: _Prose) -> Iterator[str]:
        self._prose = prose
        self._text = ""
        yield self._add_item({"id": _new_id(prose.id_prefix), **prose.item, "content": []})
        yield self._item_event("content_part.added", content_index=0, part=prose.part | {prose.text_field: ""})

    def _write(self, prose: _Prose, text: str) -> Iterator[str]:
        if prose is not self._prose:
            yield from self._close("completed")
            yield from self._open(prose)
        self._text += text
        yield self._item_event(f"{prose.part['type']}.delta", content_index=0, delta=text, **prose.event_fields)

    def _close(self, status: str) -> Iterator[str]:
        prose = self._prose
        if prose is None:
            return
        self._prose = None
        text = {prose.text_field: self._text}
        part = prose.part | text
        yield self._item_event(f"{part['type']}.done", content_index=0, **text, **prose.event_fields)
        yield self._item_event("content_part.done", content_index=0, part=part)
        yield self._finish_item(status=status, content=[part])

    def _call(self, call: Json, status: str) -> Iterator[str]:
        name = call["function"]["name"]
        arguments = call["function"]["arguments"]
        item = {"id": _new_id("fc"), "type": "function_call", "call_id": call["id"], "name": name, "arguments": ""}
        yield self._add_item(item)
        yield self._item_event("function_call_arguments.delta", delta=arguments)
        yield self._item_event("function_call_arguments.done", arguments=arguments, name=name)
        yield self._finish_item(status=status, arguments=arguments)


async def whole_response(
    request: ResponseRequest, recent: RecentItems, chat: AsyncIterable[bytes]
) -> AsyncIterator[bytes]:
    writer = ResponseWriter(request, recent)
    completion = json.loads(b"".join([piece async for piece in chat]))
    _events = [*writer.add(completion), *writer.end()]
    yield json.dumps(writer.response).encode()


async def response_events(
    request: ResponseRequest, recent: RecentItems, chat: AsyncIterable[bytes]
) -> AsyncIterator[bytes]:
    writer = ResponseWriter(request, recent)
    splitter = EventSplitter()
    yield "".join(writer.begin()).encode()
    async for piece in chat:
        for chunk in splitter.chunks(piece):
            events = writer.fail(chunk["error"]["message"]) if "error" in chunk else writer.add(chunk)
            yield "".join(events).encode()
    if splitter.has_ended:
        yield "".join(writer.end()).encode()
