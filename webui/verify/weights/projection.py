"""How much of an adapter's update a quantized model has.

Rounding to 4 bits moves each weight much further than the update does. But rounding has no direction, and the update
has one. So each dequantized tensor is fitted as a multiple of the base plus a multiple of the update, by least squares,
and the rounding averages out over its values.
"""

import math
import statistics
from dataclasses import dataclass, replace

import torch

from webui.core.problems import Problem, problem
from webui.models.folder import read_card
from webui.models.locate import Source
from webui.models.merging.apply import Merger
from webui.models.merging.plan import NeedsPeft, Operation, make_plan
from webui.models.stored.dequantize import QuantizedWeights, quantized_weights

_MAX_VALUES = 2**21  # of each tensor. Its first rows stand for the rest.
# A scale is wrong if it is further from 1 than this, plus so many standard errors.
_MODEL_TOLERANCE = 0.05
_TENSOR_TOLERANCE = 0.25
_STANDARD_ERRORS = 5
_MAX_TELLING_ERROR = 0.02  # with a larger standard error, finding no fault proves little
_NO_UPDATE = 0.2  # a scale below this counts as none
# What is left after the fit, relative to the tensor. Rounding to so many bits leaves about 2^(1 - bits).
_ROUNDING_MARGIN = 4
_MIN_RESIDUAL_ALLOWED = 0.01  # bfloat16, which a file in a finer type may have been through
_UNRELATED_RESIDUAL = 0.7  # no rescaling of channels leaves as much


@dataclass(frozen=True)
class TensorFit:
    name: str
    residual: float
    max_residual: float
    scale: float | None = None  # of the update, if the tensor has one
    standard_error: float = math.inf
    is_uneven: bool = False  # one half of its rows has another scale than the other

    @property
    def is_other_tensor(self) -> bool:
        return not self.residual <= self.max_residual  # which holds for NaN too

    @property
    def has_wrong_scale(self) -> bool:
        allowed = _TENSOR_TOLERANCE + _STANDARD_ERRORS * self.standard_error
        return self.scale is not None and abs(self.scale - 1) > allowed


@dataclass(frozen=True)
class UpdateFit:
    problem: Problem | None
    tensors: int
    scale: float  # of the whole update
    standard_error: float

    @property
    def is_telling(self) -> bool:
        return self.problem is not None or self.standard_error <= _MAX_TELLING_ERROR


def project(candidate: Source, adapter: Source) -> UpdateFit | None:
    """Returns None where the candidate's tensors can't be read, or can't be lined up with the base's."""
    try:
        plan = make_plan(adapter)
    except NeedsPeft:
        return None
    weights = quantized_weights(candidate, adapter)
    if weights is None:
        return None
    merger = Merger(plan, adapter.folder)

    def projection_from(merged_in: str) -> UpdateFit | None:
        fits = [_fit_tensor(name, operation, merger, weights, merged_in) for name, operation in plan.operations.items()]
        return _judge([fit for fit in fits if fit], adapter.base)

    exact = projection_from("float32")
    # A merge in 16 bits rounds away part of a small update. That is no fault in itself, and behaviour shows its cost.
    merged_in = read_card(candidate.folder).rounded_to or "bfloat16"
    if exact and exact.problem and exact.scale < 1 and merged_in != "float32":
        rounded = projection_from(merged_in)
        if rounded and rounded.is_telling and rounded.problem is None:
            return replace(exact, problem=None)
    return exact


