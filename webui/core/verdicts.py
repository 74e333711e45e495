"""The result of checking an artefact."""

from typing import Literal

from pydantic import BaseModel

from webui.core.problems import Problem

Verdict = Literal["pass", "warn", "fail"]
CHECKS = ("files", "prompt", "smoke", "kept", "drift")


class Check(BaseModel):
    status: Literal["pass", "warn", "fail", "skipped"]
    problem: Problem | None = None

    @classmethod
    def of(cls, problem: Problem | None) -> "Check":
        if problem is None:
            return cls(status="pass")
        skipped = problem.code == "not_checked" and problem.key != "not_checked.stopping"
        return cls(status="skipped" if skipped else "warn" if problem.warning else "fail", problem=problem)


class Reply(BaseModel):
    """One probe, as each model answered it."""

    prompt: str
    base: str | None = None
    tuned: str | None = None
    checked: str | None = None


class Report(BaseModel):
    checks: dict[str, Check] = dict.fromkeys(CHECKS, Check(status="skipped"))
    cause: Problem | None = None  # what diagnosis made of the failures
    replies: list[Reply] = []
    tuning_kept: float | None = None
    drift: float | None = None  # root mean square of the log-probability differences
    drift_allowed: float | None = None
    precision: str | None = None  # the coarsest that the values passed through
    tensors: int | None = None  # how many were compared with base plus update
    reference: Literal["training", "disk"] | None = None

    def note(self, name: str, problem: Problem | None) -> None:
        """Record a check's result, unless it has one already that is as bad."""
        order, found = ["skipped", "pass", "warn", "fail"], Check.of(problem)
        if order.index(found.status) > order.index(self.checks[name].status) or self.checks[name].status == "skipped":
            self.checks[name] = found

    @property
    def verdict(self) -> Verdict:
        """A check that could not run never counts as a pass."""
        statuses = {check.status for check in self.checks.values()}
        return "fail" if "fail" in statuses else "pass" if statuses == {"pass"} else "warn"

    @property
    def problems(self) -> list[Problem]:
        """The cause, or else the first failure; without one, the warnings."""
        found = list(filter(None, [self.cause, *(check.problem for check in self.checks.values())]))
        failures = [each for each in found if not each.warning]
        return failures[:1] or list({each.key: each for each in found}.values())
