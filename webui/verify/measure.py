"""How much of the tuning a candidate has, how far it is from the trained model, and how sure those figures are.

`docs/explanation/checks.md` has the method.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from webui.core.interval import Interval
from webui.core.statistics import ratio_interval, wilson_interval
from webui.core.verdicts import Evidence
from webui.verify.reference import Passage

_LEAST_SIGNAL = 1e-5  # nats; below it, the tuned model is the base
_LEAST_PROBABILITY = 1e-6  # that is left for the tokens that were not recorded. Less would be lost in rounding.
_TAIL_PERCENTILE = 99

# A candidate's log-probabilities of a passage's `top_ids`, with a row for each position of the reply. A server may
# leave out the reply's end, and a value that it leaves out is None.
PassageScores = list[list[Any]]
Scores = list[PassageScores]


class _Token(NamedTuple):
    """One token's log-probability at one position, under each of the three models."""

    candidate: float
    tuned: float
    base: float


@dataclass(frozen=True)
class Measures:
    signal: float  # the size of the tuning: tuned against base
    drift: float  # candidate against tuned
    kept: float | None  # None where there is no tuning to keep


@dataclass
class Comparison:
    """A candidate on one passage. The sums are over the recorded tokens at all of its positions."""

    traits: list[str]
    values: int
    drift_squares: float
    tuning_squares: float
    along_tuning: float
    divergences: list[float]  # at each position
    agreements: int  # the positions at which both models find the same token likeliest


def compare(passages: Sequence[Passage], scores: Scores) -> list[Comparison]:
    """Leaves out the passages for which the candidate gave nothing."""
    comparisons = []
    for passage, passage_scores in zip(passages, scores, strict=True):
        positions = list(_known_positions(passage, passage_scores))
        tokens = [token for position in positions for token in position]
        if not tokens:
            continue
        comparison = Comparison(
            traits=passage.traits,
            values=len(tokens),
            drift_squares=sum((token.candidate - token.tuned) ** 2 for token in tokens),
            tuning_squares=sum((token.tuned - token.base) ** 2 for token in tokens),
            along_tuning=sum((token.candidate - token.base) * (token.tuned - token.base) for token in tokens),
            divergences=[_kl_divergence(position) for position in positions],
            agreements=sum(map(_agrees, positions)),
        )
        comparisons.append(comparison)
    return comparisons


def _known_positions(passage: Passage, scores: PassageScores) -> Iterator[list[_Token]]:
    for rows in zip(scores, passage.tuned, passage.base, strict=False):
        tokens = [_Token(*values) for values in zip(*rows, strict=True)]
        if known := [token for token in tokens if token.candidate is not None]:
            yield known


def _kl_divergence(position: list[_Token]) -> float:
    """Returns the candidate's divergence from the tuned model, with all tokens that were not recorded taken as one."""
    tuned_rest = max(_LEAST_PROBABILITY, 1 - sum(math.exp(token.tuned) for token in position))
    candidate_rest = max(_LEAST_PROBABILITY, 1 - sum(math.exp(token.candidate) for token in position))
    recorded = sum(math.exp(token.tuned) * (token.tuned - token.candidate) for token in position)
    return max(0.0, recorded + tuned_rest * math.log(tuned_rest / candidate_rest))


def _agrees(position: list[_Token]) -> bool:
    likeliest, *others = position
    unrecorded = 1 - sum(math.exp(token.candidate) for token in position)
    tuned_unrecorded = 1 - sum(math.exp(token.tuned) for token in position)
    # What the unrecorded tokens have gained may all have gone to one of them.
    best_other = max([unrecorded - tuned_unrecorded, *(math.exp(token.candidate) for token in others)])
    return math.exp(likeliest.candidate) >= best_other


def measure(comparisons: Sequence[Comparison]) -> Measures:
    """Takes the log-probabilities of the candidate, the tuned model and the base as three points, and compares them.

    The tuning kept is how far the candidate lies along the line from the base, at 0, to the tuned model, at 1.
    """
    values = sum(row.values for row in comparisons)
    tuning_squares = sum(row.tuning_squares for row in comparisons)
    signal = math.sqrt(tuning_squares / values)
    drift = math.sqrt(sum(row.drift_squares for row in comparisons) / values)
    kept = sum(row.along_tuning for row in comparisons) / tuning_squares if signal > _LEAST_SIGNAL else None
    return Measures(signal=signal, drift=drift, kept=kept)


def drift_interval(comparisons: Sequence[Comparison]) -> Interval:
    squares = ratio_interval([row.drift_squares for row in comparisons], [row.values for row in comparisons])
    return Interval(value=math.sqrt(squares.value), low=math.sqrt(squares.low), high=math.sqrt(squares.high))


def kept_interval(comparisons: Sequence[Comparison]) -> Interval:
    """Call it only if there is a tuning to keep."""
    tuned = [row for row in comparisons if row.tuning_squares]
    return ratio_interval([row.along_tuning for row in tuned], [row.tuning_squares for row in tuned])


def drift_by_trait(comparisons: Sequence[Comparison]) -> dict[str, float]:
    traits = sorted({trait for row in comparisons for trait in row.traits})
    return {trait: measure([row for row in comparisons if trait in row.traits]).drift for trait in traits}


def evidence(comparisons: Sequence[Comparison], recorded_tokens: int) -> Evidence:
    """Sums the comparisons up for a report. A row's tokens are not independent, so the intervals resample rows."""
    lengths = [len(row.divergences) for row in comparisons]
    agreements = [row.agreements for row in comparisons]
    by_rows = ratio_interval(agreements, lengths)
    by_tokens = wilson_interval(sum(agreements), sum(lengths))  # resampling sees no doubt where all tokens agree
    divergences = [divergence for row in comparisons for divergence in row.divergences]
    return Evidence(
        rows=len(comparisons),
        tokens=sum(lengths),
        recorded_tokens=recorded_tokens,
        drift=drift_interval(comparisons),
        drift_by_trait=drift_by_trait(comparisons),
        kl_divergence=ratio_interval([sum(row.divergences) for row in comparisons], lengths),
        kl_divergence_99=float(np.percentile(divergences, _TAIL_PERCENTILE)),
        kl_divergence_max=max(divergences),
        agreement=Interval(
            value=by_rows.value, low=min(by_rows.low, by_tokens.low), high=max(by_rows.high, by_tokens.high)
        ),
    )
