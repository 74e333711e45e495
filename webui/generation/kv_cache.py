"""The memory of all requests: each layer's keys and values, or its recurrent states. `pages.py` says whose is where."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import torch
from torch import Tensor

from webui.generation.pages import Capacity
from webui.models.backend import to_device

ByDevice = Counter[torch.device]


class KvCache:
    """It takes its shapes from what is first stored, and then its whole size at once.

    Growing would leave holes in a card's memory, and a CPU gives none of it until it is written.
    """

    def __init__(self, capacity: Capacity) -> None:
        # One more of each, for a CUDA graph's padding to write to.
        self.spare_slot = capacity.tokens
        self.spare_state = capacity.states
        self._keys_and_values: dict[int, list[Tensor]] = {}  # by layer, each as (slots, heads, head size)
        self._states: dict[int, list[Tensor]] = {}  # by layer: the convolution's, and the recurrence's

    def store(self, layer: int, slots: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """Stores new tokens' keys and values, and returns all of the layer's."""
        return _store(self._keys_and_values, layer, self.spare_slot + 1, slots, (key, value))

    def store_states(self, layer: int, indices: Tensor, states: Sequence[Tensor]) -> None:
        _store(self._states, layer, self.spare_state + 1, indices, states)

    def states(self, layer: int, indices: Tensor) -> list[Tensor]:
        return [stored.index_select(0, indices) for stored in self._states[layer]]

    def copy_tokens(self, sources: list[int], targets: list[int]) -> None:
        _copy(self._keys_and_values.values(), sources, targets)

    def copy_states(self, sources: list[int], targets: list[int]) -> None:
        _copy(self._states.values(), sources, targets)

    def token_bytes(self, dtype: torch.dtype) -> ByDevice:
        """Returns what each token takes in this dtype, which may be wider than the one that autocast gave."""
        return _bytes_of_one(self._keys_and_values.values(), dtype)

    def state_bytes(self, dtype: torch.dtype) -> ByDevice:
        return _bytes_of_one(self._states.values(), dtype)


def _store(
    layers: dict[int, list[Tensor]], layer: int, size: int, indices: Tensor, parts: Sequence[Tensor]
) -> list[Tensor]:
    if layer not in layers:
        layers[layer] = [part.new_empty(size, *part.shape[1:]) for part in parts]
    return [stored.index_copy_(0, indices, part) for stored, part in zip(layers[layer], parts, strict=True)]


def _copy(layers: Iterable[list[Tensor]], sources: list[int], targets: list[int]) -> None:
    indices = cache(lambda device: to_device([sources, targets], device))
    for tensors in layers:
        for tensor in tensors:
            source_indices, target_indices = indices(tensor.device)
            tensor.index_copy_(0, target_indices, tensor.index_select(0, source_indices))


def _bytes_of_one(layers: Iterable[list[Tensor]], dtype: torch.dtype) -> ByDevice:
    total = ByDevice()
    for tensors in layers:
        for tensor in tensors:
            total[tensor.device] += tensor[0].numel() * max(tensor.itemsize, dtype.itemsize)
    return total
