"""Another engine's replies in exactly OpenAI's shape: with what it requires, and without the engine's own additions."""

from collections import defaultdict
from collections.abc import Callable

from webui.serve.protocol.answer import reasoning_of
from webui.serve.protocol.calls import AnyCallReader, Delta
from webui.serve.protocol.choices import ChoiceWriter
from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import Json

_FINISH_REASONS = ("stop", "length", "tool_calls", "content_filter")


class Conformer:
    """Conforms the choices of one request. It has state, since a stream's last chunk depends on those before it."""

    def __init__(self, top_logprob_count: int = 0, new_call_reader: Callable[[], AnyCallReader] | None = None) -> None:
        """`new_call_reader` is for a reply whose tool calls the engine leaves in the text."""
        self._top_logprob_count = top_logprob_count
        # Both are by the index of the choice.
        self._call_readers = defaultdict[int, AnyCallReader](new_call_reader) if new_call_reader else None
        self._writers: dict[int, ChoiceWriter] = {}

    def conform(self, choice: Json, first_index: int, streaming: bool) -> Json:
        """Returns the choice in OpenAI's shape. `first_index` is the number of choices that earlier requests made."""
        index = first_index + choice.get("index", 0)
        finish_reason = choice.get("finish_reason")
        goes_on = streaming and finish_reason is None
        if not goes_on and finish_reason not in _FINISH_REASONS:
            raise ApiError(500, f"The engine broke off this reply (finish_reason: {finish_reason}).", "api_error")

        writer = self._writers.setdefault(index, ChoiceWriter(index, streaming))
        logprobs = choice.get("logprobs") or {}
        tokens = logprobs.get("content") or []  # llama.cpp gives a completion's as for a chat
        if "text" in choice:
            written = writer.completion(choice["text"], finish_reason, tokens)
            return written | {"logprobs": logprobs} if "tokens" in logprobs else written

        message = choice["delta" if streaming else "message"]
        delta = Delta(message.get("content") or "", calls=list(map(_without_nulls, message.get("tool_calls") or ())))
        if self._call_readers is not None:
            delta = self._call_readers[index].add(delta.answer, not goes_on)
        delta.reasoning = reasoning_of(message)
        tokens = [token | {"top_logprobs": token["top_logprobs"][: self._top_logprob_count]} for token in tokens]
        return writer.chat(delta, finish_reason, tokens)


def _without_nulls(fields: Json) -> Json:
    kept = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            kept[name] = _without_nulls(value)
        elif value is not None:
            kept[name] = value
    return kept
