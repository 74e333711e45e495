"""Which requests go into the next batch. A short request should not have to keep the pace of the longest ones.

Every step of a batch takes as long as all of its requests together. So when steps have become slow, the shortest new
requests get steps of their own. Those are rationed, so that the others keep at least half of the time.
"""

import math
import time
from collections import deque
from typing import Any

from transformers.generation.continuous_batching import FIFOScheduler, RequestState

_SLOW_STEP = 2  # times the quickest step
_NEW_TOKENS = 32  # a request is new until its reply has so many
_SIMILAR_LENGTH = 2  # times that of the shortest new request
_OWN_TIME_SHARE = 0.5
_MAX_SAVED_SECONDS = 5.0

_Batch = tuple[list[Any] | None, bool, int, int]


def _length(request: RequestState) -> int:
    return len(request.initial_tokens) + len(request.generated_tokens)


class ShortFirstScheduler(FIFOScheduler):
    active_requests: dict[str, RequestState]
    waiting_requests_order: deque[str]

    def reset(self) -> None:
        super().reset()
        self._step_began: float | None = None
        self._step_was_own = False
        self._quickest_step_seconds = math.inf
        self._shared_step_seconds = 0.0
        self._saved_seconds = _MAX_SAVED_SECONDS

    def finish_request(self, request_id: str) -> None:
        super().finish_request(request_id)
        if not self.has_pending_requests():  # the pause until the next request is no step
            self._step_began = None

    def schedule_batch(self, token_budget: int, cache_budget: int) -> _Batch:
        self._time_last_step()
        are_steps_slow = self._shared_step_seconds > _SLOW_STEP * self._quickest_step_seconds
        shortest = self._shortest_new_requests()
        leaves_some_out = 0 < len(shortest) < len(self.active_requests) + len(self.waiting_requests)
        self._step_was_own = are_steps_slow and leaves_some_out and self._saved_seconds > 0
        if self._step_was_own:
            batch = self._schedule_only(shortest, token_budget, cache_budget)
            scheduled = batch[0]
            if scheduled:
                return batch
            self._step_was_own = False  # the KV cache is full, and only the others can free it
        return super().schedule_batch(token_budget, cache_budget)

    def _time_last_step(self) -> None:
        now = time.monotonic()
        if self._step_began is not None:
            seconds = now - self._step_began
            self._quickest_step_seconds = min(self._quickest_step_seconds, seconds)
            self._saved_seconds = min(self._saved_seconds + _OWN_TIME_SHARE * seconds, _MAX_SAVED_SECONDS)
            if self._step_was_own:
                self._saved_seconds -= seconds
            else:
                self._shared_step_seconds = seconds
        self._step_began = now

    def _shortest_new_requests(self) -> set[str]:
        requests = self.active_requests | self.waiting_requests
        lengths = {key: _length(state) for key, state in requests.items() if len(state.generated_tokens) < _NEW_TOKENS}
        limit = _SIMILAR_LENGTH * min(lengths.values(), default=0)
        return {key for key, length in lengths.items() if length <= limit}

    def _schedule_only(self, chosen: set[str], token_budget: int, cache_budget: int) -> _Batch:
        """Schedules a batch as if there were no other requests."""
        all_active = self.active_requests
        all_waiting = self.waiting_requests_order
        self.active_requests = {key: state for key, state in all_active.items() if key in chosen}
        self.waiting_requests_order = deque(key for key in all_waiting if key in chosen)
        try:
            return super().schedule_batch(token_budget, cache_budget)
        finally:
            self.active_requests = all_active | self.active_requests
            self.waiting_requests_order = deque(key for key in all_waiting if key in self.waiting_requests)
