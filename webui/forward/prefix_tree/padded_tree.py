"""A prefix tree that is padded to sizes which were fixed beforehand, so that one CUDA graph takes many trees.

The padding is a run of its own. No other token attends to it and no loss depends on it, so it changes no value and no
gradient.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from webui.forward.prefix_tree.flash import FlashTree, Parts, ancestor_count
from webui.forward.prefix_tree.tree import Branch, PrefixTree
from webui.forward.prefix_tree.tree_attention import Unfolded
from webui.models.backend import to_device


class TreeSizes(NamedTuple):
    tokens: int
    near_ancestors: int  # of all runs together
    far_ancestors: int
    runs: int
    longest: int

    @classmethod
    def needed_for(cls, tree: PrefixTree, parts: Parts) -> "TreeSizes":
        """With one token of padding."""
        near, far = map(ancestor_count, parts)
        return cls(len(tree.ids) + 1, near, far, len(tree.runs) + 1, tree.longest)

    def holds(self, other: "TreeSizes") -> bool:
        return all(own >= needed for own, needed in zip(self, other, strict=True))


def _padded(runs: list[Branch], sizes: TreeSizes, spare_ancestors: int) -> list[Branch]:
    end = runs[-1].end if runs else 0
    # Flash attention leaves the gradient of a key unwritten if that is in no sequence. So the padding takes them all.
    padding = Branch(end, sizes.tokens - end, [number % sizes.tokens for number in range(spare_ancestors)])
    empty = Branch(sizes.tokens, 0, [])
    return [*runs, padding, *[empty] * (sizes.runs - len(runs) - 1)]


class PaddedTree:
    """The layout of such a tree. All that differs between two of the same sizes is in `tensors`."""

    def __init__(self, tree: PrefixTree, parts: Parts, sizes: TreeSizes, device: torch.device, unfolds: bool) -> None:
        """`unfolds` is for a model with recurrent layers."""
        zeros = [0] * (sizes.tokens - len(tree.ids))
        near = _padded(parts.near, sizes, sizes.near_ancestors - ancestor_count(parts.near))
        far = _padded(parts.far, sizes, sizes.far_ancestors - ancestor_count(parts.far))
        self.states: list[Tensor] = []
        self.ids = to_device(tree.ids + zeros, device)
        self.positions = to_device(tree.positions + zeros, device)
        self._flash = FlashTree.of(Parts(near, far), device, fixes_sizes=True)
        self.tensors = [self.ids, self.positions, self._flash.indices]
        if unfolds:
            self._unfolded = Unfolded.of(_padded(tree.runs, sizes, 0), sizes.longest, device)
            self.tensors += self._unfolded

    def for_flash(self, window: int | None) -> FlashTree:
        return self._flash

    def attend(self, query: Tensor, key: Tensor, value: Tensor, window: int | None, scale: float | None) -> Tensor:
        return self._flash.attend(query, key, value, window, scale)

    def recurrent_calls(self, layer: int, hidden: Tensor) -> list[dict[str, Any]]:
        return [{"hidden_states": self._unfolded.rows_of(hidden)}]

    def from_recurrent(self, layer: int, outputs: list[Tensor]) -> Tensor:
        return self._unfolded.sequence_of(outputs[0])
