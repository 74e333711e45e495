"""Confidence intervals over rows, and whether a difference is more than noise. The same rows give the same result."""

import math
from collections.abc import Sequence

import numpy as np

from webui.core.interval import Interval

_RESAMPLES = 2000
_Z_95 = 1.96  # 95% of a normal distribution lies within this many standard deviations
_SIGNIFICANCE = 0.05
_ROUNDING_ERROR = 1e-9


def mean_interval(values: Sequence[float]) -> Interval:
    """Returns the mean, with Wilson's interval for right-or-wrong scores and the bootstrap's for any others."""
    if set(values) <= {0, 1}:
        return wilson_interval(sum(values), len(values))
    return ratio_interval(values, [1] * len(values))


def wilson_interval(successes: float, count: int) -> Interval:
    share = successes / count
    centre = (successes + _Z_95**2 / 2) / (count + _Z_95**2)
    margin = _Z_95 * math.sqrt(count * share * (1 - share) + _Z_95**2 / 4) / (count + _Z_95**2)
    return Interval(value=share, low=max(0, centre - margin), high=min(1, centre + margin))


def ratio_interval(row_totals: Sequence[float], row_sizes: Sequence[float]) -> Interval:
    """Returns the sum of the totals over the sum of the sizes, with an interval from resampling the rows."""
    totals = np.array(row_totals)
    sizes = np.array(row_sizes)
    generator = np.random.default_rng(0)
    ratios = []
    for _ in range(_RESAMPLES):
        sample = generator.integers(len(totals), size=len(totals))
        ratios.append(totals[sample].sum() / sizes[sample].sum())
    low, high = np.quantile(ratios, [0.025, 0.975])
    return Interval(value=float(totals.sum() / sizes.sum()), low=low, high=high)


def is_noise(differences: Sequence[float]) -> bool:
    """Returns whether two models' differences, one for each row, could be chance.

    This is a paired permutation test. It swaps the two models at random, row by row, and counts how often that gives
    so large a difference.
    """
    changes = np.array([difference for difference in differences if difference])
    observed = abs(changes.sum())
    generator = np.random.default_rng(0)
    times_as_large = 0
    for _ in range(_RESAMPLES):
        signs = generator.choice((-1, 1), len(changes))
        if abs(changes @ signs) >= observed - _ROUNDING_ERROR:
            times_as_large += 1
    return times_as_large / _RESAMPLES > _SIGNIFICANCE
