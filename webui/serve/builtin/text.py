"""Tokens to text as they arrive, without ever sending what a later token would take back."""

from typing import Any

_OPEN, _CLOSE = "<think>", "</think>"
_WINDOW = 32  # tokens decoded together; decoding the whole reply at each step would be quadratic


def _could_begin(text: str, marks: list[str]) -> int:
    """The length of the longest end of `text` with which one of the marks begins."""
    sizes = (size for mark in marks for size in range(1, min(len(mark), len(text) + 1)) if text.endswith(mark[:size]))
    return max(sizes, default=0)


class TextStream:
    """Holds back half a character, and anything that may turn out to be a stop string."""

    def __init__(self, tokenizer: Any, stops: list[str], context: list[int], keeps_special: bool = False) -> None:
        self._tokenizer, self._stops, self._skips = tokenizer, stops, not keeps_special
        self._ids = list(context)  # some tokenizers drop a leading space unless a token precedes it
        self._seen = len(self._decode())
        self._held = ""
        self.stopped = False

    def _decode(self) -> str:
        return self._tokenizer.decode(self._ids, skip_special_tokens=self._skips, clean_up_tokenization_spaces=False)

    def add(self, token: int | None, last: bool) -> str:
        self._ids += [] if token is None else [token]
        text = self._decode()
        whole = text if last else text.rstrip("\ufffd")
        self._held += whole[self._seen :]
        self._seen = max(self._seen, len(whole))
        if len(self._ids) > _WINDOW and whole == text:
            self._ids = self._ids[-8:]
            self._seen = len(self._decode())
        if found := [self._held.index(stop) for stop in self._stops if stop in self._held]:
            self.stopped = True
            return self._held[: min(found)]
        ready = len(self._held) - (0 if last else _could_begin(self._held, self._stops))
        sent, self._held = self._held[:ready], self._held[ready:]
        return sent


class ThinkingSplitter:
    """Moves a leading <think> block out of the answer, as clients expect of a reasoning model."""

    def __init__(self, opened_by_prompt: bool) -> None:
        self._part = "thinking" if opened_by_prompt else "start"
        self._held = ""

    def add(self, text: str, last: bool) -> tuple[str, str]:
        """More reasoning, and more answer."""
        self._held += text
        reasoning = ""
        if self._part == "start":
            if (begun := self._held.lstrip()).startswith(_OPEN):
                self._part, self._held = "thinking", begun.removeprefix(_OPEN)
            elif last or not _OPEN.startswith(begun):
                self._part = "answer"
        if self._part == "thinking":
            reasoning, closed, self._held = self._held.partition(_CLOSE)
            if closed:
                self._part = "gap"
            elif not last and (size := _could_begin(reasoning, [_CLOSE])):
                reasoning, self._held = reasoning[:-size], reasoning[-size:]
        if self._part == "gap":
            self._held = self._held.lstrip()
            self._part = "answer" if self._held else "gap"
        if self._part != "answer":
            return reasoning, ""
        answer, self._held = self._held, ""
        return reasoning, answer
