"""Confidence intervals over rows, and whether a difference is more than noise. The same rows give the same result."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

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
    resamples = (generator.integers(len(totals), size=len(totals)) for _ in range(_RESAMPLES))
    low, high = np.quantile([totals[rows].sum() / sizes[rows].sum() for rows in resamples], [0.025, 0.975])
    return Interval(value=totals.sum() / sizes.sum(), low=low, high=high)


def weighted_interval(
    value: float, statistic: Callable[[NDArray[np.float64]], float], weights: NDArray[np.float64]
) -> Interval:
    """Returns the Bayesian bootstrap's interval, in which no row is ever missing. `statistic` takes their weights."""
    generator = np.random.default_rng(0)
    low, high = np.quantile([statistic(generator.gamma(weights)) for _ in range(_RESAMPLES)], [0.025, 0.975])
    return Interval(value=value, low=min(low, value), high=max(high, value))


def is_noise(differences: Sequence[float]) -> bool:
    """Returns whether two models' differences, one for each row, could be chance."""
    changes = np.array([difference for difference in differences if difference])
    return is_statistic_noise(lambda is_swapped: np.where(is_swapped, -changes, changes).sum(), len(changes))


def is_statistic_noise(difference: Callable[[NDArray[np.bool_]], float], rows: int) -> bool:
    """Returns whether a difference between two models could be chance. It is told on which rows to swap the models.

    This is a paired permutation test. It swaps at random, and counts how often that gives so large a difference.
    """
    observed = abs(difference(np.zeros(rows, bool)))
    generator = np.random.default_rng(0)
    swapped = [abs(difference(generator.integers(2, size=rows) == 0)) for _ in range(_RESAMPLES)]
    times_as_large = sum(size >= observed - _ROUNDING_ERROR for size in swapped)
    return bool(times_as_large / _RESAMPLES > _SIGNIFICANCE)
