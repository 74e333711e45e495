"""Tuneproof's attention, registered with transformers like any other: SDPA, which also takes a prefix tree.

It also keeps grouped-query attention off torch's quadratic kernel. On a GPU only flash attention takes fewer key heads
than query heads, so wherever that can't run, each key head is repeated, and the memory-efficient kernel runs instead.
"""

from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface

from webui.forward.tree_attention import Layout

NAME = "prefix_tree"
LIKE_SDPA = ("sdpa", NAME)
_FLASH_HEAD_SIZE = 256


def _is_nvidia(device: torch.device) -> bool:
    return device.type == "cuda"


def _has_flash(device: torch.device, dtype: torch.dtype) -> bool:
    return _is_nvidia(device) and dtype != torch.float32 and torch.cuda.get_device_capability(device)[0] >= 8


def _lacks_grouped_kernel(device: torch.device, dtype: torch.dtype) -> bool:
    """As on a T4 or a V100, and in float32."""
    return _is_nvidia(device) and not _has_flash(device, dtype)


def use_where_needed(model: Any) -> None:
    is_sdpa = model.config.get_text_config()._attn_implementation == "sdpa"
    if is_sdpa and _lacks_grouped_kernel(model.device, model.dtype):
        model.set_attn_implementation(NAME)


def _repeated(states: torch.Tensor, heads: int) -> torch.Tensor:
    return states if states.shape[1] == heads else states.repeat_interleave(heads // states.shape[1], 1)


def _plain(module: Any, query: Any, key: Any, value: Any, mask: Any, **settings: Any) -> Any:
    """transformers repeats the key heads itself where there is a mask, or where a head is too large for flash."""
    heads, is_causal = query.shape[1], settings.get("is_causal")
    if mask is not None or heads == key.shape[1] or not _lacks_grouped_kernel(query.device, query.dtype):
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **settings)
    is_causal = query.shape[2] > 1 and (getattr(module, "is_causal", True) if is_causal is None else is_causal)
    key, value = _repeated(key, heads), _repeated(value, heads)
    dropout, scale = settings.get("dropout", 0.0), settings.get("scaling")
    output = scaled_dot_product_attention(query, key, value, None, dropout, is_causal, scale=scale)
    return output.transpose(1, 2).contiguous(), None


def _attend(
    module: Any, query: Any, key: Any, value: Any, mask: Any, tree: Layout | None = None, **settings: Any
) -> Any:
    if tree is None:
        return _plain(module, query, key, value, mask, **settings)
    window, scale, dropout = settings.get("sliding_window"), settings.get("scaling"), settings.get("dropout", 0.0)
    tree.windows_seen.add(window)
    query, key = query.to(value.dtype), key.to(value.dtype)  # under autocast, the rotation leaves them in float32
    suits_flash = not dropout and query.shape[-1] == value.shape[-1] <= _FLASH_HEAD_SIZE
    if suits_flash and _has_flash(query.device, query.dtype):
        return tree.by_flash(query, key, value, window, scale), None
    if _is_nvidia(query.device):
        key, value = _repeated(key, query.shape[1]), _repeated(value, query.shape[1])
    return tree.in_blocks(query, key, value, window, scale, dropout), None


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, AttentionMaskInterface()["sdpa"])
