"""Turn any exception into a cause and a fix."""

import errno
import re
import signal
import time
import traceback
from collections import deque
from pathlib import Path

from webui.core.problems import Problem, ProblemError, problem
from webui.system.processes import signal_name

# Matched by text, so that this module needs no torch.
_SIGNS = (
    ("out of memory", "out_of_memory.device"),
    ("can't allocate memory", "out_of_memory.device"),
    ("cannot allocate memory", "out_of_memory.device"),
    ("no space left on device", "disk_full.any"),
    ("trust_remote_code", "remote_code.any"),
    ("no kernel image is available", "cuda_mismatch.error"),
    ("driver on your system is too old", "cuda_mismatch.error"),
    ("ncclsystemerror", "cuda_mismatch.nccl"),
    ("nccl error", "cuda_mismatch.nccl"),
    ("undefined symbol: nccl", "cuda_mismatch.nccl"),
    ("cuda driver version is insufficient", "cuda_mismatch.error"),
)


def last_error(output: str) -> str | None:
    """In another program's output. Its very last error is often only that the process below it failed."""
    found = re.findall(r"\b(\w*(?:Error|Exception): .*|error: .*)", output)
    return next((each[:300] for each in reversed(found) if "root cause" not in each), None)


def is_disk_full(crash: BaseException) -> bool:
    return getattr(crash, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "disk is full" in str(
        crash
    )  # SQLite's words


def explain(crash: BaseException) -> Problem:
    detail = "".join(traceback.format_exception(crash))
    if isinstance(crash, ProblemError):
        return crash.problem.model_copy(update={"detail": crash.problem.detail or detail})
    cause = f"{type(crash).__name__}: {str(crash).strip().partition(chr(10))[0][:300]}"
    if isinstance(crash, MemoryError):
        key = "out_of_memory.device"
    elif is_disk_full(crash):
        key = "disk_full.any"
    else:
        key = next((key for sign, key in _SIGNS if sign in str(crash).lower()), "unexpected_error.any")
    return problem(key, cause=cause, detail=detail)


class OomKills:
    """Tells the kernel's kill for lack of memory from anyone else's: Linux counts its own."""

    def __init__(self, counters: Path = Path("/proc/vmstat")) -> None:
        self._counters = counters
        self._seen: deque[tuple[float, int]] = deque([(time.monotonic(), self._count())])

    def _count(self) -> int:
        found = self._counters.exists() and re.search(r"^oom_kill (\d+)", self._counters.read_text(), re.M)
        return int(found[1]) if found else 0

    def look(self) -> None:
        """Call often: a kill of some other process long ago must not be taken for this one's."""
        self._seen.append((time.monotonic(), self._count()))
        while len(self._seen) > 1 and self._seen[1][0] < time.monotonic() - 30:  # a large process is slow to die
            self._seen.popleft()

    def explain(self, returncode: int, otherwise: str) -> Problem:
        if returncode == -signal.SIGKILL and self._count() > self._seen[0][1]:
            return problem("out_of_memory.kernel")
        return problem(otherwise, signal=signal_name(returncode))
