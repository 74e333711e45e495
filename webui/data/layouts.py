"""One record as one conversation, in OpenAI's form, from whichever layout it has."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from webui.data.columns import CHATS, IMAGES, REJECTED, SYSTEM, normal
from webui.data.records import BadRow, Line, plain
from webui.data.text import UNDECODABLE

Message = dict[str, Any]
IMAGE_MARK = "<image>"

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "ai", "chatgpt"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function", "tool_response"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
}


@dataclass(frozen=True)
class Layout:
    """The columns of a table. With a prompt alone it is raw text, and with neither the rows are lists of messages."""

    prompt: str | None = None
    answer: str | None = None


@dataclass
class Conversation:
    messages: list[Message]  # an assistant message with "weight": 0 is context only
    tools: list[Any] | None = None
    line: Line = 0
    file: str = ""
    text: str = ""  # raw text, in place of messages
    images: list[str] = field(default_factory=list)  # one for each mark in the messages
    rejected: Message | None = None  # a worse answer than the last
    is_bad: bool = False  # the last answer is one to avoid

    def as_openai(self) -> dict[str, Any]:
        if self.text:
            return {"text": self.text}
        return {"messages": self.turns()} | ({"tools": self.tools} if self.tools else {})

    def turns(self, url: Callable[[str], str] = str) -> list[Message]:
        """The messages, with each image as a part of its message."""
        images = map(url, self.images)
        return [_with_images(each, images) for each in self.messages] if self.images else self.messages

    @property
    def texts(self) -> list[str]:
        """All that the user's cells said."""
        said = [each.get(key) or "" for each in self.messages for key in ("content", "reasoning_content")]
        said += [self.rejected["content"]] if self.rejected else []
        return [self.text, *said, *(str(each["tool_calls"]) for each in self.messages if "tool_calls" in each)]

    @property
    def characters(self) -> int:
        return sum(map(len, self.texts))

    def trained_turns(self) -> list[int]:
        return [i for i, each in enumerate(self.messages) if each["role"] == "assistant" and each.get("weight") != 0]

    @property
    def system(self) -> str | None:
        return self.messages[0]["content"] if self.messages and self.messages[0]["role"] == "system" else None

    def with_system(self, system: str | None) -> "Conversation":
        if not system or self.system is not None or self.text:
            return self
        return replace(self, messages=[{"role": "system", "content": system}, *self.messages])


def images_of(messages: list[Message]) -> list[str]:
    parts = (part for each in messages if isinstance(each.get("content"), list) for part in each["content"])
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def text_of(message: Message) -> str:
    """To show it: an image is a sign."""
    content = message["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "🖼 ") for part in content)


def _with_images(message: Message, images: Iterator[str]) -> Message:
    if IMAGE_MARK not in message["content"]:
        return message
    parts: list[dict[str, Any]] = []
    for number, text in enumerate(message["content"].split(IMAGE_MARK)):
        parts += [{"type": "image_url", "image_url": {"url": next(images)}}] if number else []
        parts += [{"type": "text", "text": text}] if text else []
    return message | {"content": parts}


def _text(value: Any) -> str:
    if value is None:
        return ""
    text = str(value) if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False, default=str)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise (BadRow("encoding") if UNDECODABLE in text else BadRow("surrogate")) from None
    return text


def _content(value: Any) -> Message:
    """A message's content, which OpenAI also allows as a list of parts. Images become marks, and are listed beside."""
    if not (isinstance(value, list) and value and all(isinstance(part, dict) and "type" in part for part in value)):
        return {"content": _text(value)}
    if any(part["type"] in ("input_audio", "audio", "video", "video_url", "file") for part in value):
        raise BadRow("media")
    if any(part["type"] not in ("text", "image", "image_url") for part in value):
        return {"content": _text(value)}  # an answer that is a list of things with types
    texts = [_text(part.get("text")) if part["type"] == "text" else IMAGE_MARK for part in value]
    given = [part.get("image_url") or part.get("image") or part.get("url") or part.get("path") for part in value]
    images = {"images": list(filter(None, given))} if any(given) else {}
    return {"content": ("" if IMAGE_MARK in texts else "\n").join(texts)} | images


