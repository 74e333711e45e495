"""Steps in which each request adds one token, as CUDA graphs.

Without them, a card spends most of such a step waiting for Python. A graph has fixed sizes, so a step is padded to
powers of two, with requests that read and write only the cache's spare slot.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from webui.core.log import log
from webui.forward.prefix_tree.flash import Sequences, by_token, causal_sides
from webui.forward.proof import MISFITS, described
from webui.generation.kv_cache import KvCache
from webui.generation.paged_attention import CachedStep, Indices, RecurrentRows, slots_of
from webui.generation.scheduler import Chunk
from webui.models.backend import backend_of, to_device

_MIN_KEYS = 2**11
_MAX_KEYS = 2**16  # with more, copying them out of the cache takes longer than Python does
_MAX_GRAPHS = 64


class _Sizes(NamedTuple):
    requests: int
    keys: int  # of all requests together

    @classmethod
    def needed_for(cls, chunks: Sequence[Chunk]) -> "_Sizes":
        requests = _next_power_of_two(len(chunks))
        keys = sum(chunk.end for chunk in chunks) + requests - len(chunks)
        return cls(requests, max(_MIN_KEYS, _next_power_of_two(keys)))


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _step_tensors(chunks: Sequence[Chunk], sizes: _Sizes, cache: KvCache, device: torch.device) -> list[Tensor]:
    """Returns all that differs between two steps of these sizes."""
    spare_requests = sizes.requests - len(chunks)
    slots = [slots_of(chunk) for chunk in chunks] + [np.array([cache.spare_slot])] * spare_requests
    key_bounds = np.cumsum([0, *map(len, slots)], dtype=np.int32)
    key_slots = np.full(sizes.keys, cache.spare_slot)
    key_slots[: key_bounds[-1]] = np.concatenate(slots)

    by_request = []
    for chunk, own_slots in zip(chunks, slots, strict=False):
        [token] = chunk.table.request.tokens(chunk.start, chunk.end)
        by_request.append((token, chunk.start, int(own_slots[-1]), chunk.table.state or 0))
    by_request += [(0, 0, cache.spare_slot, cache.spare_state)] * spare_requests
    return [to_device(values, device) for values in (list(zip(*by_request, strict=True)), key_slots, key_bounds)]


class DecodeStep(CachedStep):
    """A layout that reads its step from these tensors, whatever they hold when it runs."""

    def __init__(self, tensors: list[Tensor], cache: KvCache) -> None:
        by_request, key_slots, key_bounds = tensors
        self.ids, self.positions, new_slots, states = by_request
        requests = len(self.ids)
        query_bounds = torch.arange(requests + 1, dtype=torch.int32, device=key_slots.device)
        self._sequences = Sequences(key_slots, query_bounds, key_bounds, most_queries=1, most_keys=len(key_slots))
        rows = RecurrentRows(requests, tokens=1, have_state=True, states=Indices(states))
        super().__init__(cache, Indices(new_slots), [rows])

    def attend(self, query: Tensor, key: Tensor, value: Tensor, window: int | None, scale: float | None) -> Tensor:
        keys, values = self._store(key, value)
        output, _ = self._sequences.attend(by_token(query), keys, values, causal_sides(window), scale)
        return output[None]


class _CapturedStep(NamedTuple):
    tensors: list[Tensor]
    replay: Callable[[], None]
    hidden: Tensor


class DecodeGraphs:
    """Those of one cache, whose addresses they hold."""

    def __init__(self, device: torch.device, patience: int) -> None:
        """A capture takes as long as several steps. So a size gets one only after it has run `patience` times."""
        self.has_failed = False
        self._device = device
        self._patience = patience
        self._graphs = backend_of(device).new_graphs()
        self._captured: dict[tuple[str, _Sizes], _CapturedStep] = {}
        self._steps = Counter[tuple[str, _Sizes]]()

    def hidden_states(
        self, chunks: Sequence[Chunk], cache: KvCache, decode: Callable[[DecodeStep], Tensor]
    ) -> Tensor | None:
        """Returns the last hidden state of each chunk, or None if the step is to run without a graph.

        All of them must ask for one model. The result holds only until the next call.
        """
        sizes = _Sizes.needed_for(chunks)
        if sizes.keys > _MAX_KEYS or any(chunk.size > 1 or not chunk.start for chunk in chunks):
            return None
        kind = chunks[0].table.request.model, sizes
        self._steps[kind] += 1
        may_capture = self._steps[kind] > self._patience and len(self._captured) < _MAX_GRAPHS and not self.has_failed
        if kind not in self._captured and may_capture:
            try:
                self._captured[kind] = self._capture(sizes, cache, decode)
            except MISFITS as cause:
                log("no_graph", cause=described(cause))
                self.has_failed = True
        if kind not in self._captured:
            return None
        graph = self._captured[kind]
        for fixed, new in zip(graph.tensors, _step_tensors(chunks, sizes, cache, self._device), strict=True):
            fixed.copy_(new)
        graph.replay()
        return graph.hidden[: len(chunks)]

    def _capture(self, sizes: _Sizes, cache: KvCache, decode: Callable[[DecodeStep], Tensor]) -> _CapturedStep:
        """It runs on nothing but padding, and so leaves the requests' keys and states as they are."""
        tensors = _step_tensors([], sizes, cache, self._device)

        def step() -> Tensor:
            return decode(DecodeStep(tensors, cache))

        self._graphs.warm_up(step)
        return _CapturedStep(tensors, *self._graphs.capture(step))
