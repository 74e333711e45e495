"""Read tool calls out of a reply's text as it arrives, and put them in OpenAI's form."""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

_CALL_ID_LENGTH = 9  # Mistral's templates take no other
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")


@dataclass
class Delta:
    """What one more piece of text adds to a reply."""

    answer: str = ""
    reasoning: str = ""
    calls: list[Json] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.answer or self.reasoning or self.calls)


def _openai_call(parsed: Json) -> Json:
    function = parsed.get("function", parsed)
    arguments = function.get("arguments", function.get("parameters")) or {}
    return {
        "id": uuid.uuid4().hex[:_CALL_ID_LENGTH],
        "type": "function",
        "function": {"name": str(function["name"]), "arguments": json.dumps(arguments, ensure_ascii=False)},
    }


def with_indices(calls: list[Json], first_index: int) -> list[Json]:
    """Numbers the calls, as a stream must. An engine that streams a call in parts has numbered those already."""
    return [{"index": index} | call for index, call in enumerate(calls, first_index)]


class ForcedCallReader:
    """Reads a reply that a schema has constrained to one call's JSON.

    Calls are forced in that way because vLLM and llama.cpp don't hold an unwilling model to `tool_choice`.
    """

    def __init__(self) -> None:
        self._text = ""

    def add(self, text: str, last: bool) -> Delta:
        self._text += text
        if not last:
            return Delta()
        try:
            return Delta(calls=[_openai_call(json.loads(self._text))])
        except ValueError:  # cut short by the length limit
            return Delta(answer=self._text)


class CallReader:
    """Reads a reply in which the model may call tools in its own format. A malformed call is passed on as text."""

    def __init__(self, response_template: Json, tools: list[Any]) -> None:
        from transformers.utils.chat_parsing import ResponseParser  # slow to import, and seldom needed by a front

        self._parser = ResponseParser(response_template, prefix="", tools=tools)
        self._unsent = ""  # the text since the last piece that was understood
        self._has_failed = False

    def add(self, text: str, last: bool) -> Delta:
        if self._has_failed:
            return Delta(answer=text)
        self._unsent += text
        try:
            delta = self._parse(text, last)
        except (ValueError, LookupError, TypeError, AttributeError):
            self._has_failed = True
            return Delta(answer=self._unsent)
        if not delta.is_empty:
            self._unsent = ""
        return delta

    def _parse(self, text: str, last: bool) -> Delta:
        events = self._parser.feed(text)
        if last:
            _, final_events = self._parser.finalize()
            events += final_events

        delta = Delta()
        for event in events:
            match event:
                case {"type": "region_close", "field": "tool_calls"}:
                    value = event["value"]
                    calls = value if isinstance(value, list) else [value]
                    delta.calls += [_openai_call(call) for call in calls]
                case {"type": "region_chunk", "field": "content"}:
                    delta.answer += event["text"]
                case {"type": "region_chunk", "field": name} if name in _REASONING_FIELDS:
                    delta.reasoning += event["text"]
        return delta


AnyCallReader = CallReader | ForcedCallReader
