"""What one step of a test found."""

from dataclasses import dataclass
from typing import Literal

from webui.core.i18n import Translator
from webui.jobs.job import Job

_MARKS = {"pass": "✓", "fail": "✗", "not judged": "○"}
_LOG_BYTES = 3000


@dataclass(frozen=True)
class PartOutcome:
    status: Literal["pass", "fail", "not judged"]
    text: str
    evidence: str = ""  # of a failure, such as the end of a log

    @classmethod
    def judged(cls, passed: bool, text: str, evidence: str = "") -> "PartOutcome":
        if passed:
            return cls("pass", text)
        return cls("fail", text, evidence)

    @property
    def line(self) -> str:
        return f"{_MARKS[self.status]} {self.text}"


def job_evidence(job: Job, words: Translator) -> str:
    """Returns the job's problems and the end of its log, which is deleted with the test's workspace."""
    problems = [f"{problem.message(words)} {problem.fix(words)}".rstrip() for problem in job.state.problems]
    return "\n".join([*problems, job.log_tail(_LOG_BYTES)])


def job_outcome(title: str, job: Job, words: Translator) -> PartOutcome:
    """Judges a job that has ended or is serving. Only a full pass counts: a warning leaves something unproved."""
    report = job.state.report
    if report is None:
        text = words("selftest.unchecked", step=title, status=words(f"ui.status.{job.status}"))
        return PartOutcome("fail", text, job_evidence(job, words))
    text = words("selftest.checked", step=title, verdict=words(f"ui.verdict.{report.verdict}"))
    if report.tuning_kept is not None:
        figures = words(
            "selftest.figures",
            kept=report.tuning_kept,
            drift=report.drift,
            allowed=report.drift_allowed,
            precision=report.precision,
        )
        text = f"{text} {figures}"
    return PartOutcome.judged(job.went_well and report.verdict == "pass", text, job_evidence(job, words))
