"""RMSNorm with a frozen weight, and SwiGLU, for the fused decoder.

Each keeps only its input for the backward pass, where the model's own layers keep every intermediate value. On an
NVIDIA GPU, Liger's kernels do the same in one pass over the memory.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu

from webui.models.backend import backend_of

_TRIAL_TOKENS = 8
_TRIAL_EPSILON = 1e-6
_MAX_ERROR_IN_ROUNDINGS = 8  # a kernel's relative error, in units of its precision's machine epsilon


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


def rms_norm(hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    """Normalizes the last axis. `weight` may also have an axis of heads before it."""
    if hidden.requires_grad:
        return _RmsNorm.apply(hidden, weight, epsilon)
    return torch.rms_norm(hidden, hidden.shape[-1:], eps=epsilon).mul_(weight)


def swiglu(gate_and_up: Tensor) -> Tensor:
    """Returns SiLU of the first half of the last axis, times the second half."""
    return _SwiGlu.apply(gate_and_up) if gate_and_up.requires_grad else _gated(gate_and_up)


@dataclass(frozen=True)
class Kernels:
    rms_norm: Callable[[Tensor, Tensor, float], Tensor] = rms_norm
    swiglu: Callable[[Tensor], Tensor] = swiglu


def for_training(norm_weight: Tensor, inner_size: int) -> Kernels:
    """Returns the fastest kernels for a model that has this norm, and an MLP of this intermediate size."""
    if backend_of(norm_weight.device).runs_triton and find_spec("liger_kernel"):
        return with_liger(norm_weight, inner_size)
    return Kernels()


def _ligers_norm(hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    from liger_kernel.ops import LigerRMSNormFunction

    return LigerRMSNormFunction.apply(hidden, weight, epsilon)


def _ligers_swiglu(gate_and_up: Tensor) -> Tensor:
    from liger_kernel.ops import LigerFusedGateUpSiLUMulFunction

    return LigerFusedGateUpSiLUMulFunction.apply(gate_and_up)


def with_liger(norm_weight: Tensor, inner_size: int) -> Kernels:
    """Returns those of Liger's kernels that give the values and gradients of torch's operations, and else these."""
    kernels = Kernels()
    if _agrees("RMSNorm", _ligers_norm, rms_norm, len(norm_weight), norm_weight, norm_weight, _TRIAL_EPSILON):
        kernels = replace(kernels, rms_norm=_ligers_norm)
    if _agrees("SwiGLU", _ligers_swiglu, swiglu, 2 * inner_size, norm_weight):
        kernels = replace(kernels, swiglu=_ligers_swiglu)
    return kernels


def _agrees(name: str, kernel: Any, plain: Any, width: int, like: Tensor, *arguments: Any) -> bool:
    """Tries both on random rows of this width, with the device and the dtype of `like`, and logs the result."""
    rows, directions = torch.randn(2, _TRIAL_TOKENS, width, generator=torch.Generator().manual_seed(0)).to(like)

    @torch.enable_grad()
    def values_and_gradients(function: Any) -> list[Tensor]:
        inputs = rows.clone().requires_grad_()
        outputs = function(inputs, *arguments)
        [gradient] = torch.autograd.grad(outputs, inputs, directions[:, : outputs.shape[1]].clone())
        return [outputs.detach().float(), gradient.float()]

    try:
        pairs = zip(values_and_gradients(kernel), values_and_gradients(plain), strict=True)
        errors = torch.stack([(got - wanted).norm() / wanted.norm() for got, wanted in pairs])
    except Exception as cause:  # Triton compiles it here, which needs a C compiler and a card that it knows
        print(f"Liger's {name} is not used: {type(cause).__name__}: {cause}", flush=True)
        return False
    agrees = bool(errors.max() <= _MAX_ERROR_IN_ROUNDINGS * torch.finfo(like.dtype).eps)
    print(f"Liger's {name} is {'used' if agrees else 'not used'}: its error is {errors.max():.1g}.", flush=True)
    return agrees
