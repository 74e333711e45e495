"""What an evaluation reports."""

from webui.core.events import Result, State
from webui.core.i18n import Translator
from webui.evaluation.summary import Benchmark, Summary, short_name


class EvalResult(Result):
    engine: str | None = None
    evaluation: Summary | None = None
    benchmarks: list[Benchmark] = []

    def summary(self, state: State, words: Translator) -> list[str]:
        lines = []
        if self.evaluation:
            lines = self.evaluation.lines(words)
        elif "exact_match" in state.metrics:  # the earliest evaluations stored only their metrics
            lines = [words("ui.figures.exact_match", **state.metrics)]
        return lines + [benchmark.line(short_name(state.resolved.get("base"))) for benchmark in self.benchmarks]
