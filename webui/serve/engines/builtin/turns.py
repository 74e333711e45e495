"""Replies that can't be batched take turns. A long one pauses for any that has not begun.

A paused reply keeps no KV cache, so it costs no memory, and its tokens are read again when it goes on.
"""

import time
from collections.abc import Callable
from concurrent.futures import Executor
from queue import Empty, SimpleQueue

from webui.serve.engines.builtin.generation import Generation

_MIN_TURN_TOKENS = 16

ShouldPause = Callable[[], bool]  # asked after each token


class Turns:
    def __init__(self, run: Callable[[Generation, ShouldPause], None], thread: Executor) -> None:
        self._run = run
        self._thread = thread
        self.is_thread_wanted: Callable[[], bool] = lambda: False  # by a batch that runs on it too
        self._new = SimpleQueue[Generation]()
        self._begun = SimpleQueue[Generation]()

    def start(self, generation: Generation) -> None:
        queue = self._begun if generation.reply else self._new
        queue.put(generation)
        self._thread.submit(self._take_turn)

    def _take_turn(self) -> None:
        try:
            generation = self._new.get_nowait()
        except Empty:
            generation = self._begun.get_nowait()
        if generation.is_over:  # it was cancelled while it waited
            return
        tokens_before = len(generation.reply)
        try:
            self._run(generation, self._pause_rule(generation))
            if len(generation.reply) == tokens_before and not generation.is_over:
                raise RuntimeError("The model ended without finishing its reply.")
        except Exception as crash:
            generation.fail(crash)
        if not generation.is_over:
            self.start(generation)

    def _pause_rule(self, generation: Generation) -> ShouldPause:
        """A turn writes for at least as long as it took to read, so that at most half of the time goes into reading."""
        began = time.monotonic()
        tokens_before = len(generation.reply)
        reading_seconds = 0.0

        def should_pause() -> bool:
            nonlocal reading_seconds
            seconds = time.monotonic() - began
            reading_seconds = reading_seconds or seconds
            has_had_its_turn = len(generation.reply) - tokens_before >= _MIN_TURN_TOKENS
            is_awaited = not self._new.empty() or self.is_thread_wanted()
            return has_had_its_turn and seconds >= 2 * reading_seconds and is_awaited

        return should_pause
