"""Tokens to text as they arrive, without ever sending what a later token would take back."""

import re
from typing import Any

from transformers.convert_slow_tokenizer import bytes_to_unicode

from webui.data.tokenize.thinking import partial_mark_length

# Only a window of tokens is decoded, because decoding the whole reply at each step would be quadratic.
_MAX_WINDOW_TOKENS = 32
_NO_CHARACTER = "\ufffd"
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_BYTES_BY_LETTER = {letter: byte for byte, letter in bytes_to_unicode().items()}  # of a byte-level vocabulary


def token_bytes(tokenizer: Any, token: int) -> bytes:
    """Returns what a token adds to a text, which may be a part of a character."""
    alone = tokenizer.decode([token], clean_up_tokenization_spaces=False)
    if _NO_CHARACTER not in alone:  # alone, it may lose its leading space
        return tokenizer.decode([token, token], clean_up_tokenization_spaces=False).removeprefix(alone).encode()
    piece = tokenizer.convert_ids_to_tokens(token)
    if isinstance(piece, bytes):
        return piece
    if byte := _BYTE_TOKEN.fullmatch(piece):
        return bytes.fromhex(byte[1])
    if set(piece) <= _BYTES_BY_LETTER.keys():
        return bytes(_BYTES_BY_LETTER[letter] for letter in piece)
    return alone.encode()


class TextStream:
    """Holds back half a character, and anything that may turn out to be a stop string."""

    def __init__(self, tokenizer: Any, stops: list[str], preceding_ids: list[int], keeps_special: bool = False) -> None:
        self._tokenizer = tokenizer
        self._stops = stops
        self._keeps_special = keeps_special
        self._window = list(preceding_ids)  # some tokenizers drop a leading space unless a token precedes it
        while self._decode(self._window).startswith(_NO_CHARACTER):
            del self._window[0]
        self._characters_read = len(self._decode(self._window))
        self._last_boundary = 0  # in the window, between two characters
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
        text = self._decode(self._window)
        whole_characters = text if last else text.rstrip(_NO_CHARACTER)
        new_text = whole_characters[self._characters_read :]
        self._characters_read = max(self._characters_read, len(whole_characters))
        if new_text and whole_characters == text:
            self._shorten_window()
        return new_text

    def _shorten_window(self) -> None:
        """It must begin with a whole character: a run of byte tokens with one bad byte decodes to no character."""
        if len(self._window) > _MAX_WINDOW_TOKENS:
            self._window = self._window[self._last_boundary :]
            self._characters_read = len(self._decode(self._window))
        self._last_boundary = len(self._window)

    def _decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(
            ids, skip_special_tokens=not self._keeps_special, clean_up_tokenization_spaces=False
        )
