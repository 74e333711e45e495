"""How a worker tells the world what it is doing: lines of JSON appended to a file, and the state they add up to."""

import json
import os
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from webui.core.i18n import Translator
from webui.core.log import log_in_words
from webui.core.problems import Problem
from webui.core.verdicts import Report, Verdict
from webui.core.workspace import Workspace

EVENTS_FILE = "events.jsonl"
PUBLIC_RESULT_FIELDS = ("url", "model", "engine", "version", "served_model")
COMMON_FIELDS = {"phase", "done", "total", "seconds_left", "resolved", "metrics", "output"}
_PROGRESS_INTERVAL_SECONDS = 0.5


class Events:
    """Writes the stream. What a person would want to read goes to the log too, if `echo` is set."""

    def __init__(self, folder: Path, echo: bool = True) -> None:
        self._path = folder / EVENTS_FILE
        self._echo = echo
        self._phase = ""
        self._first_progress: tuple[float, int] | None = None
        self._last_progress = 0.0

    def _emit(self, kind: str, **values: Any) -> None:
        # The leading newline ends any line that a killed writer left unfinished.
        with self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps({"type": kind, "at": int(time.time()), **values}) + "\n")

    def log(self, say: Callable[[Translator], str]) -> None:
        if self._echo:
            log_in_words(say)

    def restart(self) -> None:
        self._emit("restart")

    def phase(self, name: str) -> None:
        """Naming the same phase again starts its progress afresh, and adds nothing to the log."""
        self._first_progress = None
        self._emit("set", phase=name, done=0, total=0, seconds_left=None)
        if name != self._phase:
            self.log(lambda words: words(f"ui.phase.{name}"))
        self._phase = name

    def progress(self, done: int, total: int) -> None:
        """Reports how far the phase is. Updates between its first and its last are throttled."""
        now = time.monotonic()
        if self._first_progress is None:
            self._first_progress = (now, done)
        started, done_at_start = self._first_progress
        is_midway = done_at_start < done < total
        if is_midway and now - self._last_progress < _PROGRESS_INTERVAL_SECONDS:
            return
        self._last_progress = now
        seconds_left = None
        if done > done_at_start:
            seconds_per_unit = (now - started) / (done - done_at_start)
            seconds_left = seconds_per_unit * (total - done)
        self._emit("set", done=done, total=total, seconds_left=seconds_left)

    def point(self, curve: str, step: int, value: float) -> None:
        self._emit("point", curve=curve, step=step, value=value)

    def loss(self, curve: str, step: int, value: float) -> None:
        self.point(curve, step, value)
        self.log(lambda words: words(f"log.{curve}_loss", step=step, value=value))

    def problem(self, problem: Problem) -> None:
        self._emit("problem", problem=problem.model_dump(mode="json"))
        self.log(problem.message)

    def report(self, report: Report) -> None:
        self._emit("report", report=report.model_dump(mode="json"))
        self.log(lambda words: words(f"log.verdict.{report.verdict}"))
        for problem in report.problems:
            self.log(problem.message)

    def resolved(self, spec: BaseModel) -> None:
        """Reports the job's spec with every choice made."""
        self._emit("set", resolved=spec.model_dump(mode="json"))

    def metrics(self, metrics: Mapping[str, float | None]) -> None:
        self._emit("set", metrics=dict(metrics))

    def output(self, folder: Path) -> None:
        self._emit("set", output=str(folder))

    def result(self, result: "Result") -> None:
        """Adds the fields that were given to this result to those that the job has reported so far."""
        self._emit("set", **result.model_dump(mode="json", include=result.model_fields_set))


@dataclass(frozen=True)
class Run:
    """All that a worker gets besides its spec."""

    workspace: Workspace
    folder: Path
    events: Events

    @property
    def job(self) -> str:
        return self.folder.name


