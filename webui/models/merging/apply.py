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
from webui.models.merging.plan import MergePlan, Operation
from webui.models.stored.tensors import ADAPTER_WEIGHTS, FLOATS, INDEX, WEIGHTS, main_dtype
from webui.models.stored.values import TensorRows, as_matrix, read_tensor

_CODES = {dtype: code for code, dtype in FLOATS.items()}  # safetensors' names, such as "BF16" for "bfloat16"
_BLOCK_VALUES = 2**19
_SAMPLED_TENSORS = 16
_SURVIVAL_WANTED = 0.98
_HEADER_ALIGNMENT = 8
_HEADER_LENGTH_BYTES = 8


def _with_new_rows(rows: torch.Tensor, span: range, tokens: tuple[int, ...], new_rows: torch.Tensor) -> torch.Tensor:
    """Returns this span of an embedding's rows, with those that the adapter replaces or adds."""
    changed = torch.zeros(len(span), rows.shape[1])
    changed[: len(rows)] = rows
    for token, values in zip(tokens, new_rows, strict=True):
        if token in span:
            changed[token - span.start] = values
    return changed


def _bits_of(code: str) -> int:
    """Returns the size of one value of a safetensors dtype, such as BF16, I64 or F8_E4M3."""
    if code == "BOOL":
        return 8
    bits, _, _ = code.lstrip("BFIUC").partition("_")
    return int(bits)


def _stays_finite(values: torch.Tensor, stored_dtype: torch.dtype) -> bool:
    if stored_dtype == torch.float16:  # only float16 can overflow in the rounding
        return bool(values.abs().max().to(stored_dtype).isfinite())
    return bool(values.sum(dtype=torch.float32).isfinite())  # a sum is finite only if all its terms are


