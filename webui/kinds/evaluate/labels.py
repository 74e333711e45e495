"""The figures of a classification: each label's precision, recall and F1, and their mean over the labels."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from webui.core.interval import Interval
from webui.core.statistics import is_statistic_noise, statistic_interval
from webui.kinds.evaluate.summary import Figure, Label, Row


class Classification:
    """The labels are the rows' expected answers. A reply that is none of them is wrong, and is no label of its own."""

    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows
        self._names = sorted({row.wanted for row in rows})
        self._numbers = {name: number for number, name in enumerate(self._names)}
        self._wanted = self._numbered([row.wanted for row in rows])
        self._tuned = self._numbered([row.tuned.reply for row in rows])

    def _numbered(self, texts: list[str]) -> NDArray[np.int64]:
        return np.array([self._numbers.get(text, len(self._names)) for text in texts])

    def _counts(self, wanted: NDArray[np.int64], replied: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        """Returns how often each label was right, was expected, and was given."""
        count = len(self._names)
        return [np.bincount(labels, minlength=count)[:count] for labels in (wanted[wanted == replied], wanted, replied)]

    def _macro_f1(self, wanted: NDArray[np.int64], replied: NDArray[np.int64]) -> float:
        right, expected, given = self._counts(wanted, replied)
        occurs = expected > 0  # a resample may lack a label
        return float(np.mean(2 * right[occurs] / (expected + given)[occurs]))

    def macro_f1(self) -> Figure:
        def interval_of(replied: NDArray[np.int64]) -> Interval:
            return statistic_interval(lambda rows: self._macro_f1(self._wanted[rows], replied[rows]), len(replied))

        if not self._rows[0].base:
            return Figure(tuned=interval_of(self._tuned))
        base = self._numbered([row.base.reply for row in self._rows if row.base])

        def difference(is_swapped: NDArray[np.bool_]) -> float:
            one = np.where(is_swapped, base, self._tuned)
            other = np.where(is_swapped, self._tuned, base)
            return self._macro_f1(self._wanted, one) - self._macro_f1(self._wanted, other)

        is_noise = is_statistic_noise(difference, len(base))
        return Figure(tuned=interval_of(self._tuned), base=interval_of(base), is_noise=is_noise)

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
