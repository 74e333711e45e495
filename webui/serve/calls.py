"""Tool calls out of an answer's text, as it arrives, and in OpenAI's form."""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Said:
    """What one more piece of a reply adds to it."""

    answer: str = ""
    reasoning: str = ""
    calls: list[dict[str, Any]] = field(default_factory=list)


def as_call(found: dict[str, Any]) -> dict[str, Any]:
    function = found.get("function", found)
    arguments = json.dumps(function.get("arguments", function.get("parameters")) or {}, ensure_ascii=False)
    named = {"name": str(function["name"]), "arguments": arguments}
    return {"id": uuid.uuid4().hex[:9], "type": "function", "function": named}  # Mistral's templates want nine letters


class ForcedCall:
    """For a reply that was held to one call's JSON. vLLM and llama.cpp don't hold an unwilling model to a call."""

    def __init__(self) -> None:
        self._text = ""

    def add(self, text: str, last: bool) -> Said:
        self._text += text
        if not last:
            return Said()
        try:
            return Said(calls=[as_call(json.loads(self._text))])
        except ValueError:  # cut short by the length limit
            return Said(self._text)


class CallReader:
    """For a reply in which the model may call tools in its own way. A malformed call is passed on as text."""

    def __init__(self, response_template: dict[str, Any], tools: list[Any]) -> None:
        from transformers.utils.chat_parsing import ResponseParser  # slow to import, and seldom needed by a front

        self._parser = ResponseParser(response_template, prefix="", tools=tools)
        self._unsent = ""  # since the last piece that was understood
        self._is_lost = False

    def add(self, text: str, last: bool) -> Said:
        if self._is_lost:
            return Said(text)
        self._unsent += text
        try:
            said = self._read(text, last)
        except (ValueError, LookupError, TypeError, AttributeError):
            self._is_lost = True
            return Said(self._unsent)
        if said != Said():
            self._unsent = ""
        return said

    def _read(self, text: str, last: bool) -> Said:
        events = self._parser.feed(text)
        if last:
            events += self._parser.finalize()[1]
        said = Said()
        for event in events:
            if event["type"] == "region_close" and event["field"] == "tool_calls":
                found = event["value"]
                said.calls += map(as_call, found if isinstance(found, list) else [found])
            elif event["type"] == "region_chunk" and event["field"] == "content":
                said.answer += event["text"]
            elif event["type"] == "region_chunk" and event["field"] in ("reasoning_content", "reasoning", "thinking"):
                said.reasoning += event["text"]
        return said