def _nested(value: Any, column: str) -> Any:
    """A value that tables and ShareGPT files hold as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else plain(value)
    except (ValueError, RecursionError):
        raise BadRow("nested", column=column) from None


def _list(row: dict[str, Any], column: str) -> list[Any]:
    value = row.get(column) or []
    value = _nested(value, column) if isinstance(value, str) else value
    if not isinstance(value, list):
        raise BadRow("nested", column=column)
    return value


def _call(value: Any) -> dict[str, Any]:
    function = value.get("function", value) if isinstance(value, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadRow("nested", column="tool_calls")
    arguments = _nested(function.get("arguments") or {}, "arguments")
    named = {"id": value["id"]} if value.get("id") else {}
    return named | {"type": "function", "function": {"name": function["name"], "arguments": arguments}}


def _is_no(value: Any) -> bool:
    return _text(value).lower() in ("false", "0", "0.0")


def _messages(turns: list[Any]) -> Iterator[Message]:
    for turn in turns:
        if not isinstance(turn, dict):
            raise BadRow("not_message")
        turn = {normal(key): value for key, value in turn.items()}
        if "human" in turn and "assistant" in turn:
            yield from _exchange(turn["human"], turn["assistant"])
            continue
        said = _text(turn.get("role", turn.get("from")))
        role = _ROLES.get(normal(said))
        content = turn.get("content", turn.get("value"))
        if role is None:
            raise BadRow("role", role=said[:40])
        if role == "call":
            calls = _nested(content, said)
            role, content, turn["tool_calls"] = "assistant", "", calls if isinstance(calls, list) else [calls]
        message: Message = {"role": role} | _content(content)
        if calls := _list(turn, "tool_calls"):
            message["tool_calls"] = [_call(call) for call in calls]
        if _is_no(turn.get("weight")) or _is_no(turn.get("loss")):
            message["weight"] = 0
        elif not re.fullmatch(r"|true|1(\.0*)?", weight := _text(turn.get("weight")).lower()):
            raise BadRow("weight", weight=weight[:40])
        turn["reasoning_content"] = turn.get("reasoning_content") or turn.get("reasoning") or turn.get("thinking")
        kept = ("tool_call_id", "reasoning_content", *(["name"] if role == "tool" else []))
        yield message | {key: _text(turn[key]) for key in kept if turn.get(key)}


def _exchange(prompt: Any, answer: Any) -> list[Message]:
    return [{"role": "user", "content": _text(prompt)}, {"role": "assistant", "content": _text(answer)}]


def _cell(value: Any, role: str) -> list[Message]:
    """A question or an answer: text, or messages already."""
    turns = value if isinstance(value, list) else [value]
    if turns and all(
        isinstance(each, dict) and {*each} & {"role", "from"} and {*each} & {"content", "value"} for each in turns
    ):
        return list(_messages(turns))
    return [{"role": role, "content": _text(value)}]


def _table_messages(row: dict[str, Any], prompt: str, answer: str) -> list[Message]:
    question = row.get(normal(prompt))
    if normal(prompt) == "instruction" and normal(answer) != "input":
        question = "\n".join(filter(None, (_text(question), _text(row.get("input")))))
    for reason, column, value in (("no_question", prompt, question), ("no_answer", answer, row.get(normal(answer)))):
        if not _text(value).strip():
            raise BadRow(reason, column=column)
    messages = []
    for pair in _list(row, "history"):
        if not isinstance(pair, list) or len(pair) != 2:
            raise BadRow("nested", column="history")
        messages += _exchange(*pair)
    messages += _cell(question, "user") + _cell(row[normal(answer)], "assistant")
    if row.get("reasoning_content") and "reasoning_content" not in (normal(prompt), normal(answer)):
        messages[-1]["reasoning_content"] = _text(row["reasoning_content"])
    return messages


def _unpadded(tools: list[Any], messages: list[Message]) -> list[Any]:
    """Columnar readers give every call, and every definition, the keys of all the others, as nulls."""
    declared = {}
    for tool in tools:
        function = tool.get("function") or tool if isinstance(tool, dict) else {}
        parameters = function.get("parameters") if isinstance(function, dict) else None
        if isinstance(parameters, dict) and isinstance(properties := parameters.get("properties"), dict):
            parameters["properties"] = {name: each for name, each in properties.items() if each is not None}
            declared[str(function.get("name"))] = parameters["properties"]
    for function in (call["function"] for message in messages for call in message.get("tool_calls", ())):
        if function["name"] in declared and isinstance(given := function["arguments"], dict):
            known = declared[function["name"]]
            function["arguments"] = {name: each for name, each in given.items() if each is not None or name in known}
    return [_as_served(tool) for tool in tools]


def _as_served(tool: Any) -> Any:
    """vLLM and llama.cpp write a definition anew: in OpenAI's wrapper, in this order, with a description."""
    function = tool.get("function", tool) if isinstance(tool, dict) else None
    if not isinstance(function, dict) or "name" not in function:
        return tool
    first = {"name": function["name"], "description": function.get("description") or ""}
    return {"type": "function", "function": first | {key: each for key, each in function.items() if key not in first}}


