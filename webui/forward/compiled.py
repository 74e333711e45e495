"""The model's own blocks under `torch.compile`, for passes with a gradient over a prefix tree.

It fuses norms, rotary positions, activations, residuals and the adapters' sums, whatever the family. Like blocks share
one compilation, and the number of tokens is left open. Of a block that has no flash attention, only the MLP is
compiled: the rest would fall into many pieces, each of which is compiled several times.
"""

from functools import partial
from typing import Any

import torch

from webui.data.tokenize.chat_format import Example
from webui.forward.prefix_tree import flash
from webui.models import spread

# The kernels are tuned for the first sizes that they meet. torch takes two sizes that are equal there for one, so
# these are primes that no model has.
_FIRST_ROWS = 7
_FIRST_TOKENS = 149


def first_rows() -> list[Example]:
    sequences = [[number] * (_FIRST_TOKENS + 1) for number in range(_FIRST_ROWS)]
    return [Example(ids, ids) for ids in sequences]


class CompiledBlocks:
    def __init__(self, model: Any, has_flash_attention: bool, window: int | None) -> None:
        """The work is done in the next pass. `window` is that of the layers which have a sliding one."""
        self._window = window
        self._modules: list[Any] = []
        for block in spread.blocks(model):
            head_size = getattr(getattr(block, "self_attn", None), "head_dim", None)
            if has_flash_attention and head_size and head_size <= flash.MAX_HEAD_SIZE:
                block.forward = partial(self._block_forward, block.forward, _compiled(block.forward))
                self._modules.append(block)
            elif hasattr(block, "mlp"):
                block.mlp.forward = partial(_forward, block.mlp.forward, _compiled(block.mlp.forward))
                self._modules.append(block.mlp)

    def undo(self) -> None:
        for module in self._modules:
            del module.forward

    def _block_forward(self, own: Any, compiled: Any, hidden: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        layout = kwargs.get("tree")
        if layout is None or not torch.is_grad_enabled():
            return own(hidden, *args, **kwargs)
        return _forward(own, compiled, hidden, *args, **kwargs | {"tree": layout.for_flash(self._window)})


def _compiled(function: Any) -> Any:
    return torch.compile(function, dynamic=True, fullgraph=True)


def _forward(own: Any, compiled: Any, hidden: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Keeps from the compiled function whatever would need a compilation of its own."""
    sequences, tokens, _ = hidden.shape
    if not torch.is_grad_enabled() or sequences > 1 or tokens == 1:
        return own(hidden, *args, **kwargs)
    if not hidden.requires_grad:  # as in the first block
        hidden = hidden.detach().requires_grad_()
    return compiled(hidden, *args, **kwargs)
