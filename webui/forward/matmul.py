"""Matmuls with frozen float32 weights, by oneDNN on the CPUs where torch's own choice is slow.

Torch multiplies with MKL, which uses AVX-512 only on Intel's processors. On AMD's, oneDNN is up to twice as fast. It
computes in float32 too, so the two differ only in the order of their sums.
"""

from functools import cache
from typing import Any

import torch

from webui.models.backend import backend_of

_MIN_WEIGHTS = 2**18  # with fewer, the copies to and from oneDNN's tensors cost what it saves
_FEW_TOKENS = 4
_MAX_RELATIVE_ERROR = 1e-5


def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """Returns what `torch.nn.functional.linear` does."""
    if not _suits_onednn(inputs, weight) or (bias is not None and bias.requires_grad):
        return torch.nn.functional.linear(inputs, weight, bias)
    if inputs.requires_grad:
        return _FrozenMatmul.apply(inputs, weight, bias)
    if inputs.ndim == 2 and len(inputs) <= _FEW_TOKENS:
        return _of_few_tokens(inputs, weight, bias)
    return _by_onednn(inputs, weight, bias)


def input_gradient(output_gradient: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Returns `output_gradient @ weight`."""
    if not _suits_onednn(output_gradient, weight):
        return output_gradient @ weight
    return _back_by_onednn(output_gradient, weight)


class FrozenLinear(torch.nn.Linear):
    """A linear layer that multiplies as `linear` does. It adds no state."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return linear(inputs, self.weight, self.bias)


def is_plain_linear(layer: torch.nn.Module) -> bool:
    """Goes by the exact type, since a quantized layer is a Linear too."""
    return type(layer) in (torch.nn.Linear, FrozenLinear)


def use_where_faster(model: Any) -> None:
    for layer in model.modules():
        has_plain_weight = type(layer) is torch.nn.Linear and hasattr(layer, "weight")  # a packed one has another name
        if has_plain_weight and _is_faster_by_onednn(layer.weight):
            layer.__class__ = FrozenLinear


def are_faster_in_bfloat16(weights: list[torch.Tensor]) -> bool:
    """Returns whether these weights are large, on a CPU that multiplies bfloat16 in hardware, and exact in it."""
    if not all(_is_large(weight) and backend_of(weight.device).has_faster_bfloat16 for weight in weights):
        return False
    return all(weight.bfloat16().float().equal(weight) for weight in weights)


def _is_faster_by_onednn(weight: torch.Tensor) -> bool:
    return _is_large(weight) and backend_of(weight.device).has_faster_onednn and _agrees_with_torch()


@cache
def _agrees_with_torch() -> bool:
    inputs, weight = torch.rand(2, 64, 64, generator=torch.Generator().manual_seed(0))
    return all(
        torch.allclose(product, plain, rtol=_MAX_RELATIVE_ERROR)
        for product, plain in (
            (_by_onednn(inputs, weight, None), inputs @ weight.T),
            (_back_by_onednn(inputs, weight), inputs @ weight),
        )
    )


def _is_large(weight: torch.Tensor) -> bool:
    is_whole = type(weight) in (torch.Tensor, torch.nn.Parameter)  # and not a shard
    return is_whole and not weight.is_meta and weight.dtype == torch.float32 and weight.numel() >= _MIN_WEIGHTS


def _suits_onednn(operand: torch.Tensor, weight: torch.Tensor) -> bool:
    needs_weight_gradient = weight.requires_grad and torch.is_grad_enabled()
    is_operand_fit = operand.dtype == torch.float32 and operand.ndim > 1 and operand.numel() > 0
    is_plain_matmul = not needs_weight_gradient and not torch.is_autocast_enabled("cpu")
    return is_operand_fit and is_plain_matmul and _is_faster_by_onednn(weight)


def _of_few_tokens(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """Goes at the speed of the memory. MKL has such a kernel for two to four columns, but not for one."""
    tokens = len(inputs)
    columns = torch.cat([inputs, inputs]).T if tokens == 1 else inputs.T
    outputs = (weight @ columns).T[:tokens].contiguous()
    return outputs if bias is None else outputs.add_(bias)


def _by_onednn(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    return torch.nn.functional.linear(inputs.to_mkldnn(), weight, bias).to_dense()


def _back_by_onednn(output_gradient: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    input_shape = (*output_gradient.shape[:-1], weight.shape[1])
    return torch.ops.aten.mkldnn_linear_backward_input(input_shape, output_gradient.to_mkldnn(), weight).to_dense()


class _FrozenMatmul(torch.autograd.Function):
    """Torch's own backward pass for oneDNN would keep a copy of each input, which only a weight's gradient needs."""

    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        context.save_for_backward(weight)
        return _by_onednn(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, output_gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        [weight] = context.saved_tensors
        return _back_by_onednn(output_gradient, weight), None, None
