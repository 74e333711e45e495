"""Reads messages into OpenAI's form, from the many ways in which files write them."""

import re
from typing import Any

from webui.data.columns import normal
from webui.data.conversation import IMAGE_MARK, Message
from webui.data.layouts.cells import as_nested, as_text, is_false, list_in
from webui.data.layouts.tools import read_call
from webui.data.records import BadRow

_CALL = "call"  # ShareGPT gives tool calls a role of their own. They become a message of the assistant.
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "ai", "chatgpt"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function", "tool_response"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), _CALL),
}
_SUPPORTED_PARTS = ("text", "image", "image_url")
_UNSUPPORTED_PARTS = ("input_audio", "audio", "video", "video_url", "file")
_FULL_WEIGHT = re.compile(r"|true|1(\.0*)?")
_QUOTED_CHARACTERS = 40  # of a value that a problem quotes


def exchange(question: Any, answer: Any) -> list[Message]:
    return [{"role": "user", "content": as_text(question)}, {"role": "assistant", "content": as_text(answer)}]


def read_cell(value: Any, role: str) -> list[Message]:
    """Returns the messages in a question's or an answer's cell. Anything but messages becomes one, from `role`."""
    turns = value if isinstance(value, list) else [value]
    if turns and all(map(_is_message, turns)):
        return read_turns(turns)
    return [{"role": role, "content": as_text(value)}]


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    has_role = "role" in value or "from" in value
    has_content = "content" in value or "value" in value
    return has_role and has_content


def read_turns(turns: list[Any]) -> list[Message]:
    """Returns the messages of a list whose items are each a message, or a question with its answer."""
    messages = []
    for written in turns:
        if not isinstance(written, dict):
            raise BadRow("not_message")
        turn = {normal(key): value for key, value in written.items()}
        if "human" in turn and "assistant" in turn:
            messages += exchange(turn["human"], turn["assistant"])
        else:
            messages.append(_read_message(turn))
    return messages


def _read_message(turn: dict[str, Any]) -> Message:
    written_role = as_text(turn.get("role", turn.get("from")))
    role = _ROLES.get(normal(written_role))
    if role is None:
        raise BadRow("role", role=written_role[:_QUOTED_CHARACTERS])

    content = turn.get("content", turn.get("value"))
    message: Message
    if role == _CALL:
        message = {"role": "assistant", "content": ""}
        called = as_nested(content, written_role)
        calls = called if isinstance(called, list) else [called]
    else:
        message = {"role": role} | _read_content(content)
        calls = list_in(turn, "tool_calls")
    if calls:
        message["tool_calls"] = [read_call(call) for call in calls]

    if _is_context_only(turn):
        message["weight"] = 0
    if call_id := turn.get("tool_call_id"):
        message["tool_call_id"] = as_text(call_id)
    if reasoning := turn.get("reasoning_content") or turn.get("reasoning") or turn.get("thinking"):
        message["reasoning_content"] = as_text(reasoning)
    if role == "tool" and turn.get("name"):
        message["name"] = as_text(turn["name"])
    return message


def _is_context_only(turn: dict[str, Any]) -> bool:
    """Returns whether the turn is marked to carry no loss. A weight other than 0 or 1 makes the row unusable."""
    if is_false(turn.get("weight")) or is_false(turn.get("loss")):
        return True
    weight = as_text(turn.get("weight")).lower()
    if not _FULL_WEIGHT.fullmatch(weight):
        raise BadRow("weight", weight=weight[:_QUOTED_CHARACTERS])
    return False


def _read_content(value: Any) -> Message:
    """Returns a message's "content" as text, though OpenAI also allows a list of parts.

    Each image becomes a mark in the text, and is listed under "images" until `assemble` collects it.
    """
    if not _is_list_of_parts(value):
        return {"content": as_text(value)}
    if any(part["type"] in _UNSUPPORTED_PARTS for part in value):
        raise BadRow("media")
    if any(part["type"] not in _SUPPORTED_PARTS for part in value):
        return {"content": as_text(value)}  # these are no parts: the answer is a list of objects that have a "type"

    texts = [as_text(part.get("text")) if part["type"] == "text" else IMAGE_MARK for part in value]
    separator = "" if IMAGE_MARK in texts else "\n"
    content: Message = {"content": separator.join(texts)}
    for part in value:
        if image := part.get("image_url") or part.get("image") or part.get("url") or part.get("path"):
            content.setdefault("images", []).append(image)
    return content


def _is_list_of_parts(value: Any) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(part, dict) and "type" in part for part in value)
