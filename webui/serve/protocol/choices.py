"""Write a choice in exactly OpenAI's shape, whichever engine made the reply."""

from webui.serve.protocol.calls import Delta, with_indices
from webui.serve.protocol.requests import MIN_LOGPROB, Json


class ChoiceWriter:
    """Writes one choice whole, or as the chunks of a stream.

    A token has `token`, `logprob` and perhaps `bytes`, and the same for each of its `top_logprobs`.
    """

    def __init__(self, index: int, streaming: bool) -> None:
        self.calls_sent = 0
        self._index = index
        self._streaming = streaming
        self._has_sent_role = False
        self._has_sent_text = False
        self._text_offset = 0

    def chat(self, delta: Delta, finish_reason: str | None, tokens: list[Json] | None = None) -> Json:
        message = self._message(delta)
        content = [_entry(token) | {"top_logprobs": list(map(_entry, token["top_logprobs"]))} for token in tokens or ()]
        return {
            "index": self._index,
            "delta" if self._streaming else "message": message,
            "logprobs": {"content": content, "refusal": None} if content else None,
            "finish_reason": "tool_calls" if finish_reason == "stop" and self.calls_sent else finish_reason,
        }

    def _message(self, delta: Delta) -> Json:
        message: Json = {"content": delta.answer}
        if not self._has_sent_role:
            message["role"] = "assistant"
        if delta.calls:
            message["content"] = (delta.answer.rstrip() if self._has_sent_text else delta.answer.strip()) or None
            message["tool_calls"] = with_indices(delta.calls, self.calls_sent) if self._streaming else delta.calls
        if delta.reasoning:
            message["reasoning_content"] = delta.reasoning
        if not self._streaming:
            message["refusal"] = None
        self._has_sent_role = True
        self._has_sent_text = self._has_sent_text or bool(message["content"])
        self.calls_sent += len(delta.calls)
        return message

    def completion(self, text: str, finish_reason: str | None, tokens: list[Json] | None = None) -> Json:
        logprobs = self._completion_logprobs(tokens) if tokens else None
        return {"index": self._index, "text": text, "logprobs": logprobs, "finish_reason": finish_reason}

    def _completion_logprobs(self, tokens: list[Json]) -> Json:
        offsets = []
        for token in tokens:
            offsets.append(self._text_offset)
            self._text_offset += len(token["token"])
        return {
            "tokens": [token["token"] for token in tokens],
            "token_logprobs": list(map(_logprob, tokens)),
            # The likeliest comes last, so that it wins among tokens that have the same text.
            "top_logprobs": [{top["token"]: _logprob(top) for top in token["top_logprobs"][::-1]} for token in tokens],
            "text_offset": offsets,
        }


def _logprob(token: Json) -> float:
    return MIN_LOGPROB if token["logprob"] is None else max(token["logprob"], MIN_LOGPROB)


def _entry(token: Json) -> Json:
    return {"token": token["token"], "logprob": _logprob(token), "bytes": token.get("bytes")}
