"""Tokens to text as they arrive, without ever sending what a later token would take back."""

from typing import Any

from webui.data.thinking import partial_mark_length

# Only a window of tokens is decoded, because decoding the whole reply at each step would be quadratic.
_MAX_WINDOW_TOKENS = 32
_KEPT_TOKENS = 8  # when the window is cut back


class TextStream:
    """Holds back half a character, and anything that may turn out to be a stop string."""

    def __init__(self, tokenizer: Any, stops: list[str], preceding_ids: list[int], keeps_special: bool = False) -> None:
        self._tokenizer = tokenizer
        self._stops = stops
        self._keeps_special = keeps_special
        self._window = list(preceding_ids)  # some tokenizers drop a leading space unless a token precedes it
        self._characters_read = len(self._decode_window())
        self._held = ""
        self.stopped = False

    def add(self, token: int | None, last: bool) -> str:
        """Returns the text that may be sent now."""
        if token is not None:
            self._window.append(token)
        self._held += self._read_new_text(last)

        stop_positions = [self._held.index(stop) for stop in self._stops if stop in self._held]
        if stop_positions:
            self.stopped = True
            return self._held[: min(stop_positions)]

        possible_stop_length = 0 if last else partial_mark_length(self._held, self._stops)
        ready_length = len(self._held) - possible_stop_length
        ready = self._held[:ready_length]
        self._held = self._held[ready_length:]
        return ready

    def _read_new_text(self, last: bool) -> str:
        text = self._decode_window()
        whole_characters = text if last else text.rstrip("\ufffd")
        new_text = whole_characters[self._characters_read :]
        self._characters_read = max(self._characters_read, len(whole_characters))
        if len(self._window) > _MAX_WINDOW_TOKENS and whole_characters == text:
            self._window = self._window[-_KEPT_TOKENS:]
            self._characters_read = len(self._decode_window())
        return new_text

    def _decode_window(self) -> str:
        return self._tokenizer.decode(
            self._window, skip_special_tokens=not self._keeps_special, clean_up_tokenization_spaces=False
        )
