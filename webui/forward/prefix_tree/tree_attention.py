"""Attention over a prefix tree, at a cost that grows with each row's own length and not with the whole sequence.

Where flash attention can't run (`flash.py`), the tree is cut into blocks. The runs of a block attend to their shared
prefix together, in one call with a small mask.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import torch
from torch.nn.functional import scaled_dot_product_attention

from webui.forward.prefix_tree.flash import FlashTree, Parts, ancestor_count
from webui.forward.prefix_tree.tree import Branch, PrefixTree
from webui.models.backend import backend_of, to_device

# Each block costs a call, and every pair of its queries and keys, masked or not. So short runs are joined up to the
# device's size of block, and runs of at least twice that size are cut into pieces.
_PIECES_OF_A_RUN = 3
_UNCUT_TOKENS = 1536  # from this length on, the kernel itself skips what a run does not attend to
# Each block takes a copy of its ancestors. Where they are many, a larger block adds little to that cost.
_ANCESTORS_PER_BLOCK_TOKEN = 4
_NOTABLE_ANCESTORS_PER_TOKEN = 0.5


class Attending(Protocol):
    """What computes the attention of a pass, in place of the model's own mask and KV cache."""

    states: list[torch.Tensor]

    def recurrent_calls(self, layer: int, hidden: torch.Tensor) -> list[dict[str, Any]]:
        """Returns the arguments of each call in which a recurrent layer takes this pass's tokens as rows."""

    def from_recurrent(self, layer: int, outputs: list[torch.Tensor]) -> torch.Tensor:
        """Returns what those calls gave as one sequence again."""


@dataclass
class _QueryBlock:
    keys: list[int]  # places in the sequence; the last of them are also the queries
    sees: torch.Tensor  # whether each query attends to each key

    @property
    def query_count(self) -> int:
        return len(self.sees)


class Unfolded(NamedTuple):
    """The tree as a padded batch, with a row for each run and its ancestors."""

    places: torch.Tensor  # of each row's tokens
    own_cells: torch.Tensor  # for each place, where it is among the tokens of all rows

    @classmethod
    def of(cls, runs: list[Branch], width: int, device: torch.device) -> "Unfolded":
        """A run that is wider than `width` is cut, which only padding may be."""
        rows = [run.path[:width] for run in runs]
        # Any token will do as a row's padding. Many copies of one would queue up to add their gradients to it.
        padded_rows = [row + list(range(len(row), width)) for row in rows]
        own_cells = [
            number * width + min(len(run.ancestors) + offset, width - 1)
            for number, run in enumerate(runs)
            for offset in range(run.length)
        ]
        return cls(to_device(padded_rows, device), to_device(own_cells, device))

    def rows_of(self, hidden: torch.Tensor) -> torch.Tensor:
        return hidden[0].index_select(0, self.places.to(hidden.device).flatten()).unflatten(0, self.places.shape)

    def sequence_of(self, rows: torch.Tensor) -> torch.Tensor:
        return rows.flatten(0, 1).index_select(0, self.own_cells.to(rows.device))[None]


def _pieces(run: Branch, block_tokens: int) -> list[Branch]:
    is_worth_cutting = 2 * block_tokens <= run.length < _UNCUT_TOKENS
    size = math.ceil(run.length / _PIECES_OF_A_RUN) if is_worth_cutting else run.length
    pieces = []
    for start in range(run.start, run.end, size):
        ancestors = [*run.ancestors, *range(run.start, start)]
        pieces.append(Branch(start, min(size, run.end - start), ancestors))
    return pieces