class Merger:
    def __init__(self, plan: MergePlan, adapter: Path) -> None:
        self._plan = plan
        self._adapter_file = adapter / ADAPTER_WEIGHTS
        self.base_dtype = main_dtype(plan.base)

    def blocks(self, operation: Operation) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Yields a tensor's rows before and after the update, a few at a time so that they stay in the CPU's cache.

        Each block reuses the memory of the one before it.
        """
        height, width = as_matrix(operation.shape)
        # DoRA keeps each output's direction and learns its length. Stored transposed, an output is a whole column.
        needs_whole_columns = operation.transposed and operation.magnitude
        block_rows = height if needs_whole_columns else max(1, _BLOCK_VALUES // max(1, width))
        if not operation.a:
            for rows in self._rows_before_update(operation, block_rows):
                yield rows, rows
            return

        lengths = None
        if operation.magnitude:
            lengths = read_tensor(self._adapter_file, operation.magnitude).float().flatten()
        buffer = torch.empty(min(block_rows, height), width)
        expert = 0
        if operation.share and operation.share.expert is not None:
            expert = operation.share.expert
        left, right = self._factors(operation, expert)
        first_row = 0  # within one expert's matrix
        for rows in self._rows_before_update(operation, block_rows):
            if first_row == operation.shape[-2]:
                expert += 1
                first_row = 0
                left, right = self._factors(operation, expert)
            span = slice(first_row, first_row + len(rows))
            merged = buffer[: len(rows)].copy_(rows)
            merged.addmm_(left[span], right, alpha=operation.scale)
            if lengths is not None and operation.transposed:
                merged *= lengths / merged.norm(dim=0)
            elif lengths is not None:
                merged *= (lengths[span] / merged.norm(dim=1)).unsqueeze(1)
            first_row += len(rows)
            yield rows, merged

    def _rows_before_update(self, operation: Operation, block_rows: int) -> Iterator[torch.Tensor]:
        """Yields the rows that the update is added to. No block lies across two experts."""
        height, _ = as_matrix(operation.shape)
        is_stack_of_experts = len(operation.shape) == 3 and operation.share
        matrix_height = operation.shape[1] if is_stack_of_experts else height
        new_rows = read_tensor(self._adapter_file, operation.new_rows).float() if operation.new_rows else None
        stored = self._stored(operation)
        for matrix_start in range(0, height, max(1, matrix_height)):
            matrix_end = matrix_start + matrix_height
            for start in range(matrix_start, matrix_end, block_rows):
                end = min(start + block_rows, matrix_end)
                rows = stored.take(start, end)
                if new_rows is None:
                    yield rows
                else:
                    yield _with_new_rows(rows, range(start, end), operation.tokens, new_rows)

    def _stored(self, operation: Operation) -> TensorRows:
        if operation.whole:
            return TensorRows(self._adapter_file, operation.whole)
        return TensorRows(self._plan.base[operation.source].file, operation.source)

    def _factors(self, operation: Operation, expert: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the two matrices whose product is the update of one stored matrix."""
        assert operation.a and operation.b
        a = read_tensor(self._adapter_file, operation.a)
        b = read_tensor(self._adapter_file, operation.b)
        if share := operation.share:  # PEFT lays the experts out one after the other in A, and interleaved in B
            a = a.chunk(share.experts)[expert]
            b = b[share.first_output :, expert :: share.experts]
        if operation.transposed:
            return a.float().T, b.float().T.contiguous()
        return b.float().contiguous(), a.float()

    def survival(self, dtype: str) -> float:
        """Returns the share of the update that is left after rounding to this dtype, from a sample of rows."""
        torch_dtype = getattr(torch, dtype)
        updated = [operation for operation in self._plan.operations.values() if operation.a]
        stride = max(1, len(updated) // _SAMPLED_TENSORS)
        along_update = 0.0  # the dot product of the rounded update and the exact one
        update_squares = 0.0
        for operation in updated[::stride]:
            before, merged = next(self.blocks(operation))
            along_update += float(((merged.to(torch_dtype).float() - before) * (merged - before)).sum())
            update_squares += float((merged - before).square().sum())
        return along_update / update_squares if update_squares else 1.0

    def choose_dtype(self, float16_is_safe: bool) -> str:
        """Returns the base's dtype, or a finer one if rounding to the base's would swallow the update."""
        candidates = [self.base_dtype]
        if float16_is_safe and self.base_dtype == "bfloat16":
            candidates.append("float16")
        for dtype in candidates:
            if self.survival(dtype) >= _SURVIVAL_WANTED:
                return dtype
        return "float32"

    def _output_code(self, operation: Operation, dtype: str) -> str:
        """Integers, and the few tensors that a 16-bit base keeps in float32, stay as they are."""
        code = self._plan.base[operation.source].dtype
        is_kept_in_float32 = code == "F32" and self.base_dtype != "float32"
        if code not in FLOATS or is_kept_in_float32:
            return code
        return _CODES[dtype]

    def _output_bytes(self, operation: Operation, dtype: str) -> int:
        return math.prod(operation.shape) * _bits_of(self._output_code(operation, dtype)) // 8

    def total_bytes(self, dtype: str) -> int:
        return sum(self._output_bytes(operation, dtype) for operation in self._plan.operations.values())

    def write(self, folder: Path, dtype: str, progress: Callable[[int, int], None]) -> None:
        """Writes the merged weights, under the base's file names and tensor names."""
        shards: dict[str, dict[str, Operation]] = defaultdict(dict)
        for name, operation in self._plan.operations.items():
            file_name = self._plan.base[operation.source].file.name
            shards[file_name][name] = operation

        done = 0
        for file_name, operations in shards.items():
            ordered = self._widest_first(operations, dtype)
            with (folder / file_name).open("wb") as file:
                file.write(self._header(ordered, dtype))
                for name, operation in ordered.items():
                    self._write_tensor(file, name, operation, dtype)
                    done += 1
                    progress(done, len(self._plan.operations))

        if set(shards) != {WEIGHTS}:
            weight_map = {name: file_name for file_name, operations in shards.items() for name in operations}
            write_json(folder / INDEX, {"metadata": {"total_size": self.total_bytes(dtype)}, "weight_map": weight_map})

    def _widest_first(self, operations: dict[str, Operation], dtype: str) -> dict[str, Operation]:
        """Orders a file's tensors by the width of their dtype, which keeps every one of them aligned."""

        def value_bytes(name: str) -> int:
            return _bits_of(self._output_code(operations[name], dtype)) // 8

        return {name: operations[name] for name in sorted(operations, key=value_bytes, reverse=True)}

    def _write_tensor(self, file: BinaryIO, name: str, operation: Operation, dtype: str) -> None:
        code = self._output_code(operation, dtype)
        is_float = code in FLOATS
        may_turn_infinite = is_float and (operation.changes or code == "F16")
        for _, values in self.blocks(operation):
            stored = values.to(getattr(torch, FLOATS[code])) if is_float else values
            if may_turn_infinite and values.numel() and not _stays_finite(values, stored.dtype):
                raise error("not_finite.merged", tensor=name, dtype=dtype)
            file.write(stored.reshape(-1).view(torch.uint8).numpy().data)

    def _header(self, operations: dict[str, Operation], dtype: str) -> bytes:
        """Returns a safetensors header. The library itself writes only files whose tensors are all in memory."""
        entries: dict[str, object] = {"__metadata__": {"format": "pt"}}
        offset = 0
        for name, operation in operations.items():
            end = offset + self._output_bytes(operation, dtype)
            entries[name] = {
                "dtype": self._output_code(operation, dtype),
                "shape": operation.shape,
                "data_offsets": [offset, end],
            }
            offset = end
        text = json.dumps(entries).encode()
        text += b" " * (-len(text) % _HEADER_ALIGNMENT)
        return len(text).to_bytes(_HEADER_LENGTH_BYTES, "little") + text
