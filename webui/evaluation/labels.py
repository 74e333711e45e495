"""The figures of a classification: each label's precision, recall and F1, and their mean over the labels."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from webui.core.interval import Interval
from webui.core.statistics import is_statistic_noise, weighted_interval
from webui.evaluation.summary import Figure, Label, ScoredRow

Numbers = NDArray[np.int64]  # of labels
Weights = NDArray[np.float64]  # of rows


class Classification:
    """The labels are the rows' expected answers. A reply that is none of them is wrong, and is no label of its own."""

    def __init__(self, rows: list[ScoredRow]) -> None:
        self._rows = rows
        self._names = sorted({row.wanted for row in rows})
        self._numbers = {name: number for number, name in enumerate(self._names)}
        self._wanted = self._numbered([row.wanted for row in rows])
        self._tuned = self._numbered([row.tuned.reply for row in rows])

    def _numbered(self, texts: list[str]) -> Numbers:
        return np.array([self._numbers.get(text, len(self._names)) for text in texts])

    def _counts(self, wanted: Numbers, replied: Numbers, weights: Weights | None = None) -> list[NDArray[Any]]:
        """Returns how often each label was right, was expected, and was given."""
        count = len(self._names)
        right = np.where(wanted == replied, wanted, count)
        return [np.bincount(labels, weights, minlength=count)[:count] for labels in (right, wanted, replied)]

    def _macro_f1(self, wanted: Numbers, replied: Numbers, weights: Weights | None = None) -> float:
        right, expected, given = self._counts(wanted, replied, weights)
        return float(np.mean(2 * right / (expected + given)))

    def _interval(self, replied: Numbers) -> Interval:
        """One more right row, of a label as common as in the rows, and one more wrong row keep few rows in doubt."""
        labels = np.arange(len(self._names))
        all_wanted = np.concatenate([self._wanted, labels, labels])
        all_replied = np.concatenate([replied, labels, (labels + 1) % max(2, len(labels))])
        shares = np.bincount(self._wanted) / len(replied)
        weights = np.concatenate([np.ones(len(replied)), shares, np.full(len(labels), 1 / len(labels))])
        value = self._macro_f1(self._wanted, replied)
        return weighted_interval(value, partial(self._macro_f1, all_wanted, all_replied), weights)

    def macro_f1(self) -> Figure:
        if not self._rows[0].base:
            return Figure(tuned=self._interval(self._tuned))
        base = self._numbered([row.base.reply for row in self._rows if row.base])

        def difference(is_swapped: NDArray[np.bool_]) -> float:
            one = np.where(is_swapped, base, self._tuned)
            other = np.where(is_swapped, self._tuned, base)
            return self._macro_f1(self._wanted, one) - self._macro_f1(self._wanted, other)

        is_noise = is_statistic_noise(difference, len(base))
        return Figure(tuned=self._interval(self._tuned), base=self._interval(base), is_noise=is_noise)

    def labels(self) -> list[Label]:
        """Returns each label's figures, the weakest first."""
        replies: dict[str, Counter[str]] = {name: Counter() for name in self._names}
        for row in self._rows:
            replies[row.wanted][row.tuned.reply if row.tuned.reply in self._numbers else ""] += 1
        labels = [
            Label(
                name=name,
                rows=expected,
                precision=right / max(1, given),
                recall=right / expected,
                f1=2 * right / (expected + given),
                replies=replies[name],
            )
            for name, right, expected, given in zip(self._names, *self._counts(self._wanted, self._tuned), strict=True)
        ]
        return sorted(labels, key=lambda label: label.f1)
