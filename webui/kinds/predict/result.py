"""What a job that runs a model over a table reports. Its counts of rows are among its metrics."""

from pydantic import BaseModel

from webui.core.events import Result, State
from webui.core.i18n import Translator
from webui.evaluation.confidence import Coverage


class ShownRow(BaseModel):
    prompt: str
    prediction: str  # or why there is none
    confidence: float | None
    is_unsure: bool


class PredictResult(Result):
    model: str | None = None
    engine: str | None = None
    folder: str | None = None  # of the model's files
    questions_from: str | None = None  # a column, or a template
    added_columns: list[str] = []
    coverage: Coverage | None = None
    is_calibrated: bool | None = None
    labels: list[str] = []
    first_rows: list[ShownRow] = []
    rows_to_review: int = 0

    def headline(self, state: State, words: Translator) -> str | None:
        if not state.output:
            return None
        has_target = state.metrics.get("unsure") is not None
        return words("ui.predict.with_target" if has_target else "ui.predict.done", **state.metrics)

    def remarks(self, words: Translator) -> list[str]:
        remarks = [words("ui.predict.questions", source=self.questions_from)] if self.questions_from else []
        if self.is_calibrated is False:
            remarks.append(words("ui.predict.uncalibrated"))
        return remarks

    def summary(self, state: State, words: Translator) -> list[str]:
        lines = [self.headline(state, words), *self.remarks(words)]
        if self.coverage and self.coverage.target:
            lines += [self.coverage.headline(words), self.coverage.basis(words)]
        return [line for line in lines if line]
