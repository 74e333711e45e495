"""The memory and the cores that this process may use. In a container, those are not the host's."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
# The limit, the use, and the statistic for file pages, which are given back on demand: in cgroup v2, then v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "memory.stat", "file"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat", "total_cache"),
)


@dataclass(frozen=True)
class Memory:
    total: int
    free: int


def machine_memory(cgroups: Path = _CGROUPS) -> Memory:
    host = psutil.virtual_memory()
    for limit, used, statistics, cached in _MEMORY_FILES:
        with suppress(OSError, ValueError, KeyError):  # "max" is no limit
            if (total := int((cgroups / limit).read_text())) < host.total:
                counts = dict(line.split() for line in (cgroups / statistics).read_text().splitlines())
                free = total - int((cgroups / used).read_text()) + int(counts[cached])
                return Memory(total, max(0, min(free, total, host.available)))
    return Memory(host.total, host.available)


def core_limit(cgroups: Path = _CGROUPS) -> int | None:
    """A container's quota. torch would start a thread for each of the host's cores, and crawl."""
    for files in (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroups / each).read_text() for each in files).split())
            if quota > 0:
                return math.ceil(quota / period)
    return None


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, core_limit() or allowed)
