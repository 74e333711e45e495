"""What a model's confidence is worth: its calibration, as a result shows it."""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel

from webui.core.i18n import Translator
from webui.models.calibration import CERTAINTY, Calibration, Threshold

_CURVE_POINTS = 50
_ROUNDED_DIGITS = 7


def calibration_of(replies: Iterable[tuple[float, bool]]) -> Calibration:
    """Takes each reply's log-probability, and whether it is right."""
    calibration = Calibration()
    for logprob, is_right in replies:
        (calibration.right if is_right else calibration.wrong).append(round(logprob, _ROUNDED_DIGITS))
    return calibration


class Coverage(BaseModel):
    """Accuracy against the share of held-out rows that are answered."""

    rows: int
    curve: list[tuple[float, float]]
    target: float | None = None
    answered: float = 0  # at that target

    @classmethod
    def of(cls, calibration: Calibration, threshold: Threshold | None) -> Self:
        stride = max(1, calibration.rows // _CURVE_POINTS)
        curve = calibration.curve()[::-stride][::-1]
        if threshold is None:
            return cls(rows=calibration.rows, curve=curve)
        return cls(rows=calibration.rows, curve=curve, target=threshold.target, answered=threshold.answered)

    def headline(self, words: Translator) -> str:
        if self.target is None:
            return words("ui.coverage.none", rows=self.rows)
        return words(
            "ui.coverage.at_all" if self.answered == 1 else "ui.coverage.at",
            target=f"{100 * self.target:g}%",
            answered=self.answered,
        )

    def basis(self, words: Translator) -> str:
        return words("ui.coverage.basis", rows=self.rows, certainty=CERTAINTY) if self.target else ""
