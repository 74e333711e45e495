"""Frozen linear layers that share an input, and their LoRA adapters, as one layer."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from peft.tuners import lora
from torch import Tensor
from torch.nn.functional import pad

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


def _dequantized(layer: Any) -> Tensor:
    if not _is_4_bit(layer):
        return layer.weight
    from bitsandbytes.functional import dequantize_4bit

    return dequantize_4bit(layer.weight.data, layer.weight.quant_state)


def _quantized_linear(inputs: Tensor, layer: Any) -> Tensor:
    if not backend_of(inputs.device).has_faster_onednn:
        return layer(inputs)
    # On a CPU bitsandbytes would dequantize the weight too, and then take torch's slower matmul.
    return matmul.linear(inputs, _dequantized(layer).to(inputs.dtype), layer.bias)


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
        self._quantized = bases if any(map(_is_4_bit, bases)) else []
        self.weights: list[Tensor] = [base.weight for base in bases]
        self.biases: list[Any] = [base.bias for base in bases]
        self._widths = [base.out_features for base in bases]
        if len(bases) > 1 and not self._quantized and backend_of(self.weights[0].device).joins_weights:
            self._widths = [sum(self._widths)]
            self.weights = [_joined(self.weights)]
            self.biases = [None if self.biases[0] is None else _joined(self.biases)]

    def __call__(self, inputs: Tensor, spans: Sequence[AdapterSpan]) -> Tensor:
        """Returns the layers' outputs side by side. A pass with a gradient has one span."""
        inputs = inputs.to(self.dtype)
        if torch.is_grad_enabled():
            [(_, update)] = spans
            return _Projected.apply(self, inputs, *(update or (None, None)))
        if len(spans) == 1 and (update := spans[0].update):
            return self.adapted(inputs, inputs @ update.down, update.up)
        outputs = self.frozen(inputs)
        for tokens, update in spans:
            if update:
                outputs[tokens].addmm_(inputs[tokens] @ update.down, update.up)
        return outputs

    def frozen(self, inputs: Tensor) -> Tensor:
        if self._quantized:
            parts = [_quantized_linear(inputs, base) for base in self._quantized]
            return parts[0] if len(parts) == 1 else torch.cat(parts, -1)
        if len(self.weights) == 1:
            return matmul.linear(inputs, self.weights[0], self.biases[0])
        outputs = inputs.new_empty(len(inputs), sum(self._widths))
        for part, weight, bias in zip(outputs.split(self._widths, -1), self.weights, self.biases, strict=True):
            if bias is None:
                torch.mm(inputs, weight.T, out=part)
            else:
                torch.addmm(bias, inputs, weight.T, out=part)
        return outputs

    def adapted(self, inputs: Tensor, low_rank: Tensor, up: Tensor) -> Tensor:
        return self.frozen(inputs).addmm_(low_rank, up)

    def input_gradient(self, output_gradient: Tensor) -> Tensor:
        """Returns that of `frozen`."""
        weights = map(_dequantized, self._quantized) if self._quantized else iter(self.weights)
        if len(self._widths) > 1 and backend_of(output_gradient.device).has_faster_onednn:  # which has no `addmm_`
            return matmul.input_gradient(output_gradient, torch.cat(list(weights)).to(self.dtype))
        first, *others = output_gradient.split(self._widths, -1)
        gradient = matmul.input_gradient(first, next(weights).to(self.dtype))
        for part in others:
            gradient.addmm_(part, next(weights).to(self.dtype))
        return gradient


class RoundedProjection(Projection):
    """Multiplies by a copy in bfloat16 of a projection on a CPU."""

    def __init__(self, exact: Projection) -> None:
        self.dtype = torch.bfloat16
        self.layers = exact.layers
        self._quantized = []
        self._widths = exact._widths
        self.weights = [weight.bfloat16() for weight in exact.weights]
        self.biases = [None if bias is None else bias.bfloat16() for bias in exact.biases]

    def adapted(self, inputs: Tensor, low_rank: Tensor, up: Tensor) -> Tensor:
        # The update goes first, so that the sum is rounded once. Added to a product that is rounded already, a small
        # update would vanish, and the model would learn less than it does in float32.
        [weight] = self.weights
        [bias] = self.biases
        outputs = (low_rank @ up).addmm_(inputs, weight.T)
        return outputs if bias is None else outputs.add_(bias)


class _Projected(torch.autograd.Function):
    """Sums the input's gradient within the matmuls. Autograd would give each a tensor, and then add those up."""

    @staticmethod
    def forward(context: Any, projection: Projection, inputs: Tensor, down: Tensor | None, up: Tensor | None) -> Tensor:
        context.projection = projection
        if down is None or up is None:
            return projection.frozen(inputs)
        low_rank = inputs @ down
        context.save_for_backward(inputs, low_rank, down, up)
        return projection.adapted(inputs, low_rank, up)

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradient = context.projection.input_gradient(output_gradient) if context.needs_input_grad[1] else None
        if not (saved := context.saved_tensors):
            return None, gradient, None, None
        inputs, low_rank, down, up = saved
        low_rank_gradient = output_gradient @ up.T
        if gradient is not None:
            gradient.addmm_(low_rank_gradient, down.T)
        return None, gradient, (low_rank_gradient.T @ inputs).T, (output_gradient.T @ low_rank).T


def joined_updates(projections: Sequence[Projection], adapter: str) -> dict[Projection, Update]:
    """Returns the adapter's matrices as they are now, for the projections that have any. Gradients flow back to them.

    Projections of one form are joined together, so that this takes a few kernels however many blocks there are.
    """
    by_form = defaultdict[tuple[Any, ...], list[Projection]](list)
    for projection in projections:
        if any(_is_adapted(layer, adapter) for layer in projection.layers):
            by_form[tuple(_form(layer, adapter) for layer in projection.layers)].append(projection)
    updates: dict[Projection, Update] = {}
    for alike in by_form.values():
        updates.update(zip(alike, _updates_of_alike(alike, adapter), strict=True))
    return updates


def _is_adapted(layer: Any, adapter: str) -> bool:
    return _has_lora(layer) and adapter in layer.lora_A


def _form(layer: Any, adapter: str) -> tuple[float, ...]:
    rank_and_scale = (layer.r[adapter], layer.scaling[adapter]) if _is_adapted(layer, adapter) else ()
    return layer.in_features, layer.out_features, *rank_and_scale


def _updates_of_alike(projections: list[Projection], adapter: str) -> list[Update]:
    first = projections[0]
    downs = []
    ups = []
    outputs_before = 0
    outputs_after = sum(layer.out_features for layer in first.layers)
    for index, layer in enumerate(first.layers):
        outputs_after -= layer.out_features
        if _is_adapted(layer, adapter):
            twins = [projection.layers[index] for projection in projections]
            down = torch.stack([twin.lora_A[adapter].weight for twin in twins]) * layer.scaling[adapter]
            up = torch.stack([twin.lora_B[adapter].weight for twin in twins])
            downs.append(down.to(first.dtype))
            ups.append(pad(up.to(first.dtype), (0, 0, outputs_before, outputs_after)))
        outputs_before += layer.out_features
    # Transposed last, so that each gradient has its weight's layout, and autograd need not copy it.
    return [Update(down.T, up.T) for down, up in zip(torch.cat(downs, 1), torch.cat(ups, 2), strict=True)]
