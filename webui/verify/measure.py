"""How much of the tuning a candidate has, and how far it is from the trained model.

`docs/explanation/checks.md` has the method.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from webui.verify.reference import Reference

# The drift that rounding explains, in nats (root mean square). `benchmarks/tolerance.py` measures it.
ROUNDING = {"float32": 0.005, "float16": 0.06, "bfloat16": 0.4, "8-bit": 0.5, "fp8": 1.0, "4-bit": 2.5}
_NOISE_MARGIN = 8  # times the reference's own noise is always allowed
_LEAST_SIGNAL = 1e-5  # nats; below it, the tuned model is the base

# A candidate's log-probabilities of a probe's `top_ids`, with a row for each position of the reply. A server may leave
# out the reply's end, and a value that it leaves out is None.
ProbeScores = list[list[Any]]
Scores = list[ProbeScores]


@dataclass(frozen=True)
class Measures:
    signal: float  # the size of the tuning: tuned against base
    drift: float  # candidate against tuned
    kept: float | None  # None where there is no tuning to keep


def coarsest(precisions: Iterable[str]) -> str:
    return max(precisions, key=lambda precision: ROUNDING[precision])


def allowed_drift(reference: Reference, precision: str) -> float:
    return max(ROUNDING[precision], _NOISE_MARGIN * reference.noise)


def measure(reference: Reference, scores: Scores) -> Measures:
    """Takes the log-probabilities of the candidate, the tuned model and the base as three points, and compares them.

    The tuning kept is how far the candidate lies along the line from the base, at 0, to the tuned model, at 1.
    """
    candidate, tuned, base = zip(*_known_values(reference, scores), strict=True)
    tuning_distance = math.dist(tuned, base)
    root_count = math.sqrt(len(tuned))
    signal = tuning_distance / root_count
    drift = math.dist(candidate, tuned) / root_count
    along_tuning = sum((c - b) * (t - b) for c, t, b in zip(candidate, tuned, base, strict=True))
    kept = along_tuning / tuning_distance**2 if signal > _LEAST_SIGNAL else None
    return Measures(signal=signal, drift=drift, kept=kept)


def _known_values(reference: Reference, scores: Scores) -> Iterator[tuple[float, float, float]]:
    """Yields each log-probability that the candidate gave, with the tuned model's and the base's."""
    for probe, candidate_rows in zip(reference.probes, scores, strict=True):
        for candidate_row, tuned_row, base_row in zip(candidate_rows, probe.tuned, probe.base, strict=False):
            for candidate, tuned, base in zip(candidate_row, tuned_row, base_row, strict=True):
                if candidate is not None:
                    yield candidate, tuned, base
