"""The attention of one step over the KV cache, and the states of its recurrent layers.

torch's attention takes no pages, so each call copies its keys out of the cache. Chunks that share most of their pages
form a *block*, which copies those once, and a mask keeps each chunk to its own. Blocks of about one size are padded
into a *group*, which is one call. Flash attention needs no mask, so where it runs it takes the chunks of prompts.
"""

import weakref
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import Cache
from transformers.cache_utils import LinearAttentionLayer

from webui.forward.prefix_tree.flash import Sequences, by_token, causal_sides
from webui.generation.kv_cache import KvCache
from webui.generation.pages import PAGE_TOKENS, pages_for
from webui.generation.scheduler import Chunk
from webui.models.backend import to_device

_MAX_JOINED_QUERIES = 256
_UNSEEN = -1  # the reach into a page that is another request's


class Indices:
    """Values that are sent once to each device that the model has layers on."""

    def __init__(self, values: Any) -> None:
        self._values = values
        self._copies: dict[torch.device, Tensor] = {values.device: values} if isinstance(values, Tensor) else {}

    def on(self, device: torch.device) -> Tensor:
        if device not in self._copies:
            self._copies[device] = to_device(self._values, device)
        return self._copies[device]


def _page_indices(chunk: Chunk) -> list[int]:
    return [page.index for page in chunk.table.pages[: pages_for(chunk.end)]]


def slots_of(chunk: Chunk) -> np.ndarray:
    """Returns where in the cache the request's tokens are, up to the chunk's end."""
    return (np.array(_page_indices(chunk))[:, None] * PAGE_TOKENS + np.arange(PAGE_TOKENS)).reshape(-1)[: chunk.end]


class _Placed(NamedTuple):
    chunk: Chunk
    first_place: int  # of its tokens in the step


class _Block:
    def __init__(self) -> None:
        self.members: list[tuple[Chunk, list[int]]] = []  # each with the indices of its pages
        self.places: list[int] = []  # of its queries in the step
        self.pages: dict[int, None] = {}

    def suits(self, chunk: Chunk, pages: list[int]) -> bool:
        """It takes a chunk that has most of its pages in it, while that at most doubles the keys of that chunk."""
        if pages[0] not in self.pages or len(self.places) + chunk.size > _MAX_JOINED_QUERIES:
            return False
        added = sum(page not in self.pages for page in pages)
        return 2 * added <= len(pages) and len(self.pages) + added <= 2 * len(pages)

    def add(self, chunk: Chunk, pages: list[int], first_place: int) -> None:
        self.members.append((chunk, pages))
        self.places += range(first_place, first_place + chunk.size)
        self.pages |= dict.fromkeys(pages)

    @property
    def size_class(self) -> tuple[int, int]:
        """Is equal for blocks whose sizes are within a factor of two, so that padding them costs little."""
        return len(self.places).bit_length(), len(self.pages).bit_length()

    def fill(self, slots: np.ndarray, reach: np.ndarray) -> None:
        """Writes where its keys are, as (pages, tokens of a page), and how far each query is past each page's start.

        Padding repeats a key or a query that is there. A mask would not hide a NaN in memory that was never written.
        """
        column_of = {page: column for column, page in enumerate(self.pages)}
        slots[: len(self.pages)] = np.array(list(self.pages))[:, None] * PAGE_TOKENS + np.arange(PAGE_TOKENS)
        slots[len(self.pages) :] = slots[0, 0]
        row = 0
        for chunk, pages in self.members:
            columns = [column_of[page] for page in pages]
            page_starts = np.arange(len(pages)) * PAGE_TOKENS
            reach[row : row + chunk.size, columns] = np.arange(chunk.start, chunk.end)[:, None] - page_starts
            if written := chunk.end % PAGE_TOKENS:
                slots[columns[-1], written:] = slots[0, 0]
            row += chunk.size
        reach[row:] = reach[0]


def _blocks(placed: list[_Placed]) -> list[_Block]:
    with_pages = [(_page_indices(chunk), chunk, first_place) for chunk, first_place in placed]
    blocks: list[_Block] = []
    for pages, chunk, first_place in sorted(with_pages, key=lambda item: item[0]):  # shared prefixes then meet
        if not blocks or not blocks[-1].suits(chunk, pages):
            blocks.append(_Block())
        blocks[-1].add(chunk, pages, first_place)
    return blocks


