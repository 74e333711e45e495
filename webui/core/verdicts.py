"""The result of checking an artefact."""

from typing import Literal

from pydantic import BaseModel

from webui.core.interval import Interval
from webui.core.problems import Problem

Verdict = Literal["pass", "warn", "fail"]
CHECKS = ("files", "prompt", "smoke", "kept", "drift")
_SEVERITY = {"skipped": 0, "pass": 1, "warn": 2, "fail": 3}


class Check(BaseModel):
    status: Literal["pass", "warn", "fail", "skipped"]
    problem: Problem | None = None

    @classmethod
    def of(cls, problem: Problem | None) -> "Check":
        if problem is None:
            return cls(status="pass")
        if problem.code == "not_checked" and problem.key != "not_checked.stopping":
            return cls(status="skipped", problem=problem)
        return cls(status="warn" if problem.warning else "fail", problem=problem)


class ProbeReplies(BaseModel):
    """One probe, as each model answered it."""

    prompt: str
    base: str | None = None
    tuned: str | None = None
    checked: str | None = None


class Evidence(BaseModel):
    """What the candidate was compared with the trained model on, and how close the two came. All is in nats."""

    rows: int
    tokens: int
    recorded_tokens: int  # in the whole reference
    drift: Interval
    drift_by_trait: dict[str, float]  # for each kind of row that was among them
    kl_divergence: Interval  # the mean over the tokens
    kl_divergence_99: float  # the 99th percentile
    kl_divergence_max: float
    agreement: Interval  # the share of positions at which both find the same token likeliest


class Report(BaseModel):
    checks: dict[str, Check] = dict.fromkeys(CHECKS, Check(status="skipped"))
    cause: Problem | None = None  # what diagnosis made of the failures
    replies: list[ProbeReplies] = []
    reply_seconds: float | None = None  # for the first of those, asked alone
    tuning_kept: float | None = None
    drift: float | None = None  # root mean square of the log-probability differences
    drift_allowed: float | None = None
    evidence: Evidence | None = None
    requests: dict[str, Check] = {}  # the kinds of request that a server was tried with, as part of the smoke chat
    longest_prompt: int | None = None  # the tokens of the longest among them
    context: int | None = None
    precision: str | None = None  # the lowest that the weights were stored or run in. It sets `drift_allowed`.
    tensors: int | None = None  # how many were compared with base plus update
    update_scale: float | None = None  # the multiple of the update that a quantized model's weights have
    rounded_away: float = 0  # the share of the update that sound tensors lost when they were rounded to 16 bits
    reference: Literal["training", "disk"] | None = None
    identity: str | None = None  # of the workspace's model, if it was checked as it stands

    def note(self, name: str, problem: Problem | None) -> None:
        """Records a check's result, unless it already has one that is at least as bad."""
        new = Check.of(problem)
        old = self.checks[name]
        if old.status == "skipped" or _SEVERITY[new.status] > _SEVERITY[old.status]:
            self.checks[name] = new

    @property
    def verdict(self) -> Verdict:
        """The worst result of the checks. One that could not run never counts as a pass."""
        statuses = {check.status for check in self.checks.values()}
        if "fail" in statuses:
            return "fail"
        if statuses == {"pass"}:
            return "pass"
        return "warn"

    @property
    def relevant_kept(self) -> float | None:
        """The tuning kept, unless the model failed for a reason that this figure can't see and would seem to deny."""
        weights_failed = any(self.checks[name].status == "fail" for name in ("kept", "drift"))
        if self.verdict == "fail" and not weights_failed:
            return None
        return self.tuning_kept

    @property
    def problems(self) -> list[Problem]:
        """The cause, or else the first failure. If nothing failed, each different warning."""
        tried = [check for check in self.requests.values() if check.status != "skipped"]
        candidates = [self.cause, *(check.problem for check in (*self.checks.values(), *tried))]
        warnings_by_key = {}
        for problem in candidates:
            if problem is None:
                continue
            if not problem.warning:
                return [problem]
            warnings_by_key[problem.key] = problem
        return list(warnings_by_key.values())