def _first_rows(merger: Merger, operation: Operation, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns them before and after the update, in the tensor's own shape."""
    wanted = rows * math.prod(operation.shape[1:])
    before = []
    after = []
    for old, new in merger.blocks(operation):
        before.append(old.float().flatten())
        after.append(new.float().flatten().clone())
        if sum(map(len, before)) >= wanted:
            break
    shape = (rows, *operation.shape[1:])
    return torch.cat(before)[:wanted].view(shape), torch.cat(after)[:wanted].view(shape)


def _fit_tensor(
    name: str, operation: Operation, merger: Merger, weights: QuantizedWeights, merged_in: str
) -> TensorFit | None:
    if not operation.shape:
        return None
    rows = operation.shape[0]
    if not weights.needs_all_rows(name):
        rows = min(rows, max(1, _MAX_VALUES // math.prod(operation.shape[1:])))
    stored = weights.read(name, rows)
    if stored is None:
        return None
    before, after = _first_rows(merger, operation, rows)
    if operation.changes:
        after = after.to(getattr(torch, merged_in)).float()
    base = weights.as_stored(name, before)
    merged = weights.as_stored(name, after)
    if stored.values.numel() != base.numel():
        return None
    max_residual = _UNRELATED_RESIDUAL
    if stored.bits:
        max_residual = min(max_residual, max(_MIN_RESIDUAL_ALLOWED, _ROUNDING_MARGIN * 2 ** (1 - stored.bits)))
    values, base, update = (tensor.flatten() for tensor in (stored.values, base, merged - base))
    fit = fit_values(name, values, base, update, max_residual)
    if fit.scale is None or abs(fit.scale - 1) <= _MODEL_TOLERANCE:
        return fit
    middle = len(values) // 2
    first, second = (
        fit_values(name, values[half], base[half], update[half], max_residual)
        for half in (slice(middle), slice(middle, None))
    )
    allowed = _TENSOR_TOLERANCE + _STANDARD_ERRORS * math.hypot(first.standard_error, second.standard_error)
    return replace(fit, is_uneven=abs((first.scale or 0) - (second.scale or 0)) > allowed)


def fit_values(
    name: str, values: torch.Tensor, base: torch.Tensor, update: torch.Tensor, max_residual: float
) -> TensorFit:
    """Fits `values` as gain * (base + scale * update). The gain takes up a quantizer's shrinking of all weights."""
    values, base, update = (tensor.flatten().double() for tensor in (values, base, update))
    size = float((base + update).norm())
    if size == 0:
        return TensorFit(name, float(values.norm()), max_residual)
    new_direction = update - base * (update @ base / (base @ base)) if base.any() else update
    if not (base.any() and new_direction.any()):
        return TensorFit(name, float((values - base - update).norm()) / size, max_residual)

    along_update = values @ new_direction / (new_direction @ new_direction)
    gain = (values - along_update * update) @ base / (base @ base)
    rest = values - gain * base - along_update * update
    standard_error = rest.square().mean().sqrt() / new_direction.norm()
    residual = float((values - base - along_update * update).norm()) / size
    return TensorFit(name, residual, max_residual, float(along_update / gain), float(standard_error / gain.abs()))


def _judge(fits: list[TensorFit], base: str) -> UpdateFit | None:
    unrelated = [fit for fit in fits if not fit.residual < _UNRELATED_RESIDUAL]
    updated = [fit for fit in fits if fit.scale is not None and not fit.is_other_tensor]
    if not updated or len(unrelated) > len(fits) / 2:  # a quantizer may have rotated them all
        return None
    # Each tensor counts by the size of its update against its rounding, but one that is stored exactly is not all.
    typical_error = statistics.median(fit.standard_error for fit in updated) or 1e-9
    errors = [max(fit.standard_error, typical_error) for fit in updated]
    weights = [error**-2 for error in errors]
    scale = statistics.fmean([fit.scale or 0 for fit in updated], weights)
    standard_error = sum(weights) ** -0.5
    return UpdateFit(_cause(fits, updated, scale, standard_error, base), len(fits), scale, standard_error)


def _cause(
    fits: list[TensorFit], updated: list[TensorFit], scale: float, standard_error: float, base: str
) -> Problem | None:
    others = [fit.name for fit in fits if fit.is_other_tensor or fit.is_uneven]
    untouched = [fit for fit in fits if fit.scale is None]
    if sum(fit.is_other_tensor for fit in untouched) > max(1, len(untouched) / 2):
        return problem("wrong_base.tensors", count=len(others), trained=base)
    if others:
        return problem("weights_mismatch.values", count=len(others), example=others[0])

    wrong = [fit for fit in updated if fit.has_wrong_scale]
    is_whole_scale_wrong = abs(scale - 1) > _MODEL_TOLERANCE + _STANDARD_ERRORS * standard_error
    if is_whole_scale_wrong and abs(scale) < _MODEL_TOLERANCE + _STANDARD_ERRORS * standard_error:
        return problem("tuning_lost.base_weights", count=len(updated))
    if wrong and all(_has_no_update(fit) for fit in wrong) and any(not _has_no_update(fit) for fit in updated):
        return problem("weights_mismatch.unmerged", count=len(wrong), total=len(updated), example=wrong[0].name)
    if is_whole_scale_wrong:
        return problem("tuning_changed.lora_scale", count=len(updated), scale=scale)
    scales = [fit.scale or 0 for fit in wrong]
    if wrong and max(scales) - min(scales) < _TENSOR_TOLERANCE:
        return problem("tuning_changed.lora_scale", count=len(wrong), scale=statistics.fmean(scales))
    if wrong:
        return problem("weights_mismatch.values", count=len(wrong), example=wrong[0].name)
    return None


def _has_no_update(fit: TensorFit) -> bool:
    return abs(fit.scale or 0) < _NO_UPDATE + fit.standard_error
