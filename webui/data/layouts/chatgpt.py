"""ChatGPT's export. A chat is a tree, because editing a question or asking for another reply starts a branch."""

from dataclasses import dataclass
from typing import Any, Self

from webui.core.i18n import Translator
from webui.data.conversation import Conversation, Message
from webui.data.layouts.assembly import assemble
from webui.data.layouts.cells import QUOTED_CHARACTERS, as_text, is_false, is_true
from webui.data.layouts.layout import Layout
from webui.data.layouts.roles import Roles
from webui.data.options import DataOptions
from webui.data.records import BadRow
from webui.data.row import Row
from webui.data.sample import Sample

_ROLES = ("system", "user", "assistant", "tool")
_SHOWN_TYPES = ("text", "multimodal_text")  # of content; others are ChatGPT's own workings, such as its browsing
_TO_THE_USER = "all"  # the recipient of a message that calls no tool


@dataclass(frozen=True)
class ChatGptExport(Layout):
    roles: Roles

    @classmethod
    def match(cls, sample: Sample, options: DataOptions) -> Self | None:
        if options.names_columns or not (sample.named("mapping") and sample.named("current_node")):
            return None
        return cls(Roles.of(sample, options))

    def read(self, row: Row) -> Conversation:
        messages: list[Message] = []
        thoughts: list[str] = []
        for node in _current_branch(row):
            written = node.child("message")
            content = written.child("content") if written else None
            if written is None or content is None:
                continue
            if content.peek("content_type") == "thoughts":
                thoughts += _read_thoughts(written, content)
            elif message := _read_message(written, content):
                if thoughts and message["role"] == "assistant":
                    message["reasoning_content"] = "\n\n".join(thoughts)
                    thoughts = []
                _append(messages, message)
        if thoughts:
            row.note("unused_data.trailing", " ".join(thoughts))
        return assemble(messages, row, self.roles)

    def describe(self, rows: int, words: Translator) -> str:
        return words("ui.data.chatgpt", rows=rows)


def _current_branch(row: Row) -> list[Row]:
    """Returns the nodes from the root to the one that the chat shows last."""
    mapping = row.take("mapping")
    if not isinstance(mapping, dict):
        raise BadRow("nested", column="mapping")
    row.use_as("conversation", "mapping")
    off_branch: dict[str, Any] = dict(mapping)
    branch = []
    node_id = row.take("current_node")
    while node_id is not None:
        written = off_branch.pop(as_text(node_id), None)  # so a cycle ends like a missing node
        if not isinstance(written, dict):
            raise BadRow("nested", column="mapping")
        node = row.adopt(written, "mapping[]")
        node.expect("id", node_id)
        node.take("children")
        node_id = node.take("parent")
        branch.append(node)
    for written in off_branch.values():
        row.note("unused_data.branches", _text_in(written))
    return branch[::-1]


def _text_in(node: Any) -> Any:
    try:
        return node["message"]["content"]["parts"][0]
    except (LookupError, TypeError):
        return node


def _read_thoughts(written: Row, content: Row) -> list[str]:
    _take_role(written)
    content.take("content_type")
    return [as_text(thought.take("content")) for thought in content.children("thoughts")]


def _take_role(written: Row) -> str:
    author = written.child("author")
    role = as_text(author.take("role") if author else "")
    if role not in _ROLES:
        raise BadRow("role", role=role[:QUOTED_CHARACTERS])
    return role


def _read_message(written: Row, content: Row) -> Message | None:
    """Returns a message that the user saw, or None for one between ChatGPT and its tools."""
    role = _take_role(written)
    is_to_a_tool = (written.take("recipient") or _TO_THE_USER) != _TO_THE_USER
    if role == "tool" or is_to_a_tool or content.peek("content_type") not in _SHOWN_TYPES:
        written.note("unused_data.workings", content.take_all())
        return None
    content.take("content_type")
    parts = content.take("parts") or []
    if not isinstance(parts, list) or not all(isinstance(part, str) for part in parts):
        raise BadRow("attachment")
    message: Message = {"role": role, "content": "\n".join(map(as_text, parts))}
    written.take("end_turn")
    weight = written.peek("weight")
    if is_true(weight) or is_false(weight):
        written.take("weight")
    if is_false(weight) and role == "assistant":
        message["weight"] = 0
    return message if message["content"].strip() else None


def _append(messages: list[Message], message: Message) -> None:
    """ChatGPT splits one reply around its use of a tool. The parts are joined again."""
    if not messages or messages[-1]["role"] != "assistant" or message["role"] != "assistant":
        messages.append(message)
        return
    for key in ("content", "reasoning_content"):
        if texts := [turn[key] for turn in (messages[-1], message) if key in turn]:
            messages[-1][key] = "\n\n".join(texts)
