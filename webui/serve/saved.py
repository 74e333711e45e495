"""Replies that are added to a file as they come, so that a job that is resumed asks nothing twice."""

import hashlib
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from webui.serve.protocol.answer import Json

REPLIES_FILE = "replies.jsonl"


class SavedReplies:
    def __init__(self, job_folder: Path) -> None:
        self._file = job_folder / REPLIES_FILE
        self._lock = threading.Lock()
        self._earlier: dict[str, Json] = {}
        self.were_reused = False
        if self._file.exists():
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError):  # one that a killed job left unfinished
                    self._earlier |= json.loads(line)

    def reply_to(self, request: Any, ask: Callable[[], Json]) -> Json:
        """Returns the reply that an earlier run of the job got for this request, or else what `ask` gives."""
        digest = hashlib.sha256(json.dumps(request).encode()).hexdigest()
        if digest in self._earlier:
            self.were_reused = True
            return self._earlier[digest]
        reply = ask()
        with self._lock, self._file.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps({digest: reply}) + "\n")
        return reply
