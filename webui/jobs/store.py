"""The table of jobs, in SQLite. Each row holds one `Job` as JSON, beside the columns that queries need."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from webui.core.problems import error
from webui.core.workspace import Workspace
from webui.jobs.job import Job
from webui.system.crashes import is_disk_full

_SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, kind TEXT, status TEXT, follows TEXT, record TEXT);
CREATE INDEX IF NOT EXISTS jobs_by_status ON jobs (status);
"""
_LOCK_WAIT_SECONDS = 60
NO_LIMIT = -1  # as SQLite spells it


def _placeholders(values: Sequence[object]) -> str:
    return ",".join("?" for _ in values)


def _in_queue_order(jobs: list[Job]) -> list[Job]:
    return sorted(jobs, key=lambda job: job.queued_at)


class JobTable:
    """The jobs table, over one connection."""

    def __init__(self, connection: sqlite3.Connection, workspace: Workspace) -> None:
        self._db = connection
        self._workspace = workspace

    def _select(self, where: str, *values: Any) -> list[Job]:
        jobs = []
        for job_id, record in self._db.execute(f"SELECT id, record FROM jobs WHERE {where}", values).fetchall():
            folder = self._workspace.jobs / job_id
            jobs.append(Job.model_validate(json.loads(record) | {"folder": folder}))
        return jobs

    def get(self, job_id: str) -> Job:
        jobs = self._select("id = ?", job_id)
        if not jobs:
            raise error("unknown_job.any", job=job_id)
        return jobs[0]

    def active(self) -> list[Job]:
        return _in_queue_order(self._select("status IN ('queued', 'running')"))

    def paused(self) -> list[Job]:
        return self._select("status IN ('stopped', 'interrupted')")

    def named(self, name: str) -> list[Job]:
        """Returns the jobs that have this id or this name, newest first."""
        return self._select("id = ? OR json_extract(record, '$.name') = ? ORDER BY number DESC", name, name)

    def recent(self, kinds: tuple[str, ...] = (), limit: int = NO_LIMIT) -> list[Job]:
        """Returns the jobs of these kinds, or of all kinds, newest first."""
        where = f"kind IN ({_placeholders(kinds)})" if kinds else "TRUE"
        return self._select(f"{where} ORDER BY number DESC LIMIT ?", *kinds, limit)

    def among(self, kind: str, job_ids: list[str]) -> list[Job]:
        return self._select(f"id IN ({_placeholders(job_ids)}) AND kind = ? ORDER BY number", *job_ids, kind)

    def cut_off(self) -> list[Job]:
        """Returns the jobs that ended because the machine went down, and have not been queued again."""
        interrupted = self._select("status = 'interrupted'")
        return _in_queue_order([job for job in interrupted if job.comes_back])

    def follower(self, job_id: str) -> Job | None:
        followers = self._select("follows = ?", job_id)
        return followers[0] if followers else None

    def add(self, kind: str, name: str, after: str | None) -> Job:
        number = self._db.execute("INSERT INTO jobs (kind, follows) VALUES (?, ?)", (kind, after)).lastrowid
        job_id = f"{kind}-{number}"
        self._db.execute("UPDATE jobs SET id = ? WHERE number = ?", (job_id, number))
        folder = self._workspace.jobs / job_id
        return self.update(Job(id=job_id, kind=kind, name=name, after=after, folder=folder, queued_at=time.time()))

    def update(self, job: Job, **changes: Any) -> Job:
        job = job.model_copy(update=changes)
        record = job.model_dump_json()
        self._db.execute("UPDATE jobs SET status = ?, record = ? WHERE id = ?", (job.status, record, job.id))
        return job


class Store:
    """Any process may open one. Each call uses a connection of its own, so threads can share it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        with closing(self._connect()) as connection:
            connection.executescript(_SCHEMA)

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._workspace.root / "jobs.db", timeout=_LOCK_WAIT_SECONDS, isolation_level=None)

    @contextmanager
    def reading(self) -> Iterator[JobTable]:
        with closing(self._connect()) as connection:
            yield JobTable(connection, self._workspace)

    @contextmanager
    def writing(self) -> Iterator[JobTable]:
        """Opens a transaction. There is one writer at a time, and nothing is kept if the block raises."""
        with closing(self._connect()) as connection:
            try:
                connection.execute("BEGIN IMMEDIATE")
                yield JobTable(connection, self._workspace)
                connection.execute("COMMIT")
            except (sqlite3.OperationalError, OSError) as cause:
                if is_disk_full(cause):
                    raise error("disk_full.any", cause=cause) from cause
                raise

    def get(self, job_id: str) -> Job:
        with self.reading() as rows:
            return rows.get(job_id)

    def active(self) -> list[Job]:
        with self.reading() as rows:
            return rows.active()

    def recent(self, kinds: tuple[str, ...] = (), limit: int = NO_LIMIT) -> list[Job]:
        with self.reading() as rows:
            return rows.recent(kinds, limit)

    def among(self, kind: str, job_ids: list[str]) -> list[Job]:
        with self.reading() as rows:
            return rows.among(kind, job_ids)

    def change(self, job_id: str, **changes: Any) -> Job:
        with self.writing() as rows:
            return rows.update(rows.get(job_id), **changes)

    def pipeline(self, job: Job) -> list[Job]:
        """Returns this job with those before and after it, in order."""
        with self.reading() as rows:
            chain = [job]
            while chain[0].after:
                chain.insert(0, rows.get(chain[0].after))
            while follower := rows.follower(chain[-1].id):
                chain.append(follower)
            return chain
