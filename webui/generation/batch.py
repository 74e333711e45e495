"""Continuous batching: requests join a running batch, whichever adapter they ask for.

transformers' own batcher takes one adapter for all requests, keys its prefix cache by tokens alone, and reports no
log-probability but that of the sampled token.
"""

import math
import traceback
from collections.abc import Callable
from itertools import chain
from typing import Any

import torch

from webui.core.log import log
from webui.generation.kv_cache import KvCache
from webui.generation.pages import Capacity, Pages, PageTable
from webui.generation.request import Request
from webui.generation.runner import ModelRunner
from webui.generation.sampler import advance
from webui.generation.scheduler import Chunk, Scheduler
from webui.models.backend import to_device


def length_with_fixed_rotation(model: Any) -> float:
    """Some models change their rotary frequencies once a pass is longer than this, which would spoil the others'."""
    rope = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return rope["original_max_position_embeddings"]
    return math.inf


class ContinuousBatch:
    def __init__(
        self, runner: ModelRunner, capacity: Capacity, step_tokens: int, fall_back: Callable[[Request], None]
    ) -> None:
        """`fall_back` gets a request that the batch can't finish."""
        self.capacity = capacity
        self.scheduler = Scheduler(step_tokens, masks_prompts=not runner.uses_flash_attention)
        self._runner = runner
        self._fall_back = fall_back
        self._max_length = min(capacity.tokens, length_with_fixed_rotation(runner.model))
        self._tables: list[PageTable] = []
        self.drop_cache()

    def __len__(self) -> int:
        return len(self._tables)

    @property
    def has_grown(self) -> bool:
        """Whether its cache takes more memory than it should keep while idle."""
        return self._pages.count > self.capacity.idle_pages

    def add(self, request: Request) -> None:
        if request.images:
            self._fall_back(request)
        else:
            self._tables.append(PageTable(request))

    def drop_cache(self) -> None:
        """Frees its memory. The running requests compute theirs again."""
        self._tables = [PageTable(table.request) for table in self._tables]
        self._pages = Pages(self.capacity)
        self.cache = KvCache(self.capacity)

    @torch.no_grad()
    def step(self) -> bool:
        """Gives a token to each request that has read its prompt, and reads more of the others'.

        Returns False if no request was left to run.
        """
        self._remove(lambda request: request.is_over or request.length > self._max_length)
        if not self._tables:
            return False
        chunks = self.scheduler.next_step(self._tables, self._pages)
        try:
            requests, logits = self._run(chunks)
            failed = advance(requests, logits, self._runner.vocabulary_size) if requests else []
        except Exception:  # such as a lack of memory
            traceback.print_exc()
            failed = [chunk.table.request for chunk in chunks]
        self._remove(lambda request: request.is_over or request in failed)
        if failed:  # alone, each shows whether the fault is its own
            log("outside_batch")
            self.drop_cache()
        return True

    def _run(self, chunks: list[Chunk]) -> tuple[list[Request], torch.Tensor]:
        """Returns the requests that get a token, and their logits."""
        # In one copy, as a page may be the source for one request and already belong to another.
        if sources := [slot for chunk in chunks for slot in chunk.copied]:
            targets = (chunk.table.slots(chunk.start - len(chunk.copied), chunk.start) for chunk in chunks)
            self.cache.copy_tokens(sources, list(chain.from_iterable(targets)))
        requests, logits = self._runner.run([chunk for chunk in chunks if chunk.twin is None], self.cache)
        rows = list(range(len(requests)))
        for table, start, end, twin, _ in chunks:
            if twin is None:
                continue
            self.cache.copy_tokens(twin.slots(start, end), table.slots(start, end))
            if twin.state is not None and table.state is not None:
                self.cache.copy_states([twin.state], [table.state])
            self._pages.note_cached(table, end)
            rows.append(requests.index(twin.request))
            requests.append(table.request)
        return requests, logits if len(rows) == len(logits) else logits[to_device(rows, logits.device)]

    def _remove(self, is_leaving: Callable[[Request], bool]) -> None:
        for table in [table for table in self._tables if is_leaving(table.request)]:
            self._tables.remove(table)
            self._pages.release(table)
            if not table.request.is_over:
                self._fall_back(table.request)
