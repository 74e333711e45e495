"""A small micro-batch's forward and backward pass through the decoder, as two CUDA graphs.

A pass launches thousands of kernels, and on few tokens a card computes them faster than Python can launch them. A graph
launches them all at once. It has fixed sizes, so each tree is padded to them, and a larger tree gets a new one.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call

from webui.core.log import log
from webui.forward.prefix_tree.flash import Parts
from webui.forward.prefix_tree.padded_tree import PaddedTree, TreeSizes
from webui.forward.prefix_tree.tree import PrefixTree
from webui.forward.proof import MISFITS, described
from webui.models.backend import backend_of

_HEADROOM = 1.125  # a capture takes as long as several passes, so it leaves room for the next trees
_MULTIPLES = TreeSizes(tokens=64, near_ancestors=64, far_ancestors=64, runs=1, longest=16)
_ANCESTORS_PER_TOKEN = 8  # copies of keys that cost as much as one token does

Decode = Callable[[PaddedTree], Tensor]  # returns the last hidden state of each token


class _Decoder(torch.nn.Module):
    """What `functional_call` needs to run a function with other tensors in place of the model's parameters."""

    def __init__(self, model: Any, decode: Decode) -> None:
        super().__init__()
        self.model = model
        self.forward = decode


class _Captured:
    def __init__(self, model: Any, decode: Decode, sizes: TreeSizes, layout: PaddedTree) -> None:
        self.sizes = sizes
        self.layout = layout
        self.replays = 0
        decoder = _Decoder(model, decode)
        trained = {name: weight for name, weight in decoder.named_parameters() if weight.requires_grad}
        self.weights = list(trained.values())
        # These share the weights' memory. Autograd ties the weights themselves to the stream of their earlier passes.
        aliases: dict[str, Any] = {name: torch.nn.Parameter(weight.detach()) for name, weight in trained.items()}

        def forward() -> Tensor:
            return functional_call(decoder, aliases, (layout,))

        def backward(hidden: Tensor, hidden_gradient: Tensor) -> Tensor:
            gradients = torch.autograd.grad(hidden, list(aliases.values()), hidden_gradient, materialize_grads=True)
            return torch.cat([gradient.flatten() for gradient in gradients])

        def both() -> None:
            hidden = forward()
            backward(hidden, torch.zeros_like(hidden))

        graphs = backend_of(model.device).new_graphs()
        graphs.warm_up(both)
        self.forward, hidden = graphs.capture(forward)
        self.hidden = hidden.detach()
        self.hidden_gradient = torch.zeros_like(self.hidden)
        self.backward, self.gradients = graphs.capture(lambda: backward(hidden, self.hidden_gradient))


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, captured: _Captured, places: Tensor, *weights: Tensor) -> Tensor:
        captured.forward()
        captured.replays += 1
        context.replay = captured, captured.replays, places
        return captured.hidden.index_select(0, places)

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        captured, replay, places = context.replay
        del context.replay  # or a loss that is kept would hold the graphs' memory
        if replay != captured.replays:
            raise RuntimeError("A micro-batch's backward pass must come before the next one's forward pass.")
        captured.hidden_gradient.zero_().index_add_(0, places, output_gradient)
        captured.backward()
        # A copy, as autograd keeps what it is given, and the next replay writes to the same memory.
        parts = captured.gradients.clone().split([weight.numel() for weight in captured.weights])
        return None, None, *(part.view(weight.shape) for part, weight in zip(parts, captured.weights, strict=True))


def _cost(sizes: TreeSizes, unfolds: bool) -> int:
    """Returns about how many tokens that share nothing take as much time and memory."""
    tokens = max(sizes.tokens, sizes.runs * sizes.longest) if unfolds else sizes.tokens
    return tokens + (sizes.near_ancestors + sizes.far_ancestors) // _ANCESTORS_PER_TOKEN


def _with_headroom(sizes: TreeSizes) -> TreeSizes:
    return TreeSizes(*(math.ceil(_HEADROOM * size / step) * step for size, step in zip(sizes, _MULTIPLES, strict=True)))


class TrainingGraph:
    """Holds one pair of graphs at a time, and with them the memory of their activations."""

    def __init__(self, model: Any, decode: Decode, unfolds: bool, window: int | None) -> None:
        """`unfolds` is for a model with recurrent layers. `window` is its shortest sliding window."""
        self.max_tokens = sys.maxsize  # a larger tree gets no graph
        self.patience = 0  # so many small trees in a row run without a graph, in case that large ones follow
        self._model = model
        self._decode = decode
        self._unfolds = unfolds
        self._window = window
        self._small_trees = 0
        self._captured: _Captured | None = None

    def drop(self) -> None:
        """Frees the graphs' memory for other work."""
        self._small_trees = 0
        if self._captured:
            self._captured = None
            backend_of(self._model.device).empty_cache()

    def hidden_states(self, tree: PrefixTree, places: Tensor) -> Tensor | None:
        """Returns the last hidden states at `places`, or None if the tree is to run without a graph."""
        parts = Parts.of(tree, self._window)
        captured = self._captured_for(TreeSizes.needed_for(tree, parts))
        if captured is None:
            return None
        layout = PaddedTree(tree, parts, captured.sizes, self._model.device, self._unfolds)
        for fixed, new in zip(captured.layout.tensors, layout.tensors, strict=True):
            fixed.copy_(new)
        return _Replay.apply(captured, places, *captured.weights)

    def _captured_for(self, needed: TreeSizes) -> _Captured | None:
        if self._captured and self._captured.sizes.holds(needed):
            return self._captured
        sizes = _with_headroom(needed)
        if _cost(sizes, self._unfolds) > self.max_tokens:
            self.drop()
            return None
        self._small_trees += 1
        if self._small_trees <= self.patience:
            return None
        if self._captured:
            for_both = TreeSizes(*map(max, sizes, self._captured.sizes))
            sizes = for_both if _cost(for_both, self._unfolds) <= self.max_tokens else sizes
        self._captured = None  # first, so that the two never hold memory together
        only_padding = PaddedTree(PrefixTree(), Parts([], []), sizes, self._model.device, self._unfolds)
        try:
            self._captured = _Captured(self._model, self._decode, sizes, only_padding)
        except MISFITS as cause:
            log("no_graph", cause=described(cause))
            self.max_tokens = 0
        return self._captured
