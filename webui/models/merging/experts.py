"""LoRA on a mixture's experts, which PEFT stores as one pair of matrices for all the experts of a layer.

A checkpoint has a layer's experts stacked in one tensor, as gpt-oss does, or a tensor for each, as Qwen3 does.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from webui.models.tensors import TensorInfo, layer_name

Role = Literal["gate_up_proj", "down_proj"]
_NAME = re.compile(r"(?P<layer>.*\blayers\.\d+)\..*\bexperts(?:\.(?P<expert>\d+))?(?:\.(?P<matrix>\w+))?(?:\.weight)?")
_MATRICES = {"w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}  # Mixtral's names


@dataclass(frozen=True)
class Share:
    """The part of the adapter's pair that belongs to one tensor of the checkpoint."""

    experts: int  # in the layer
    expert: int | None = None  # None where the tensor holds them all
    first_output: int = 0  # the gate's outputs come first, and then those of the up projection


@dataclass(frozen=True)
class Targets:
    role: Role
    shares: dict[str, Share]  # by the checkpoint's names
    transposed: bool = False  # each expert's matrix is stored by input and output


def is_on_experts(module: str) -> bool:
    return layer_name(module).endswith(".experts")


class Experts:
    def __init__(self, base: dict[str, TensorInfo]) -> None:
        self._base = base
        self._names = defaultdict[str, dict[tuple[str, int | None], str]](dict)  # by layer, then matrix and expert
        for name in base:
            if (found := _NAME.fullmatch(layer_name(name))) and found["matrix"]:
                expert = None if found["expert"] is None else int(found["expert"])
                self._names[found["layer"]][_MATRICES.get(found["matrix"], found["matrix"]), expert] = name

    def targets(self, module: str, inputs: int, outputs: int) -> Targets | None:
        """Where a pair with these widths goes. Its name tells only the layer. None for a layout that is not known."""
        found = _NAME.fullmatch(layer_name(module))
        names = self._names[found["layer"]] if found else {}
        if names.keys() >= {("gate_up_proj", None), ("down_proj", None)}:
            return self._stacked(names["gate_up_proj", None], names["down_proj", None], inputs, outputs)
        count = sum(matrix == "down_proj" for matrix, _ in names)
        wanted = {(matrix, expert) for matrix in _MATRICES.values() for expert in range(count)}
        if not count or names.keys() != wanted:
            return None
        hidden, inner = self._base[names["down_proj", 0]].shape
        if (inputs, outputs) == (inner, hidden):
            return Targets("down_proj", {names["down_proj", expert]: Share(count, expert) for expert in range(count)})
        if (inputs, outputs) == (hidden, 2 * inner):
            gates = {names["gate_proj", expert]: Share(count, expert) for expert in range(count)}
            ups = {names["up_proj", expert]: Share(count, expert, first_output=inner) for expert in range(count)}
            return Targets("gate_up_proj", gates | ups)
        return None

    def _stacked(self, gate_up: str, down: str, inputs: int, outputs: int) -> Targets | None:
        """Either tensor may be square, but never both, so together they show which way round they are stored."""
        count, rows, columns = self._base[down].shape
        is_transposed = self._base[gate_up].shape == (count, columns, 2 * rows)
        hidden, inner = (columns, rows) if is_transposed else (rows, columns)
        if not is_transposed and self._base[gate_up].shape != (count, 2 * inner, hidden):
            return None
        if (inputs, outputs) == (inner, hidden):
            return Targets("down_proj", {down: Share(count)}, is_transposed)
        if (inputs, outputs) == (hidden, 2 * inner):
            return Targets("gate_up_proj", {gate_up: Share(count)}, is_transposed)
        return None