def _images(row: dict[str, Any], messages: list[Message], find_image: Callable[[Any], str]) -> list[str]:
    listed: Any = next((row[key] for key in IMAGES if row.get(key)), [])
    if isinstance(listed, str) and listed.startswith("["):
        listed = _nested(listed, "images")
    images = [each for message in messages for each in message.pop("images", ())]
    if not (images := images or (listed if isinstance(listed, list) else [listed])):
        return []
    if any(IMAGE_MARK in each["content"] for each in messages if each["role"] in ("assistant", "system")):
        raise BadRow("image_place")
    if not (marks := sum(each["content"].count(IMAGE_MARK) for each in messages)):
        question = next(each for each in messages if each["role"] == "user")
        question["content"] = IMAGE_MARK * len(images) + question["content"]
    elif marks != len(images):
        raise BadRow("image_marks", marks=marks, count=len(images))
    return [find_image(each) for each in images]


def to_conversation(record: dict[str, Any], layout: Layout, find_image: Callable[[Any], str]) -> Conversation:
    row = {normal(key): value for key, value in record.items()}
    if row.get("videos") or row.get("audios"):
        raise BadRow("media")
    if layout.prompt and not layout.answer:
        if not (text := _text(row.get(normal(layout.prompt)))).strip():
            raise BadRow("no_text", column=layout.prompt)
        return Conversation([], text=text)
    if layout.prompt and layout.answer:
        messages = _table_messages(row, layout.prompt, layout.answer)
    else:
        messages = list(_messages(_list(row, next((key for key in CHATS if row.get(key)), "messages"))))
        messages += _cell(row["chosen"], "assistant") if row.get("chosen") else []
    messages = [each for each in messages if each["role"] != "system" or each["content"].strip()]
    while messages and messages[-1]["role"] != "assistant":
        messages.pop()
    if not messages:
        raise BadRow("no_turn")
    for number, message in enumerate(messages, 1):
        if message["role"] != "tool" and not message["content"].strip() and "tool_calls" not in message:
            raise BadRow("empty_message", number=number)
    if not any(each["role"] == "user" for each in messages):
        raise BadRow("no_user")
    # A greeting that no question precedes has no prompt to be learned from.
    for message in messages[: [each["role"] for each in messages].index("user")]:
        message |= {"weight": 0} if message["role"] == "assistant" else {}
    mark = row.get("kto_tag", row.get("label") if normal(layout.answer or "") in ("", "completion") else None)
    if is_bad := _is_no(mark):
        messages[-1]["weight"] = 0
    system = next((_text(row[key]) for key in SYSTEM if row.get(key)), "")
    tools = _unpadded(plain(_list(row, "tools")), messages)
    if tools or any("tool_calls" in each for each in messages):
        _text([tools, [each.get("tool_calls") for each in messages]])  # these must be whole text too
    made = Conversation(messages, tools or None, images=_images(row, messages, find_image), is_bad=is_bad)
    if (worse := next((row[key] for key in REJECTED if row.get(key)), None)) and normal(
        layout.answer or ""
    ) not in REJECTED:
        made.rejected = next((each for each in _cell(worse, "assistant")[-1:] if each["role"] == "assistant"), None)
    return made.with_system(system.strip() and system)
