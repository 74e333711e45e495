"""Turn any exception into a cause and a fix."""

import errno
import re
import signal
import time
import traceback
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from webui.core.problems import Problem, ProblemError, problem
from webui.system.processes import signal_name

_MAX_CAUSE_CHARACTERS = 300
_OOM_WINDOW_SECONDS = 30  # how long after the kernel's kill a large process may still be dying

# Errors are recognised by their text, so that this module needs no torch. The first phrase that matches decides.
_PROBLEM_KEYS = {
    "out of memory": "out_of_memory.device",
    "can't allocate memory": "out_of_memory.device",
    "cannot allocate memory": "out_of_memory.device",
    "no space left on device": "disk_full.any",
    "trust_remote_code": "remote_code.any",
    "no kernel image is available": "cuda_mismatch.error",
    "driver on your system is too old": "cuda_mismatch.error",
    "ncclsystemerror": "cuda_mismatch.nccl",
    "nccl error": "cuda_mismatch.nccl",
    "undefined symbol: nccl": "cuda_mismatch.nccl",
    "cuda driver version is insufficient": "cuda_mismatch.error",
}


def last_error(output: str) -> str | None:
    """Returns the last error in another program's output that does not merely point to a subprocess's error."""
    errors = re.findall(r"\b(\w*(?:Error|Exception): .*|error: .*)", output)
    for line in reversed(errors):
        if "root cause" not in line:
            return line[:_MAX_CAUSE_CHARACTERS]
    return None


def is_disk_full(crash: BaseException) -> bool:
    if getattr(crash, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return True
    return "disk is full" in str(crash)  # SQLite's words


def explain(crash: BaseException) -> Problem:
    """Returns the problem that an exception stands for, with its traceback as the detail."""
    detail = "".join(traceback.format_exception(crash))
    if isinstance(crash, ProblemError) and crash.problem.is_held_back:
        return crash.problem
    if isinstance(crash, ProblemError):
        return crash.problem.model_copy(update={"detail": crash.problem.detail or detail})
    first_line, _, _ = str(crash).strip().partition("\n")
    cause = f"{type(crash).__name__}: {first_line[:_MAX_CAUSE_CHARACTERS]}"
    return problem(_problem_key(crash), cause=cause, detail=detail)


def _problem_key(crash: BaseException) -> str:
    if isinstance(crash, MemoryError):
        return "out_of_memory.device"
    if is_disk_full(crash):
        return "disk_full.any"
    text = str(crash).lower()
    for phrase, key in _PROBLEM_KEYS.items():
        if phrase in text:
            return key
    return "unexpected_error.any"


@dataclass(frozen=True)
class _Reading:
    time: float
    kills: int  # by the OOM killer, since the machine started


class OomKills:
    """Tells a kill by the kernel's OOM killer from anyone else's. Linux counts its own."""

    def __init__(self, counters: Path = Path("/proc/vmstat")) -> None:
        self._counters = counters
        self._readings = deque([self._read()])

    def _read(self) -> _Reading:
        now = time.monotonic()
        counters = self._counters.read_text() if self._counters.exists() else ""
        match = re.search(r"^oom_kill (\d+)", counters, re.MULTILINE)
        return _Reading(now, kills=int(match[1]) if match else 0)

    def look(self) -> None:
        """Reads the counter. Call it often, so that an old kill of some other process is not taken for this one's."""
        self._readings.append(self._read())
        window_start = time.monotonic() - _OOM_WINDOW_SECONDS
        # The last reading from before the window stays, as the one to compare with.
        while len(self._readings) > 1 and self._readings[1].time < window_start:
            self._readings.popleft()

    def explain(self, returncode: int, otherwise: str) -> Problem:
        """Returns the problem of a process that a signal ended. Its key is `otherwise`, unless memory ran out."""
        oldest = self._readings[0]
        if returncode == -signal.SIGKILL and self._read().kills > oldest.kills:
            return problem("out_of_memory.kernel")
        return problem(otherwise, signal=signal_name(returncode))
