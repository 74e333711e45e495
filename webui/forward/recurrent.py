"""A hybrid model's recurrent layers, within a pass that is laid out as one sequence.

Such a layer carries a state from token to token, and transformers' kernels can't fork that state at a branch. So the
pass's layout hands it rows. The attention layers and every MLP still see each shared token once.
"""

from importlib.util import find_spec
from typing import Any

import torch

from webui.models.backend import backend_of

LAYER_TYPE = "linear_attention"
_MIXER = ".linear_attn"  # the name of the recurrent part of such a layer


def run_on_rows(model: Any) -> None:
    """From now on, the recurrent layers take rows from a pass's layout. A pass without one is left as it is."""
    for name, module in model.named_modules():
        if name.endswith(_MIXER):
            module.register_forward_pre_hook(_to_rows, with_kwargs=True)
            module.register_forward_hook(_to_sequence, with_kwargs=True)


def has_fused_kernels(device: torch.device | str) -> bool:
    """Returns whether transformers takes flash-linear-attention's kernels here, and not its own slow ones."""
    return backend_of(device).runs_triton and find_spec("fla") is not None


def _to_rows(mixer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Lets the layer make the first of the layout's calls. Any padding comes last in a row, and so needs no mask."""
    layout = kwargs.get("tree")
    if layout is None:
        return None
    first, *others = layout.recurrent_calls(mixer.layer_idx, kwargs["hidden_states"])
    return args, first | {"tree": layout, "other_calls": others}


def _to_sequence(mixer: Any, _args: Any, kwargs: dict[str, Any], first_rows: torch.Tensor) -> torch.Tensor:
    layout = kwargs.get("tree")
    if layout is None:
        return first_rows
    other_rows = [mixer.forward(**call) for call in kwargs["other_calls"]]
    return layout.from_recurrent(mixer.layer_idx, [first_rows, *other_rows])
