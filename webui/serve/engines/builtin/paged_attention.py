"""The keys and values of all requests in one pool, and the attention of one step over them."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from webui.forward.transfer import to_device
from webui.serve.engines.builtin.pages import PAGE_TOKENS
from webui.serve.engines.builtin.scheduler import Chunk

_GROWTH_TOKENS = 1024


class Pool:
    """Each layer's keys and values, as (slots, heads, head size). It takes its shapes from what is first stored."""

    def __init__(self) -> None:
        self._layers: list[list[Tensor]] = []
        self._slots = 0

    def make_room(self, page_count: int) -> None:
        if page_count * PAGE_TOKENS <= self._slots:
            return
        self._slots = math.ceil(page_count * PAGE_TOKENS / _GROWTH_TOKENS) * _GROWTH_TOKENS
        for layer in self._layers:
            layer[:] = [pad(stored, (0, 0, 0, 0, 0, self._slots - len(stored))) for stored in layer]

    def store(self, layer: int, slots: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """Stores new tokens' keys and values, and returns all of the layer's."""
        if layer == len(self._layers):
            self._layers.append([new.new_zeros(self._slots, *new.shape[1:]) for new in (key, value)])
        keys, values = self._layers[layer]
        return [keys.index_copy_(0, slots, key), values.index_copy_(0, slots, value)]


def _slots_of(chunk: Chunk) -> Tensor:
    """Returns where in the pool each of the request's tokens is, up to the chunk's end."""
    first_slots = torch.tensor([page.index for page in chunk.request.pages]) * PAGE_TOKENS
    return (first_slots[:, None] + torch.arange(PAGE_TOKENS)).flatten()[: chunk.end]


class _Group:
    """Chunks of one size, whose attention is one call. Their keys are padded to the longest."""

    def __init__(self, chunks: list[Chunk], device: torch.device) -> None:
        self.tokens = sum(chunk.size for chunk in chunks)
        self._chunks = chunks
        self._device = device
        self._key_count = max(chunk.end for chunk in chunks)
        all_slots = [_slots_of(chunk) for chunk in chunks]
        self.new_slots = torch.cat([slots[chunk.start :] for slots, chunk in zip(all_slots, chunks, strict=True)])
        # Each is padded with a token of its own, as a mask does not hide another request's NaN.
        padded = [pad(slots, (0, self._key_count - len(slots)), value=int(slots[0])) for slots in all_slots]
        self._slots = to_device(torch.cat(padded), device)
        self._masks: dict[tuple[int | None, int], Tensor | None] = {}

    def _mask(self, window: int | None, heads_per_key_head: int, dtype: torch.dtype) -> Tensor | None:
        if (window, heads_per_key_head) not in self._masks:
            positions = torch.tensor([range(chunk.start, chunk.end) for chunk in self._chunks])
            distances = positions[:, None, :, None] - torch.arange(self._key_count)
            is_hidden = (distances < 0) | (distances >= (window or self._key_count))
            mask = None
            if is_hidden.any():
                additive = torch.zeros(is_hidden.shape, dtype=dtype).masked_fill_(is_hidden, -torch.inf)
                mask = to_device(additive, self._device).repeat_interleave(heads_per_key_head, 2)
            self._masks[window, heads_per_key_head] = mask
        return self._masks[window, heads_per_key_head]

    def attend(self, query: Tensor, stored: list[Tensor], window: int | None, scale: float | None) -> Tensor:
        """Takes and returns (tokens, heads, head size)."""
        chunk_count = len(self._chunks)
        _, heads, head_size = query.shape
        keys, values = (
            tensor.index_select(0, self._slots).unflatten(0, (chunk_count, -1)).transpose(1, 2) for tensor in stored
        )
        key_heads = keys.shape[1]
        heads_per_key_head = heads // key_heads
        # The query heads of each key head pass for further tokens, so that no kernel needs the keys repeated.
        query = query.view(chunk_count, -1, key_heads, heads_per_key_head, head_size).transpose(1, 2).flatten(2, 3)
        mask = self._mask(window, heads_per_key_head, query.dtype)
        output = scaled_dot_product_attention(query, keys, values, mask, scale=scale)
        return output.unflatten(2, (-1, heads_per_key_head)).transpose(1, 2).reshape(self.tokens, heads, -1)


def group_key(chunk: Chunk) -> tuple[int, int]:
    """Is equal for chunks of one size whose lengths are within a factor of two, so that padding them costs little."""
    return chunk.size, chunk.end.bit_length()


class PagedStep:
    """The layout of one forward pass over these chunks. The layers call it in their order."""

    def __init__(self, chunks: Sequence[Chunk], pool: Pool, device: torch.device) -> None:
        self.states: list[Tensor] = []  # the decoder's output, until its caller takes it
        self._pool = pool
        self._groups = [_Group(list(group), device) for _, group in groupby(chunks, group_key)]
        self._new_slots = to_device(torch.cat([group.new_slots for group in self._groups]), device)
        self._layers_done = 0

    def attend(self, query: Any, key: Any, value: Any, window: int | None, scale: float | None) -> Tensor:
        query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
        stored = self._pool.store(self._layers_done, self._new_slots, key, value)
        self._layers_done += 1
        if len(self._groups) == 1:
            return self._groups[0].attend(query, stored, window, scale)[None]
        queries = query.split([group.tokens for group in self._groups])
        pairs = zip(self._groups, queries, strict=True)
        return torch.cat([group.attend(group_query, stored, window, scale) for group, group_query in pairs])[None]
