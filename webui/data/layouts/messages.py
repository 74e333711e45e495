"""Reads messages into OpenAI's form, from the many ways in which files write them."""

from typing import Any

from webui.data import transcripts
from webui.data.columns import normal
from webui.data.conversation import Message
from webui.data.layouts.cells import QUOTED_CHARACTERS, as_text, is_false, is_nested, is_true
from webui.data.layouts.parts import ContentPart, are_parts, messages_of, read_parts
from webui.data.layouts.tools import read_call
from webui.data.records import BadRow
from webui.data.row import Row, parsed, structure_in

_CALL = "call"  # ShareGPT gives tool calls a role of their own. They become a message of the assistant.
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "用户"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "ai", "chatgpt", "chat_gpt", "助手"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function", "tool_response", "function_response", "ipython"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), _CALL),
}
_ROLE_NAMES = ("role", "from", "speaker", "sender")
_CONTENT_NAMES = ("content", "value", "parts", "text", "message")
_EXCHANGES = (("human", "assistant"), ("user", "assistant"), ("input", "output"))  # the keys of two turns in one object
_WEIGHT_NAMES = ("weight", "loss_weight", "loss", "loss_mask", "train", "training")
_TURNS_TRIED = 4


def exchange(question: Any, answer: Any) -> list[Message]:
    return [{"role": "user", "content": as_text(question)}, {"role": "assistant", "content": as_text(answer)}]


def _is_turn(value: Any) -> bool:
    """Tells a message from an answer in JSON, such as {"role": "engineer"} or {"from": "Oslo", "value": 3}."""
    if not isinstance(value, dict):
        return False
    turn = Row(value)
    has_known_role = normal(str(turn.peek(*_ROLE_NAMES))) in _ROLES
    has_content = any(map(turn.has, (*_CONTENT_NAMES, "tool_calls", "function_call")))
    return has_known_role and has_content


def are_turns(value: Any) -> bool:
    """Returns whether the value is a message or a list of them."""
    value = structure_in(value)
    return any(map(_is_turn, value[:_TURNS_TRIED] if isinstance(value, list) else [value]))


def read_cell(row: Row, column: str, role: str) -> list[Message]:
    """Returns the messages in a question's or an answer's cell. Anything but messages becomes one, from `role`."""
    holder, key = row.holder_of(column)
    value = holder.values.get(key)
    if are_turns(value):
        return read_turns(holder, key)
    if are_parts(value):
        return messages_of(read_parts(holder, key), role)
    text = as_text(holder.take_column(key))
    if role == "user" and transcripts.awaits_answer(text):
        return transcripts.read(text)[:-1]
    if role == "assistant" and transcripts.is_transcript(text):
        return transcripts.read(text)
    if is_nested(value):
        row.note("ui.data.json_answers" if role == "assistant" else "guessed_reading.json", value)
    return [{"role": role, "content": text}]


def read_turns(holder: Row, key: str) -> list[Message]:
    """Returns the messages in a field, which is a transcript or a list of turns."""
    value = holder.take_column(key)
    if transcripts.is_transcript(value):
        return transcripts.read(as_text(value))
    value = parsed(value, key)
    messages = []
    for written in value if isinstance(value, list) else [value]:
        if not isinstance(written, dict):
            raise BadRow("not_message")
        turn = holder.adopt(written, f"{key}[]")
        messages += _read_exchange(turn) or read_turn(turn)
    return messages


def _read_exchange(turn: Row) -> list[Message]:
    """Returns the messages of an object that holds a question with its answer, or none if it is another object."""
    for question, answer in _EXCHANGES:
        if turn.has(question) and turn.has(answer):
            system = {"role": "system", "content": as_text(turn.take("system"))}
            return [system, *exchange(turn.take(question), turn.take(answer))]
    return []


def read_turn(turn: Row, default_role: str = "") -> list[Message]:
    """Returns the messages of one turn. They are several if it holds tool results."""
    if turn.has("parts"):
        default_role = default_role or "user"  # Gemini's rule
    written_role = as_text(turn.take(*_ROLE_NAMES)) or default_role
    role = _ROLES.get(normal(written_role))
    if role is None:
        raise BadRow("role", role=written_role[:QUOTED_CHARACTERS])

    if role == _CALL:
        role = "assistant"
        parts = [ContentPart("call", read_call(call)) for call in turn.children(*_CONTENT_NAMES)]
    else:
        parts = _read_content(turn, role)
    if role == "assistant":
        parts += _read_beside_content(turn)
    messages = messages_of(parts, role)

    if role == "assistant":
        _mark_untrained(turn, messages)
    elif is_false(turn.peek(*_WEIGHT_NAMES)):  # only answers are trained anyway
        turn.take(*_WEIGHT_NAMES)
    if role == "tool":
        for name in ("tool_call_id", "name"):
            if name not in messages[-1] and turn.key(name):
                messages[-1][name] = as_text(turn.take(name))
    return messages


def _read_content(turn: Row, role: str) -> list[ContentPart]:
    key = turn.key(*_CONTENT_NAMES)
    if key is None:
        return []
    value = turn.values[key]
    if are_parts(value) or normal(key) == "parts":
        return read_parts(turn, key)
    if is_nested(value) and role != "tool":
        turn.note("guessed_reading.json", value)
    return [ContentPart("text", as_text(turn.take_column(key)))]


def _read_beside_content(turn: Row) -> list[ContentPart]:
    """Returns what an answer has in keys of its own."""
    calls = turn.children("tool_calls") + turn.children("function_call")
    parts = [ContentPart("call", read_call(call)) for call in calls]
    if reasoning := turn.take("reasoning_content", "reasoning", "thinking"):
        parts.append(ContentPart("reasoning", as_text(reasoning)))
    if refusal := turn.take("refusal"):
        parts.append(ContentPart("text", as_text(refusal)))
    return parts


def _mark_untrained(turn: Row, messages: list[Message]) -> None:
    """Gives the weight 0 to the answers of a turn that is marked to carry no loss. A weight is either 0 or 1."""
    weights = [turn.take_column(key) for key in turn.filled_keys(_WEIGHT_NAMES)]
    for weight in weights:
        if not (is_true(weight) or is_false(weight)):
            raise BadRow("weight", weight=as_text(weight)[:QUOTED_CHARACTERS])
    if is_true(turn.peek("masked")) or is_false(turn.peek("masked")):  # torchtune's, which says the opposite
        weights.append(not is_true(turn.take("masked")))
    if any(map(is_false, weights)):
        for message in messages:
            if message["role"] == "assistant":
                message["weight"] = 0


def without_weights(messages: list[Message]) -> list[Message]:
    return [{key: value for key, value in message.items() if key != "weight"} for message in messages]


def continued(earlier: list[Message], later: list[Message]) -> list[Message]:
    """Returns one conversation from a prompt and its answer. Many files repeat the prompt in the answer's column."""
    begins_with_text = bool(later) and later[0]["role"] == "assistant" and "tool_calls" not in later[0]
    if begins_with_text and earlier and earlier[-1]["role"] == "assistant":
        raise BadRow("prefill")
    if len(later) == 1 or later[0]["role"] == "assistant":
        return earlier + later
    repeated = without_weights(later)
    new = [message for message in earlier if without_weights([message])[0] not in repeated]
    if all(message["role"] == "system" for message in new):
        return new + later
    return earlier + later
