"""Carry out a plan, one tensor at a time, adding in float32."""

import json
import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import safe_open

from webui.merge.plan import Operation, Plan
from webui.models.tensors import ADAPTER_WEIGHTS, FLOATS, INDEX, WEIGHTS, main_dtype
from webui.problems import error
from webui.workspace import write_json

_CODES = {name: code for code, name in FLOATS.items()}
_SAMPLED_TENSORS = 16
_SURVIVAL_WANTED = 0.98


def read_tensor(file: Path, name: str) -> torch.Tensor:
    # Opened anew each time: a file that stays mapped would count as this process's memory.
    with safe_open(file, "pt") as opened:
        return opened.get_tensor(name)


class Merger:
    def __init__(self, plan: Plan, adapter: Path) -> None:
        self._plan, self._adapter = plan, adapter / ADAPTER_WEIGHTS
        self.base_dtype = main_dtype(plan.base)

    def start(self, operation: Operation) -> torch.Tensor:
        if operation.whole:
            return read_tensor(self._adapter, operation.whole)
        return read_tensor(self._plan.base[operation.source].file, operation.source)

    def merged(self, operation: Operation) -> torch.Tensor:
        weight = self.start(operation)
        if not (operation.a and operation.b):
            return weight
        a, b = read_tensor(self._adapter, operation.a).float(), read_tensor(self._adapter, operation.b).float()
        weight = torch.addmm(weight.float().T if operation.transposed else weight.float(), b, a, alpha=operation.scale)
        if operation.magnitude:  # DoRA keeps the direction, and learns each output's length
            lengths = read_tensor(self._adapter, operation.magnitude).float().flatten()
            weight *= (lengths / weight.norm(dim=1)).unsqueeze(1)
        return weight.T if operation.transposed else weight

    def survival(self, dtype: str) -> float:
        """The share of the update that is left after rounding to this type, from a sample of the tensors."""
        updated = [operation for operation in self._plan.operations.values() if operation.a]
        along = size = 0.0
        for operation in updated[:: max(1, len(updated) // _SAMPLED_TENSORS)]:
            start, merged = self.start(operation).float(), self.merged(operation)
            along += float(((merged.to(getattr(torch, dtype)).float() - start) * (merged - start)).sum())
            size += float((merged - start).square().sum())
        return along / size if size else 1.0

    def choose_dtype(self, float16_is_safe: bool) -> str:
        """The base's, unless rounding to it would swallow the update."""
        finer = ["float16"] if float16_is_safe and self.base_dtype == "bfloat16" else []
        return next((each for each in (self.base_dtype, *finer) if self.survival(each) >= _SURVIVAL_WANTED), "float32")

    def _code(self, operation: Operation, dtype: str) -> str:
        """Integers, and the few tensors that a 16-bit base keeps in float32, stay as they are."""
        code = self._plan.base[operation.source].dtype
        stays = code not in FLOATS or (code == "F32" and self.base_dtype != "float32")
        return code if stays else _CODES[dtype]

    def _size(self, operation: Operation, dtype: str) -> int:
        code = self._code(operation, dtype)
        bits = 8 if code == "BOOL" else int(code.lstrip("BFIUC").partition("_")[0])
        return math.prod(operation.shape) * bits // 8

    def total_bytes(self, dtype: str) -> int:
        return sum(self._size(operation, dtype) for operation in self._plan.operations.values())

    def write(self, folder: Path, dtype: str, progress: Callable[[int, int], None]) -> None:
        """The base's files and tensor names, with the new values."""
        shards: dict[str, dict[str, Operation]] = defaultdict(dict)
        for name, operation in self._plan.operations.items():
            shards[self._plan.base[operation.source].file.name][name] = operation
        done = 0
        for file_name, operations in shards.items():
            # Widest type first, which keeps every tensor aligned.
            order = sorted(operations, key=lambda name: -self._size(Operation(operations[name].source, (1,)), dtype))
            with (folder / file_name).open("wb") as file:
                file.write(self._header({name: operations[name] for name in order}, dtype))
                for name in order:
                    tensor, code = self.merged(operations[name]), self._code(operations[name], dtype)
                    stored = tensor.to(getattr(torch, FLOATS[code])) if code in FLOATS else tensor
                    if (operations[name].changes or code == "F16") and not stored.isfinite().all():
                        raise error("not_finite.merged", tensor=name, dtype=dtype)
                    file.write(stored.contiguous().reshape(-1).view(torch.uint8).numpy().data)
                    progress(done := done + 1, len(self._plan.operations))
        if set(shards) != {WEIGHTS}:
            weight_map = {name: file_name for file_name, operations in shards.items() for name in operations}
            write_json(folder / INDEX, {"metadata": {"total_size": self.total_bytes(dtype)}, "weight_map": weight_map})

    def _header(self, operations: dict[str, Operation], dtype: str) -> bytes:
        """The safetensors library writes only what is all in memory, so the header is written here."""
        entries: dict[str, object] = {"__metadata__": {"format": "pt"}}
        offset = 0
        for name, operation in operations.items():
            end = offset + self._size(operation, dtype)
            entries[name] = {
                "dtype": self._code(operation, dtype),
                "shape": operation.shape,
                "data_offsets": [offset, end],
            }
            offset = end
        text = json.dumps(entries).encode()
        text += b" " * (-len(text) % 8)
        return len(text).to_bytes(8, "little") + text
