"""How much of the tuning a candidate has, and how far it is from the trained model. `docs/checks.md` has the method."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from webui.verify.reference import Reference

# The drift that rounding explains, in nats (root mean square). `benchmarks/tolerance.py` measures it.
ROUNDING = {"float32": 0.005, "float16": 0.06, "bfloat16": 0.4, "8-bit": 0.5, "fp8": 1.0, "4-bit": 2.5}
_NOISE_MARGIN = 8

# A candidate's log-probabilities of each probe's `top_ids`. A server may leave out values, or a reply's end.
Scores = list[list[list[Any]]]


@dataclass(frozen=True)
class Measures:
    signal: float  # the size of the tuning: tuned against base
    drift: float  # candidate against tuned
    kept: float | None  # None where there is no tuning to keep


def coarsest(precisions: Iterable[str]) -> str:
    return max(precisions, key=ROUNDING.__getitem__)


def allowed_drift(reference: Reference, precision: str) -> float:
    return max(ROUNDING[precision], _NOISE_MARGIN * reference.noise)


def measure(reference: Reference, scores: Scores) -> Measures:
    known = [
        values
        for probe, rows in zip(reference.probes, scores, strict=True)
        for position in zip(rows, probe.tuned, probe.base, strict=False)
        for values in zip(*position, strict=True)
        if values[0] is not None
    ]
    candidate, tuned, base = zip(*known, strict=True)
    distance, root = math.dist(tuned, base), math.sqrt(len(tuned))
    along = sum((c - b) * (t - b) for c, t, b in zip(candidate, tuned, base, strict=True))
    return Measures(
        signal=distance / root,
        drift=math.dist(candidate, tuned) / root,
        kept=along / distance**2 if distance / root > 1e-5 else None,
    )
