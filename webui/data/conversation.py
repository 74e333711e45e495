"""A conversation in OpenAI's form, which every layout of rows is read into."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from webui.data.records import Line

Message = dict[str, Any]
IMAGE_MARK = "<image>"
LABELLED_BY = "labelled_by"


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
    thinks_inline: bool = False  # the file has the reasoning inside the answers, between <think> tags
    labelled_by: dict[str, Any] | None = (
        None  # set if a model wrote the last answer: its "teacher", and how it was asked
    )
    columns: dict[str, Any] | None = None  # the row as its file has it, where a reward may need that

    def as_openai(self) -> dict[str, Any]:
        if self.text:
            return {"text": self.text}
        row: dict[str, Any] = {"messages": self.turns()}
        if self.tools:
            row["tools"] = self.tools
        if self.rejected:
            row["rejected"] = self.rejected
        if self.is_bad:
            row["label"] = False
        if self.labelled_by:
            row[LABELLED_BY] = self.labelled_by
        return row

    @property
    def teacher(self) -> str | None:
        return self.labelled_by["teacher"] if self.labelled_by else None

    def turns(self, url: Callable[[str], str] = str) -> list[Message]:
        """Returns the messages, with each image as a content part of its message. `url` gives an image's address."""
        if not self.images:
            return self.messages
        urls = map(url, self.images)
        return [_with_image_parts(message, urls) for message in self.messages]

    @property
    def question_text(self) -> str:
        """The message before the last answer, for display."""
        return text_of(self.turns()[-2])

    @property
    def texts(self) -> list[str]:
        """Returns every piece of text that came from the user's file."""
        texts = [self.text]
        for message in self.messages:
            texts.append(message.get("content") or "")
            texts.append(message.get("reasoning_content") or "")
        if self.rejected:
            texts.append(self.rejected["content"])
        texts.extend(str(message["tool_calls"]) for message in self.messages if "tool_calls" in message)
        return texts

    @property
    def characters(self) -> int:
        return sum(map(len, self.texts))

    def trained_turns(self) -> list[int]:
        """Returns the indices of the messages that carry a loss."""
        return [
            index
            for index, message in enumerate(self.messages)
            if message["role"] == "assistant" and message.get("weight") != 0
        ]

    @property
    def system(self) -> str | None:
        if self.messages and self.messages[0]["role"] == "system":
            return self.messages[0]["content"]
        return None

    def with_system(self, system: str | None) -> "Conversation":
        """Returns the conversation with this system prompt, unless it has its own or is raw text."""
        if not system or self.system is not None or self.text:
            return self
        return replace(self, messages=[{"role": "system", "content": system}, *self.messages])


def as_context(messages: Iterable[Message]) -> list[Message]:
    """Returns the messages with no loss on their answers."""
    return [message | {"weight": 0} if message["role"] == "assistant" else message for message in messages]


def images_of(messages: list[Message]) -> list[str]:
    """Returns the address of every image among the messages' content parts."""
    urls: list[str] = []
    for message in messages:
        content = message.get("content")
        if isinstance(content, list):
            urls.extend(part["image_url"]["url"] for part in content if part["type"] == "image_url")
    return urls


def text_of(message: Message) -> str:
    """Returns the message's content for display, with a symbol in place of each image."""
    content = message["content"]
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "🖼 ") for part in content)


def plain_call(call: dict[str, Any]) -> dict[str, Any]:
    """Returns a tool call's name and its parsed arguments, whether it is a server's or a row's."""
    function = call["function"]
    arguments: Any = function.get("arguments") or {}
    with suppress(ValueError, TypeError):
        arguments = json.loads(arguments)
    return {"name": function["name"], "arguments": arguments}


def shown_answer(message: Message) -> str:
    """Returns an answer for display, with its tool calls."""
    functions = [call["function"] for call in message.get("tool_calls", ())]
    calls = [f"{function['name']}({json.dumps(function['arguments'], ensure_ascii=False)})" for function in functions]
    return " ".join([message["content"], *calls]).strip()


def _with_image_parts(message: Message, urls: Iterator[str]) -> Message:
    """Returns the message with the next of `urls` in place of each image mark."""
    if IMAGE_MARK not in message["content"]:
        return message
    parts: list[dict[str, Any]] = []
    for index, text in enumerate(message["content"].split(IMAGE_MARK)):
        if index > 0:
            parts.append({"type": "image_url", "image_url": {"url": next(urls)}})
        if text:
            parts.append({"type": "text", "text": text})
    return message | {"content": parts}
