"""What each deployment has been asked lately. The gateway counts it, and the Deploy tab plots it."""

import re
import time
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from webui.core.workspace import write_text
from webui.serve.gateway.metrics import Metrics
from webui.serve.protocol.errors import CLIENT_HUNG_UP

BUCKET_SECONDS = 10
BUCKETS = 60  # that are kept
_FILE = "traffic.json"
_COMPLETION_TOKENS = re.compile(rb'"completion_tokens": ?(\d+)')
_TAIL_BYTES = 400  # the end of a reply, which holds its usage or its error


class Bucket(BaseModel):
    requests: int = 0
    errors: int = 0
    other_systems: int = 0  # requests with another system prompt than the model's
    tokens: int = 0
    streams: int = 0
    first_token_seconds: float = 0  # summed over the streams


_BUCKETS_BY_NUMBER = TypeAdapter(dict[int, Bucket])


def _current_number() -> int:
    return int(time.time() // BUCKET_SECONDS)


def _read_buckets(job_folder: Path) -> dict[int, Bucket]:
    try:
        return _BUCKETS_BY_NUMBER.validate_json((job_folder / _FILE).read_bytes())
    except (OSError, ValueError):
        return {}


def recent(job_folder: Path) -> list[Bucket]:
    """Returns the latest buckets, oldest first."""
    stored = _read_buckets(job_folder)
    newest = _current_number()
    return [stored.get(number, Bucket()) for number in range(newest - BUCKETS + 1, newest + 1)]


class Traffic:
    """The counts of one deployment."""

    def __init__(self, job_folder: Path) -> None:
        self._folder = job_folder
        self._buckets = defaultdict(Bucket, _read_buckets(job_folder))
        self._has_changed = False
        self.sequences = 0  # that are being generated now

    def current_bucket(self) -> Bucket:
        """Returns the bucket to count in. The next `save` writes it."""
        self._has_changed = True
        return self._buckets[_current_number()]

    def save(self) -> None:
        if not self._has_changed:
            return
        self._has_changed = False
        oldest = _current_number() - BUCKETS + 1
        kept = {number: bucket for number, bucket in self._buckets.items() if number >= oldest}
        self._buckets = defaultdict(Bucket, kept)
        write_text(self._folder / _FILE, _BUCKETS_BY_NUMBER.dump_json(self._buckets).decode(), lasting=False)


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
