"""Frozen linear layers that share an input, and their LoRA adapters, as one layer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from peft.tuners import lora
from torch import Tensor

from webui.forward import matmul
from webui.models.backend import backend_of


class Update(NamedTuple):
    """The LoRA matrices of several layers. The update to their joined output is `inputs @ down @ up`."""

    down: Tensor  # (inputs, sum of the ranks), with each layer's scale
    up: Tensor  # (sum of the ranks, outputs), which is zero outside each layer's own block


class AdapterSpan(NamedTuple):
    """Consecutive tokens that get one update, or none."""

    tokens: slice
    update: Update | None


def _is_4_bit(layer: Any) -> bool:
    """Goes by the name, as bitsandbytes need not be installed. PEFT's layer around it has the same."""
    return type(layer).__name__ == "Linear4bit"


def _has_lora(layer: Any) -> bool:
    return isinstance(layer, lora.Linear) or (isinstance(layer, lora.LoraLayer) and _is_4_bit(layer))


def _base_of(layer: Any) -> Any:
    return layer.base_layer if _has_lora(layer) else layer


def can_join(layer: Any) -> bool:
    """Returns whether this is a frozen linear layer, with at most plain LoRA adapters."""
    if _has_lora(layer) and (layer.lora_variant or layer.merged or any(layer.lora_bias.values())):
        return False
    base = _base_of(layer)
    is_plain = matmul.is_plain_linear(base) and hasattr(base, "weight")  # a packed one has another name
    if not is_plain and not _is_4_bit(base):
        return False
    return not any(parameter.requires_grad for parameter in base.parameters())


def _joined(parameters: Sequence[Tensor]) -> Tensor:
    """Returns the parameters as one tensor, and makes them views of it, so that their memory is held once."""
    whole = torch.cat([parameter.data for parameter in parameters])
    for parameter, part in zip(parameters, whole.split([len(parameter) for parameter in parameters]), strict=True):
        parameter.data = part
    return whole


class Projection:
    def __init__(self, dtype: torch.dtype, *layers: Any) -> None:
        bases = [_base_of(layer) for layer in layers]
        self.dtype = dtype
        self.layers = layers
        self._quantized = bases if any(map(_is_4_bit, bases)) else []  # which multiply by themselves
        self.weights: list[Tensor] = [base.weight for base in bases]
        self.biases: list[Any] = [base.bias for base in bases]
        if len(bases) > 1 and not self._quantized and backend_of(self.weights[0].device).joins_weights:
            self.weights = [_joined(self.weights)]
            self.biases = [None if self.biases[0] is None else _joined(self.biases)]

    def update(self, adapter: str) -> Update | None:
        """Returns the adapter's matrices as they are now, or None if it has none here. Gradients flow back to them."""
        downs = []
        ups = []
        for layer in self.layers:
            if _has_lora(layer) and adapter in layer.lora_A:
                downs.append(layer.lora_A[adapter].weight * layer.scaling[adapter])
                ups.append(layer.lora_B[adapter].weight.T)
            else:
                ups.append(self.weights[0].new_zeros(0, layer.out_features, dtype=self.dtype))
        if not downs:
            return None
        return Update(torch.cat(downs).T.to(self.dtype), torch.block_diag(*ups).to(self.dtype))

    def __call__(self, inputs: Tensor, shares: Sequence[AdapterSpan]) -> Tensor:
        """Returns the layers' outputs side by side, in the dtype of the weight."""
        inputs = inputs.to(self.dtype)
        if self._quantized:  # the copy is needed too: bitsandbytes may give a view that can't be changed in place
            outputs = torch.cat([base(inputs) for base in self._quantized], -1)
        else:
            parts = [matmul.linear(inputs, *pair) for pair in zip(self.weights, self.biases, strict=True)]
            outputs = parts[0] if len(parts) == 1 else torch.cat(parts, -1)
        for tokens, update in shares:
            if update and len(shares) == 1:  # a slice would cost the backward pass a copy
                outputs.addmm_(inputs @ update.down, update.up)
            elif update:
                outputs[tokens].addmm_(inputs[tokens] @ update.down, update.up)
        return outputs


class RoundedProjection(Projection):
    """Multiplies by a copy in bfloat16 of a projection on a CPU. It takes one update for all tokens."""

    def __init__(self, exact: Projection) -> None:
        self.dtype = torch.bfloat16
        self.layers = exact.layers
        self._quantized = []
        self.weights = [weight.bfloat16() for weight in exact.weights]
        self.biases = [None if bias is None else bias.bfloat16() for bias in exact.biases]

    def __call__(self, inputs: Tensor, shares: Sequence[AdapterSpan]) -> Tensor:
        [(_, update)] = shares
        if update is None:
            return super().__call__(inputs, shares)
        # The update goes first, so that the sum is rounded once. Added to a product that is rounded already, a small
        # update would vanish, and the model would learn less than it does in float32.
        inputs = inputs.to(self.dtype)
        [weight] = self.weights
        [bias] = self.biases
        outputs = (inputs @ update.down @ update.up).addmm_(inputs, weight.T)
        return outputs if bias is None else outputs.add_(bias)
