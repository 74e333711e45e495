"""Another engine's replies in exactly OpenAI's shape: with what it requires, and without the engine's own additions."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from webui.serve.calls import CallReader, ForcedCall
from webui.serve.client import reasoning_of
from webui.serve.errors import ApiError

Json = dict[str, Any]


def _token(entry: Json) -> Json:
    logprob = -9999.0 if entry["logprob"] is None else max(entry["logprob"], -9999.0)
    return {"token": entry["token"], "logprob": logprob, "bytes": entry.get("bytes")}


def _chat_logprobs(found: Json | None, top: int) -> Json | None:
    if not found or not found.get("content"):
        return None
    content = [_token(each) | {"top_logprobs": [*map(_token, each["top_logprobs"][:top])]} for each in found["content"]]
    return {"content": content, "refusal": None}


def _completion_logprobs(found: Json | None) -> Json | None:
    if not found or "content" not in found:
        return found or None
    entries = found["content"]  # llama.cpp gives them as for a chat
    return {
        "tokens": [each["token"] for each in entries],
        "token_logprobs": [_token(each)["logprob"] for each in entries],
        "top_logprobs": [
            {t["token"]: _token(t)["logprob"] for t in reversed(each["top_logprobs"])} for each in entries
        ],
        "text_offset": [0, *accumulate(len(each["token"]) for each in entries)][:-1],
    }


def _without_nulls(value: Json) -> Json:
    return {
        key: _without_nulls(each) if isinstance(each, dict) else each for key, each in value.items() if each is not None
    }


class Conformer:
    """For one request, since a stream's last chunk depends on those before it."""

    def __init__(self, top_logprobs: int = 0, reader: Callable[[], CallReader | ForcedCall] | None = None) -> None:
        """`reader` is for a reply whose tool calls the engine leaves in the text."""
        self._top = top_logprobs
        self._readers = defaultdict[int, CallReader | ForcedCall](reader) if reader else None
        self._calls = Counter[int]()  # by choice

    def choice(self, found: Json, first_index: int, streaming: bool) -> Json:
        index, reason = first_index + found.get("index", 0), found.get("finish_reason")
        if reason not in ("stop", "length", "tool_calls", "content_filter", *([None] * streaming)):
            raise ApiError(500, f"The engine broke off this reply (finish_reason: {reason}).", "api_error")
        if "text" in found:
            said = {"text": found["text"], "logprobs": _completion_logprobs(found.get("logprobs"))}
            return {"index": index, "finish_reason": reason} | said
        given = found["delta" if streaming else "message"]
        if self._readers is not None:
            read = self._readers[index].add(given.get("content") or "", last=reason is not None)
            if streaming:
                read.calls = [call | {"index": at} for at, call in enumerate(read.calls, self._calls[index])]
            given = given | {"content": read.answer, "tool_calls": read.calls}
        calls = [_without_nulls(each) for each in given.get("tool_calls") or ()]
        self._calls[index] += len(calls)
        message = {"content": given.get("content") or (None if calls else "")}
        message |= {"role": "assistant"} if given.get("role") else {}
        message |= {"tool_calls": calls} if calls else {}
        if reasoning := reasoning_of(given):
            message["reasoning_content"] = reasoning
        return {
            "index": index,
            "delta" if streaming else "message": message if streaming else message | {"refusal": None},
            "logprobs": _chat_logprobs(found.get("logprobs"), self._top),
            "finish_reason": "tool_calls" if reason == "stop" and self._calls[index] else reason,
        }


def usage(parts: list[Json]) -> Json:
    """Of the requests that together made one reply's choices."""
    prompt, completion = parts[0]["prompt_tokens"], sum(each["completion_tokens"] for each in parts)
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
