"""Reads a message whose content is a list of parts.

OpenAI, Anthropic and LLaMA-Factory give each part a "type". Bedrock and Gemini name its only key after its type.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from webui.data.columns import normal
from webui.data.conversation import IMAGE_MARK, Message
from webui.data.layouts.cells import QUOTED_CHARACTERS, as_text, is_true
from webui.data.layouts.tools import read_call
from webui.data.records import BadRow
from webui.data.row import Row

_MEDIA = ("input_audio", "audio", "audio_url", "video", "video_url")
_DOCUMENTS = ("file", "input_file", "document")
_UNLEARNABLE = ("redacted_thinking", "cache_point")  # the row is whole without them
_BESIDE_TEXT = {"text", "thought", "thought_signature", "cache_control"}  # the keys of a text part without a type


class ContentPart(NamedTuple):
    kind: Literal["text", "reasoning", "image", "call", "result"]
    value: Any  # text; an image, or None if the row lists it elsewhere; a call; or a result's whole message


def _text(part: Row) -> ContentPart:
    text = as_text(part.take("text", "value", "content", "refusal"))
    return ContentPart("reasoning" if is_true(part.take("thought")) else "text", text)


def _json(part: Row) -> ContentPart:
    return ContentPart("text", as_text(part.take("json")))


def _reasoning(part: Row) -> ContentPart:
    if content := part.child("reasoning_content"):
        part = content.child("reasoning_text") or content
    return ContentPart("reasoning", as_text(part.take("thinking", "reasoning", "text", "value")))


def _image(part: Row) -> ContentPart:
    return ContentPart("image", _image_in(part))


def _image_in(part: Row, media_type: str = "") -> Any:
    """Returns a path, a URL or a data URL, however deeply the part wraps it."""
    media_type = as_text(part.take("media_type", "mime_type", "format")) or media_type
    if "/" in media_type and not media_type.startswith("image/"):
        raise BadRow("part", type=media_type[:QUOTED_CHARACTERS])
    key = part.key("image_url", "image", "source", "inline_data", "file_data", "s3_location")
    if key and isinstance(part.values[key], dict):
        return _image_in(part.child_at(key), media_type)
    part.take("type")
    if data := part.take("data", "bytes"):
        is_raw = isinstance(data, bytes)  # from a Parquet file
        return {"bytes": data} if is_raw else f"data:image/{media_type.removeprefix('image/')};base64,{as_text(data)}"
    return part.take("image_url", "image", "url", "path", "value", "file_uri", "uri", "file_id")


def _call(part: Row) -> ContentPart:
    return ContentPart("call", read_call(part.child("tool_use", "function_call", "value") or part))


def _result(part: Row) -> ContentPart:
    result = part.child("tool_result", "function_response") or part
    result.expect("status", "success")
    result.expect("is_error", False)
    key = result.key("content", "response", "output", "value")
    if key and are_parts(result.values[key]):
        message = message_of(read_parts(result, key), "tool")
    else:
        message = {"role": "tool", "content": as_text(result.take_column(key) if key else "")}
    if call_id := result.take("tool_use_id", "tool_call_id", "call_id", "id"):
        message["tool_call_id"] = as_text(call_id)
    if name := result.take("name"):
        message["name"] = as_text(name)
    return ContentPart("result", message)


_READERS: dict[str, Callable[[Row], ContentPart]] = {
    **dict.fromkeys(("text", "input_text", "output_text", "refusal"), _text),
    **dict.fromkeys(("reasoning", "thinking", "reasoning_content"), _reasoning),
    **dict.fromkeys(("image", "image_url", "input_image", "inline_data", "file_data"), _image),
    **dict.fromkeys(("tool_use", "tool_call", "function_call"), _call),
    **dict.fromkeys(("tool_result", "tool_response", "function_response"), _result),
    "json": _json,
}
_KNOWN_TYPES = (*_READERS, *_MEDIA, *_DOCUMENTS, *_UNLEARNABLE)


def _is_part(value: Any) -> bool:
    """Tells a part from an item of an answer in JSON, such as {"type": "PERSON", "text": "Ada"}."""
    if not isinstance(value, dict):
        return False
    names = {normal(key) for key, item in value.items() if item is not None}
    if "type" in names:
        return value.get("type") in _KNOWN_TYPES
    if "text" in names:
        return names <= _BESIDE_TEXT
    return len(names - _BESIDE_TEXT) == 1 and not names.isdisjoint(_KNOWN_TYPES)


def are_parts(value: Any) -> bool:
    if isinstance(value, dict):
        return value.get("type") == "text" and "text" in value
    return isinstance(value, list) and any(map(_is_part, value))


def read_parts(holder: Row, key: str) -> list[ContentPart]:
    """Returns the parts in a field. One of an unknown type makes the row unusable: the answer may depend on it."""
    value = holder.take_column(key)
    parts = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict):
            parts.append(ContentPart("text", as_text(item)))
            continue
        part = holder.adopt(item, f"{key}[]")
        type_ = _type_of(part)
        if type_ in _MEDIA:
            raise BadRow("media")
        if type_ in _READERS:
            part.take("type")
            parts.append(_READERS[type_](part))
        elif type_ not in _UNLEARNABLE:
            raise BadRow("part", type=type_[:QUOTED_CHARACTERS])
    return parts


def _type_of(part: Row) -> str:
    if type_ := part.peek("type"):
        return as_text(type_)
    known = (name for name in _KNOWN_TYPES if part.key(name))
    return next(known, "text" if part.has("text") else ", ".join(part.values))


def message_of(parts: list[ContentPart], role: str) -> Message:
    """Returns the parts as one message. Each image becomes a mark, and is under "images" until `assemble` takes it."""
    texts = [IMAGE_MARK if part.kind == "image" else part.value for part in parts if part.kind in ("text", "image")]
    separator = "" if IMAGE_MARK in texts else "\n"
    message: Message = {"role": role, "content": separator.join(filter(None, texts))}
    for kind, value in parts:
        if kind == "result" or (kind in ("call", "reasoning") and role != "assistant"):
            raise BadRow("misplaced", role=role)
        if kind == "image" and value:
            message.setdefault("images", []).append(value)
        elif kind == "call":
            message.setdefault("tool_calls", []).append(value)
    if reasoning := [part.value for part in parts if part.kind == "reasoning" and part.value]:
        message["reasoning_content"] = "\n".join(reasoning)
    return message


def messages_of(parts: list[ContentPart], role: str) -> list[Message]:
    """Returns the messages in one turn's parts. Each tool result is a message, and directly follows its call."""
    messages = []
    pending: list[ContentPart] = []
    for part in parts:
        if part.kind != "result":
            pending.append(part)
            continue
        if role == "assistant" and pending:
            messages.append(message_of(pending, role))
            pending = []
        messages.append(part.value)
    if pending or not messages:
        messages.append(message_of(pending, role))
    return messages
