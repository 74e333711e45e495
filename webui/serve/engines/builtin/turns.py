"""What runs on the model's thread, and when. The batch and the replies outside it take turns.

Without a batch, the replies that wait go through `generate` in padded groups. A long one pauses for any other that
has not begun. It then keeps no KV cache, so it costs no memory, and its tokens are read again when it goes on.
"""

import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from queue import SimpleQueue
from weakref import WeakSet

import torch

from webui.generation.batch import ContinuousBatch
from webui.generation.fallback import ShouldPause
from webui.generation.request import Request
from webui.models.load import release_memory
from webui.serve.engines.builtin.runners import Runner

_BATCH_TURN_SECONDS = 1
_MIN_TURN_TOKENS = 16
_TOKENS_BESIDE_CACHE = 2048  # more than these, outside the batch, need the memory of the batch's cache


class Turns:
    def __init__(self, runner: Runner, thread: Executor, favours_short: bool) -> None:
        self.batch: ContinuousBatch | None = None  # only the model's thread uses it
        self.group_tokens = _TOKENS_BESIDE_CACHE  # the most in a padded group
        self._runner = runner
        self._thread = thread
        self._favours_short = favours_short
        self._arrivals = SimpleQueue[Request]()  # for the batch
        self._batch_has_next_turn = False
        self._outside_arrivals = SimpleQueue[Request]()
        self._outside: list[Request] = []  # that wait, the oldest first
        self._suspects = WeakSet[Request]()  # were in a group that failed, so each goes alone to show whose fault it is

    def start(self, request: Request) -> None:
        if self.batch is None:
            self.start_outside(request)
        else:
            self._arrivals.put(request)
            self._thread.submit(self._wake_batch, self.batch)

    def start_outside(self, request: Request) -> None:
        self._outside_arrivals.put(request)
        self._thread.submit(self._turn_outside)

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
            if batch.step() and self._favours_short:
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

    def _turn_outside(self) -> None:
        while not self._outside_arrivals.empty():
            self._outside.append(self._outside_arrivals.get())
        self._outside = [request for request in self._outside if not request.is_over]  # some were cancelled
        if not self._outside:
            return
        first = min(self._outside, key=lambda request: bool(request.reply))  # the oldest, and a new one if there is any
        group = [first]
        try:
            group = self._group_with(first)
            self._outside = [request for request in self._outside if request not in group]
            self._generate(group)
        except Exception as crash:
            if len(group) == 1:
                first.fail(crash)
            self._suspects.update(group)
        for request in group:
            if not request.is_over:
                self.start_outside(request)

    def _group_with(self, first: Request) -> list[Request]:
        if self.batch is not None or first in self._suspects:  # what the batch gives up has a reason to go alone
            return [first]
        companions = [request for request in self._outside if request not in self._suspects]
        return next(group for group in self._runner.groups(companions, self.group_tokens) if first in group)

    def _generate(self, group: list[Request]) -> None:
        lengths = [request.length for request in group]
        with self.room_for(sum(lengths)):
            self._runner.generate(group, self._pause_rule())
        if any(
            request.length == length and not request.is_over for request, length in zip(group, lengths, strict=True)
        ):
            raise RuntimeError("The model ended without finishing its reply.")

    def _pause_rule(self) -> ShouldPause:
        """A turn writes for at least as long as it took to read, so that at most half of the time goes into reading."""
        began = time.monotonic()
        is_new_one_left = any(not request.reply for request in self._outside)
        tokens = 0
        reading_seconds = 0.0

        def should_pause() -> bool:
            nonlocal tokens, reading_seconds
            tokens += 1
            seconds = time.monotonic() - began
            reading_seconds = reading_seconds or seconds
            has_arrival = not self._arrivals.empty() or not self._outside_arrivals.empty()
            is_awaited = self._batch_has_next_turn or is_new_one_left or has_arrival
            return tokens >= _MIN_TURN_TOKENS and seconds >= 2 * reading_seconds and is_awaited

        return should_pause
