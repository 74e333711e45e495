"""What an evaluation's rows add up to: confidence intervals, and whether a difference is more than noise."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from webui.kinds.evaluate.summary import Figure, Interval, Row, Summary

_RESAMPLES = 2000
_Z_95 = 1.96  # 95% of a normal distribution lies within this many standard deviations
_SIGNIFICANCE = 0.05
_ROUNDING_ERROR = 1e-9
_MAX_LOSS = 50  # keeps a broken model's perplexity finite
_EXAMPLES_KEPT = 8
_CONFUSIONS_KEPT = 10
_CONFUSION_CHARACTERS = 100


class Loss(NamedTuple):
    """A text's negative log-likelihood. A text that could not be scored has no tokens."""

    total: float
    tokens: int


def interval(values: list[float]) -> Interval:
    """Returns the mean, with Wilson's interval for right-or-wrong scores and the bootstrap's for any others."""
    if set(values) <= {0, 1}:
        return _wilson_interval(values)
    return _bootstrap_interval(values, [1] * len(values))


def _wilson_interval(values: list[float]) -> Interval:
    count = len(values)
    mean = sum(values) / count
    centre = (count * mean + _Z_95**2 / 2) / (count + _Z_95**2)
    margin = _Z_95 * math.sqrt(count * mean * (1 - mean) + _Z_95**2 / 4) / (count + _Z_95**2)
    return Interval(value=mean, low=max(0, centre - margin), high=min(1, centre + margin))


def _bootstrap_interval(row_totals: list[float], row_sizes: list[int]) -> Interval:
    """Returns the sum of the totals over the sum of the sizes, with an interval from resampling the rows."""
    totals = np.array(row_totals)
    sizes = np.array(row_sizes)
    generator = np.random.default_rng(0)
    means = []
    for _ in range(_RESAMPLES):
        sample = generator.integers(len(totals), size=len(totals))
        means.append(totals[sample].sum() / sizes[sample].sum())
    low, high = np.quantile(means, [0.025, 0.975])
    return Interval(value=float(totals.sum() / sizes.sum()), low=low, high=high)


def is_noise(differences: list[float]) -> bool:
    """Returns whether the two models' differences, one for each row, could be chance.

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


def _figure(rows: list[Row], metric: str) -> Figure | None:
    """Leaves out a row that lacks either model's score, so that both are measured on the same rows."""
    tuned_scores = []
    base_scores = []
    for row in rows:
        tuned_score = row.tuned.scores[metric]
        if tuned_score is None:
            continue
        if row.base:
            base_score = row.base.scores[metric]
            if base_score is None:
                continue
            base_scores.append(base_score)
        tuned_scores.append(tuned_score)

    if not tuned_scores:
        return None
    if not base_scores:
        return Figure(tuned=interval(tuned_scores))
    differences = [tuned - base for tuned, base in zip(tuned_scores, base_scores, strict=True)]
    return Figure(tuned=interval(tuned_scores), base=interval(base_scores), is_noise=is_noise(differences))


def _perplexity_interval(losses: list[Loss]) -> Interval:
    mean_loss = _bootstrap_interval([loss.total for loss in losses], [loss.tokens for loss in losses])
    return Interval(
        value=math.exp(min(mean_loss.value, _MAX_LOSS)),
        low=math.exp(min(mean_loss.low, _MAX_LOSS)),
        high=math.exp(min(mean_loss.high, _MAX_LOSS)),
    )


def perplexity(tuned_losses: list[Loss], base_losses: list[Loss]) -> Figure | None:
    """Returns None if no row could be scored. The base is left out unless it split the rows into as many tokens."""
    tuned_losses = [loss for loss in tuned_losses if loss.tokens]
    base_losses = [loss for loss in base_losses if loss.tokens]
    if not tuned_losses:
        return None
    if [loss.tokens for loss in base_losses] != [loss.tokens for loss in tuned_losses]:
        return Figure(tuned=_perplexity_interval(tuned_losses))
    differences = [tuned.total - base.total for tuned, base in zip(tuned_losses, base_losses, strict=True)]
    return Figure(
        tuned=_perplexity_interval(tuned_losses),
        base=_perplexity_interval(base_losses),
        is_noise=is_noise(differences),
    )


def loss_increase(tuned_losses: list[Loss], base_losses: list[Loss]) -> float | None:
    """Returns how much higher the tuned model's loss is for each token, on the texts that both models scored."""
    increases = []
    tokens = 0
    for tuned, base in zip(tuned_losses, base_losses, strict=False):  # a model behind a URL has no losses
        if tuned.tokens and base.tokens:
            increases.append(tuned.total - base.total)
            tokens += base.tokens
    return sum(increases) / tokens if tokens else None


def _figures(rows: list[Row], main_metric: str) -> dict[str, Figure]:
    if not rows:
        return {}
    other_metrics = [metric for metric in rows[0].tuned.scores if metric != main_metric]
    figures = {}
    for metric in (main_metric, *other_metrics):
        if figure := _figure(rows, metric):
            figures[metric] = figure
    return figures


def _confusions(rows: list[Row]) -> list[tuple[str, str, int]]:
    wrong_rows = [row for row in rows if row.tuned.reply != row.wanted]
    counts = Counter((row.wanted, row.tuned.reply[:_CONFUSION_CHARACTERS]) for row in wrong_rows)
    return [(wanted, reply, count) for (wanted, reply), count in counts.most_common(_CONFUSIONS_KEPT)]


def summarise(rows: list[Row], metric: str, base: str | None, has_labels: bool) -> Summary:
    """Returns what the rows' scores add up to. `metric` is the main one, which says if a row got better or worse."""

    def gain(row: Row) -> float:
        return row.gain(metric)

    def score(row: Row) -> float:
        return row.tuned.scores[metric] or 0

    better = sorted((row for row in rows if gain(row) > 0), key=gain, reverse=True)
    worse = sorted((row for row in rows if gain(row) < 0), key=gain)
    lowest = sorted((row for row in rows if score(row) < 1), key=score)
    examples = {"better": better, "worse": worse, "lowest": lowest}
    return Summary(
        rows=len(rows),
        metric=metric,
        base=base,
        figures=_figures(rows, metric),
        better=len(better),
        worse=len(worse),
        examples={name: ranked[:_EXAMPLES_KEPT] for name, ranked in examples.items() if ranked},
        confusions=_confusions(rows) if has_labels else [],
    )
