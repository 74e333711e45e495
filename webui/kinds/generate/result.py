"""What a teacher's job reports. The numbers of rows that it wrote and left out are among its metrics."""

from pydantic import BaseModel

from webui.core.events import Result, State
from webui.core.i18n import Translator


class WrittenRow(BaseModel):
    prompt: str
    answer: str
    confidence: float | None


class GenerateResult(Result):
    teacher: str | None = None
    teacher_identity: str | None = None
    asked_rows: int = 0
    rows_in_source: int = 0
    estimated_tokens: int = 0  # in all the prompts, before any was sent
    used_tokens: int = 0  # as the teacher counts them
    seconds: float | None = None  # spent asking; unknown after a resume
    label_counts: dict[str, int] = {}
    examples: list[WrittenRow] = []

    @property
    def is_trial(self) -> bool:
        return self.asked_rows < self.rows_in_source

    def usage(self, state: State, words: Translator) -> str:
        """Says how many rows and tokens the job has, or has had."""
        if not self.used_tokens:
            return words("ui.generate.planned", rows=self.asked_rows, tokens=self.estimated_tokens)
        return words("ui.generate.used", rows=self.asked_rows, tokens=self.used_tokens)

    def forecast(self, words: Translator) -> str | None:
        """Says what the whole source would take, going by the rows that were tried."""
        if not self.is_trial or self.seconds is None:
            return None
        factor = self.rows_in_source / self.asked_rows
        tokens = round(factor * (self.used_tokens or self.estimated_tokens))
        time = words.duration(factor * self.seconds)
        return words("ui.generate.forecast", rows=self.rows_in_source, tokens=tokens, time=time)

    def headline(self, state: State, words: Translator) -> str | None:
        return words("ui.generate.wrote", teacher=self.teacher, **state.metrics) if state.output else None

    def progress(self, state: State, words: Translator) -> str:
        return self.usage(state, words) if self.asked_rows else ""

    def summary(self, state: State, words: Translator) -> list[str]:
        lines = [self.headline(state, words), self.progress(state, words)]
        lines += [f"{count:,} × {label}" for label, count in self.label_counts.items() if not self.is_trial]
        lines += [f"{example.prompt!r} → {example.answer!r}" for example in self.examples if self.is_trial]
        lines.append(self.forecast(words))
        return [line for line in lines if line]