class _Group:
    def __init__(self, blocks: list[_Block]) -> None:
        self._block_count = len(blocks)
        queries = max(len(block.places) for block in blocks)
        pages = max(len(block.pages) for block in blocks)
        slots: np.ndarray = np.empty((len(blocks), pages, PAGE_TOKENS), np.int64)
        reach = np.full((len(blocks), queries, pages), _UNSEEN, np.int32)
        self.places: list[int] = []  # of its queries in the step, where each block's first one also stands for padding
        for number, block in enumerate(blocks):
            block.fill(slots[number], reach[number])
            self.places += block.places + block.places[:1] * (queries - len(block.places))
        # A lone query sees all that is written of its pages, so it needs a mask only for a window.
        self._lone_keys = int(reach[0, 0, 0]) + 1 if reach.shape[:2] == (1, 1) else None
        slots = slots.reshape(-1)[: self._lone_keys]
        self._slots = Indices(slots)
        is_one_piece = (np.diff(slots) == 1).all()  # as for a server's only chat, which then needs no copy
        self._piece = slice(slots[0], slots[-1] + 1) if is_one_piece else None
        self._reach = Indices(reach)
        self._masks: dict[tuple[Any, ...], Tensor] = {}

    def _mask(self, window: int | None, heads_per_key_head: int, query: Tensor) -> Tensor | None:
        if self._lone_keys and self._lone_keys <= (window or self._lone_keys):
            return None
        kind = window, heads_per_key_head, query.device
        if kind not in self._masks:
            reach = self._reach.on(query.device)[..., None]
            offsets = torch.arange(PAGE_TOKENS, dtype=reach.dtype, device=reach.device)
            is_hidden = reach < offsets
            if window:
                is_hidden |= reach >= offsets + window
            additive = query.new_zeros(is_hidden.shape).masked_fill_(is_hidden, -torch.inf)
            additive = additive.flatten(2).repeat_interleave(heads_per_key_head, 1)
            self._masks[kind] = additive[:, None, :, : self._lone_keys]
        return self._masks[kind]

    def _gathered(self, stored: Tensor) -> Tensor:
        """Returns (blocks, heads, keys, head size)."""
        rows = stored[self._piece] if self._piece else stored.index_select(0, self._slots.on(stored.device))
        return rows.view(self._block_count, -1, *rows.shape[1:]).transpose(1, 2)

    def attend(self, query: Tensor, stored: list[Tensor], window: int | None, scale: float | None) -> Tensor:
        """Takes and returns (queries, heads, head size)."""
        query_count, heads, head_size = query.shape
        keys, values = map(self._gathered, stored)
        key_heads = keys.shape[1]
        heads_per_key_head = heads // key_heads
        # The query heads of each key head pass for further tokens, so that no kernel needs the keys repeated.
        query = query.view(self._block_count, -1, key_heads, heads_per_key_head, head_size)
        query = query.transpose(1, 2).flatten(2, 3)
        mask = self._mask(window, heads_per_key_head, query)
        output = scaled_dot_product_attention(query, keys, values, mask, scale=scale)
        return output.unflatten(2, (-1, heads_per_key_head)).transpose(1, 2).reshape(query_count, heads, -1)


