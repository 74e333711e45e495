"""Get each row's prediction once, however often the row is repeated or the job is resumed."""

import hashlib
import json
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from webui.core.problems import Problem, ProblemError, warning
from webui.data.conversation import Conversation
from webui.evaluation.asking import Replier
from webui.evaluation.predicting import Prediction, predict

ItemT = TypeVar("ItemT")
Outcome = Prediction | Problem  # or why the row has none

_OUTCOME = TypeAdapter[Outcome](Outcome)
_ROWS_AHEAD = 8  # times the requests at once, so that one long reply does not leave the engine idle


class SavedOutcomes:
    """They are on the disk, so that a table of any size takes the same memory."""

    def __init__(self, job_folder: Path, identity: str | None) -> None:
        """What another model has answered, before this one took its name, is not used."""
        self._identity = identity
        self._lock = threading.Lock()
        self._database = sqlite3.connect(job_folder / "predictions.db", check_same_thread=False, isolation_level=None)
        self._database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS outcomes (key BLOB PRIMARY KEY, outcome BLOB) WITHOUT ROWID;"
        )

    def key(self, row: Conversation) -> bytes:
        asked = [self._identity, row.messages[:-1], row.tools, [Path(image).name for image in row.images]]
        return hashlib.blake2b(json.dumps(asked).encode(), digest_size=16).digest()

    def get(self, key: bytes) -> Outcome | None:
        with self._lock:
            found = self._database.execute("SELECT outcome FROM outcomes WHERE key = ?", (key,)).fetchone()
        return _OUTCOME.validate_json(found[0]) if found else None

    def add(self, key: bytes, outcome: Outcome) -> None:
        with self._lock:
            self._database.execute("REPLACE INTO outcomes VALUES (?, ?)", (key, _OUTCOME.dump_json(outcome)))

    def close(self) -> None:
        self._database.close()


def _ask(replier: Replier, row: Conversation, max_tokens: int) -> Outcome:
    try:
        prediction = predict(replier, row, max_tokens)
    except ProblemError as failure:
        if failure.problem.params.get("status") != 400:
            raise
        return warning("bad_row.model_refused", cause=failure.problem.params["cause"])
    if prediction is None:
        return warning("bad_row.beyond_context", context=replier.facts.context)
    return warning("bad_row.reply_cut", limit=max_tokens) if prediction.is_cut else prediction


def outcomes_in_order(
    items: Iterable[ItemT],
    row_of: Callable[[ItemT], Conversation | Problem],
    replier: Replier,
    saved: SavedOutcomes,
    max_tokens: int,
) -> Iterator[tuple[ItemT, Outcome]]:
    """Takes only a few items ahead of those that it has yielded."""
    under_way: dict[bytes, Future[Outcome]] = {}
    waiting = deque[tuple[ItemT, bytes, Outcome | Future[Outcome]]]()

    def ask_and_save(key: bytes, row: Conversation) -> Outcome:
        outcome = _ask(replier, row, max_tokens)
        saved.add(key, outcome)
        return outcome

    def oldest() -> tuple[ItemT, Outcome]:
        item, key, coming = waiting.popleft()
        outcome = coming.result() if isinstance(coming, Future) else coming
        under_way.pop(key, None)
        return item, outcome

    pool = ThreadPoolExecutor(replier.at_once)
    try:
        for item in items:
            row = row_of(item)
            if isinstance(row, Problem):
                waiting.append((item, b"", row))
            else:
                key = saved.key(row)
                coming = under_way.get(key) or saved.get(key)
                if coming is None:
                    coming = under_way[key] = pool.submit(ask_and_save, key, row)
                waiting.append((item, key, coming))
            if len(waiting) >= _ROWS_AHEAD * replier.at_once:
                yield oldest()
        while waiting:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)
