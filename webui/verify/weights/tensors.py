"""Compare a merged model's tensors with base plus update. This sees what is too small to show in behaviour."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

from webui.core.problems import Problem, problem, warning
from webui.core.workspace import read_json
from webui.models.folder import CONFIG, PROCESSOR_FILES, has_processor
from webui.models.locate import Source
from webui.models.merging.apply import Merger
from webui.models.merging.plan import MergePlan, NeedsPeft, Operation, make_plan
from webui.models.stored.tensors import FLOATS, TensorInfo, layer_name, read_tensors
from webui.models.stored.values import TensorRows, read_tensor

_BUFFERS = (".attn.bias", ".attn.masked_bias", ".inv_freq")  # old checkpoints store these; loaders recompute them
_COARSEST_FIRST = (torch.bfloat16, torch.float16, torch.float32)
_SAMPLED_VALUES = 4096
_MOST_UNMOVED_SHARE = 0.1  # of a tensor's values
_ROUNDING_MARGIN = 2
_FLOAT32_ERROR = 1e-6  # relative, from adding the same terms in another order
_SCALE_TOLERANCE = 0.02  # of the whole update, beyond so many standard errors
_STANDARD_ERRORS = 5
_SAME_SCALE_SPREAD = 0.3  # relative, between the tensors of a merge that used one wrong scale


@dataclass
class TensorComparison:
    problem: Problem | None
    tensors: int
    precision: str  # the coarsest that the values show signs of
    rounded_away: float  # the share of the update that a sound merge loses in that precision


def compare(candidate: Source, adapter: Source) -> TensorComparison | None:
    """Returns None for a quantized candidate, and for an adapter whose result can't be worked out from its tensors."""
    try:
        plan = make_plan(adapter)
    except NeedsPeft:
        return None
    merger = Merger(plan, adapter.folder)
    written = read_tensors(candidate.weights)
    if any(_is_quantized(info) for info in written.values()):
        return None

    findings = _Findings()
    by_layer = {layer_name(name): name for name in written}
    for name, operation in plan.operations.items():
        if name.endswith(_BUFFERS):
            continue
        written_name = name if name in written else by_layer.get(layer_name(name))
        if written_name is None:
            findings.note_absent(name, operation)
        elif written[written_name].shape != operation.shape:
            findings.other_values.append(name)
        else:
            sums_at = partial(_sums_for, merger, operation, written[written_name].file, written_name)
            findings.note_values(name, operation, sums_at)
    cause = _explain(findings, plan, adapter.base) or _check_settings(candidate, adapter, plan)
    return TensorComparison(cause, len(plan.operations), findings.precision, max(0, 1 - findings.rounded_scale))


def _is_quantized(info: TensorInfo) -> bool:
    return len(info.shape) == 2 and info.dtype not in FLOATS and info.dtype != "BOOL"


def _coarsest_dtype(values: torch.Tensor) -> torch.dtype:
    """Returns the coarsest dtype that holds a sample of the values exactly.

    A model that was merged in bfloat16 and saved in float32 has still been through bfloat16.
    """
    sample = values.flatten()[:_SAMPLED_VALUES].float()
    sample = sample[~sample.isnan()]  # NaN equals nothing, and the comparison reports it
    return next(dtype for dtype in _COARSEST_FIRST if sample.to(dtype).float().equal(sample))


def _dot(one: torch.Tensor, other: torch.Tensor) -> float:
    return float(torch.dot(one.flatten(), other.flatten()))


@dataclass
class _Sums:
    """What the comparison needs to know of one tensor, added up over its blocks."""

    dtype: torch.dtype
    count: int = 0
    equals_base: bool = True  # what was written is the tensor before the update
    unmoved: int = 0  # while that holds: the values that the update would have changed even after rounding
    error_squares: float = 0  # written less expected
    rounding_squares: float = 0  # expected and rounded, less expected
    update_squares: float = 0
    expected_squares: float = 0
    along_update: float = 0  # the dot product of the written change and the update
    rounded_along_update: float = 0  # the same, had the expected values been rounded and written

    def add(self, written: torch.Tensor, before: torch.Tensor, expected: torch.Tensor) -> None:
        rounded = expected.to(self.dtype).float()
        update = expected - before
        error = written - expected
        rounding = rounded - expected
        self.count += written.numel()
        self.equals_base = self.equals_base and written.equal(before.to(self.dtype).float())
        if self.equals_base:
            self.unmoved += int((rounded != written).sum())
        self.error_squares += _dot(error, error)
        self.rounding_squares += _dot(rounding, rounding)
        self.update_squares += _dot(update, update)
        self.expected_squares += _dot(expected, expected)
        self.along_update += _dot(written - before, update)
        self.rounded_along_update += _dot(rounded - before, update)

    @property
    def matches(self) -> bool:
        """Returns whether the error is within what rounding the sum, and the update before it, can explain."""
        if self.equals_base and self.unmoved > _MOST_UNMOVED_SHARE * self.count:
            return False  # an update may be as small as the rounding, but it would have moved these
        from_sum = _ROUNDING_MARGIN * math.sqrt(self.rounding_squares)
        from_update = _ROUNDING_MARGIN * torch.finfo(self.dtype).eps * math.sqrt(self.update_squares)
        from_float32 = _FLOAT32_ERROR * math.sqrt(self.expected_squares)
        slack = from_update + from_float32
        return math.sqrt(self.error_squares) <= from_sum + slack

    @property
    def fitted_scale(self) -> float:
        """Returns the multiple of the update that comes closest to the written change."""
        return self.along_update / self.update_squares if self.update_squares else 0.0


