"""One job: its place in the queue, and a folder with its spec, its log and its events."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from webui.admission.need import Need
from webui.core import log
from webui.core.events import PUBLIC_RESULT_FIELDS, Result, State, read_state
from webui.core.i18n import Translator
from webui.core.problems import Problem
from webui.core.spec import JobSpec
from webui.core.verdicts import Verdict
from webui.core.workspace import Workspace, after_move
from webui.jobs.schedule import Held
from webui.kinds.kind import Kind
from webui.kinds.registry import KINDS, read_spec
from webui.verify.outdated import verdict_now, what_happened_since

Status = Literal["queued", "running", "succeeded", "failed", "stopped", "interrupted"]
_TERMINAL_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Job(BaseModel):
    id: str
    kind: str
    name: str
    folder: Path = Field(exclude=True)  # not stored, so that a workspace can move
    status: Status = "queued"
    after: str | None = None  # the job before it in a pipeline
    queued_at: float
    started_at: float | None = None
    ended_at: float | None = None
    need: Need | None = None  # set once the job before it is done
    held: Held = {}
    waiting: Problem | None = None  # why it is still queued
    blockers: list[str] = []  # the permanent jobs in its way
    paused_for: str | None = None  # the job that it made room for
    stop_requested: bool = False
    comes_back: bool = False  # it was cut off while Tuneproof was not running, as by a reboot
    pid: int | None = None  # the worker's
    pid_started: float | None = None  # tells the worker from a later process with the same pid
    scratch: str | None = None  # the worker's temporary folder

    @cached_property
    def spec(self) -> JobSpec:
        return read_spec(self.folder)

    @cached_property
    def _workspace(self) -> Workspace:
        return Workspace(self.folder.parents[1])

    @property
    def traits(self) -> Kind[Any]:
        """The record of its kind."""
        return KINDS[self.kind]

    @property
    def companion(self) -> JobSpec | None:
        return self.traits.companion(self.spec)

    @property
    def state(self) -> State:
        state = read_state(self.folder)
        if state.output is None:
            return state
        name = Path(state.output).name
        is_in_workspace = self.traits.makes_model or name in self.spec.texts_holding("model")
        if is_in_workspace:  # which may have moved since
            return replace(state, output=str(self._workspace.models / name))
        return replace(state, output=after_move(state.output, self.folder.parents[1]))

    @property
    def outdated(self) -> Problem | None:
        """Why the job's own verdict no longer describes its model."""
        state = self.state
        if self.active or state.report is None or state.output is None:
            return None
        maker = self.id if self.traits.makes_model else None
        return what_happened_since(state.report, Path(state.output), maker, self._workspace)

    @property
    def verdict(self) -> Verdict | None:
        """The verdict that holds now. `state.verdict` is the one that the job gave."""
        report = self.state.report
        return verdict_now(report, self.outdated) if report and not self.failed_after_its_check else None

    @property
    def failed_after_its_check(self) -> bool:
        """Such as at a gate. The verdict then stays out of view, where it would look like a success."""
        return self.status == "failed" and self.state.verdict in ("pass", "warn")

    @property
    def problems(self) -> list[Problem]:
        present = [problem for problem in (self.waiting, self.outdated) if problem]
        return present + self.state.problems

    @property
    def result(self) -> Result:
        return self.traits.result.of(self.state)

    @property
    def log(self) -> Path:
        return self.folder / "log.txt"

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")

    @property
    def serving(self) -> bool:
        return self.status == "running" and not self.stop_requested and self.state.phase == "serving"

    @property
    def resumable(self) -> bool:
        return self.status in ("failed", "stopped", "interrupted")

    @property
    def went_well(self) -> bool:
        return (self.status == "succeeded" or self.serving) and self.state.verdict != "fail"

    def goes_on_after(self, earlier: "Job") -> bool:
        """Returns whether this job may start, given how the one before it in its pipeline ended."""
        if earlier.went_well:
            return True
        is_sibling = earlier.kind == self.kind and self.traits.runs_independently
        return is_sibling and not earlier.active and earlier.status != "stopped"

    def activity(self, words: Translator) -> str:
        """Returns what an active job is doing, or waiting for."""
        if self.stop_requested:
            return words("ui.phase.stopping")
        if self.waiting:
            return self.waiting.message(words)
        return words(f"ui.phase.{self.state.phase or 'starting'}")

    def progress(self, words: Translator) -> str:
        state = self.state
        if not state.total:
            return ""
        counts = f"{state.done:,} / {state.total:,}"
        if state.seconds_left is None:
            return counts
        return f"{counts} · {words('ui.job.left', time=words.duration(state.seconds_left))}"

    def log_tail(self, max_bytes: int = 24_000, language: str = "en") -> str:
        """Returns the end of the log as a terminal would show it, so a progress bar is in its last state."""
        lines = _TERMINAL_ESCAPES.sub("", log.tail(self.log, max_bytes)).split("\n")
        text = "\n".join(line.rstrip("\r").split("\r")[-1] for line in lines).strip()
        return text if language == "en" else log.translated(text, self.folder, language)

    def public(self, words: Translator) -> dict[str, Any]:
        """Returns the object that `--json` prints."""
        state = self.state
        result = dict.fromkeys(PUBLIC_RESULT_FIELDS) | self.result.model_dump(include=set(PUBLIC_RESULT_FIELDS))
        if not self.serving:
            result["url"] = None
        return {
            "job": self.id,
            "kind": self.kind,
            "name": self.name,
            "status": self.status,
            "pid": self.pid,
            "output": state.output,
            **result,
            "verdict": self.verdict,
            "tuning_kept": state.report.tuning_kept if state.report else None,
            "metrics": state.metrics,
            "problems": [problem.public(words) for problem in self.problems],
        }


def public_of_pipeline(steps: list[Job], words: Translator) -> dict[str, Any]:
    """Returns the last step's object, with the training's metrics and the last folder that was made."""
    metrics = steps[-1].state.metrics or steps[0].state.metrics
    output = next((step.state.output for step in reversed(steps) if step.state.output), None)
    return steps[-1].public(words) | {"metrics": metrics, "output": output}
