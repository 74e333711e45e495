"""Attention over a prefix tree, at a cost that grows with each row's own length and not with the whole sequence."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention

from webui.forward.tree import Run, Tree

# Each block costs a call, and its whole square. So short runs are joined up to this size, and longer ones cut in three.
_BLOCK_TOKENS = {"cuda": 192, "other": 64}
_WHOLE_TOKENS = 1536  # from here on, the kernel skips what a run does not see


@dataclass
class _Block:
    keys: list[int]  # places in the sequence; the last of them are the queries
    sees: torch.Tensor  # by query and key


def _pieces(run: Run, block: int) -> list[Run]:
    size, end = -(-run.length // 3) if 2 * block <= run.length < _WHOLE_TOKENS else run.length, run.start + run.length
    return [Run(at, min(size, end - at), [*run.ancestors, *range(run.start, at)]) for at in range(run.start, end, size)]


class Layout:
    """A tree on a device, in the form that each kernel wants. Made once for all layers."""

    def __init__(self, tree: Tree, device: torch.device) -> None:
        self._tree, self._device = tree, device
        self._masks: dict[tuple[int | None, torch.dtype], list[torch.Tensor | None]] = {}
        self.windows_seen: set[int | None] = set()
        self.states: list[torch.Tensor] = []  # the decoder's output, until its caller takes it

    def _tensor(self, values: list[int], dtype: torch.dtype = torch.long) -> torch.Tensor:
        return torch.tensor(values, dtype=dtype, device=self._device)

    @cached_property
    def _blocks(self) -> list[_Block]:
        groups: list[list[Run]] = []
        size = _BLOCK_TOKENS["cuda" if self._device.type == "cuda" else "other"]
        for run in (piece for each in self._tree.runs for piece in _pieces(each, size)):
            # After many ancestors, of which each block takes a copy, a larger square is a small part of the cost.
            if groups and run.start + run.length - groups[-1][0].start <= max(size, len(groups[-1][0].ancestors) // 4):
                groups[-1].append(run)
            else:
                groups.append([run])
        blocks = []
        for runs in groups:
            # In depth-first order, an ancestor before the block is an ancestor of its first token too.
            first, before = runs[0].start, len(runs[0].ancestors)
            count = runs[-1].start + runs[-1].length - first
            sees = torch.zeros(count, before + count, dtype=torch.bool)
            for run in runs:
                rows = slice(run.start - first, run.start - first + run.length)
                seen = [depth if place < first else before + place - first for depth, place in enumerate(run.ancestors)]
                sees[rows, seen] = True
                sees[rows, before + rows.start : before + rows.stop] = torch.ones(run.length, run.length).tril().bool()
            blocks.append(_Block([*runs[0].ancestors, *range(first, first + count)], sees))
        return blocks

    @cached_property
    def _block_keys(self) -> torch.Tensor:
        return self._tensor([place for block in self._blocks for place in block.keys])

    def _mask(self, block: _Block, window: int | None, dtype: torch.dtype) -> torch.Tensor | None:
        """None where it is plainly causal, which has a faster kernel."""
        positions, sees = torch.tensor([self._tree.positions[place] for place in block.keys]), block.sees
        if window:
            sees = sees & (positions[-len(sees) :, None] - positions < window)
        if sees.shape[0] == sees.shape[1] and sees.equal(torch.ones_like(sees).tril()):
            return None
        return torch.zeros(sees.shape, dtype=dtype).masked_fill(~sees, -torch.inf).to(self._device)

    def in_blocks(
        self, query: Any, key: Any, value: Any, window: int | None, scale: Any, dropout: float
    ) -> torch.Tensor:
        if (window, query.dtype) not in self._masks:
            self._masks[window, query.dtype] = [self._mask(block, window, query.dtype) for block in self._blocks]
        is_grouped = query.shape[1] != key.shape[1]
        # One gather and one split for all blocks: a slice for each would cost the whole sequence in the backward pass.
        sizes = [len(block.keys) for block in self._blocks]
        queries = query.split([len(block.sees) for block in self._blocks], 2)
        keys, values = (each.index_select(2, self._block_keys).split(sizes, 2) for each in (key, value))
        outputs = [
            scaled_dot_product_attention(q, k, v, mask, dropout, mask is None, scale=scale, enable_gqa=is_grouped)
            for q, k, v, mask in zip(queries, keys, values, self._masks[window, query.dtype], strict=True)
        ]
        return torch.cat([each.transpose(1, 2) for each in outputs], 1)

    @cached_property
    def _varlen(self) -> tuple[torch.Tensor, tuple[torch.Tensor, torch.Tensor, int, int]]:
        runs = self._tree.runs
        keys = [place for run in runs for place in (*run.ancestors, *range(run.start, run.start + run.length))]
        own, seen = [run.length for run in runs], [len(run.ancestors) + run.length for run in runs]
        bounds = [self._tensor([0, *accumulate(each)], torch.int32) for each in (own, seen)]
        return self._tensor(keys), (bounds[0], bounds[1], max(own), max(seen))

    def by_flash(self, query: Any, key: Any, value: Any, window: int | None, scale: Any) -> torch.Tensor:
        """Each run is a sequence of its own. With more keys than queries, the causal mask is aligned to the end."""
        places, sizes = self._varlen
        key, value = (each[0].transpose(0, 1).index_select(0, places) for each in (key, value))
        if (groups := query.shape[1] // key.shape[1]) > 1:
            key, value = (each.repeat_interleave(groups, 1) for each in (key, value))
        reach = (window - 1 if window else -1, 0)
        output: Any = varlen_attn(query[0].transpose(0, 1), key, value, *sizes, scale=scale, window_size=reach)
        return output[None]
