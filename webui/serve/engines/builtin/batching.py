"""Continuous batching: requests join a running batch, whichever adapter they ask for.

transformers' own batcher takes one adapter for all requests, and keys its prefix cache by tokens alone.
"""

import time
import traceback
from collections.abc import Callable
from concurrent.futures import Executor
from queue import SimpleQueue

import torch

from webui.serve.engines.builtin.generation import Generation
from webui.serve.engines.builtin.paged_attention import Pool
from webui.serve.engines.builtin.pages import PAGE_TOKENS, Pages, Request
from webui.serve.engines.builtin.scheduler import Chunk, Scheduler
from webui.serve.engines.builtin.steps import StepRunner

_KV_CACHE_BYTES = 2**29
_MIN_KV_CACHE_TOKENS = 2048
_MAX_KV_CACHE_TOKENS = 32_768
_MAX_STEP_TOKENS = 512
_MAX_STEP_TOKENS_ON_CPU = 96  # a new request waits for the step that is under way
_TURN_SECONDS = 1  # after which other work on the model's thread gets its turn


class Batcher:
    def __init__(
        self, runner: StepRunner, kv_bytes_per_token: int, thread: Executor, fall_back: Callable[[Generation], None]
    ) -> None:
        """`fall_back` gets a reply that the batch can't finish."""
        affordable_tokens = _KV_CACHE_BYTES // max(1, kv_bytes_per_token)
        self.scheduler = Scheduler(
            cache_tokens=min(max(affordable_tokens, _MIN_KV_CACHE_TOKENS), _MAX_KV_CACHE_TOKENS),
            step_tokens=_MAX_STEP_TOKENS_ON_CPU if runner.device.type == "cpu" else _MAX_STEP_TOKENS,
        )
        self.runner = runner
        self.fall_back = fall_back
        self._thread = thread
        self._arrivals = SimpleQueue[Generation]()
        self._requests: list[Request] = []  # only the model's thread changes this, and what follows
        self._has_next_turn = False
        self._pages = Pages()
        self._pool = Pool()

    @property
    def is_busy(self) -> bool:
        return bool(self._requests) or not self._arrivals.empty()

    def start(self, generation: Generation) -> None:
        self._arrivals.put(generation)
        self._thread.submit(self._wake)

    def _wake(self) -> None:
        if not self._has_next_turn:
            self._take_turn()

    @torch.inference_mode()
    def _take_turn(self) -> None:
        deadline = time.monotonic() + _TURN_SECONDS
        self._update_requests()
        while self._requests and time.monotonic() < deadline:
            self._step()
            self._update_requests()
        self._has_next_turn = bool(self._requests)
        if self._has_next_turn:
            self._thread.submit(self._take_turn)
        elif self._pages.count * PAGE_TOKENS > self.scheduler.cache_tokens:  # it grew for a long request
            self._clear_cache()

    def _update_requests(self) -> None:
        while not self._arrivals.empty():
            self._requests.append(Request(self._arrivals.get()))
        for request in list(self._requests):
            if request.generation.is_over or request.length > self.runner.max_length:
                self._remove(request)

    def _remove(self, request: Request) -> None:
        self._requests.remove(request)
        self._pages.release(request)
        if not request.generation.is_over:
            self.fall_back(request.generation)

    def _clear_cache(self) -> None:
        self._requests = [Request(request.generation) for request in self._requests]
        self._pages = Pages()
        self._pool = Pool()

    def _step(self) -> None:
        began = time.monotonic()
        chunks = self.scheduler.next_step(self._requests, self._pages)
        try:
            self._pool.make_room(self._pages.count)
            logits = self.runner.run(chunks, self._pool)
        except Exception:  # such as a lack of memory. Alone, each reply shows whether the fault is its own.
            traceback.print_exc()
            print("The step's replies go on outside the batch.", flush=True)
            for chunk in chunks:
                self._remove(chunk.request)
            self._clear_cache()
            return
        for chunk in chunks:
            self._finish(chunk, logits.get(chunk.request))
        self.scheduler.note_step(time.monotonic() - began)

    def _finish(self, chunk: Chunk, logits: torch.Tensor | None) -> None:
        self._pages.note_cached(chunk.request, chunk.end)
        generation = chunk.request.generation
        if logits is None or generation.is_over:
            return
        try:
            generation.advance(logits)
        except Exception as crash:  # one request's fault must not end the others
            generation.fail(crash)
