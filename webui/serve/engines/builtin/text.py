"""Tokens to text as they arrive, without ever sending what a later token would take back."""

from typing import Any

from webui.data.thinking import begun_mark

_WINDOW = 32  # tokens decoded together; decoding the whole reply at each step would be quadratic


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
        ready = len(self._held) - (0 if last else begun_mark(self._held, self._stops))
        sent, self._held = self._held[:ready], self._held[ready:]
        return sent
