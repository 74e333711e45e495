"""Jobs on disk: a row in SQLite, and a folder with the spec, the log and the events."""

import json
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from webui.core.events import Result, State, read_state
from webui.core.i18n import Words
from webui.core.problems import Problem, error
from webui.core.spec import JobSpec
from webui.core.workspace import Workspace, read_json
from webui.jobs.schedule import Held
from webui.kinds.kind import Kind
from webui.kinds.need import Need
from webui.kinds.registry import KINDS, SPEC_FILE, read_spec
from webui.system.crashes import is_disk_full

Status = Literal["queued", "running", "succeeded", "failed", "stopped", "interrupted"]

_SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, kind TEXT, status TEXT, follows TEXT, record TEXT);
CREATE INDEX IF NOT EXISTS jobs_by_status ON jobs (status);
"""
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Job(BaseModel):
    id: str
    kind: str
    name: str
    folder: Path = Field(exclude=True)  # derived, so that a workspace can move
    status: Status = "queued"
    after: str | None = None
    queued_at: float
    started_at: float | None = None
    ended_at: float | None = None
    need: Need | None = None  # set once the job before it is done
    held: Held = {}
    waiting: Problem | None = None  # why it is still queued
    blockers: list[str] = []  # the permanent jobs in its way
    paused_for: str | None = None
    stop_requested: bool = False
    comes_back: bool = False  # it was cut off while Tuneproof was not running, as by a reboot
    pid: int | None = None
    pid_started: float | None = None
    scratch: str | None = None  # the worker's temporary folder

    @cached_property
    def spec(self) -> JobSpec:
        return read_spec(self.folder)

    @property
    def traits(self) -> Kind[Any]:
        """The record of its kind."""
        return KINDS[self.kind]

    @property
    def companion(self) -> JobSpec | None:
        return self.traits.companion(self.spec)

    @property
    def result(self) -> Result:
        return self.traits.result.of(self.state)

    def goes_on_after(self, earlier: "Job") -> bool:
        """Returns whether this job may start, given how the one before it in its pipeline ended."""
        if earlier.went_well:
            return True
        is_sibling = earlier.kind == self.kind and self.traits.runs_independently
        return is_sibling and not earlier.active and earlier.status != "stopped"

    @property
    def state(self) -> State:
        return read_state(self.folder)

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

    def activity(self, words: Words) -> str:
        """What an active job is doing, or waiting for."""
        if self.stop_requested:
            return words("ui.phase.stopping")
        return self.waiting.message(words) if self.waiting else words(f"ui.phase.{self.state.phase or 'starting'}")

    def progress(self, words: Words) -> str:
        state = self.state
        if not state.total:
            return ""
        left = (
            "" if state.seconds_left is None else " · " + words("ui.job.left", time=words.duration(state.seconds_left))
        )
        return f"{state.done:,} / {state.total:,}{left}"

    def log_tail(self, max_bytes: int = 24_000) -> str:
        """The end of the log as a terminal would show it: a progress bar is its last state."""
        if not self.log.exists():
            return ""
        with self.log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - max_bytes))
            text = _ESCAPES.sub("", file.read().decode("utf-8", "replace"))
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")).strip()

    def public(self, words: Words) -> dict[str, Any]:
        """The object that `--json` prints."""
        state = self.state
        result = self.result.model_dump(include={"url", "model", "engine"})
        return {
            "job": self.id,
            "kind": self.kind,
            "name": self.name,
            "status": self.status,
            "pid": self.pid,
            "output": state.output,
            "url": result.get("url") if self.serving else None,
            "model": result.get("model"),
            "engine": result.get("engine"),
            "verdict": state.verdict,
            "tuning_kept": state.report.tuning_kept if state.report else None,
            "metrics": state.metrics,
            "problems": [each.public(words) for each in [*filter(None, [self.waiting]), *state.problems]],
        }


@lru_cache(maxsize=8192)
def _searched(folder: Path, fields: tuple[str, ...]) -> str:
    spec = read_json(folder / SPEC_FILE)
    return " ".join(str(spec.get(field, "")) for field in fields).casefold()


class Rows:
    """The jobs table, over one connection."""

    def __init__(self, connection: sqlite3.Connection, workspace: Workspace) -> None:
        self._db, self._workspace = connection, workspace

    def _select(self, where: str, *values: Any) -> list[Job]:
        rows = self._db.execute(f"SELECT id, record FROM jobs WHERE {where}", values).fetchall()
        return [Job.model_validate(json.loads(record) | {"folder": self._workspace.jobs / id_}) for id_, record in rows]

    def get(self, job: str) -> Job:
        if found := self._select("id = ?", job):
            return found[0]
        raise error("unknown_job.any", job=job)

    def active(self) -> list[Job]:
        return sorted(self._select("status IN ('queued', 'running')"), key=lambda job: job.queued_at)

    def recent(self, kinds: tuple[str, ...] = (), limit: int = -1) -> list[Job]:
        """Newest first."""
        where = f"kind IN ({','.join('?' * len(kinds))})" if kinds else "1"
        return self._select(f"{where} ORDER BY number DESC LIMIT ?", *kinds, limit)

    def search(self, kind: str, fields: tuple[str, ...], query: str, limit: int) -> list[Job]:
        """Newest first, with every word somewhere in their id, their status or these fields of their spec."""
        found, words = [], query.casefold().split()
        for id_, status in self._db.execute(
            "SELECT id, status FROM jobs WHERE kind = ? ORDER BY number DESC", (kind,)
        ).fetchall():
            text = f"{id_} {status} {_searched(self._workspace.jobs / id_, fields)}" if words else ""
            found += self._select("id = ?", id_) if all(word in text for word in words) else []
            if len(found) == limit:
                break
        return found

    def among(self, kind: str, ids: list[str]) -> list[Job]:
        return self._select(f"id IN ({','.join('?' * len(ids))}) AND kind = ? ORDER BY number", *ids, kind)

    def cut_off(self) -> list[Job]:
        return sorted(
            (job for job in self._select("status = 'interrupted'") if job.comes_back), key=lambda job: job.queued_at
        )

    def follower(self, job: str) -> Job | None:
        return next(iter(self._select("follows = ?", job)), None)

    def add(self, kind: str, name: str, after: str | None) -> Job:
        number = self._db.execute("INSERT INTO jobs (kind, follows) VALUES (?, ?)", (kind, after)).lastrowid
        id_ = f"{kind}-{number}"
        self._db.execute("UPDATE jobs SET id = ? WHERE number = ?", (id_, number))
        folder = self._workspace.jobs / id_
        return self.update(Job(id=id_, kind=kind, name=name, after=after, folder=folder, queued_at=time.time()))

    def update(self, job: Job, **changes: Any) -> Job:
        job = job.model_copy(update=changes)
        self._db.execute(
            "UPDATE jobs SET status = ?, record = ? WHERE id = ?", (job.status, job.model_dump_json(), job.id)
        )
        return job


class Store:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        with closing(self._connect()) as connection:
            connection.executescript(_SCHEMA)

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._workspace.root / "jobs.db", timeout=60, isolation_level=None)

    @contextmanager
    def reading(self) -> Iterator[Rows]:
        with closing(self._connect()) as connection:
            yield Rows(connection, self._workspace)

    @contextmanager
    def writing(self) -> Iterator[Rows]:
        """One writer at a time; nothing is kept if the block raises."""
        with closing(self._connect()) as connection:
            try:
                connection.execute("BEGIN IMMEDIATE")
                yield Rows(connection, self._workspace)
                connection.execute("COMMIT")
            except (sqlite3.OperationalError, OSError) as cause:
                if is_disk_full(cause):
                    raise error("disk_full.any", cause=cause) from cause
                raise

    def get(self, job: str) -> Job:
        with self.reading() as rows:
            return rows.get(job)

    def active(self) -> list[Job]:
        with self.reading() as rows:
            return rows.active()

    def recent(self, kinds: tuple[str, ...] = (), limit: int = -1) -> list[Job]:
        with self.reading() as rows:
            return rows.recent(kinds, limit)

    def search(self, kind: str, fields: tuple[str, ...], query: str, limit: int) -> list[Job]:
        with self.reading() as rows:
            return rows.search(kind, fields, query, limit)

    def among(self, kind: str, ids: list[str]) -> list[Job]:
        with self.reading() as rows:
            return rows.among(kind, ids)

    def change(self, job: str, **changes: Any) -> Job:
        with self.writing() as rows:
            return rows.update(rows.get(job), **changes)

    def pipeline(self, job: Job) -> list[Job]:
        """The jobs linked to this one by `after`, in order."""
        with self.reading() as rows:
            chain = [job]
            while chain[0].after:
                chain.insert(0, rows.get(chain[0].after))
            while following := rows.follower(chain[-1].id):
                chain.append(following)
            return chain
