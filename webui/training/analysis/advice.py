"""The one most useful thing to say about a finished training, from its curves and scores."""

from collections import Counter
from statistics import median
from typing import Literal

from pydantic import BaseModel

from webui.core.i18n import Translator
from webui.data.split import MIN_TELLING_ROWS

_OVERFITTING_RISE = 1.15  # times the lowest held-out loss
_IMPROVING_FALL = 0.9  # times the held-out loss at two thirds of the run
_LEAST_CHANGE = 0.01  # nats
_NEARLY_PERFECT = 0.97
_RARE_LABEL_ROWS = 10
_RARE_LABEL_SHARE = 0.2  # of the median label's rows
_LABELS_NAMED = 5


class Advice(BaseModel):
    key: Literal["few_held_out", "overfitting", "rare_labels", "improving", "levelled", "nearly_perfect", "gamed"]
    rows: int = 0
    step: int = 0
    labels: list[str] = []

    def text(self, words: Translator) -> str:
        return words(f"ui.advice.{self.key}", rows=self.rows, step=self.step, labels=", ".join(self.labels))


def advise(
    losses: list[tuple[int, float]], held_out_rows: int, score: float | None, rare_labels: list[str]
) -> Advice | None:
    """`losses` are the held-out ones by step, up to the step that was kept."""
    if rare_labels:
        return Advice(key="rare_labels", labels=rare_labels[:_LABELS_NAMED])
    if held_out_rows < MIN_TELLING_ROWS:
        return Advice(key="few_held_out", rows=held_out_rows)
    if not losses:
        return None
    last_step, last_loss = losses[-1]
    best_step, best_loss = min(losses, key=lambda point: point[1])
    if last_loss > _OVERFITTING_RISE * best_loss + _LEAST_CHANGE:
        return Advice(key="overfitting", step=best_step)
    if score is not None and score >= _NEARLY_PERFECT:
        return Advice(key="nearly_perfect")
    _, earlier_loss = min(losses, key=lambda point: abs(point[0] - 2 / 3 * last_step))
    if last_loss < _IMPROVING_FALL * earlier_loss - _LEAST_CHANGE:
        return Advice(key="improving")
    return Advice(key="levelled")


def rare_labels(training_labels: Counter[str], wrong_labels: list[str]) -> list[str]:
    """Returns the labels that the model got wrong and has seen few rows of, the rarest first."""
    usual_rows = median(training_labels.values()) if training_labels else 0
    few = max(_RARE_LABEL_ROWS, _RARE_LABEL_SHARE * usual_rows)
    rare = {label for label in wrong_labels if training_labels[label] < few}
    return sorted(rare, key=lambda label: (training_labels[label], label))
