"""Carry out a plan, a few rows at a time, adding in float32."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import torch

from webui.core.problems import error
from webui.core.workspace import write_json
from webui.models.merging.plan import Operation, Plan
from webui.models.tensors import ADAPTER_WEIGHTS, FLOATS, INDEX, WEIGHTS, main_dtype
from webui.models.values import Rows, as_matrix, read_tensor

_CODES = {name: code for code, name in FLOATS.items()}
_BLOCK_VALUES = 2**19
_SAMPLED_TENSORS = 16
_SURVIVAL_WANTED = 0.98


def _with_tokens(rows: torch.Tensor, places: range, tokens: tuple[int, ...], new_rows: torch.Tensor) -> torch.Tensor:
    """Part of an embedding, with the rows that the adapter replaces or adds."""
    changed = torch.zeros(len(places), rows.shape[1])
    changed[: len(rows)] = rows
    for token, values in zip(tokens, new_rows, strict=True):
        if token in places:
            changed[token - places.start] = values
    return changed


class Merger:
    def __init__(self, plan: Plan, adapter: Path) -> None:
        self._plan, self._adapter = plan, adapter / ADAPTER_WEIGHTS
        self.base_dtype = main_dtype(plan.base)

    def _stored(self, operation: Operation) -> Rows:
        if operation.whole:
            return Rows(self._adapter, operation.whole)
        return Rows(self._plan.base[operation.source].file, operation.source)

    def _factors(self, operation: Operation, expert: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The two matrices whose product is the update of one stored matrix."""
        assert operation.a and operation.b
        a, b = read_tensor(self._adapter, operation.a), read_tensor(self._adapter, operation.b)
        if share := operation.share:  # PEFT lays the experts out one after the other in A, and in turn in B
            a = a.chunk(share.experts)[expert]
            b = b[share.first_output :, expert :: share.experts]
        if operation.transposed:
            return a.float().T, b.float().T.contiguous()
        return b.float().contiguous(), a.float()

    def _start_rows(self, operation: Operation, count: int) -> Iterator[torch.Tensor]:
        """What the update is added to, as rows. No block lies across two experts."""
        height = as_matrix(operation.shape)[0]
        each_matrix = operation.shape[1] if len(operation.shape) == 3 and operation.share else height
        new_rows = read_tensor(self._adapter, operation.new_rows).float() if operation.new_rows else None
        stored = self._stored(operation)
        for matrix in range(0, height, max(1, each_matrix)):
            for first in range(matrix, matrix + each_matrix, count):
                last = min(first + count, matrix + each_matrix)
                rows = stored.take(first, last)
                yield rows if new_rows is None else _with_tokens(rows, range(first, last), operation.tokens, new_rows)

    def blocks(self, operation: Operation) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Rows before and after, a few at a time so that they stay in the processor's cache. The next block reuses the
        memory of the last."""
        height, width = as_matrix(operation.shape)
        # DoRA keeps each output's direction and learns its length. Stored transposed, an output is a whole column.
        count = height if operation.transposed and operation.magnitude else max(1, _BLOCK_VALUES // max(1, width))
        if not operation.a:
            yield from ((rows, rows) for rows in self._start_rows(operation, count))
            return
        lengths = read_tensor(self._adapter, operation.magnitude).float().flatten() if operation.magnitude else None
        sums = torch.empty(min(count, height), width)
        expert = (operation.share and operation.share.expert) or 0
        left, right = self._factors(operation, expert)
        first = 0  # within the matrix
        for rows in self._start_rows(operation, count):
            if first == operation.shape[-2]:
                expert, first = expert + 1, 0
                left, right = self._factors(operation, expert)
            own = slice(first, first + len(rows))
            merged = sums[: len(rows)].copy_(rows).addmm_(left[own], right, alpha=operation.scale)
            if lengths is not None and operation.transposed:
                merged *= lengths / merged.norm(dim=0)
            elif lengths is not None:
                merged *= (lengths[own] / merged.norm(dim=1)).unsqueeze(1)
            first += len(rows)
            yield rows, merged

    def survival(self, dtype: str) -> float:
        """The share of the update that is left after rounding to this type, from a sample of the tensors' rows."""
        updated = [operation for operation in self._plan.operations.values() if operation.a]
        along = size = 0.0
        for operation in updated[:: max(1, len(updated) // _SAMPLED_TENSORS)]:
            start, merged = next(self.blocks(operation))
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
                    self._write_tensor(file, name, operations[name], dtype)
                    progress(done := done + 1, len(self._plan.operations))
        if set(shards) != {WEIGHTS}:
            weight_map = {name: file_name for file_name, operations in shards.items() for name in operations}
            write_json(folder / INDEX, {"metadata": {"total_size": self.total_bytes(dtype)}, "weight_map": weight_map})

    def _write_tensor(self, file: BinaryIO, name: str, operation: Operation, dtype: str) -> None:
        code = self._code(operation, dtype)
        for _, values in self.blocks(operation):
            stored = values.to(getattr(torch, FLOATS[code])) if code in FLOATS else values
            if code in FLOATS and (operation.changes or code == "F16") and values.numel():
                # A sum is not a number if any of its terms is none. Only float16 can overflow in the rounding.
                summary = values.abs().max().to(stored.dtype) if code == "F16" else values.sum(dtype=torch.float32)
                if not summary.isfinite():
                    raise error("not_finite.merged", tensor=name, dtype=dtype)
            file.write(stored.reshape(-1).view(torch.uint8).numpy().data)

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
