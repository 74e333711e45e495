"""The memory and the cores that this process may use. In a container, a Slurm job or a systemd unit, it has limits.

Each of those is a cgroup. A limit may stand on the process's own group or on any above it, and the tightest holds.
"""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


@dataclass(frozen=True)
class Memory:
    total: int
    free: int


@dataclass(frozen=True)
class _MemoryFiles:
    limit: str
    usage: str
    file_pages: str  # the entry in memory.stat for the page cache, which is given back on demand


_MEMORY_FILES = (
    _MemoryFiles("memory.max", "memory.current", "file"),
    _MemoryFiles("memory.high", "memory.current", "file"),  # above it the kernel slows the process to a crawl
    _MemoryFiles("memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),  # cgroup v1
)
_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))  # in cgroup v2, and in v1


def _own_groups(controller: str, cgroups: Path, membership: Path) -> list[Path]:
    """Lists the folders of this process's cgroup and of all above it. In a container, some do not exist."""
    try:
        lines = membership.read_text().splitlines()
    except OSError:  # not Linux
        return []
    folders = []
    for line in lines:
        _, controllers, name = line.split(":", 2)
        is_version_2 = controllers == ""
        if is_version_2 or controller in controllers.split(","):
            mount = cgroups if is_version_2 else cgroups / controller
            group = Path(name.lstrip("/"))
            folders += [mount / level for level in (group, *group.parents)]
    return folders


def _memory_limit(group: Path, files: _MemoryFiles) -> Memory | None:
    try:
        limit = int((group / files.limit).read_text())
        usage = int((group / files.usage).read_text())
        statistics = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        reclaimable = int(statistics[files.file_pages])
    except (OSError, ValueError, KeyError):  # no such file, or "max" for no limit
        return None
    return Memory(limit, limit - usage + reclaimable)


def machine_memory(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> Memory:
    host = psutil.virtual_memory()
    limits = [Memory(host.total, host.available)]
    for group in _own_groups("memory", cgroups, membership):
        for files in _MEMORY_FILES:
            if limit := _memory_limit(group, files):
                limits.append(limit)
    total = min(limit.total for limit in limits)
    free = min(limit.free for limit in limits)
    return Memory(total, max(0, min(free, total)))


def core_limit(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int | None:
    """Returns the CPU quota in cores. Unless told, torch starts a thread for each of the host's cores, and crawls."""
    quotas = []
    for group in _own_groups("cpu", cgroups, membership):
        for files in _QUOTA_FILES:
            with suppress(OSError, ValueError):  # no such file, or "max" for no limit
                text = " ".join((group / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def cores() -> int:
    """Returns how many cores this process can keep busy."""
    allowed = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):  # macOS lacks it
        allowed = len(os.sched_getaffinity(0))
    return min(allowed, core_limit() or allowed)
