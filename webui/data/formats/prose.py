"""Plain text as passages, which stand between blank lines, or as conversations with "Human:" and "Assistant:"."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from webui.data import transcripts
from webui.data.records import Record

_LONG_PASSAGE = 20_000  # characters. A file without blank lines is broken at the next line end.
_RULE = re.compile(r"([-=*_#])\1{2,}")  # a line such as ---


def has_paragraphs(text: str) -> bool:
    return any(not line.strip() for line in text.strip().split("\n"))


def read_lines(lines: Iterable[str]) -> Iterator[Record]:
    """Takes each line as a text of its own, as in a log."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield Record(number, {"text": line.rstrip("\n")})


def read(lines: Iterable[str]) -> Iterator[Record]:
    passage: list[str] = []
    length = 0
    for number, line in enumerate(chain(lines, [""]), 1):  # the blank line ends the last passage
        is_blank = not line.strip()
        if passage and (is_blank or length > _LONG_PASSAGE):
            first_line = number - len(passage)
            yield Record(first_line, {"text": "".join(passage).rstrip("\n")})
            passage = []
            length = 0
        if not is_blank:
            passage.append(line)
            length += len(line)


def read_transcripts(lines: Iterable[str]) -> Iterator[Record]:
    """After an answer, a new conversation begins at a rule, a system prompt, or a wider gap than the answer had."""
    conversation: list[str] = []
    first_line = 1
    last_role = None
    gap = 0  # the blank lines above this one
    gap_before_answer = 0
    rule = ""  # held back until the next line shows whether it ends the conversation
    for number, line in enumerate(lines, 1):
        if last_role == "assistant" and not rule and _RULE.fullmatch(line.strip()):
            rule = line
            continue
        if not line.strip():
            gap += 1
            if rule:
                rule += line
            else:
                conversation.append(line)
            continue
        role = transcripts.speaker_of(line)
        is_set_apart = bool(rule) or gap > gap_before_answer
        if last_role == "assistant" and (role == "system" or (role == "user" and is_set_apart)):
            yield Record(first_line, {"transcript": "".join(conversation)})
            conversation = []
            first_line = number
            rule = ""
        if role == "assistant":
            gap_before_answer = gap
        conversation += [rule, line]
        last_role = role or last_role
        gap = 0
        rule = ""
    yield Record(first_line, {"transcript": "".join(conversation)})
