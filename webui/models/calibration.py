"""How often a model is right, given how probable it finds its own reply. It is measured on held-out rows.

The chance is a logistic curve over the reply's log-odds (Platt scaling). Held-out rows are few, so every curve that
they leave plausible is kept, each with its posterior probability. A threshold must hold on most of those.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

CERTAINTY = 0.9  # that a threshold holds
MIN_ROWS = 10
_DRAWS = 2000
_MAX_LOG_ODDS = 12  # beyond this, rounding decides
# A tuned model is somewhat surer than it should be: the prior's slope is below 1. Both priors are wide.
_SLOPES = np.geomspace(0.05, 4, 40)
_USUAL_SLOPE = 0.7
_LOG_SLOPE_SPREAD = 0.7
_INTERCEPTS = np.linspace(-8, 8, 65)
_INTERCEPT_SPREAD = 2
# The rows' mean would allow answering some that are likely to be wrong. Requests off the subject gather among those.
_MAX_ERROR_FACTOR = 2  # a row's own chance of being wrong, against the share that the target allows


def rows_needed(target: float) -> int:
    """Returns how many rows it takes to show this accuracy, even if none of them is wrong."""
    return max(MIN_ROWS, math.ceil(math.log(1 - CERTAINTY) / math.log(target)))


def highest_target(rows: int) -> float | None:
    """Returns the highest accuracy, in whole percent, that so many rows can show."""
    return next((percent / 100 for percent in range(99, 0, -1) if rows_needed(percent / 100) <= rows), None)


def _log_odds(logprobs: ArrayLike) -> NDArray[np.float64]:
    logprobs = np.minimum(logprobs, -1e-9)
    return np.clip(logprobs - np.log(-np.expm1(logprobs)), -_MAX_LOG_ODDS, _MAX_LOG_ODDS)


def _logits(logprobs: ArrayLike) -> NDArray[np.float64]:
    """Returns the log-odds of being right, with a line for each curve and a column for each reply."""
    return (_SLOPES[:, None, None] * _log_odds(logprobs) + _INTERCEPTS[:, None]).reshape(-1, np.size(logprobs))


def _chances(logprobs: ArrayLike) -> NDArray[np.float64]:
    return 1 / (1 + np.exp(-_logits(logprobs)))


class Threshold(NamedTuple):
    target: float
    logprob: float  # a reply that is less probable is unsure
    answered: float  # the share of the held-out rows that reach it


class Calibration(BaseModel):
    """The log-probabilities of the model's greedy replies to held-out rows."""

    right: list[float] = []
    wrong: list[float] = []

    @property
    def rows(self) -> int:
        return len(self.right) + len(self.wrong)

    @cached_property
    def _posterior(self) -> NDArray[np.float64]:
        slope_prior = (np.log(_SLOPES / _USUAL_SLOPE) / _LOG_SLOPE_SPREAD) ** 2
        surprise = (slope_prior[:, None] + (_INTERCEPTS / _INTERCEPT_SPREAD) ** 2).ravel() / 2
        signs = np.repeat([-1, 1], [len(self.right), len(self.wrong)])
        surprise += np.logaddexp(0, signs * _logits(self.right + self.wrong)).sum(1)
        weights = np.exp(surprise.min() - surprise)
        return weights / weights.sum()

    def confidence(self, logprob: float) -> float:
        """Returns the chance that a reply of this log-probability is right."""
        return float(self._posterior @ _chances([logprob])[:, 0])

    def _surest_first(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Returns the log-probabilities, and for each the accuracy on the rows that are at least as sure."""
        logprobs = np.array(self.right + self.wrong)
        is_right = np.arange(self.rows) < len(self.right)
        order = np.lexsort((is_right, -logprobs))  # of equally sure rows, the wrong ones count first
        return logprobs[order], is_right[order].cumsum() / np.arange(1, self.rows + 1)

    def curve(self) -> list[tuple[float, float]]:
        """Returns the accuracy against the share of rows that are answered, the surest first."""
        _, accuracies = self._surest_first()
        return [(count / self.rows, float(accuracy)) for count, accuracy in enumerate(accuracies, 1)]

    def threshold(self, target: float) -> Threshold | None:
        """Returns the lowest at which the answered rows reach the target, or None if the rows show none."""
        if self.rows < rows_needed(target):
            return None
        logprobs, accuracies = self._surest_first()
        chances = _chances(logprobs)
        holds = (self._lower_bounds(chances) >= target) & (accuracies >= target)
        holds &= 1 - self._posterior @ chances <= _MAX_ERROR_FACTOR * (1 - target)
        holds &= np.arange(self.rows) >= MIN_ROWS - 1  # on fewer, it would rest on the prior alone
        holds &= np.append(logprobs[:-1] > logprobs[1:], True)  # equally sure rows can't be told apart
        if not holds.any():
            return None
        last = int(holds.nonzero()[0][-1])
        return Threshold(target, float(logprobs[last]), (last + 1) / self.rows)

    def _lower_bounds(self, chances: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns, for each row, the accuracy that new rows which are at least as sure reach with `CERTAINTY`.

        Neither the curve is known, nor how sure new rows will be. So it draws a curve, and a weight for each row (the
        Bayesian bootstrap). One more row at the threshold stands for those that the sample happens to lack.
        """
        generator = np.random.default_rng(0)
        drawn = chances[generator.choice(len(chances), _DRAWS, p=self._posterior)]
        weights = generator.exponential(size=drawn.shape)
        extra = generator.exponential(size=(_DRAWS, 1))
        accuracies = ((weights * drawn).cumsum(1) + extra * drawn) / (weights.cumsum(1) + extra)
        return np.quantile(accuracies, 1 - CERTAINTY, axis=0)

    def best_threshold(self) -> Threshold | None:
        """Returns that of the highest usual target which leaves the model at least half of the rows."""
        thresholds = filter(None, map(self.threshold, (0.99, 0.98, 0.97, 0.95, 0.9, 0.8)))
        return next((threshold for threshold in thresholds if threshold.answered >= 0.5), None)
