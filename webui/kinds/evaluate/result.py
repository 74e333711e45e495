"""What an evaluation reports."""

from pathlib import Path

from webui.core.events import Result, State
from webui.core.i18n import Translator
from webui.evaluation.summary import Benchmark, Summary, short_name


class EvalResult(Result):
    engine: str | None = None
    evaluation: Summary | None = None
    benchmarks: list[Benchmark] = []

    def caption(self, state: State, words: Translator) -> str:
        if not self.evaluation:
            return ""
        file = state.resolved.get("data")
        return Path(file).name if file else words("ui.form.held_out")

    def summary(self, state: State, words: Translator) -> list[str]:
        lines = []
        if self.evaluation:
            lines = self.evaluation.lines(words)
        elif "exact_match" in state.metrics:  # the earliest evaluations stored only their metrics
            lines = [words("ui.figures.exact_match", **state.metrics)]
        return lines + [benchmark.line(short_name(state.resolved.get("base"))) for benchmark in self.benchmarks]
