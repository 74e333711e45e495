"""LoRA on a mixture's experts, which PEFT stores as one pair of matrices for all the experts of a layer.

A checkpoint has a layer's experts stacked in one tensor, as gpt-oss does, or a tensor for each, as Qwen3 does.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from webui.models.stored.tensors import TensorInfo, layer_name

Role = Literal["gate_up_proj", "down_proj"]
# The names of one layer's tensors, by matrix and expert. The expert is None for a stacked tensor.
_LayerNames = dict[tuple[str, int | None], str]

_NAME = re.compile(r"(?P<layer>.*\blayers\.\d+)\..*\bexperts(?:\.(?P<expert>\d+))?(?:\.(?P<matrix>\w+))?(?:\.weight)?")
_MIXTRAL_NAMES = {"w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}
_MATRICES = ("gate_proj", "up_proj", "down_proj")


@dataclass(frozen=True)
class ExpertShare:
    """The part of the adapter's pair that belongs to one tensor of the checkpoint."""

    experts: int  # in the layer
    expert: int | None = None  # None where the tensor holds them all
    first_output: int = 0  # the gate's outputs come first, and then those of the up projection


@dataclass(frozen=True)
class Targets:
    """The tensors of the checkpoint that one pair of the adapter updates."""

    role: Role
    shares: dict[str, ExpertShare]  # by the checkpoint's names
    transposed: bool = False  # each expert's matrix is stored by input and output


def is_on_experts(module: str) -> bool:
    return layer_name(module).endswith(".experts")


class Experts:
    """The tensors of a base that belong to experts."""

    def __init__(self, base: dict[str, TensorInfo]) -> None:
        self._base = base
        self._names_by_layer: dict[str, _LayerNames] = defaultdict(dict)
        for name in base:
            match = _NAME.fullmatch(layer_name(name))
            if not match or not match["matrix"]:
                continue
            matrix = _MIXTRAL_NAMES.get(match["matrix"], match["matrix"])
            expert = None if match["expert"] is None else int(match["expert"])
            self._names_by_layer[match["layer"]][matrix, expert] = name

    def targets(self, module: str, inputs: int, outputs: int) -> Targets | None:
        """Returns where a pair with these widths goes, or None for a layout that is not known.

        The module's name tells only the layer, so the widths must tell the projection.
        """
        match = _NAME.fullmatch(layer_name(module))
        names = self._names_by_layer[match["layer"]] if match else {}
        if ("gate_up_proj", None) in names and ("down_proj", None) in names:
            return self._stacked(names["gate_up_proj", None], names["down_proj", None], inputs, outputs)
        return self._separate(names, inputs, outputs)

    def _separate(self, names: _LayerNames, inputs: int, outputs: int) -> Targets | None:
        count = sum(1 for matrix, _ in names if matrix == "down_proj")
        experts = range(count)
        expected = {(matrix, expert) for matrix in _MATRICES for expert in experts}
        if not count or names.keys() != expected:
            return None
        hidden, intermediate = self._base[names["down_proj", 0]].shape
        if (inputs, outputs) == (intermediate, hidden):
            return Targets("down_proj", {names["down_proj", expert]: ExpertShare(count, expert) for expert in experts})
        if (inputs, outputs) == (hidden, 2 * intermediate):
            gates = {names["gate_proj", expert]: ExpertShare(count, expert) for expert in experts}
            ups = {
                names["up_proj", expert]: ExpertShare(count, expert, first_output=intermediate) for expert in experts
            }
            return Targets("gate_up_proj", gates | ups)
        return None

    def _stacked(self, gate_up: str, down: str, inputs: int, outputs: int) -> Targets | None:
        # Either tensor may be square, but never both, so together they show which way round they are stored.
        count, rows, columns = self._base[down].shape
        is_transposed = self._base[gate_up].shape == (count, columns, 2 * rows)
        if not is_transposed and self._base[gate_up].shape != (count, 2 * columns, rows):
            return None
        hidden = columns if is_transposed else rows
        intermediate = rows if is_transposed else columns
        if (inputs, outputs) == (intermediate, hidden):
            return Targets("down_proj", {down: ExpertShare(count)}, is_transposed)
        if (inputs, outputs) == (hidden, 2 * intermediate):
            return Targets("gate_up_proj", {gate_up: ExpertShare(count)}, is_transposed)
        return None
