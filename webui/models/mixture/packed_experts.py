"""Load a mixture in NF4 with its experts in 4 bits too. bitsandbytes alone quantizes only linear layers.

Each block's experts are packed as they are read, so the model is never whole in 16 bits. MXFP4 experts stay as they are
stored. `experts.py` multiplies by them.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from bitsandbytes.functional import QuantState, dequantize_4bit, quantize_4bit
from torch import Tensor
from transformers.core_model_loading import ConversionOps, WeightConverter
from transformers.integrations.mxfp4 import FP4_VALUES
from transformers.quantizers import register_quantizer
from transformers.quantizers.quantizer_bnb_4bit import Bnb4BitHfQuantizer

from webui.models.folder import NF4_WITH_EXPERTS
from webui.models.mixture import experts
from webui.models.size.memory import EXPERT_SLAB_VALUES

_NF4_BLOCK = 64
_ALIGNED_ROWS = 16
_MXFP4_EXPONENT_BIAS = 127
_LOOKED_UP_AT_ONCE = 2**24  # bytes, whose indices take four times as much


@dataclass(frozen=True)
class _Nf4Slab:
    codes: Tensor  # a line for each expert
    scales: Tensor  # each block's largest magnitude, which the model's own dtype holds exactly
    shape: torch.Size  # of one expert's matrix

    @classmethod
    def of(cls, weights: Tensor) -> "_Nf4Slab":
        codes, state = quantize_4bit(weights.contiguous(), blocksize=_NF4_BLOCK, quant_type="nf4")
        count = len(weights)
        return cls(codes.view(count, -1), state.absmax.to(weights.dtype).view(count, -1), weights.shape[1:])

    def unpack(self, chosen: Tensor | slice) -> Tensor:
        codes = self.codes[chosen]
        shape = torch.Size([len(codes) * self.shape[0], self.shape[1]])
        scales = self.scales[chosen].float().flatten()
        state = QuantState(scales, shape, blocksize=_NF4_BLOCK, quant_type="nf4", dtype=self.scales.dtype)
        return dequantize_4bit(codes.view(-1, 1), state).view(-1, *self.shape)


@cache
def _mxfp4_pairs(dtype: torch.dtype, device: torch.device) -> Tensor:
    """Returns the two values of each byte. The lower four bits come first."""
    return torch.tensor([[low, high] for high in FP4_VALUES for low in FP4_VALUES], dtype=dtype, device=device)


@dataclass(frozen=True)
class _Mxfp4Slab:
    codes: Tensor  # (experts, outputs, blocks, 16)
    exponents: Tensor  # (experts, outputs, blocks)
    dtype: torch.dtype

    def unpack(self, chosen: Tensor | slice) -> Tensor:
        codes = self.codes[chosen]
        pairs = codes.new_empty(codes.numel(), 2, dtype=self.dtype)
        for part, into in zip(codes.flatten().split(_LOOKED_UP_AT_ONCE), pairs.split(_LOOKED_UP_AT_ONCE), strict=True):
            torch.index_select(_mxfp4_pairs(self.dtype, codes.device), 0, part.int(), out=into)
        scales = (self.exponents[chosen].float() - _MXFP4_EXPONENT_BIAS).exp2().to(self.dtype)
        return pairs.view(*scales.shape, -1).mul_(scales[..., None]).flatten(2)


def _slab_outputs(count: int, outputs: int, inputs: int) -> int:
    slabs = -(-count * outputs * inputs // EXPERT_SLAB_VALUES)
    return -(-outputs // (slabs * _ALIGNED_ROWS)) * _ALIGNED_ROWS


def _hold(module: Any, name: str, slabs: list[Any], dtype: torch.dtype) -> Tensor:
    """Returns what stands in the parameter's place. PEFT reads its shape, and any use of its values shows."""
    module.packed = {**getattr(module, "packed", {}), name: slabs}
    placeholder = torch.full((), torch.nan, dtype=dtype, device=slabs[0].codes.device)
    return torch.nn.Parameter(placeholder.expand(getattr(module, name).shape), requires_grad=False)


def pack_nf4(module: Any, name: str, weights: Tensor) -> Tensor:
    by_output = weights.mT if module.is_transposed else weights
    slabs = [_Nf4Slab.of(part) for part in by_output.split(_slab_outputs(*by_output.shape), 1)]
    return _hold(module, name, slabs, weights.dtype)


def pack_mxfp4(module: Any, name: str, codes: Tensor, exponents: Tensor, dtype: torch.dtype) -> Tensor:
    count, outputs = codes.shape[:2]
    size = _slab_outputs(count, outputs, 2 * codes[0, 0].numel())
    parts = zip(codes.split(size, 1), exponents.split(size, 1), strict=True)
    slabs = [_Mxfp4Slab(part.byte().contiguous(), powers.byte().contiguous(), dtype) for part, powers in parts]
    return _hold(module, name, slabs, dtype)


def _owner(model: Any, parameter: str) -> tuple[Any, str]:
    path, _, name = parameter.rpartition(".")
    return model.get_submodule(path), name


def _is_packable(module: Any, name: str) -> bool:
    return experts.is_stacked(module) and name in experts.PROJECTIONS


class _KeepMxfp4(ConversionOps):
    """The loader has cast the bytes to the model's dtype, which holds each exactly."""

    def convert(self, tensors: dict[str, Any], model: Any, full_layer_name: str, **_: Any) -> dict[str, Tensor]:
        module, name = _owner(model, full_layer_name)
        [codes], [exponents] = tensors[f"{name}_blocks"], tensors[f"{name}_scales"]
        return {full_layer_name: pack_mxfp4(module, name, codes, exponents, codes.dtype)}


class _Quantize(ConversionOps):
    def __init__(self, for_linear_layers: ConversionOps) -> None:
        self._for_linear_layers = for_linear_layers

    def convert(self, tensors: dict[str, Any], model: Any, **others: Any) -> dict[str, Any]:
        [(parameter, value)] = tensors.items()
        module, name = _owner(model, parameter)
        if not _is_packable(module, name):
            return self._for_linear_layers.convert(tensors, model=model, **others)
        weights = value[0] if isinstance(value, list) else value
        is_packed = name in getattr(module, "packed", {})
        return {parameter: weights if is_packed else pack_nf4(module, name, weights)}


@register_quantizer(NF4_WITH_EXPERTS)
class _Quantizer(Bnb4BitHfQuantizer):
    def param_needs_quantization(self, model: Any, param_name: str, **others: Any) -> bool:
        return _is_packable(*_owner(model, param_name)) or super().param_needs_quantization(model, param_name, **others)

    def get_quantize_ops(self) -> ConversionOps:
        return _Quantize(super().get_quantize_ops())

    def get_weight_conversions(self) -> list[WeightConverter]:
        return [
            WeightConverter([f"{name}_blocks", f"{name}_scales"], name, operations=[_KeepMxfp4()])
            for name in experts.PROJECTIONS
        ]
