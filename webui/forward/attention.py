"""Tuneproof's attention, registered with transformers like any other: SDPA, which also takes a prefix tree.

It also keeps grouped-query attention off torch's quadratic kernel. On a GPU only flash attention takes fewer key heads
than query heads, so wherever that can't run, each key head is repeated, and the memory-efficient kernel runs instead.
"""

from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface, AttentionMaskInterface

from webui.forward.prefix_tree import flash
from webui.forward.prefix_tree.tree_attention import TreeLayout
from webui.models.backend import backend_of

NAME = "prefix_tree"
LIKE_SDPA = ("sdpa", NAME)


def implementation_of(model: Any) -> str:
    """Returns the name of the attention that the model's text decoder uses."""
    return model.config.get_text_config()._attn_implementation  # transformers has a public setter, but no getter


def _lacks_grouped_kernel(device: torch.device, dtype: torch.dtype) -> bool:
    """Returns whether a GPU has no fast kernel for grouped-query attention, as a T4 or a V100, or any in float32."""
    backend = backend_of(device)
    return not backend.masks_grouped_heads and not backend.has_flash_attention(dtype)


def use_where_needed(model: Any) -> None:
    """Switches the model to this attention if plain SDPA could fall back to the quadratic kernel."""
    if implementation_of(model) == "sdpa" and _lacks_grouped_kernel(model.device, model.dtype):
        model.set_attn_implementation(NAME)


def _with_heads_repeated(states: torch.Tensor, heads: int) -> torch.Tensor:
    if states.shape[1] == heads:
        return states
    return states.repeat_interleave(heads // states.shape[1], 1)


def _attend_without_tree(module: Any, query: Any, key: Any, value: Any, mask: Any, **settings: Any) -> Any:
    heads = query.shape[1]
    is_grouped = heads != key.shape[1]
    # transformers repeats the key heads itself where there is a mask, or where a head is too large for flash.
    if mask is not None or not is_grouped or not _lacks_grouped_kernel(query.device, query.dtype):
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **settings)

    is_causal = settings.get("is_causal")
    if is_causal is None:
        is_causal = getattr(module, "is_causal", True)
    has_several_queries = query.shape[2] > 1  # a single one, as in decoding, sees the whole KV cache
    key = _with_heads_repeated(key, heads)
    value = _with_heads_repeated(value, heads)
    output = scaled_dot_product_attention(
        query,
        key,
        value,
        dropout_p=settings.get("dropout", 0.0),
        is_causal=has_several_queries and is_causal,
        scale=settings.get("scaling"),
    )
    return output.transpose(1, 2).contiguous(), None


def _attend(module: Any, query: Any, key: Any, value: Any, mask: Any, tree: Any = None, **settings: Any) -> Any:
    """Returns the output, and None for the attention weights, as transformers expects."""
    if tree is None:
        return _attend_without_tree(module, query, key, value, mask, **settings)

    window = settings.get("sliding_window")
    return attend_on(tree, query, key, value, window, settings.get("scaling"), settings.get("dropout", 0.0)), None


def attend_on(
    layout: Any, query: Any, key: Any, value: Any, window: int | None, scale: float | None, dropout: float = 0.0
) -> torch.Tensor:
    """From (1, heads, tokens, head size) to the output, as (1, tokens, heads, head size)."""
    query = query.to(value.dtype)  # under autocast, the rotary embedding leaves queries and keys in float32
    if not isinstance(layout, TreeLayout):  # it has one kernel only
        return layout.attend(query, key, value, window, scale)

    layout.windows_seen.add(window)
    backend = backend_of(query.device)
    suits_flash = not dropout and query.shape[-1] == value.shape[-1] <= flash.MAX_HEAD_SIZE
    if suits_flash and backend.has_flash_attention(query.dtype):
        return layout.for_flash(window).attend(query, key, value, window, scale)
    arguments = query, key.to(value.dtype), value, window, scale, dropout
    if backend.masks_grouped_heads:
        return layout.attend_in_blocks(*arguments)
    if query.requires_grad and layout.copies_many_keys:
        # Those copies, for every query head, could take more memory than the rest of the pass. So none is kept.
        return checkpoint(_in_blocks_with_heads_repeated, layout, *arguments, use_reentrant=False)
    return _in_blocks_with_heads_repeated(layout, *arguments)


def _in_blocks_with_heads_repeated(
    layout: TreeLayout, query: Any, key: Any, value: Any, window: int | None, scale: float | None, dropout: float
) -> torch.Tensor:
    key = _with_heads_repeated(key, query.shape[1])
    value = _with_heads_repeated(value, query.shape[1])
    return layout.attend_in_blocks(query, key, value, window, scale, dropout)


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, AttentionMaskInterface()["sdpa"])