def _sums_for(merger: Merger, operation: Operation, file: Path, name: str, scale: float) -> _Sums:
    """Compares a written tensor with the base plus `scale` times the update, a block at a time."""
    sums = _Sums(_coarsest_dtype(read_tensor(file, name)))
    stored = TensorRows(file, name)
    first_row = 0
    for before, expected in merger.blocks(operation):
        written = stored.take(first_row, first_row + len(before)).float()
        before = before.float()
        expected = expected.float()
        sums.add(written, before, expected if scale == 1 else before.lerp(expected, scale))
        first_row += len(before)
    return sums


@dataclass
class _Findings:
    """The names of the tensors that are not as expected, by how they differ."""

    dropped: list[str] = field(default_factory=list)  # absent, and not changed by the adapter
    other_base: list[str] = field(default_factory=list)  # not the base's, though the adapter leaves them alone
    unmerged: list[str] = field(default_factory=list)  # the base's, without their update
    scaled: dict[str, float] = field(default_factory=dict)  # with this multiple of their update
    other_values: list[str] = field(default_factory=list)  # wrong in any other way
    changed_by_dtype: Counter[torch.dtype] = field(default_factory=Counter)  # counts those that the adapter changes
    updated: list[_Sums] = field(default_factory=list)  # of each tensor that has an update, right or wrong

    def note_absent(self, name: str, operation: Operation) -> None:
        is_tied_head = name != operation.source
        if operation.changes:
            self.other_values.append(name)
        elif not is_tied_head:
            self.dropped.append(name)

    def note_values(self, name: str, operation: Operation, sums_at: Callable[[float], _Sums]) -> None:
        """`sums_at` compares the written tensor with the base plus a multiple of the update."""
        sums = sums_at(1)
        if not math.isfinite(sums.error_squares):
            self.other_values.append(name)
            return
        self.changed_by_dtype[sums.dtype] += 1 if operation.changes else 0  # in a tie, the dtype seen first wins
        if operation.a and sums.update_squares:
            self.updated.append(sums)
        if sums.matches:
            return
        if not operation.changes:
            self.other_base.append(name)
        elif operation.a and sums_at(0).matches:
            self.unmerged.append(name)
        elif operation.a and sums_at(sums.fitted_scale).matches:
            self.scaled[name] = sums.fitted_scale
        else:
            self.other_values.append(name)

    def _share_of_update(self, along_update: Iterable[float]) -> float:
        return sum(along_update) / sum(sums.update_squares for sums in self.updated) if self.updated else 1.0

    @property
    def scale(self) -> float:
        """Returns the multiple of the whole update that was written."""
        return self._share_of_update(sums.along_update for sums in self.updated)

    @property
    def rounded_scale(self) -> float:
        """Returns what `scale` would be in a sound merge. Rounding to 16 bits can make it less than 1."""
        return self._share_of_update(sums.rounded_along_update for sums in self.updated)

    @property
    def has_wrong_scale(self) -> bool:
        """Rounding can hide a tenth of the update in each tensor, but not in the sum over all their values."""
        if not self.updated:
            return False
        variance = sum(sums.update_squares * sums.rounding_squares / sums.count for sums in self.updated)
        standard_error = math.sqrt(variance) / sum(sums.update_squares for sums in self.updated)
        return abs(self.scale - self.rounded_scale) > _SCALE_TOLERANCE + _STANDARD_ERRORS * standard_error

    @property
    def wrong(self) -> list[str]:
        return [*self.other_base, *self.scaled, *self.unmerged, *self.other_values]

    @property
    def precision(self) -> str:
        """Returns the dtype that most of the changed tensors have been through."""
        if not self.changed_by_dtype.total():
            return "float32"
        [(dtype, _)] = self.changed_by_dtype.most_common(1)
        return str(dtype).removeprefix("torch.")


def _explain(findings: _Findings, plan: MergePlan, base: str) -> Problem | None:
    wrong = findings.wrong
    if not wrong:
        if findings.has_wrong_scale:
            return problem("tuning_changed.lora_scale", count=len(findings.updated), scale=findings.scale)
        if dropped := findings.dropped:  # had transformers needed them, the model would not have started
            return warning("weights_mismatch.dropped", count=len(dropped), example=dropped[0])
        return None

    updated = sum(1 for operation in plan.operations.values() if operation.a)
    if len(findings.unmerged) == len(wrong):
        if len(wrong) == updated:
            return problem("tuning_lost.base_weights", count=updated)
        return problem("weights_mismatch.unmerged", count=len(wrong), total=updated, example=wrong[0])

    scales = list(findings.scaled.values())
    if len(scales) == len(wrong) and max(scales) - min(scales) < _SAME_SCALE_SPREAD * abs(scales[0]):
        return problem("tuning_changed.lora_scale", count=len(wrong), scale=sum(scales) / len(scales))

    not_updated = len(plan.operations) - updated
    other_base = len(findings.other_base)
    most_others_differ = other_base > max(1, not_updated / 2)
    differs_beyond_updated = len(wrong) > updated and 0 < other_base < updated
    if most_others_differ or differs_beyond_updated:
        return problem("wrong_base.tensors", count=len(wrong), trained=base)
    return problem("weights_mismatch.values", count=len(wrong), example=wrong[0])


def _check_settings(candidate: Source, adapter: Source, plan: MergePlan) -> Problem | None:
    must_be_untied = "tie_word_embeddings" in plan.config_changes
    if must_be_untied and read_json(candidate.weights / CONFIG).get("tie_word_embeddings"):
        return problem("weights_mismatch.tied")
    if has_processor(adapter.weights) and not has_processor(candidate.weights):
        return problem("missing_file.model", folder=candidate.folder, file=PROCESSOR_FILES[0])
    return None
