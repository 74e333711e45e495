"""What each deployment has been asked lately. The gateway counts it, and the Deploy tab plots it."""

import json
import re
import time
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel

from webui.core.problems import ProblemError
from webui.core.workspace import read_json, write_text
from webui.serve.gateway.metrics import Metrics
from webui.serve.protocol.errors import CLIENT_HUNG_UP

BUCKET_SECONDS = 10
BUCKETS = 60  # that are kept
_FILE = "traffic.json"
# A change in what is asked shows over days, so the unsure requests have longer buckets of their own.
_UNSURE_FILE = "unsure.json"
UNSURE_BUCKET_SECONDS = 3 * 3600
UNSURE_BUCKETS = 56
_COMPLETION_TOKENS = re.compile(rb'"completion_tokens": ?(\d+)')
_TAIL_BYTES = 400  # the end of a reply, which holds its usage or its error


class Bucket(BaseModel):
    requests: int = 0
    errors: int = 0
    other_systems: int = 0  # requests with another system prompt than the model's
    tokens: int = 0
    streams: int = 0
    first_token_seconds: float = 0  # summed over the streams


class Judged(BaseModel):
    requests: int = 0
    unsure: int = 0


BucketT = TypeVar("BucketT", Bucket, Judged)


class _Series(Generic[BucketT]):
    """The latest buckets of counts, in a file."""

    def __init__(self, file: Path, empty: type[BucketT], seconds: int, count: int) -> None:
        self._file = file
        self._empty: type[BucketT] = empty
        self._seconds = seconds
        self._count = count
        self._has_changed = False
        try:
            stored = read_json(file)
            self._buckets: dict[int, BucketT] = {int(number): empty(**counts) for number, counts in stored.items()}
        except (OSError, ValueError, ProblemError):  # it is not synced, so a power cut may have torn it
            self._buckets = {}

    def _numbers(self) -> range:
        newest = int(time.time() // self._seconds)
        return range(newest - self._count + 1, newest + 1)

    def recent(self) -> list[BucketT]:
        return [self._buckets.get(number, self._empty()) for number in self._numbers()]

    def current(self) -> BucketT:
        """Returns the bucket to count in. The next `save` writes it."""
        self._has_changed = True
        number = self._numbers()[-1]
        if number not in self._buckets:
            self._buckets[number] = self._empty()
        return self._buckets[number]

    def save(self) -> None:
        if not self._has_changed:
            return
        self._has_changed = False
        numbers = self._numbers()
        self._buckets = {number: bucket for number, bucket in self._buckets.items() if number in numbers}
        stored = {number: bucket.model_dump() for number, bucket in self._buckets.items()}
        write_text(self._file, json.dumps(stored), lasting=False)


def _traffic_series(job_folder: Path) -> _Series[Bucket]:
    return _Series(job_folder / _FILE, Bucket, BUCKET_SECONDS, BUCKETS)


def _judged_series(job_folder: Path) -> _Series[Judged]:
    return _Series(job_folder / _UNSURE_FILE, Judged, UNSURE_BUCKET_SECONDS, UNSURE_BUCKETS)


def recent(job_folder: Path) -> list[Bucket]:
    """Returns the latest buckets, oldest first."""
    return _traffic_series(job_folder).recent()


def recently_judged(job_folder: Path) -> list[Judged]:
    return _judged_series(job_folder).recent()


class Traffic:
    """The counts of one deployment."""

    def __init__(self, job_folder: Path) -> None:
        self._traffic = _traffic_series(job_folder)
        self._judged = _judged_series(job_folder)
        self.sequences = 0  # that are being generated now

    def current_bucket(self) -> Bucket:
        return self._traffic.current()

    def count_judged(self, is_unsure: bool) -> None:
        judged = self._judged.current()
        judged.requests += 1
        judged.unsure += is_unsure

    def save(self) -> None:
        self._traffic.save()
        self._judged.save()


class Meter:
    """Counts one reply from its bytes, without parsing them. Chunks stand in for tokens until a usage comes."""

    def __init__(self, traffic: Traffic, sequences: int, metrics: Metrics, labels: tuple[str, str]) -> None:
        self._traffic = traffic
        self._metrics = metrics
        self._labels = labels
        self._sequences = sequences
        self._began = time.monotonic()
        self._chunks = 0
        self._tail = b""
        traffic.sequences += sequences
        metrics.replies_in_progress.labels(*labels).inc(sequences)

    def count(self, piece: bytes) -> None:
        is_stream = self._chunks > 0 or piece.startswith(b"data:")
        if is_stream:
            bucket = self._traffic.current_bucket()
            if self._chunks == 0:
                seconds = time.monotonic() - self._began
                bucket.streams += 1
                bucket.first_token_seconds += seconds
                self._metrics.first_token_seconds.labels(*self._labels).observe(seconds)
            new_chunks = piece.count(b"data: {")
            bucket.tokens += new_chunks
            self._chunks += new_chunks
        self._tail = (self._tail + piece)[-_TAIL_BYTES:]

    def close(self, status: int) -> None:
        self._traffic.sequences -= self._sequences
        bucket = self._traffic.current_bucket()
        if status == 200 and b'data: {"error"' in self._tail:
            status = 500
        if status not in (200, CLIENT_HUNG_UP):
            bucket.errors += 1
        token_counts = _COMPLETION_TOKENS.findall(self._tail)
        tokens = int(token_counts[-1]) if token_counts else self._chunks
        bucket.tokens = max(0, bucket.tokens + tokens - self._chunks)

        metrics = self._metrics
        metrics.replies_in_progress.labels(*self._labels).dec(self._sequences)
        metrics.requests.labels(*self._labels, status).inc()
        metrics.completion_tokens.labels(*self._labels).inc(tokens)
        metrics.request_seconds.labels(*self._labels).observe(time.monotonic() - self._began)
