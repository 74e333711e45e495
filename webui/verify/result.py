"""What any job that ends with a check reports, beside its verdict."""

from pydantic import BaseModel

from webui.core.events import Result, State
from webui.core.i18n import Translator
from webui.core.verdicts import Report, Verdict

_SHOWN_REPLIES = 2
_SHOWN_CHARACTERS = 100


class Outcome(BaseModel):
    """The gist of a report."""

    verdict: Verdict
    tuning_kept: float | None

    @classmethod
    def of(cls, report: Report) -> "Outcome":
        return cls(verdict=report.verdict, tuning_kept=report.relevant_kept)

    def line(self, words: Translator) -> str:
        verdict = words(f"ui.verdict.{self.verdict}")
        if self.tuning_kept is None:
            return verdict
        return f"{verdict} · {words('ui.report.kept')} {self.tuning_kept:.0%}"


class CheckedResult(Result):
    engine: str | None = None
    command: str | None = None  # the engine's, where it is another program
    also_checked: dict[str, Outcome] = {}  # if the job checked several adapters or runtimes, each by its name

    def summary(self, state: State, words: Translator) -> list[str]:
        return [f"  {name}: {outcome.line(words)}" for name, outcome in self.also_checked.items()]


def reply_lines(state: State, words: Translator, label: str) -> list[str]:
    """Returns the first questions of the check, with the base's reply and that of the model called `label`."""
    lines = []
    replies = state.report.replies if state.report else []
    for reply in replies[:_SHOWN_REPLIES]:
        lines.append(f"> {reply.prompt[:_SHOWN_CHARACTERS]!r}")
        for speaker, text in (("ui.report.base", reply.base), (label, reply.checked)):
            if text is not None:
                lines.append(f"  {words(speaker)}: {text[:_SHOWN_CHARACTERS]!r}")
    return lines
