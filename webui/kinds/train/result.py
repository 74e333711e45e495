"""What a training reports. Its losses, scores and counts are among the job's metrics."""

from webui.core.events import State
from webui.core.i18n import Words
from webui.kinds.train.advice import Advice
from webui.verify.result import CheckedResult, reply_lines

FINDINGS_FILE = "findings.json"  # a part of the result, which a job that is resumed during its check reports again


class TrainResult(CheckedResult):
    metric: str | None = None  # that the task's score is in
    score_curve: list[tuple[int, float]] = []  # by step
    doubted_rows: int = 0
    advice: Advice | None = None

    def headline(self, state: State, words: Words) -> str | None:
        metrics = state.metrics
        if self.metric is None or metrics.get("score") is None:
            return None
        key = "ui.score.now" if metrics.get("base_score") is None else "ui.score.before_and_now"
        return words(key, metric=words.choice(self.metric), **metrics)

    def summary(self, state: State, words: Words) -> list[str]:
        headline = self.headline(state, words)
        lines = [headline] if headline else []
        lines += reply_lines(state, words, label="ui.report.tuned")
        if "preference_margin" in state.metrics:
            lines.append(words("ui.figures.margin", margin=state.metrics["preference_margin"]))
        held_out_loss = state.metrics.get("eval_loss")
        if held_out_loss is not None:
            lines.append(words("ui.figures.held_out_loss", loss=held_out_loss))
        if self.advice:
            lines.append(self.advice.text(words))
        if self.doubted_rows:
            lines.append(words("ui.review.in_terminal", count=self.doubted_rows))
        return lines