def _groups(blocks: list[_Block], gathered_keys: int) -> list[_Group]:
    groups = []
    ordered = sorted(blocks, key=lambda block: (block.size_class, block.places[0]))
    for _, alike in groupby(ordered, lambda block: block.size_class):
        members = list(alike)
        at_once = max(1, gathered_keys // (PAGE_TOKENS * max(len(block.pages) for block in members)))
        groups += [_Group(members[start : start + at_once]) for start in range(0, len(members), at_once)]
    return groups


class _FlashGroup:
    """Chunks that each are a sequence for flash attention, with a copy of all of their keys."""

    def __init__(self, placed: list[_Placed], device: torch.device) -> None:
        self.places = [first_place + offset for chunk, first_place in placed for offset in range(chunk.size)]
        sizes = [chunk.size for chunk, _ in placed]
        ends = [chunk.end for chunk, _ in placed]
        slots = to_device(np.concatenate([slots_of(chunk) for chunk, _ in placed]), device)
        query_bounds, key_bounds = to_device([[0, *accumulate(sizes)], [0, *accumulate(ends)]], device, torch.int32)
        self._sequences = Sequences(slots, query_bounds, key_bounds, max(sizes), max(ends))

    def attend(self, query: Tensor, stored: list[Tensor], window: int | None, scale: float | None) -> Tensor:
        keys, values = stored
        output, _ = self._sequences.attend(query, keys, values, causal_sides(window), scale)
        return output


def _flash_groups(placed: list[_Placed], gathered_keys: int, device: torch.device) -> list[_FlashGroup]:
    at_once = max(1, gathered_keys // max((chunk.end for chunk, _ in placed), default=1))
    return [_FlashGroup(placed[start : start + at_once], device) for start in range(0, len(placed), at_once)]


def pass_order(chunk: Chunk) -> tuple[int, bool]:
    """Sorts a pass's chunks so that those which a recurrent layer takes in one call are neighbours."""
    return chunk.size, chunk.start == 0


class RecurrentRows(NamedTuple):
    """Neighbouring chunks of one size, which a recurrent layer takes in one call."""

    requests: int
    tokens: int  # of each
    have_state: bool  # from an earlier step
    states: Indices


class CachedStep:
    """What any layout of a step does with the KV cache. The layers call it in their order."""

    def __init__(self, cache: KvCache, new_slots: Indices, recurrent_rows: list[RecurrentRows]) -> None:
        self.states: list[Tensor] = []  # the decoder's output, until its caller takes it
        self._cache = cache
        self._new_slots = new_slots
        self._layers: list[tuple[weakref.ref[Tensor], list[Tensor]]] = []  # each one's new keys, and all that it holds
        self._recurrent_rows = recurrent_rows
        self._layer_caches: list[Cache] = []

    def _store(self, key: Tensor, value: Tensor) -> list[Tensor]:
        """Some models hand their later layers an earlier one's keys, which are then not stored again."""
        for earlier_key, stored in self._layers:
            if earlier_key() is key:
                return stored
        new = by_token(key.to(value.dtype)), by_token(value)
        stored = self._cache.store(len(self._layers), self._new_slots.on(key.device), *new)
        self._layers.append((weakref.ref(key), stored))
        return stored

    def recurrent_calls(self, layer: int, hidden: Tensor) -> list[dict[str, Any]]:
        """Each call has a cache of transformers' own, with the states that its requests' last steps left."""
        parts = hidden[0].split([rows.requests * rows.tokens for rows in self._recurrent_rows])
        calls = []
        for rows, part in zip(self._recurrent_rows, parts, strict=True):
            cache_layer = LinearAttentionLayer()
            # It would copy this from the host, and so wait for the device.
            cache_layer.cumulative_length_linear = hidden.new_zeros((), dtype=torch.long)
            cache = Cache(layers=[cache_layer] * (layer + 1))
            if rows.have_state:
                convolution, recurrence = self._cache.states(layer, rows.states.on(hidden.device))
                cache.update_conv_state(convolution, layer)
                cache.update_recurrent_state(recurrence, layer)
            calls.append({"hidden_states": part.unflatten(0, (rows.requests, -1)), "cache": cache})
        self._layer_caches = [call["cache"] for call in calls]
        return calls

    def from_recurrent(self, layer: int, outputs: list[Tensor]) -> Tensor:
        for cache, rows in zip(self._layer_caches, self._recurrent_rows, strict=True):
            states = [cache.get_conv_state(layer), cache.get_recurrent_state(layer)]
            self._cache.store_states(layer, rows.states.on(states[0].device), states)
        return torch.cat([rows.flatten(0, 1) for rows in outputs])[None]


def _recurrent_rows(chunks: Sequence[Chunk]) -> list[RecurrentRows]:
    all_rows = []
    for (tokens, is_first), alike in groupby(chunks, pass_order):
        states = [chunk.table.state for chunk in alike]
        all_rows.append(RecurrentRows(len(states), tokens, not is_first, Indices(states)))
    return all_rows


class PagedStep(CachedStep):
    """The layout of one forward pass over these chunks."""

    def __init__(
        self, chunks: Sequence[Chunk], cache: KvCache, gathered_keys: int, flash_device: torch.device | None
    ) -> None:
        """`flash_device` is the model's, if flash attention is to be used."""
        new_slots = [slot for chunk in chunks for slot in chunk.table.slots(chunk.start, chunk.end)]
        super().__init__(cache, Indices(new_slots), _recurrent_rows(chunks))

        placed = list(map(_Placed, chunks, [0, *accumulate(chunk.size for chunk in chunks)]))
        masked = [each for each in placed if each.chunk.size == 1] if flash_device else placed
        self._groups: list[_Group | _FlashGroup] = [*_groups(_blocks(masked), gathered_keys)]
        if flash_device:
            self._groups += _flash_groups([each for each in placed if each.chunk.size > 1], gathered_keys, flash_device)
        places = [place for group in self._groups for place in group.places]
        self._is_in_order = places == list(range(len(new_slots)))
        self._to_groups = Indices(places)
        self._from_groups = Indices(np.unique(places, return_index=True)[1])

    def attend(self, query: Tensor, key: Tensor, value: Tensor, window: int | None, scale: float | None) -> Tensor:
        stored = self._store(key, value)
        query = by_token(query)
        if not self._is_in_order:
            query = query.index_select(0, self._to_groups.on(query.device))
        if len(self._groups) == 1:
            output = self._groups[0].attend(query, stored, window, scale)
        else:
            pairs = zip(self._groups, query.split([len(group.places) for group in self._groups]), strict=True)
            output = torch.cat([group.attend(queries, stored, window, scale) for group, queries in pairs])
        if not self._is_in_order:
            output = output.index_select(0, self._from_groups.on(query.device))
        return output[None]
