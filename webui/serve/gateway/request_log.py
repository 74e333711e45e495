"""The requests and replies of the deployments that were told to keep them. The oldest go first."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from pydantic import BaseModel

from webui.core.workspace import Workspace
from webui.serve.protocol.requests import Json

MAX_BYTES = 100 * 2**20
MAX_DAYS = 30
_MAX_ENTRY_BYTES = 4 * 2**20  # or a few requests with images would push all others out
_LOCK_WAIT_SECONDS = 30
# Each entry has the running total of the sizes before and after it, so that finding those to delete needs no sum.
_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS requests (
    number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, job TEXT, at REAL, bytes_before INTEGER, bytes_so_far INTEGER,
    is_reviewed INTEGER DEFAULT 0, correction TEXT, exchange TEXT);
CREATE INDEX IF NOT EXISTS by_name ON requests (name, is_reviewed);
CREATE INDEX IF NOT EXISTS by_age ON requests (at);
CREATE INDEX IF NOT EXISTS by_size ON requests (bytes_before);
"""


class LoggedChat(BaseModel):
    served_model: str
    messages: list[Json]
    tools: list[Json] | None
    reply: Json  # as a message
    is_cut: bool


class LogEntry(BaseModel):
    number: int
    at: float
    exchange: LoggedChat
    correction: str | None  # the answer that a review left. None drops the row.


class RequestLog:
    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.root / "requests.db"

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """Yields a transaction in which nothing is older than the limit."""
        self._path.touch(mode=0o600)
        with closing(sqlite3.connect(self._path, timeout=_LOCK_WAIT_SECONDS)) as database:
            database.executescript(_SCHEMA)
            with database:
                database.execute("DELETE FROM requests WHERE at < ?", (time.time() - MAX_DAYS * 86400,))
                yield database

    def add(self, name: str, job: str, exchange: LoggedChat) -> None:
        text = exchange.model_dump_json()
        size = len(text.encode())
        if size > _MAX_ENTRY_BYTES:
            return
        with self._opened() as database:
            newest = database.execute("SELECT bytes_so_far FROM requests ORDER BY number DESC LIMIT 1").fetchone()
            before = newest[0] if newest else 0
            database.execute(
                "INSERT INTO requests (name, job, at, bytes_before, bytes_so_far, exchange) VALUES (?, ?, ?, ?, ?, ?)",
                (name, job, time.time(), before, before + size, text),
            )
            database.execute("DELETE FROM requests WHERE bytes_before < ?", (before + size - MAX_BYTES,))

    def expire(self) -> None:
        if self._path.exists():
            with self._opened():
                pass

    def forget(self, job: str) -> None:
        if self._path.exists():
            with self._opened() as database:
                database.execute("DELETE FROM requests WHERE job = ?", (job,))

    def entries(self, name: str, reviewed: bool, limit: int = -1) -> list[LogEntry]:
        """Returns the newest entries of an API name, the newest first."""
        if not self._path.exists():
            return []
        with self._opened() as database:
            rows = database.execute(
                "SELECT number, at, correction, exchange FROM requests WHERE name = ? AND is_reviewed = ? "
                "ORDER BY number DESC LIMIT ?",
                (name, reviewed, limit),
            ).fetchall()
        return [
            LogEntry(number=number, at=at, correction=correction, exchange=LoggedChat.model_validate_json(exchange))
            for number, at, correction, exchange in rows
        ]

    def review(self, name: str, corrections: dict[int, str | None]) -> None:
        """Marks these entries as reviewed, each with its answer."""
        with self._opened() as database:
            database.executemany(
                "UPDATE requests SET is_reviewed = 1, correction = ? WHERE name = ? AND number = ?",
                [(correction, name, number) for number, correction in corrections.items()],
            )
