"""What a merge reports."""

from webui.core.events import State
from webui.core.i18n import Translator
from webui.verify.result import CheckedResult


class MergeResult(CheckedResult):
    survived: dict[str, float | None] = {}  # the tuning kept of each adapter, if several were combined

    def summary(self, state: State, words: Translator) -> list[str]:
        lines = super().summary(state, words)
        for adapter, kept in self.survived.items():
            lines.append(f"  {adapter}: {words('ui.report.survived')} {kept or 0:.0%}")
        return lines
