"""A conversation, between the form in which Gradio's chat pane holds it and the form that the API takes."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from webui.data.images import data_url

PaneValue = list[dict[str, Any]]


@dataclass(frozen=True)
class Turn:
    role: str
    text: str
    images: Sequence[str] = ()  # files in Gradio's cache

    def for_api(self) -> dict[str, Any]:
        if not self.images:
            return {"role": self.role, "content": self.text}
        urls = [data_url(Path(image).read_bytes()) for image in self.images]
        image_parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        return {"role": self.role, "content": [*image_parts, {"type": "text", "text": self.text}]}


History = list[Turn]


def from_pane(messages: PaneValue | None) -> History:
    """Returns the turns in a pane. Gradio hands each message's content back as a list of parts."""
    history = []
    for message in messages or []:
        parts = message["content"]
        escaped_text = "".join(part.get("text", "") for part in parts)
        images = [part["file"]["path"] for part in parts if "file" in part]
        history.append(Turn(message["role"], html.unescape(escaped_text), images))
    return history


def to_pane(history: History) -> PaneValue:
    """Returns the value for a pane. The text is escaped, as Gradio takes it for HTML even with Markdown off."""
    messages = []
    for turn in history:
        images = [{"path": image} for image in turn.images]
        messages.append({"role": turn.role, "content": [*images, html.escape(turn.text, quote=False)]})
    return messages


def without_last(role: str, history: History) -> History:
    """Returns the history without its last turn, if that turn has this role."""
    if history and history[-1].role == role:
        return history[:-1]
    return history


def as_messages(history: History, system: str) -> list[dict[str, Any]]:
    """Returns a history as the API takes it, with the system prompt."""
    messages = [turn.for_api() for turn in history]
    return [{"role": "system", "content": system}, *messages] if system.strip() else messages
