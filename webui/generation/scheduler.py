"""Which tokens go into the next step. A short request should not have to keep the pace of the longest ones.

Every step of a batch takes as long as all of its requests together. So when steps have become slow, the shortest new
requests get steps of their own. Those are rationed, so that the others keep at least half of the time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from webui.generation.pages import Pages, PageTable
from webui.models.size.memory import REPLIES_AT_ONCE

# The attention's mask grows with the tokens of a step times their context. So a prompt's token counts once more for
# each time that its request is this long.
_PLAIN_CONTEXT = 8192
_SLOW_STEP = 2  # times the quickest step
_NEW_TOKENS = 32  # a request is new until its reply has so many
_SIMILAR_LENGTH = 2  # times that of the shortest new request
_OWN_TIME_SHARE = 0.5
_MAX_SAVED_SECONDS = 5.0


class Chunk(NamedTuple):
    """The tokens of one request that run in a step: a part of its prompt, or its latest token."""

    table: PageTable
    start: int
    end: int
    # A request with the same prompt, that reads it in this step. This one then runs nothing, and gets a copy.
    twin: PageTable | None = None
    copied: Sequence[int] = ()  # the slots from which the tokens just before `start` are copied, ahead of the step

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def gives_token(self) -> bool:
        return self.end == self.table.request.length


class Scheduler:
    def __init__(self, step_tokens: int, masks_prompts: bool = True) -> None:
        self._step_tokens = step_tokens
        self._masks_prompts = masks_prompts
        self._step_is_own = False
        self._quickest_step_seconds = math.inf
        self._shared_step_seconds = 0.0
        self._saved_seconds = _MAX_SAVED_SECONDS

    def next_step(self, tables: list[PageTable], pages: Pages) -> list[Chunk]:
        """Takes the requests in the order of their arrival. Returns at least one chunk, with its pages reserved.

        Each layer stores a step's keys before it attends. So a chunk may read pages that an earlier one of the same
        step fills, and they count as cached at once.
        """
        shortest = _shortest_new(tables)
        are_steps_slow = self._shared_step_seconds > _SLOW_STEP * self._quickest_step_seconds
        leaves_some_out = 0 < len(shortest) < len(tables)
        self._step_is_own = are_steps_slow and leaves_some_out and self._saved_seconds > 0
        chosen = sorted(shortest if self._step_is_own else tables, key=_is_reading_prompt)
        by_priority = list(dict.fromkeys([*chosen, *tables]))

        pages.begin_step()
        chunks: list[Chunk] = []
        spare_tokens = self._step_tokens
        readers: dict[tuple[str, tuple[int, ...]], PageTable] = {}  # by the prompt that each finishes in this step
        for rank, table in enumerate(chosen[:REPLIES_AT_ONCE]):
            pages.reuse(table)
            request = table.request
            prompt = None if request.reply else (request.model, tuple(request.prompt))
            twin = readers.get(prompt) if prompt else None
            token_cost = math.ceil(request.length / _PLAIN_CONTEXT) if self._masks_prompts else 1
            copied = [] if twin else pages.slots_to_copy(table)
            start = table.cached + len(copied)
            end = request.length if twin else min(request.length, start + math.ceil(spare_tokens / token_cost))
            if not _make_room(table, end, by_priority[rank + 1 :], pages):
                break
            chunks.append(Chunk(table, start, end, twin, copied))
            if twin:  # its copy is made after the step, so no other chunk may read that yet
                continue
            pages.note_cached(table, end)
            if prompt:
                readers[prompt] = table
            spare_tokens -= token_cost * chunks[-1].size
            if spare_tokens <= 0:
                break
        return chunks

    def note_step(self, seconds: float) -> None:
        """Without this, the steps never depend on the clock."""
        self._quickest_step_seconds = min(self._quickest_step_seconds, seconds)
        self._saved_seconds = min(self._saved_seconds + _OWN_TIME_SHARE * seconds, _MAX_SAVED_SECONDS)
        if self._step_is_own:
            self._saved_seconds -= seconds
        else:
            self._shared_step_seconds = seconds


def _is_reading_prompt(table: PageTable) -> bool:
    return table.request.length - table.cached > 1


def _shortest_new(tables: list[PageTable]) -> list[PageTable]:
    new = [table for table in tables if len(table.request.reply) < _NEW_TOKENS]
    limit = _SIMILAR_LENGTH * min((table.request.length for table in new), default=0)
    return [table for table in new if table.request.length <= limit]


def _make_room(table: PageTable, tokens: int, later: list[PageTable], pages: Pages) -> bool:
    """Reserves pages, if need be those of the last requests. These compute again whatever they then lose."""
    while not pages.reserve(table, tokens):
        if not later:
            return False
        pages.release(later.pop())
    return True
