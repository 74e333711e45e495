"""What a training reports. Its losses and counts are among the job's metrics."""

from webui.core.events import State
from webui.core.i18n import Words
from webui.verify.result import CheckedResult, reply_lines


class TrainResult(CheckedResult):
    def summary(self, state: State, words: Words) -> list[str]:
        lines = reply_lines(state, words, label="ui.report.tuned")
        if "preference_margin" in state.metrics:
            lines.append(words("ui.figures.margin", margin=state.metrics["preference_margin"]))
        held_out_loss = state.metrics.get("eval_loss")
        if held_out_loss is not None:
            lines.append(words("ui.figures.held_out_loss", loss=held_out_loss))
        return lines
