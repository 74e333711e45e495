"""What a job that serves a model reports."""

from statistics import fmean
from typing import Literal, Self

from pydantic import BaseModel

from webui.core.events import State
from webui.core.i18n import Translator
from webui.data.records import Line
from webui.evaluation.comparison import Comparison
from webui.evaluation.confidence import Coverage
from webui.verify.result import CheckedResult

_ROWS_KEPT = 100
_ROWS_IN_TERMINAL = 5
_MAX_DROP = 0.03  # of a version that is about as good


class ServerResult(CheckedResult):
    model: str | None = None  # the name to ask for
    socket: str | None = None  # where its engine listens
    identity: str | None = None  # of the local files that it loaded


class ChangedRow(BaseModel):
    line: Line
    prompt: str
    wanted: str
    live_reply: str
    new_reply: str
    live_score: float
    score: float

    @property
    def gain(self) -> float:
        return self.score - self.live_score


class GateResult(BaseModel):
    metric: str
    live_model: str
    rows: int
    score: float
    live_score: float
    better: int
    worse: int
    within_noise: bool
    possible_drop: float = 0  # the upper end of the 95% interval of the live score minus the new one
    changed: list[ChangedRow]  # some of the rows whose score changed, the worst first

    @classmethod
    def of(cls, compared: list[ChangedRow], metric: str, live_model: str) -> Self:
        comparison = Comparison([row.score for row in compared], [row.live_score for row in compared])
        worst_first = sorted((row for row in compared if row.gain), key=lambda row: row.gain)
        return cls(
            metric=metric,
            live_model=live_model,
            rows=len(compared),
            score=fmean(comparison.scores),
            live_score=fmean(comparison.baseline),
            better=sum(gain > 0 for gain in comparison.gains),
            worse=sum(gain < 0 for gain in comparison.gains),
            within_noise=comparison.within_noise,
            possible_drop=comparison.possible_drop,
            changed=worst_first[:_ROWS_KEPT],
        )

    @property
    def obstacle(self) -> Literal["blind", "worse", "unproved"] | None:
        if self.score == self.live_score == 0:
            return "blind"
        if self.score >= self.live_score:
            return None
        if not self.within_noise:
            return "worse"
        return "unproved" if self.possible_drop > _MAX_DROP else None

    @property
    def holds_back(self) -> bool:
        return self.obstacle is not None

    def headline(self, words: Translator) -> str:
        return words("ui.gate.scores", **dict(self) | {"metric": words.choice(self.metric)})

    def counts(self, words: Translator) -> str:
        return words("ui.gate.within_noise" if self.within_noise else "ui.gate.beyond_noise", **dict(self))


class DeployResult(ServerResult):
    url: str | None = None
    version: int | None = None  # of its name
    served_model: str | None = None  # what answers under that name
    context: int | None = None  # the most tokens in a request
    system: str | None = None  # the system prompt that a request without one gets
    example: str | None = None  # a question to try it on
    logs_requests: bool = False
    gate: GateResult | None = None
    coverage: Coverage | None = None  # if it has a target accuracy

    def caption(self, state: State, words: Translator) -> str:
        return words("ui.version.of", version=self.version, model=self.served_model) if self.version else ""

    def summary(self, state: State, words: Translator) -> list[str]:
        lines = super().summary(state, words)
        if self.version:
            lines.append(self.caption(state, words))
        if self.coverage and self.coverage.target:
            lines += [self.coverage.headline(words), self.coverage.basis(words)]
        if self.logs_requests:
            lines.append(words("ui.endpoint.logging"))
        if self.gate:
            lines += [self.gate.headline(words), self.gate.counts(words)]
            for row in self.gate.changed[:_ROWS_IN_TERMINAL]:
                lines.append(f"> {row.prompt!r}: {row.live_reply!r} → {row.new_reply!r}")
        return lines
