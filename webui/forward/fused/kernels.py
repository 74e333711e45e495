"""RMSNorm with a frozen weight, SwiGLU and rotary positions, for the fused decoder.

Each keeps at most its input for the backward pass, where the model's own layers keep every intermediate value.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu

from webui.models.backend import backend_of


def _inverse_rms(hidden: Tensor, epsilon: float) -> Tensor:
    return hidden.float().square().mean(-1, keepdim=True).add_(epsilon).rsqrt_()


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        inverse_rms = _inverse_rms(hidden, epsilon)
        context.save_for_backward(hidden, weight, inverse_rms)
        return (hidden * inverse_rms).to(hidden.dtype).mul_(weight)

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, None, None]:
        hidden, weight, inverse_rms = context.saved_tensors
        normalized = hidden * inverse_rms
        gradient = output_gradient.float() * weight
        along_input = (gradient * normalized).mean(-1, keepdim=True)
        gradient.addcmul_(normalized, along_input, value=-1).mul_(inverse_rms)
        return gradient.to(hidden.dtype), None, None


class _SwiGlu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, gate_and_up: Tensor) -> Tensor:
        context.save_for_backward(gate_and_up)
        return _gated(gate_and_up)

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> Tensor:
        [gate_and_up] = context.saved_tensors
        gate, up = gate_and_up.chunk(2, -1)
        gradient = torch.empty_like(gate_and_up)
        gate_gradient, up_gradient = gradient.chunk(2, -1)
        torch.mul(output_gradient, silu(gate), out=up_gradient)
        torch.ops.aten.silu_backward(output_gradient * up, gate, grad_input=gate_gradient)
        return gradient


def _gated(gate_and_up: Tensor) -> Tensor:
    gate, up = gate_and_up.chunk(2, -1)
    return silu(gate).mul_(up)


class _Rotation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        context.angles = cos, sin  # all blocks share them
        return _rotated(heads, cos, sin, 1)

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = context.angles
        return _rotated(output_gradient, cos, sin, -1), None, None


def _rotated(heads: Tensor, cos: Tensor, sin: Tensor, direction: int) -> Tensor:
    first, second = heads.chunk(2, -1)
    rotated = heads * cos
    rotated_first, rotated_second = rotated.chunk(2, -1)
    rotated_first.addcmul_(second, sin, value=-direction)
    rotated_second.addcmul_(first, sin, value=direction)
    return rotated


def rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turns each value of a head's first half with its twin in the second. `sin` is as wide as one half."""
    return _Rotation.apply(heads, cos, sin) if heads.requires_grad else _rotated(heads, cos, sin, 1)


def rms_norm(hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    if backend_of(hidden.device).has_fused_rms_norm:
        return torch.rms_norm(hidden, weight.shape, weight, epsilon)
    if hidden.requires_grad:
        return _RmsNorm.apply(hidden, weight, epsilon)
    return torch.rms_norm(hidden, hidden.shape[-1:], eps=epsilon).mul_(weight)


def swiglu(gate_and_up: Tensor) -> Tensor:
    """Returns SiLU of the first half of the last axis, times the second half."""
    return _SwiGlu.apply(gate_and_up) if gate_and_up.requires_grad else _gated(gate_and_up)