@dataclass
class State:
    """What a job's events add up to."""

    phase: str | None = None
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    raised: list[Problem] = field(default_factory=list)
    report: Report | None = None
    resolved: dict[str, Any] = field(default_factory=dict)  # the spec with every choice made
    metrics: dict[str, float | None] = field(default_factory=dict)
    output: str | None = None
    result_data: dict[str, Any] = field(default_factory=dict)  # which `Result.of` reads

    @property
    def loss_curves(self) -> dict[str, list[tuple[int, float]]]:
        return {name: curve for name, curve in self.curves.items() if name in ("train", "held_out")}

    @property
    def verdict(self) -> Verdict | None:
        return self.report.verdict if self.report else None

    @property
    def problems(self) -> list[Problem]:
        """The report's problems and those that the job raised, with failures before warnings."""
        reported = self.report.problems if self.report else []
        return sorted(reported + self.raised, key=lambda problem: problem.warning)

    def after(self, event: dict[str, Any]) -> "State":
        """Returns the state that this event leads to. An event of an unknown type changes nothing."""
        event.pop("at", None)
        match event.pop("type"):
            case "restart":
                return State(curves=self.curves, resolved=self.resolved, metrics=self.metrics)
            case "set":
                common = {name: value for name, value in event.items() if name in COMMON_FIELDS}
                own = {name: value for name, value in event.items() if name not in COMMON_FIELDS}
                return replace(self, **common, result_data=self.result_data | own)
            case "point":
                return self._with_point(event["curve"], event["step"], event["value"])
            case "problem":
                return replace(self, raised=[*self.raised, Problem.model_validate(event["problem"])])
            case "report":
                return replace(self, report=Report.model_validate(event["report"]))
        return self

    def _with_point(self, curve: str, step: int, value: float) -> "State":
        points = self.curves.get(curve, [])
        if points:
            last_step, _ = points[-1]
            if last_step >= step:  # a resumed run does these steps again
                points = [(old_step, old_value) for old_step, old_value in points if old_step < step]
        return replace(self, curves=self.curves | {curve: [*points, (step, value)]})


class Result(BaseModel):
    """What one kind of job reports, beyond what `State` holds. It arrives in parts, so each field has a default.

    Fields that are named in `PUBLIC_RESULT_FIELDS` are printed by `--json`.
    """

    @classmethod
    def of(cls, state: State) -> Self:
        return cls.model_validate(state.result_data)

    def caption(self, state: State, words: Translator) -> str:
        """Returns what a list of jobs says beside the job's name."""
        return ""

    def progress(self, state: State, words: Translator) -> str:
        """Returns what a command prints beside the job's progress."""
        return ""

    def summary(self, state: State, words: Translator) -> list[str]:
        """Returns the lines that a command prints about the job, below its status and its verdict."""
        return []


def _parsed(line: bytes) -> dict[str, Any] | None:
    try:
        event = json.loads(line)
    except ValueError:  # a blank line, or one that a killed writer left unfinished
        return None
    return event | {"type": "point"} if event["type"] == "loss" else event  # as an earlier release stored a point


def read_events(folder: Path) -> list[dict[str, Any]]:
    """Returns a job's events as they were written, also those from before a resume."""
    path = folder / EVENTS_FILE
    return list(filter(None, map(_parsed, path.read_bytes().split(b"\n")))) if path.exists() else []


class _Follower:
    """Follows an event file, and reads only what was appended since the last call."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._inode = 0
        self._offset = 0
        self._state = State()
        self._lock = threading.Lock()

    def read(self) -> State:
        if not self._path.exists():
            return State()
        with self._lock, self._path.open("rb") as file:
            inode = os.fstat(file.fileno()).st_ino
            if inode != self._inode:  # it was written anew
                self._inode, self._offset, self._state = inode, 0, State()
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):  # it is still being written
                    break
                self._offset += len(line)
                if event := _parsed(line):
                    self._state = self._state.after(event)
            return self._state


_follower = lru_cache(maxsize=1024)(_Follower)


def read_state(folder: Path) -> State:
    return _follower(folder / EVENTS_FILE).read()
