"""What a chat template leaves out of a conversation, without raising any error."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from webui.data.conversation import Message
from webui.data.records import BadRow

_SYSTEM_CHARACTERS_SOUGHT = 20
_WORD = re.compile(r"\w+")
_INDENTED_START = re.compile(r"( {2,}|\t)\s*\S+")  # a single space is no indentation


def find_omissions(messages: list[Message], tools: list[Any] | None, prompt: str, trained: str) -> frozenset[str]:
    """Returns what is missing from the rendered prompt, and from the text that is trained for the last message.

    Each is the key of a warning under unused_data. Raises `BadRow` if the row would teach something else without it.
    """
    *history, answer = messages
    if history and history[0]["role"] == "system":
        beginning = _text_of(history[0]).strip()[:_SYSTEM_CHARACTERS_SOUGHT]
        if beginning not in prompt:
            raise BadRow("system")
    functions = [call["function"] for call in answer.get("tool_calls", ())]
    for name, count in Counter(function["name"] for function in functions).items():
        if trained.count(name) < count:
            raise BadRow("parallel_calls" if any(other["name"] in trained for other in functions) else "tools")

    omissions = set()
    for message in history:
        if not _is_in(_text_of(message), prompt):
            omissions.add(_omission_of(message))
    if not _is_in(_text_of(answer), trained):
        omissions.add(_omission_of(answer))
    elif (indented := _INDENTED_START.match(_text_of(answer))) and indented[0] not in trained:
        omissions.add("template_indent")
    if not all(_is_in(text, trained) for function in functions for text in _texts_in(function["arguments"])):
        omissions.add("template_arguments")
    definitions = [tool.get("function", tool) for tool in tools or ()]
    if not all(_is_in(tool.get(key) or "", prompt) for tool in definitions for key in ("name", "description")):
        omissions.add("template_tools")
    return frozenset(omissions)


def _omission_of(message: Message) -> str:
    if message.get("tool_calls"):
        return "template_beside_call"
    return "template_results" if message["role"] == "tool" else "template_text"


def _text_of(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def _is_in(text: str, rendered: str) -> bool:
    """Templates may quote a text as JSON or lay it out anew, so as a last resort its words are sought."""
    if text.strip() in rendered:
        return True
    return all(word in rendered or json.dumps(word).strip('"') in rendered for word in set(_WORD.findall(text)))
