"""Two models' scores on the same rows, and what "worse" means wherever Tuneproof says it."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

from webui.core.statistics import is_noise, mean_interval
from webui.evaluation.outcome import Outcome


class Comparison:
    def __init__(self, scores: Sequence[float], baseline: Sequence[float]) -> None:
        self.scores = scores
        self.baseline = baseline
        self.gains = [score - other for score, other in zip(scores, baseline, strict=True)]

    @cached_property
    def within_noise(self) -> bool:
        """Whether the difference could be chance. On few rows, even a large one could."""
        return is_noise(self.gains)

    @property
    def drop(self) -> float:
        return fmean(self.baseline) - fmean(self.scores)

    @property
    def possible_drop(self) -> float:
        """The upper end of the drop's 95% interval."""
        return mean_interval([-gain for gain in self.gains]).high

    @property
    def is_worse(self) -> bool:
        return self.drop > 0 and not self.within_noise

    @property
    def outcome(self) -> Outcome:
        if self.within_noise:
            return "tied"
        return "worse" if self.is_worse else "better"
