"""Measure how far rounding moves a model, by running it with random errors of a known size in every linear layer."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from webui.models.backend import backend_of
from webui.verify.reference import Sensitivity

# Large enough to stand out from the model's own rounding, and small enough for the drift to be in proportion.
_ACTIVATION_ERROR = 2**-6
_WEIGHT_ERROR = 2**-5


def measure_sensitivity(model: Any, drift: Callable[[], float]) -> Sensitivity:
    """`drift` runs the model as it then is, and returns how far it is from the model without errors."""
    layers = [layer for name, layer in model.named_modules() if _is_linear(layer) and not _is_inside_adapter(name)]
    generators: dict[torch.device, torch.Generator] = {}

    def with_error(values: torch.Tensor, size: float) -> torch.Tensor:
        if not values.is_floating_point():  # an embedding with trainable tokens passes for a linear layer
            return values
        if values.device not in generators:
            generators[values.device] = backend_of(values.device).generator(0)
        errors = torch.randn(values.shape, generator=generators[values.device], device=values.device)
        return errors.mul_(size).add_(1).mul_(values).to(values.dtype)

    def disturb_output(_layer: Any, _inputs: Any, output: Any) -> Any:
        return with_error(output, _ACTIVATION_ERROR) if isinstance(output, torch.Tensor) else output

    def disturb_weights(_layer: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        # An error in an input changes a product as one in its weight would, and the weights may be packed or sharded.
        return (with_error(inputs[0], _WEIGHT_ERROR), *inputs[1:]) if inputs else inputs

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(disturb_output))
        from_activations = drift()
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(disturb_weights))
        from_weights = drift()
    return Sensitivity(activations=from_activations / _ACTIVATION_ERROR, weights=from_weights / _WEIGHT_ERROR)


def _is_linear(layer: Any) -> bool:
    return isinstance(layer, Conv1D) or hasattr(layer, "in_features")  # quantized and adapted layers have that too


def _is_inside_adapter(name: str) -> bool:
    return "lora_" in name or name.endswith("base_layer")
