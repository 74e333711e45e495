"""How a model does beside another, or beside a baseline, as it is stored and shown."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from webui.core.i18n import Translator

Outcome = Literal["better", "tied", "worse"]

BASE = "base"  # the model that training started from, asked as the tuned one is


class Baseline(BaseModel):
    """One way to answer without tuning, and how the tuned model does beside it."""

    name: str
    score: float
    outcome: Outcome
    rows_per_second: float | None = None

    def title(self, words: Translator) -> str:
        return words(f"ui.baseline.{self.name}")

    def text(self, words: Translator) -> str:
        return words(f"ui.baseline.{self.outcome}", baseline=self.title(words), score=self.score)


def baseline_metrics(baselines: Sequence[Baseline]) -> dict[str, float | None]:
    if not baselines:
        return {}
    each = {f"baseline_{baseline.name}": baseline.score for baseline in baselines if baseline.name != BASE}
    return {"baseline_score": baselines[0].score, **each}
