"""How each family of models marks its reasoning, and how to tell the reasoning from the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

ROOM_TOKENS = 2048  # that a check or an evaluation allows for reasoning, beyond the answer


@dataclass(frozen=True)
class Marks:
    open: str
    close: str
    headers: tuple[str, ...] = ()  # what may stand before the answer, and is no part of it

    def is_open_after(self, prompt: str) -> bool:
        """Returns whether the prompt has begun the reasoning, so that the reply goes on inside it."""
        return prompt.rstrip().endswith(self.open.rstrip())

    def is_closed_after(self, prompt: str) -> bool:
        """Returns whether the prompt has ended the reasoning, which is how a template switches thinking off."""
        return prompt.rstrip().endswith(self.close)


THINK = Marks("<think>", "</think>")
GEMMA = Marks("<|channel>thought\n", "<channel|>")
MISTRAL = Marks("[THINK]", "[/THINK]")
HARMONY = Marks(  # gpt-oss
    "<|channel|>analysis<|message|>",
    "<|end|>",
    headers=(
        "<|start|>assistant",
        "<|channel|>final<|message|>",
        "<|channel|>final <|constrain|>json<|message|>",
        "<|channel|>commentary<|message|>",
    ),
)
_BY_SIGN = {"<|channel|>": HARMONY, "<|channel>": GEMMA, "[THINK]": MISTRAL}
MARKS = {mark for marks in (THINK, *_BY_SIGN.values()) for mark in (marks.open, marks.close)}


def marks_of(template: str) -> Marks:
    """Returns the marks that a template uses. The default is <think>, which some models write though it names none."""
    return next((marks for sign, marks in _BY_SIGN.items() if sign in template), THINK)


def shown(reasoning: str, answer: str) -> str:
    """Returns a reply as reports show it, in one form for every family."""
    if not reasoning.strip():
        return answer
    if not answer:
        return THINK.open + reasoning.strip()
    return THINK.open + reasoning.strip() + THINK.close + answer


def with_think_tags(answer: dict[str, Any]) -> dict[str, Any]:
    """Returns the message with its reasoning inside its content, as R1 and Qwen3 write it."""
    reasoning = answer.get("reasoning_content")
    if not reasoning:
        return answer
    rest = {key: value for key, value in answer.items() if key != "reasoning_content"}
    return rest | {"content": f"{THINK.open}\n{reasoning}\n{THINK.close}\n\n{answer['content']}"}


def answer_in(reply: str) -> str:
    """Returns the answer of a reply that `shown` wrote. It is empty if the reply ended within its reasoning."""
    if THINK.close in reply:
        return reply.rpartition(THINK.close)[2]
    return "" if reply.startswith(THINK.open) else reply


def partial_mark_length(text: str, marks: Sequence[str]) -> int:
    """Returns the length of the longest end of `text` with which one of the marks begins."""
    longest = 0
    for mark in marks:
        for size in range(1, min(len(mark), len(text) + 1)):
            if text.endswith(mark[:size]):
                longest = max(longest, size)
    return longest


class ThinkingSplitter:
    """Moves a leading block of reasoning out of the answer, as the text arrives."""

    def __init__(self, marks: Marks, opened_by_prompt: bool) -> None:
        self._marks = marks
        self._part = "thinking" if opened_by_prompt else "start"
        self._held = ""

    def add(self, text: str, last: bool) -> tuple[str, str]:
        """Takes the next piece of the reply, and returns what it adds to the reasoning and to the answer."""
        self._held += text
        if self._part == "start":
            self._look_for_opening(last)
        reasoning = self._take_reasoning(last) if self._part == "thinking" else ""
        if self._part == "gap":
            self._skip_gap()
        if self._part != "answer":
            return reasoning, ""
        answer = self._held
        self._held = ""
        return reasoning, answer

    def _look_for_opening(self, last: bool) -> None:
        begun = self._held.lstrip()
        if begun.startswith(self._marks.open):
            self._part = "thinking"
            self._held = begun.removeprefix(self._marks.open)
        elif last or not self._marks.open.startswith(begun):
            self._part = "gap" if self._marks.headers else "answer"

    def _take_reasoning(self, last: bool) -> str:
        reasoning, closed, self._held = self._held.partition(self._marks.close)
        if closed:
            self._part = "gap"
        elif not last:
            size = partial_mark_length(reasoning, [self._marks.close])
            if size:
                self._held = reasoning[-size:]
                return reasoning[:-size]
        return reasoning

    def _skip_gap(self) -> None:
        for header in self._marks.headers:
            self._held = self._held.lstrip().removeprefix(header)
        self._held = self._held.lstrip()
        may_become_header = any(header.startswith(self._held) for header in self._marks.headers)
        if self._held and not may_become_header:
            self._part = "answer"
