"""Which tokens go into the next step. A short request should not have to keep the pace of the longest ones.

Every step of a batch takes as long as all of its requests together. So when steps have become slow, the shortest new
requests get steps of their own. Those are rationed, so that the others keep at least half of the time.
"""

import math
from typing import NamedTuple

from webui.serve.engines.builtin.pages import Pages, Request

_MAX_STEP_REQUESTS = 64
_SLOW_STEP = 2  # times the quickest step
_NEW_TOKENS = 32  # a request is new until its reply has so many
_SIMILAR_LENGTH = 2  # times that of the shortest new request
_OWN_TIME_SHARE = 0.5
_MAX_SAVED_SECONDS = 5.0


class Chunk(NamedTuple):
    """The tokens of one request that run in a step: a part of its prompt, or its latest token."""

    request: Request
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def gives_token(self) -> bool:
        return self.end == self.request.length


class Scheduler:
    def __init__(self, cache_tokens: int, step_tokens: int) -> None:
        self.cache_tokens = cache_tokens
        self._step_tokens = step_tokens
        self._step_is_own = False
        self._quickest_step_seconds = math.inf
        self._shared_step_seconds = 0.0
        self._saved_seconds = _MAX_SAVED_SECONDS

    def next_step(self, requests: list[Request], pages: Pages) -> list[Chunk]:
        """Takes the requests in the order of their arrival. Returns at least one chunk, with its pages reserved."""
        shortest = _shortest_new(requests)
        are_steps_slow = self._shared_step_seconds > _SLOW_STEP * self._quickest_step_seconds
        leaves_some_out = 0 < len(shortest) < len(requests)
        self._step_is_own = are_steps_slow and leaves_some_out and self._saved_seconds > 0
        chosen = sorted(shortest if self._step_is_own else requests, key=_is_reading_prompt)
        by_priority = [*chosen, *(request for request in requests if request not in chosen)]
        # The cache grows for a request that would take more than half of it.
        max_tokens = max(self.cache_tokens, max(request.length for request in requests) + self.cache_tokens // 2)

        chunks: list[Chunk] = []
        spare_tokens = self._step_tokens
        for rank, request in enumerate(chosen[:_MAX_STEP_REQUESTS]):
            pages.reuse(request)
            end = min(request.length, request.cached + spare_tokens)
            if not _make_room(request, end, by_priority[rank + 1 :], pages, max_tokens):
                break
            chunks.append(Chunk(request, request.cached, end))
            spare_tokens -= chunks[-1].size
            if not spare_tokens:
                break
        return chunks

    def note_step(self, seconds: float) -> None:
        self._quickest_step_seconds = min(self._quickest_step_seconds, seconds)
        self._saved_seconds = min(self._saved_seconds + _OWN_TIME_SHARE * seconds, _MAX_SAVED_SECONDS)
        if self._step_is_own:
            self._saved_seconds -= seconds
        else:
            self._shared_step_seconds = seconds


def _is_reading_prompt(request: Request) -> bool:
    return request.length - request.cached > 1


def _shortest_new(requests: list[Request]) -> list[Request]:
    new = [request for request in requests if len(request.generation.reply) < _NEW_TOKENS]
    limit = _SIMILAR_LENGTH * min((request.length for request in new), default=0)
    return [request for request in new if request.length <= limit]


def _make_room(request: Request, tokens: int, later: list[Request], pages: Pages, max_tokens: int) -> bool:
    """Reserves pages, if need be those of the last requests. These compute again whatever they then lose."""
    while not pages.reserve(request, tokens, max_tokens):
        if not later:
            return False
        pages.release(later.pop())
    return True
