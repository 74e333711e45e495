"""A quantized model's tensors as plain values, read from its files without loading the model."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from webui.models.locate import Source
from webui.models.size.shape import quant_method
from webui.models.stored.tensors import layer_name, read_tensors
from webui.models.stored.values import read_tensor

_PACKED_BITS = 32


@dataclass(frozen=True)
class Dequantized:
    values: torch.Tensor  # float32
    bits: float | None  # for each value, where only rounding can have changed it. Calibration may rescale a layer.


class QuantizedWeights(ABC):
    """Its methods take a tensor's name in the checkpoint that was quantized."""

    @abstractmethod
    def read(self, name: str, rows: int) -> Dequantized | None:
        """Returns the tensor's first rows, or None if it is absent or packed in an unknown way."""

    def needs_all_rows(self, name: str) -> bool:
        return False

    def as_stored(self, name: str, values: torch.Tensor) -> torch.Tensor:
        """Returns the checkpoint's values as this format arranges them."""
        return values


class _Gguf(QuantizedWeights):
    def __init__(self, file: Path, architecture: Any) -> None:
        import gguf

        self._architecture = architecture
        self._tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(file).tensors}

    def needs_all_rows(self, name: str) -> bool:
        parts = self._architecture.gguf_names(name)
        is_split_by_rows = len(parts) > 1 and ".experts." not in name
        return is_split_by_rows or any(re.search("attn|ssm", part) for part in parts)  # their heads may be reordered

    def as_stored(self, name: str, values: torch.Tensor) -> torch.Tensor:
        parts = self._architecture.gguf_names(name)
        return torch.cat([self._architecture.converted(name, part, values).flatten() for part in parts])

    def read(self, name: str, rows: int) -> Dequantized | None:
        import gguf

        from webui.models.stored.gguf_architectures import expert_number

        parts = self._architecture.gguf_names(name)
        if not parts or not set(parts) <= self._tensors.keys():
            return None
        tensors = [self._tensors[part] for part in parts]
        expert = expert_number(name)
        values = []
        for tensor in tensors:
            data = tensor.data if expert is None else tensor.data[expert]
            try:
                values.append(
                    torch.tensor(gguf.dequantize(data[:rows], tensor.tensor_type), dtype=torch.float32).flatten()
                )
            except NotImplementedError:
                return None
        return Dequantized(torch.cat(values), bits=min(8 * tensor.n_bytes / tensor.n_elements for tensor in tensors))


class _CompressedTensors(QuantizedWeights):
    """FP8, and symmetric integers packed into words, with a scale for each row or for each group of its columns."""

    def __init__(self, folder: Path) -> None:
        self._tensors = {layer_name(name): (info.file, name) for name, info in read_tensors(folder).items()}

    def _stored(self, name: str) -> torch.Tensor | None:
        place = self._tensors.get(layer_name(name))
        return read_tensor(*place) if place else None

    def read(self, name: str, rows: int) -> Dequantized | None:
        scales = self._stored(f"{name}_scale")
        has_unknown_parts = any(self._stored(f"{name}_{part}") is not None for part in ("zero_point", "g_idx"))
        levels = self._levels(name, rows)
        if scales is None or levels is None or has_unknown_parts:
            return None
        scales = scales.float().reshape(1, 1) if scales.numel() == 1 else scales[:rows].float()
        if scales.dim() != 2 or len(scales) not in (1, len(levels)) or levels.shape[1] % scales.shape[1]:
            return None  # as with a scale for each block of rows
        group_size = levels.shape[1] // scales.shape[1]
        return Dequantized(levels * scales.repeat_interleave(group_size, dim=1), bits=None)

    def _levels(self, name: str, rows: int) -> torch.Tensor | None:
        if (unpacked := self._stored(name)) is not None:
            return unpacked[:rows].float()
        packed = self._stored(f"{name}_packed")
        shape = self._stored(f"{name}_shape")
        if packed is None or shape is None or packed.dtype != torch.int32:
            return None
        columns = int(shape[1])
        bits = _PACKED_BITS * packed.shape[1] // columns
        if bits not in (4, 8):
            return None
        fields = packed[:rows, :, None] >> torch.arange(0, _PACKED_BITS, bits)
        unsigned = (fields & (2**bits - 1)).flatten(1)[:, :columns]
        return (unsigned - 2 ** (bits - 1)).float()


def quantized_weights(model: Source, base: Source) -> QuantizedWeights | None:
    """Returns None for a format that can't be read here. `base` tells how a GGUF file's tensors are arranged."""
    if model.gguf:
        from webui.models.prompting.tokenizer import load_config
        from webui.models.size.sizes import sizes_of
        from webui.models.stored.gguf_architectures import architecture_of

        if not sizes_of(base.weights).family.gguf_architecture:
            return None
        return _Gguf(model.gguf, architecture_of(load_config(base).get_text_config()))
    if quant_method(model.weights) == "compressed-tensors":
        return _CompressedTensors(model.weights)
    return None
