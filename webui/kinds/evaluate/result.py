"""What an evaluation reports."""

from webui.core.events import Result, State
from webui.core.i18n import Words
from webui.kinds.evaluate.summary import Summary


class EvalResult(Result):
    engine: str | None = None
    evaluation: Summary | None = None

    def summary(self, state: State, words: Words) -> list[str]:
        if self.evaluation:
            return self.evaluation.lines(words)
        if "exact_match" in state.metrics:  # the earliest evaluations stored only their metrics
            return [words("ui.figures.exact_match", **state.metrics)]
        return []
