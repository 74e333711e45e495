"""What each deployment has been asked lately. The gateway counts it, and the Deploy tab plots it."""

import re
import time
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from webui.core.workspace import write_text

BUCKET_SECONDS, BUCKETS = 10, 60
_FILE = "traffic.json"
_USAGE = re.compile(rb'"completion_tokens": ?(\d+)')


class Bucket(BaseModel):
    requests: int = 0
    errors: int = 0
    tokens: int = 0
    streams: int = 0
    first_token_seconds: float = 0  # summed over the streams


_BY_TIME = TypeAdapter(dict[int, Bucket])


def _now() -> int:
    return int(time.time() // BUCKET_SECONDS)


def _stored(job_folder: Path) -> dict[int, Bucket]:
    try:
        return _BY_TIME.validate_json((job_folder / _FILE).read_bytes())
    except (OSError, ValueError):
        return {}


def recent(job_folder: Path) -> list[Bucket]:
    """Oldest first."""
    stored, now = _stored(job_folder), _now()
    return [stored.get(at, Bucket()) for at in range(now - BUCKETS + 1, now + 1)]


class Traffic:
    def __init__(self, job_folder: Path) -> None:
        self._folder, self._buckets = job_folder, defaultdict(Bucket, _stored(job_folder))
        self._changed = False
        self.in_flight = 0

    @property
    def now(self) -> Bucket:
        self._changed = True
        return self._buckets[_now()]

    def save(self) -> None:
        if self._changed:
            self._changed = False
            self._buckets = defaultdict(
                Bucket, {at: each for at, each in self._buckets.items() if at > _now() - BUCKETS}
            )
            write_text(self._folder / _FILE, _BY_TIME.dump_json(self._buckets).decode(), lasting=False)


class Meter:
    """Counts one reply from its bytes, without parsing them. Chunks stand in for tokens until a usage comes."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic, self._began, self._counted, self._tail = traffic, time.monotonic(), 0, b""
        traffic.in_flight += 1

    def see(self, piece: bytes) -> None:
        if piece.startswith(b"data:") or self._counted:
            bucket = self._traffic.now
            if not self._counted:
                bucket.streams += 1
                bucket.first_token_seconds += time.monotonic() - self._began
            bucket.tokens += (chunks := piece.count(b"data: {"))
            self._counted += chunks
        self._tail = (self._tail + piece)[-400:]

    def close(self, status: int) -> None:
        self._traffic.in_flight -= 1
        bucket = self._traffic.now
        bucket.errors += status not in (200, 499) or b'data: {"error"' in self._tail
        if usage := _USAGE.findall(self._tail):
            bucket.tokens = max(0, bucket.tokens + int(usage[-1]) - self._counted)
