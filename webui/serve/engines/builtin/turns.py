"""What runs on the model's thread, and when. The batch and the replies outside it take turns.

A long reply outside the batch pauses for any other that has not begun. It then keeps no KV cache, so it costs no
memory, and its tokens are read again when it goes on.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from queue import Empty, SimpleQueue

import torch

from webui.generation.batch import ContinuousBatch
from webui.generation.fallback import ShouldPause
from webui.generation.request import Request
from webui.models.load import release_memory

_BATCH_TURN_SECONDS = 1
_MIN_TURN_TOKENS = 16
_TOKENS_BESIDE_CACHE = 2048  # more than these, outside the batch, need the memory of the batch's cache


class Turns:
    def __init__(self, run_alone: Callable[[Request, ShouldPause], None], thread: Executor) -> None:
        self.batch: ContinuousBatch | None = None  # only the model's thread uses it
        self._run_alone = run_alone
        self._thread = thread
        self._arrivals = SimpleQueue[Request]()  # for the batch
        self._batch_has_next_turn = False
        self._new = SimpleQueue[Request]()
        self._begun = SimpleQueue[Request]()

    def start(self, request: Request) -> None:
        if self.batch is None:
            self.start_alone(request)
        else:
            self._arrivals.put(request)
            self._thread.submit(self._wake_batch, self.batch)

    def start_alone(self, request: Request) -> None:
        queue = self._begun if request.reply else self._new
        queue.put(request)
        self._thread.submit(self._turn_alone)

    @contextmanager
    def room_for(self, tokens: int) -> Iterator[None]:
        """Surrounds work on so many tokens outside the batch. It gives back whatever a long one takes."""
        is_long = tokens > _TOKENS_BESIDE_CACHE
        if is_long and self.batch is not None:
            self.batch.drop_cache()
        try:
            yield
        finally:
            if is_long:
                release_memory()

    def _wake_batch(self, batch: ContinuousBatch) -> None:
        if not self._batch_has_next_turn:
            self._turn_of_batch(batch)

    @torch.inference_mode()
    def _turn_of_batch(self, batch: ContinuousBatch) -> None:
        deadline = time.monotonic() + _BATCH_TURN_SECONDS
        while self._admit(batch) and (began := time.monotonic()) < deadline:
            if batch.step():
                batch.scheduler.note_step(time.monotonic() - began)
        self._batch_has_next_turn = len(batch) > 0
        if self._batch_has_next_turn:
            self._thread.submit(self._turn_of_batch, batch)
        elif batch.has_grown:
            batch.drop_cache()
            release_memory()

    def _admit(self, batch: ContinuousBatch) -> bool:
        """Returns whether the batch then has work."""
        while not self._arrivals.empty():
            batch.add(self._arrivals.get())
        return len(batch) > 0

    def _turn_alone(self) -> None:
        try:
            request = self._new.get_nowait()
        except Empty:
            request = self._begun.get_nowait()
        if request.is_over:  # it was cancelled while it waited
            return
        tokens_before = len(request.reply)
        try:
            with self.room_for(request.length):
                self._run_alone(request, self._pause_rule(request))
            if len(request.reply) == tokens_before and not request.is_over:
                raise RuntimeError("The model ended without finishing its reply.")
        except Exception as crash:
            request.fail(crash)
        if not request.is_over:
            self.start_alone(request)

    def _pause_rule(self, request: Request) -> ShouldPause:
        """A turn writes for at least as long as it took to read, so that at most half of the time goes into reading."""
        began = time.monotonic()
        tokens_before = len(request.reply)
        reading_seconds = 0.0

        def should_pause() -> bool:
            nonlocal reading_seconds
            seconds = time.monotonic() - began
            reading_seconds = reading_seconds or seconds
            has_had_its_turn = len(request.reply) - tokens_before >= _MIN_TURN_TOKENS
            is_awaited = self._batch_has_next_turn or not self._arrivals.empty() or not self._new.empty()
            return has_had_its_turn and seconds >= 2 * reading_seconds and is_awaited

        return should_pause
