"""What a check reports."""

from webui.core.events import State
from webui.core.i18n import Translator
from webui.verify.result import CheckedResult, reply_lines


class VerifyResult(CheckedResult):
    model: str | None = None  # the name that a URL was asked for

    def summary(self, state: State, words: Translator) -> list[str]:
        return reply_lines(state, words, label="ui.report.checked") + super().summary(state, words)
