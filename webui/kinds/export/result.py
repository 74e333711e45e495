"""What an export reports. Its size and speed are among the job's metrics."""

from webui.core.events import State
from webui.core.i18n import Words
from webui.verify.result import CheckedResult


class ExportResult(CheckedResult):
    def summary(self, state: State, words: Words) -> list[str]:
        lines = super().summary(state, words)
        if size := state.metrics.get("bytes"):
            speed = state.metrics["tokens_per_second"] or 0
            lines.append(words("ui.figures.line", size=size / 1e6, speed=speed))
        return lines
