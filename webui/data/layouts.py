"""One record as one conversation, in OpenAI's form, from whichever layout it has."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from webui.data.columns import CHATS, SYSTEM, normal
from webui.data.records import BadRow, plain

Message = dict[str, Any]

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "ai", "chatgpt"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function", "tool_response"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
}


@dataclass
class Conversation:
    messages: list[Message]  # an assistant message with "weight": 0 is context only
    tools: list[Any] | None = None
    line: int = 0

    def as_openai(self) -> dict[str, Any]:
        return {"messages": self.messages} | ({"tools": self.tools} if self.tools else {})

    def trained_turns(self) -> list[int]:
        return [i for i, each in enumerate(self.messages) if each["role"] == "assistant" and each.get("weight") != 0]

    @property
    def system(self) -> str | None:
        return self.messages[0]["content"] if self.messages[0]["role"] == "system" else None

    def with_system(self, system: str | None) -> "Conversation":
        if not system or self.system is not None:
            return self
        return Conversation([{"role": "system", "content": system}, *self.messages], self.tools, self.line)


def _text(value: Any) -> str:
    if value is None:
        return ""
    text = str(value) if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadRow("surrogate") from None
    return text


def _content(value: Any) -> str:
    """A message's content, which OpenAI also allows as a list of parts."""
    if isinstance(value, list) and value and all(isinstance(part, dict) and "type" in part for part in value):
        if any(part["type"] != "text" for part in value):
            raise BadRow("media")
        return "\n".join(_text(part.get("text")) for part in value)
    return _text(value)


def _nested(value: Any, column: str) -> Any:
    """A value that tables and ShareGPT files hold as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else plain(value)
    except ValueError:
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
    named = {"id": value["id"]} if "id" in value else {}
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
        message: Message = {"role": role, "content": _content(content)}
        if calls := _list(turn, "tool_calls"):
            message["tool_calls"] = [_call(call) for call in calls]
        if _is_no(turn.get("weight")):
            message["weight"] = 0
        yield message | {key: _text(turn[key]) for key in ("tool_call_id", "reasoning_content") if turn.get(key)}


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
    return messages + _cell(question, "user") + _cell(row[normal(answer)], "assistant")


def to_conversation(record: dict[str, Any], columns: tuple[str, str] | None, line: int) -> Conversation:
    """`columns` names the question and the answer; without them the record holds a list of messages."""
    row = {normal(key): value for key, value in record.items()}
    if any(row.get(key) for key in ("images", "videos", "audios")):
        raise BadRow("media")
    if columns:
        messages = _table_messages(row, *columns)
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
    if (not columns or normal(columns[1]) == "completion") and _is_no(row.get("kto_tag", row.get("label"))):
        messages[-1]["weight"] = 0  # marked as a bad answer
    system = next((_text(row[key]) for key in SYSTEM if row.get(key)), "")
    return Conversation(messages, plain(_list(row, "tools")) or None, line).with_system(system.strip() and system)
