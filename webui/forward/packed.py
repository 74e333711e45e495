"""A prefix tree as index tensors, for the kernels that take sequences of varying length or padded rows.

A `PaddedTree` has sizes that are fixed beforehand, so that one CUDA graph or one compiled block takes any tree.
"""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn

from webui.forward.tree import Branch, PrefixTree
from webui.models.backend import to_device

FLASH_MAX_HEAD_SIZE = 256
# torch 2.11, which the GPU kit accepts, takes grouped heads without being asked.
_GROUPED_HEADS: dict[str, Any] = {"enable_gqa": True} if torch.__version__ >= "2.12" else {}


@dataclass(frozen=True)
class PackedRuns:
    """Sequences as flash attention takes them: end to end, with their cumulative lengths."""

    key_places: Tensor
    query_bounds: Tensor
    key_bounds: Tensor
    most_queries: int  # of one sequence. Any upper bound will do.
    most_keys: int

    @classmethod
    def of(cls, runs: list[Branch], device: torch.device) -> "PackedRuns":
        """Each run is a sequence of its own, with a copy of its ancestors."""
        query_counts = [run.length for run in runs]
        key_counts = [len(run.ancestors) + run.length for run in runs]
        return cls(
            key_places=to_device([place for run in runs for place in run.path], device),
            query_bounds=to_device([0, *accumulate(query_counts)], device, torch.int32),
            key_bounds=to_device([0, *accumulate(key_counts)], device, torch.int32),
            most_queries=max(query_counts),
            most_keys=max(key_counts),
        )

    @property
    def tensors(self) -> list[Tensor]:
        return [self.key_places, self.query_bounds, self.key_bounds]

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, window: int | None, scale: float | None) -> Tensor:
        """All are (tokens, heads, head size). With more keys than queries, the causal mask aligns to the end."""
        key_places = self.key_places.to(keys.device)
        tokens_back = window - 1 if window else -1  # -1 is no limit
        output: Any = varlen_attn(
            query,
            keys.index_select(0, key_places),
            values.index_select(0, key_places),
            self.query_bounds.to(keys.device),
            self.key_bounds.to(keys.device),
            self.most_queries,
            self.most_keys,
            scale=scale,
            window_size=(tokens_back, 0),
            **_GROUPED_HEADS,
        )
        return output


def by_token(states: Tensor) -> Tensor:
    """From a model's (1, heads, tokens, head size) to (tokens, heads, head size)."""
    return states[0].transpose(0, 1)


@dataclass(frozen=True)
class Unfolded:
    """The tree as a padded batch, with a row for each run and its ancestors."""

    places: Tensor  # of each row's tokens
    own_rows: Tensor  # for each place, the row of its run
    positions: Tensor

    @classmethod
    def of(cls, tree: PrefixTree, width: int, device: torch.device) -> "Unfolded":
        rows = [run.path[:width] for run in tree.runs]
        return cls(
            places=to_device([row + [0] * (width - len(row)) for row in rows], device),
            own_rows=to_device([number for number, run in enumerate(tree.runs) for _ in range(run.length)], device),
            positions=to_device(tree.positions, device),
        )

    @property
    def tensors(self) -> list[Tensor]:
        return [self.places, self.own_rows, self.positions]

    def rows_of(self, hidden: Tensor) -> Tensor:
        return hidden[0, self.places.to(hidden.device)]

    def sequence_of(self, rows: Tensor) -> Tensor:
        return rows[self.own_rows.to(rows.device), self.positions.to(rows.device)][None]


class TreeSizes(NamedTuple):
    tokens: int
    ancestors: int  # of all runs together
    runs: int
    longest: int  # the longest path

    @classmethod
    def needed_for(cls, tree: PrefixTree) -> "TreeSizes":
        """The padding is a run of its own, with at least one token."""
        ancestors = sum(len(run.ancestors) for run in tree.runs)
        return cls(len(tree.ids) + 1, ancestors, len(tree.runs) + 1, max(tree.positions, default=0) + 1)

    def holds(self, other: "TreeSizes") -> bool:
        return all(own >= needed for own, needed in zip(self, other, strict=True))


def _padded(tree: PrefixTree, sizes: TreeSizes) -> PrefixTree:
    """No other token attends to the padding, and no loss depends on it. So it changes no value and no gradient."""
    spare_tokens = sizes.tokens - len(tree.ids)
    spare_ancestors = sizes.ancestors - TreeSizes.needed_for(tree).ancestors
    # Flash attention leaves the gradient of a key unwritten if that is in no sequence. So the padding takes them all.
    padding = Branch(len(tree.ids), spare_tokens, [number % sizes.tokens for number in range(spare_ancestors)])
    empty_runs = [Branch(sizes.tokens, 0, [])] * (sizes.runs - len(tree.runs) - 1)
    zeros = [0] * spare_tokens
    return PrefixTree(tree.ids + zeros, tree.positions + zeros, [*tree.runs, padding, *empty_runs])


class PaddedTree:
    """The layout of a tree that is padded to these sizes. Its Python values depend on the sizes alone."""

    def __init__(self, tree: PrefixTree, sizes: TreeSizes, device: torch.device, unfolds: bool) -> None:
        """`unfolds` is for a model with recurrent layers."""
        tree = _padded(tree, sizes)
        self.states: list[Tensor] = []
        self.ids = to_device(tree.ids, device)
        self.positions = to_device(tree.positions, device)
        runs = PackedRuns.of(tree.runs, device)
        self._runs = replace(runs, most_queries=sizes.tokens, most_keys=sizes.tokens + sizes.ancestors)
        self.tensors = [self.ids, self.positions, *runs.tensors]
        if unfolds:
            self._unfolded = Unfolded.of(tree, sizes.longest, device)
            self.tensors += self._unfolded.tensors

    def attend(self, query: Tensor, key: Tensor, value: Tensor, window: int | None, scale: float | None) -> Tensor:
        return self._runs.attend(by_token(query), by_token(key.to(value.dtype)), by_token(value), window, scale)[None]

    def recurrent_calls(self, layer: int, hidden: Tensor) -> list[dict[str, Any]]:
        return [{"hidden_states": self._unfolded.rows_of(hidden)}]

    def from_recurrent(self, layer: int, outputs: list[Tensor]) -> Tensor:
        return self._unfolded.sequence_of(outputs[0])
