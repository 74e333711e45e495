"""What an export reports. Its size and speed are among the job's metrics."""

from typing import Literal

from pydantic import BaseModel

from webui.core.events import State
from webui.core.i18n import Translator
from webui.core.interval import Interval
from webui.evaluation.summary import show
from webui.verify.result import CheckedResult

Outcome = Literal["as_good", "unproved", "worse", "failed"]


class Trial(BaseModel):
    """One quantization that was tried in the search for the smallest."""

    quant: str
    bytes: int
    score: Interval
    outcome: Outcome  # against the unquantized file. "failed" is its check's verdict.


class ExportResult(CheckedResult):
    trials: list[Trial] = []  # the unquantized file first
    metric: str | None = None
    scored_rows: int = 0
    kept_quant: str | None = None

    def outcome_of(self, trial: Trial, words: Translator) -> str:
        if trial.quant == self.kept_quant:
            return words("ui.smallest.kept")
        is_unquantized = trial is self.trials[0] and trial.outcome == "as_good"
        return words("ui.smallest.full" if is_unquantized else f"ui.smallest.{trial.outcome}")

    def summary(self, state: State, words: Translator) -> list[str]:
        lines = super().summary(state, words)
        if self.metric:
            lines.append(words("ui.smallest.title", metric=words.choice(self.metric), rows=self.scored_rows))
            for trial in self.trials:
                figures = f"{trial.bytes / 1e6:,.0f} MB · {show(self.metric, trial.score)}"
                lines.append(f"  {trial.quant.upper()}: {figures} · {self.outcome_of(trial, words)}")
        if size := state.metrics.get("bytes"):
            speed = state.metrics["tokens_per_second"] or 0
            lines.append(words("ui.figures.line", size=size / 1e6, speed=speed))
        return lines
