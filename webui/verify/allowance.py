"""How much drift rounding explains. Some models are ten times as sensitive to it as others, so each is measured."""

from collections.abc import Iterable
from dataclasses import dataclass

from webui.verify.reference import Reference

_ACTIVATIONS_MARGIN = 4
_WEIGHTS_MARGIN = 2
_NOISE_MARGIN = 8  # times the reference's own noise is always allowed
_MIN_ALLOWED = 0.005  # nats


@dataclass(frozen=True)
class Rounding:
    """The relative errors (root mean square) of a model that is stored or run in one precision."""

    activations: float
    weights: float
    fixed_allowance: float  # in nats, for a reference that has no sensitivity


_BFLOAT16_ERROR = 0.0026  # quantized weights are run in 16 bits too
# From the finest down. `benchmarks/healthy.py` sets real drifts beside the allowances.
ROUNDING = {
    "float32": Rounding(0, 0, _MIN_ALLOWED),
    "float16": Rounding(0.0006, 0, 0.06),
    "bfloat16": Rounding(_BFLOAT16_ERROR, 0, 0.4),
    "8-bit": Rounding(_BFLOAT16_ERROR, 0.014, 0.5),
    "6-bit": Rounding(_BFLOAT16_ERROR, 0.025, 2.5),
    "fp8": Rounding(_BFLOAT16_ERROR, 0.04, 1.0),
    "5-bit": Rounding(_BFLOAT16_ERROR, 0.045, 2.5),
    "4-bit": Rounding(_BFLOAT16_ERROR, 0.09, 2.5),
    "3-bit": Rounding(_BFLOAT16_ERROR, 0.16, 2.5),
    "2-bit": Rounding(_BFLOAT16_ERROR, 0.3, 2.5),
}


def coarsest(precisions: Iterable[str]) -> str:
    return max(precisions, key=list(ROUNDING).index)


def is_quantized(precision: str | None) -> bool:
    return precision is not None and ROUNDING[precision].weights > 0


def allowed_drift(reference: Reference | None, precision: str) -> float:
    rounding = ROUNDING[precision]
    if reference is None:
        return rounding.fixed_allowance
    explained = rounding.fixed_allowance
    if sensitivity := reference.sensitivity:
        explained = max(
            _ACTIVATIONS_MARGIN * rounding.activations * sensitivity.activations,
            _WEIGHTS_MARGIN * rounding.weights * sensitivity.weights,
        )
    return max(explained, _NOISE_MARGIN * reference.noise, _MIN_ALLOWED)
