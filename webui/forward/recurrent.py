"""A hybrid model's recurrent layers, within a prefix tree.

Such a layer carries a state from token to token, and transformers' kernels can't fork that state at a branch. So it is
given whole rows, as a padded batch. The attention layers and every MLP still see each shared token once.
"""

from typing import Any

import torch

LAYER_TYPE = "linear_attention"
_MIXER = ".linear_attn"  # the name of the recurrent part of such a layer


def run_on_rows(model: Any) -> None:
    """From now on, the recurrent layers unfold a prefix tree. A pass without one is left as it is."""
    for name, module in model.named_modules():
        if name.endswith(_MIXER):
            module.register_forward_pre_hook(_to_rows, with_kwargs=True)
            module.register_forward_hook(_to_tree, with_kwargs=True)


def _to_rows(_mixer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    layout = kwargs.get("tree")
    if layout is None:
        return None
    rows = kwargs["hidden_states"][0, layout.unfolded.places]
    return args, kwargs | {"hidden_states": rows, "attention_mask": None}  # the padding comes last, and so is unseen


def _to_tree(_mixer: Any, _args: Any, kwargs: dict[str, Any], rows: torch.Tensor) -> torch.Tensor:
    layout = kwargs.get("tree")
    if layout is None:
        return rows
    return rows[layout.unfolded.own_rows, layout.unfolded.positions][None]
