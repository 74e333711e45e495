"""Activation checkpointing, chosen anew for each pass: by block, with tiled MLPs and offloaded inputs for long rows.

transformers' own is set once for a whole training, and knows neither tiles nor the fused decoder.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import save_on_cpu
from torch.utils.checkpoint import checkpoint

from webui.forward.micro_batching import Recomputation

_MLP_NAMES = ("mlp", "shared_mlp", "feed_forward", "block_sparse_moe")


def run_block(block: Callable[[Tensor], Any], hidden: Tensor, index: int, recomputation: Recomputation) -> Any:
    if index >= recomputation.layers or not torch.is_grad_enabled():
        return block(hidden)
    # The copies are not pinned, which would round each up to a power of two. So long a row computes far longer.
    with save_on_cpu() if index < recomputation.offloaded else nullcontext():
        return checkpoint(block, hidden, use_reentrant=False)


def in_tiles(mlp: Callable[[Tensor], Any], tile_tokens: int | None, hidden: Tensor) -> Any:
    """Returns `mlp(hidden)`, and holds the inner activations of only one tile at a time."""
    tokens = hidden.shape[:-1].numel()
    if not tile_tokens or tokens <= tile_tokens:
        return mlp(hidden)
    run = partial(checkpoint, mlp, use_reentrant=False) if torch.is_grad_enabled() else mlp
    results = [run(tile) for tile in hidden.split(max(1, tile_tokens * hidden.shape[-2] // tokens), -2)]
    if isinstance(results[0], tuple):  # a mixture's, with its router's scores, which no loss here reads
        return torch.cat([output for output, _ in results], -2), None
    return torch.cat(results, -2)


@contextmanager
def in_own_blocks(blocks: Sequence[Any], recomputation: Recomputation) -> Iterator[None]:
    """Within it, a forward pass through the model's own blocks recomputes so. The backward pass may come later."""
    with ExitStack() as stack:
        for index, block in enumerate(blocks[: recomputation.layers]):
            forward = block.forward
            if recomputation.tile_tokens:
                forward = partial(_with_tiled_mlps, block, forward, recomputation.tile_tokens)
            stack.enter_context(_forward_replaced(block, partial(_run_own_block, forward, index, recomputation)))
        yield


def _run_own_block(
    forward: Any, index: int, recomputation: Recomputation, hidden: Tensor, /, *args: Any, **kwargs: Any
) -> Any:
    return run_block(lambda inputs: forward(inputs, *args, **kwargs), hidden, index, recomputation)


def _with_tiled_mlps(block: Any, forward: Any, tile_tokens: int, /, *args: Any, **kwargs: Any) -> Any:
    with ExitStack() as stack:
        for name, mlp in block.named_children():
            if name in _MLP_NAMES:
                stack.enter_context(_forward_replaced(mlp, partial(in_tiles, _eager(mlp.forward), tile_tokens)))
        return _eager(forward)(*args, **kwargs)


def _eager(forward: Any) -> Any:
    """A compiled block would be compiled anew for each number of tiles."""
    return torch.compiler.set_stance("force_eager")(forward)


@contextmanager
def _forward_replaced(module: Any, forward: Any) -> Iterator[None]:
    """The module's hooks, such as FSDP's, stay outside it, and so do not run a second time."""
    earlier = vars(module).get("forward")
    module.forward = forward
    try:
        yield
    finally:
        if earlier:
            module.forward = earlier
        else:
            del module.forward
