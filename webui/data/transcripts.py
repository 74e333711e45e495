"""A conversation written as one text, with "Human:" and "Assistant:" before the turns."""

import re
from typing import Any

from webui.data.conversation import Message
from webui.data.records import BadRow

_ROLES = {
    **dict.fromkeys(("system", "系统"), "system"),
    **dict.fromkeys(("human", "user", "用户"), "user"),
    **dict.fromkeys(("assistant", "ai", "助手"), "assistant"),
}
_SPEAKERS = "|".join([*_ROLES, "function response"])  # the last stands in transcripts whose calls are plain text
# A speaker begins a line. After "### " it may also stand within one.
_SPEAKER = re.compile(rf"(?:^[ \t]*(?:### ?)?|### )({_SPEAKERS})[:：]", re.I | re.M)
_OPENING = re.compile(r"\s*(?:### ?)?(system|系统|human|user|用户)[:：]", re.I)


def opens_transcript(text: str) -> bool:
    return bool(_OPENING.match(text))


def speaker_of(line: str) -> str | None:
    """Returns the role whose turn begins on this line."""
    speaker = _SPEAKER.match(line)
    return _ROLES.get(speaker[1].lower()) if speaker else None


def is_transcript(value: Any) -> bool:
    if not (isinstance(value, str) and opens_transcript(value)):
        return False
    roles = {_ROLES.get(speaker.lower()) for speaker in _SPEAKER.findall(value)}
    return roles >= {"user", "assistant"}


def awaits_answer(text: str) -> bool:
    """Returns whether the text is a transcript that ends with "Assistant:", as a prompt for a completion does."""
    if not is_transcript(text):
        return False
    *_, last_speaker, last_turn = _SPEAKER.split(text)
    return _ROLES.get(last_speaker.lower()) == "assistant" and not last_turn.strip()


def read(text: str) -> list[Message]:
    _, *pieces = _SPEAKER.split(text)
    messages = []
    for speaker, content in zip(pieces[::2], pieces[1::2], strict=True):
        role = _ROLES.get(speaker.lower())
        if role is None:
            raise BadRow("role", role=speaker)
        messages.append({"role": role, "content": content.strip()})
    return messages
