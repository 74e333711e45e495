"""Compare a merged model's tensors with base plus update. This sees what is too small to show in behaviour."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from webui.core.problems import Problem, problem, warning
from webui.core.workspace import read_json
from webui.models.folder import CONFIG, PROCESSOR_FILES, has_processor
from webui.models.locate import Source
from webui.models.merging.apply import Merger
from webui.models.merging.plan import NeedsPeft, Operation, Plan, make_plan
from webui.models.tensors import FLOATS, layer_name, read_tensors
from webui.models.values import Rows, read_tensor

_BUFFERS = (".attn.bias", ".attn.masked_bias", ".inv_freq")  # old checkpoints store these; loaders recompute them


@dataclass
class Comparison:
    problem: Problem | None
    tensors: int
    precision: str  # the coarsest that the values show signs of


def _precision(values: torch.Tensor) -> torch.dtype:
    """A model that was merged in bfloat16 and saved in float32 has still been through bfloat16."""
    sample = values.flatten()[:4096].float()
    return next(
        each for each in (torch.bfloat16, torch.float16, torch.float32) if sample.to(each).float().equal(sample)
    )


def _dot(one: torch.Tensor, other: torch.Tensor) -> float:
    return float(torch.dot(one.flatten(), other.flatten()))


@dataclass
class _Sums:
    """What the comparison needs to know of one tensor, added up over its blocks. Sizes are sums of squares."""

    dtype: torch.dtype
    count: int = 0
    moved: int = 0  # values that the update changes even after rounding
    is_start: bool = True  # what was written is the base's tensor
    error: float = 0  # of what was written, against what was expected
    rounding: float = 0  # of what was expected, rounded
    update: float = 0
    size: float = 0  # of what was expected
    along: float = 0  # the written change, times the update

    def add(self, written: torch.Tensor, start: torch.Tensor, expected: torch.Tensor) -> None:
        rounded, update = expected.to(self.dtype).float(), expected - start
        error, rounding = written - expected, rounded - expected
        self.count += written.numel()
        self.is_start = self.is_start and written.equal(start.to(self.dtype).float())
        self.moved += int((rounded != written).sum()) if self.is_start else 0
        self.error += _dot(error, error)
        self.rounding += _dot(rounding, rounding)
        self.update += _dot(update, update)
        self.size += _dot(expected, expected)
        self.along += _dot(written - start, update)

    @property
    def matches(self) -> bool:
        """Within what rounding the sum, and the update before it, can explain."""
        if self.is_start and self.moved > 0.1 * self.count:
            return False  # an update may be as small as the rounding, but it would have moved these
        slack = 2 * torch.finfo(self.dtype).eps * math.sqrt(self.update) + 1e-6 * math.sqrt(self.size)
        return math.sqrt(self.error) <= 2 * math.sqrt(self.rounding) + slack


def _held_to(merger: Merger, operation: Operation, file: Path, name: str, scale: float = 1) -> _Sums:
    """The written tensor against the base plus so much of the update, a block at a time."""
    sums = _Sums(_precision(read_tensor(file, name)))
    stored, first = Rows(file, name), 0
    for start, expected in merger.blocks(operation):
        written = stored.take(first, first + len(start)).float()
        start, expected = start.float(), expected.float()
        sums.add(written, start, expected if scale == 1 else start.lerp(expected, scale))
        first += len(start)
    return sums


def compare(candidate: Source, adapter: Source) -> Comparison | None:
    """None where the adapter is not of a kind whose result can be worked out from its tensors."""
    try:
        plan = make_plan(adapter)
    except NeedsPeft:
        return None
    merger, found = Merger(plan, adapter.folder), read_tensors(candidate.weights)
    if any(info.dtype not in FLOATS for info in found.values() if len(info.shape) == 2 and info.dtype != "BOOL"):
        return None  # quantised
    by_layer = {layer_name(name): name for name in found}
    faults: dict[str, list[str]] = {kind: [] for kind in ("dropped", "unmerged", "scaled", "base", "values")}
    scales, precisions = [], Counter[torch.dtype]()
    for name, operation in plan.operations.items():
        there = name if name in found else by_layer.get(layer_name(name))
        if name.endswith(_BUFFERS) or (there is None and name != operation.source and not operation.changes):
            continue
        if there is None or found[there].shape != operation.shape:
            faults["dropped" if there is None and not operation.changes else "values"].append(name)
            continue
        held_to = partial(_held_to, merger, operation, found[there].file, there)
        sums = held_to()
        if not math.isfinite(sums.error):
            faults["values"].append(name)
            continue
        precisions[sums.dtype] += operation.changes
        if sums.matches:
            continue
        scale = sums.along / sums.update if sums.update else 0.0
        if not operation.changes:
            faults["base"].append(name)
        elif operation.a and held_to(scale=0).matches:
            faults["unmerged"].append(name)
        elif operation.a and held_to(scale=scale).matches:
            faults["scaled"].append(name)
            scales.append(scale)
        else:
            faults["values"].append(name)
    precision = str(precisions.most_common(1)[0][0]).removeprefix("torch.") if +precisions else "float32"
    cause = _explain(faults, scales, plan, adapter.base) or _settings(candidate, adapter, plan)
    return Comparison(cause, len(plan.operations), precision)


def _explain(faults: dict[str, list[str]], scales: list[float], plan: Plan, base: str) -> Problem | None:
    updated = sum(bool(operation.a) for operation in plan.operations.values())
    kinds = {kind for kind, names in faults.items() if names} - {"dropped"}
    wrong = [name for kind in sorted(kinds) for name in faults[kind]]
    if kinds == {"unmerged"}:
        if len(wrong) == updated:
            return problem("tuning_lost.base_weights", count=updated)
        return problem("weights_mismatch.unmerged", count=len(wrong), total=updated, example=wrong[0])
    if kinds == {"scaled"} and max(scales) - min(scales) < 0.1 * abs(scales[0]):
        return problem("tuning_changed.lora_scale", count=len(wrong), scale=sum(scales) / len(scales))
    if (
        len(faults["base"]) > max(1, (len(plan.operations) - updated) / 2)
        or len(wrong) > updated > len(faults["base"]) > 0
    ):
        return problem("wrong_base.tensors", count=len(wrong), trained=base)
    if wrong:
        return problem("weights_mismatch.values", count=len(wrong), example=wrong[0])
    if dropped := faults["dropped"]:  # had transformers needed them, the model would not have started
        return warning("weights_mismatch.dropped", count=len(dropped), example=dropped[0])
    return None


def _settings(candidate: Source, adapter: Source, plan: Plan) -> Problem | None:
    if "tie_word_embeddings" in plan.config_changes and read_json(candidate.weights / CONFIG).get(
        "tie_word_embeddings"
    ):
        return problem("weights_mismatch.tied")
    if has_processor(adapter.weights) and not has_processor(candidate.weights):
        return problem("missing_file.model", folder=candidate.folder, file=PROCESSOR_FILES[0])
    return None
