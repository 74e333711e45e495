"""Another engine's replies in exactly OpenAI's shape: with what it requires, and without the engine's own additions."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import accumulate

from webui.serve.protocol.answer import reasoning_of
from webui.serve.protocol.calls import AnyCallReader, with_indices
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import MIN_LOGPROB, Json

_FINISH_REASONS = ("stop", "length", "tool_calls", "content_filter")


class Conformer:
    """Conforms the choices of one request. It has state, since a stream's last chunk depends on those before it."""

    def __init__(self, top_logprob_count: int = 0, new_call_reader: Callable[[], AnyCallReader] | None = None) -> None:
        """`new_call_reader` is for a reply whose tool calls the engine leaves in the text."""
        self._top_logprob_count = top_logprob_count
        # Both are by the index of the choice.
        self._call_readers = defaultdict[int, AnyCallReader](new_call_reader) if new_call_reader else None
        self._calls_sent = Counter[int]()

    def conform(self, choice: Json, first_index: int, streaming: bool) -> Json:
        """Returns the choice in OpenAI's shape. `first_index` is the number of choices that earlier requests made."""
        index = first_index + choice.get("index", 0)
        finish_reason = choice.get("finish_reason")
        goes_on = streaming and finish_reason is None
        if not goes_on and finish_reason not in _FINISH_REASONS:
            raise ApiError(500, f"The engine broke off this reply (finish_reason: {finish_reason}).", "api_error")

        if "text" in choice:
            logprobs = _completion_logprobs(choice.get("logprobs"))
            return {"index": index, "finish_reason": finish_reason, "text": choice["text"], "logprobs": logprobs}

        message_key = "delta" if streaming else "message"
        message = self._with_calls_read(choice[message_key], index, streaming, last=not goes_on)
        message = _chat_message(message, streaming)
        self._calls_sent[index] += len(message.get("tool_calls", ()))
        if finish_reason == "stop" and self._calls_sent[index]:
            finish_reason = "tool_calls"
        return {
            "index": index,
            message_key: message,
            "logprobs": _chat_logprobs(choice.get("logprobs"), self._top_logprob_count),
            "finish_reason": finish_reason,
        }

    def _with_calls_read(self, message: Json, index: int, streaming: bool, last: bool) -> Json:
        if self._call_readers is None:
            return message
        delta = self._call_readers[index].add(message.get("content") or "", last)
        calls = with_indices(delta.calls, self._calls_sent[index]) if streaming else delta.calls
        return message | {"content": delta.answer, "tool_calls": calls}


def _chat_message(given: Json, streaming: bool) -> Json:
    calls = [_without_nulls(call) for call in given.get("tool_calls") or ()]
    no_content = None if calls else ""
    message = {"content": given.get("content") or no_content}
    if given.get("role"):
        message["role"] = "assistant"
    if calls:
        message["tool_calls"] = calls
    if reasoning := reasoning_of(given):
        message["reasoning_content"] = reasoning
    if not streaming:
        message["refusal"] = None
    return message


def _without_nulls(fields: Json) -> Json:
    kept = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            kept[name] = _without_nulls(value)
        elif value is not None:
            kept[name] = value
    return kept


def _logprob(entry: Json) -> float:
    if entry["logprob"] is None:
        return MIN_LOGPROB
    return max(entry["logprob"], MIN_LOGPROB)


def _token_entry(entry: Json) -> Json:
    return {"token": entry["token"], "logprob": _logprob(entry), "bytes": entry.get("bytes")}


def _chat_logprobs(logprobs: Json | None, top_count: int) -> Json | None:
    if not logprobs or not logprobs.get("content"):
        return None
    content = []
    for entry in logprobs["content"]:
        top_logprobs = [_token_entry(top) for top in entry["top_logprobs"][:top_count]]
        content.append(_token_entry(entry) | {"top_logprobs": top_logprobs})
    return {"content": content, "refusal": None}


def _completion_logprobs(logprobs: Json | None) -> Json | None:
    if not logprobs:
        return None
    if "content" not in logprobs:
        return logprobs
    entries = logprobs["content"]  # llama.cpp gives them as for a chat
    tokens = [entry["token"] for entry in entries]
    boundaries = list(accumulate(map(len, tokens), initial=0))
    return {
        "tokens": tokens,
        "token_logprobs": [_logprob(entry) for entry in entries],
        "top_logprobs": [_top_logprobs_by_text(entry) for entry in entries],
        "text_offset": boundaries[:-1],
    }


def _top_logprobs_by_text(entry: Json) -> dict[str, float]:
    likeliest_last = reversed(entry["top_logprobs"])  # so that it wins among tokens that have the same text
    return {top["token"]: _logprob(top) for top in likeliest_last}