def _can_join(group: list[Branch], run: Branch, block_tokens: int) -> bool:
    first = group[0]
    limit = max(block_tokens, len(first.ancestors) // _ANCESTORS_PER_BLOCK_TOKEN)
    return run.end - first.start <= limit


def _grouped(runs: list[Branch], block_tokens: int) -> list[list[Branch]]:
    """Returns the consecutive runs, or pieces of runs, that make up each block."""
    groups: list[list[Branch]] = []
    for run in runs:
        for piece in _pieces(run, block_tokens):
            if groups and _can_join(groups[-1], piece, block_tokens):
                groups[-1].append(piece)
            else:
                groups.append([piece])
    return groups


def _block_of(runs: list[Branch]) -> _QueryBlock:
    start = runs[0].start
    end = runs[-1].end
    # In depth-first order, an ancestor before the block is an ancestor of its first token too.
    outside = runs[0].ancestors
    keys = [*outside, *range(start, end)]

    def column_of(place: int) -> int:
        return len(outside) + place - start

    sees = torch.zeros(end - start, len(keys), dtype=torch.bool)
    for run in runs:
        rows = slice(run.start - start, run.end - start)
        ancestor_columns = [depth if place < start else column_of(place) for depth, place in enumerate(run.ancestors)]
        sees[rows, ancestor_columns] = True
        sees[rows, column_of(run.start) : column_of(run.end)] = torch.ones(run.length, run.length).tril().bool()
    return _QueryBlock(keys, sees)


def _attend_by_matmul(query: Any, key: Any, value: Any, mask: Any, scale: float | None) -> torch.Tensor:
    """Is three times as fast as SDPA on a CPU with bfloat16 in hardware. It keeps every score, so it suits few keys."""
    _, heads, query_count, head_size = query.shape
    key_heads = key.shape[1]
    if mask is None:
        mask = query.new_full((query_count, query_count), -torch.inf).triu_(1)
    # The query heads of each key head go one below the other, which saves repeating the keys.
    scaled = (query * (scale or head_size**-0.5)).reshape(key_heads, -1, head_size)
    scores = torch.bmm(scaled, key[0].mT).add_(mask.repeat(heads // key_heads, 1))
    return torch.bmm(scores.softmax(-1), value[0]).view(1, heads, query_count, -1)


class TreeLayout:
    """A tree on a device, in the form that each kernel wants. It is made once for all layers."""

    def __init__(self, tree: PrefixTree, device: torch.device) -> None:
        self._tree = tree
        self._device = device
        self._masks: dict[tuple[int | None, torch.dtype], list[torch.Tensor | None]] = {}  # by window and dtype
        self._flash: dict[int | None, FlashTree] = {}  # by window
        self.windows_seen: set[int | None] = set()  # the sliding windows that layers asked for; None is full attention
        self.states: list[torch.Tensor] = []  # the decoder's output, until its caller takes it

    @cached_property
    def copies_many_keys(self) -> bool:
        return ancestor_count(self._tree.runs) > _NOTABLE_ANCESTORS_PER_TOKEN * len(self._tree.ids)

    @cached_property
    def _unfolded(self) -> Unfolded:
        return Unfolded.of(self._tree.runs, self._tree.longest, self._device)

    def recurrent_calls(self, layer: int, hidden: torch.Tensor) -> list[dict[str, Any]]:
        return [{"hidden_states": self._unfolded.rows_of(hidden)}]

    def from_recurrent(self, layer: int, outputs: list[torch.Tensor]) -> torch.Tensor:
        return self._unfolded.sequence_of(outputs[0])

    @cached_property
    def _blocks(self) -> list[_QueryBlock]:
        block_tokens = backend_of(self._device).profile.attention_block_tokens
        return [_block_of(runs) for runs in _grouped(self._tree.runs, block_tokens)]

    @cached_property
    def _block_keys(self) -> torch.Tensor:
        return to_device([place for block in self._blocks for place in block.keys], self._device)

    def _mask(self, block: _QueryBlock, window: int | None, dtype: torch.dtype) -> torch.Tensor | None:
        """Returns the block's additive mask, or None where it is plainly causal, which has a faster kernel."""
        sees = block.sees
        if window:
            key_positions = torch.tensor([self._tree.positions[place] for place in block.keys])
            query_positions = key_positions[-block.query_count :, None]
            sees = sees & (query_positions - key_positions < window)
        is_square = sees.shape[0] == sees.shape[1]
        if is_square and sees.equal(torch.ones_like(sees).tril()):
            return None
        return to_device(torch.zeros(sees.shape, dtype=dtype).masked_fill(~sees, -torch.inf), self._device)

    def _block_masks(self, window: int | None, dtype: torch.dtype) -> list[torch.Tensor | None]:
        if (window, dtype) not in self._masks:
            self._masks[window, dtype] = [self._mask(block, window, dtype) for block in self._blocks]
        return self._masks[window, dtype]

    def attend_in_blocks(
        self, query: Any, key: Any, value: Any, window: int | None, scale: Any, dropout: float
    ) -> torch.Tensor:
        masks = self._block_masks(window, query.dtype)
        is_grouped = query.shape[1] != key.shape[1]
        is_rounded_training = query.dtype == torch.bfloat16 and torch.is_grad_enabled()
        by_matmul = is_rounded_training and not dropout and backend_of(query.device).has_faster_bfloat16
        # One gather and one split for all blocks: a slice for each would cost the whole sequence in the backward pass.
        key_counts = [len(block.keys) for block in self._blocks]
        queries = query.split([block.query_count for block in self._blocks], 2)
        block_keys = self._block_keys.to(key.device)
        keys = key.index_select(2, block_keys).split(key_counts, 2)
        values = value.index_select(2, block_keys).split(key_counts, 2)
        outputs = []
        for block_query, block_key, block_value, mask in zip(queries, keys, values, masks, strict=True):
            if by_matmul and block_key.shape[2] <= _UNCUT_TOKENS:
                output = _attend_by_matmul(block_query, block_key, block_value, mask, scale)
            else:
                output = scaled_dot_product_attention(
                    block_query,
                    block_key,
                    block_value,
                    attn_mask=None if mask is None else mask.to(query.device),
                    dropout_p=dropout,
                    is_causal=mask is None,
                    scale=scale,
                    enable_gqa=is_grouped,
                )
            outputs.append(output)
        return torch.cat([output.transpose(1, 2) for output in outputs], 1)

    def for_flash(self, window: int | None) -> FlashTree:
        if window not in self._flash:
            self._flash[window] = FlashTree.of(Parts.of(self._tree, window), self._device)
        return self._flash[window]
