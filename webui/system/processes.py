"""Start Tuneproof's own modules, and end a job's processes without touching any other."""

import contextlib
import os
import signal
import socket
import sys
import time
from pathlib import Path
from typing import NoReturn

import psutil

from webui.system.hosting import PASSWORD

# Every descendant of a worker inherits this variable, also one that leaves the process group or loses its parent.
JOB_VARIABLE = "TUNEPROOF_JOB"
_DYING_SECONDS = 30  # after which it is plain that the kernel won't let a killed process go


def module_command(module: str, *arguments: str) -> list[str]:
    # -P keeps the current folder off the path: users' folders often hold a webui.py.
    return [sys.executable, "-P", "-m", module, *arguments]


def own_environment() -> dict[str, str]:
    """For a process that runs one of those modules. `python app.py` runs from a checkout that need not be installed."""
    root = Path(__file__).parents[2]
    is_installed = root.name in ("site-packages", "dist-packages")  # which must stay behind the standard library
    search = ["" if is_installed else str(root), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    kept = {name: value for name, value in os.environ.items() if name != PASSWORD}
    absolute = (str(Path(each).absolute()) for each in search if each)  # a job runs in another folder
    return kept | {"PYTHONPATH": os.pathsep.join(dict.fromkeys(absolute))}


def leave(status: int) -> NoReturn:
    """At once. Tearing torch down takes seconds, and waits for other ranks that may be gone."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def signal_name(returncode: int) -> str:
    try:
        return signal.Signals(-returncode).name
    except ValueError:
        return str(-returncode)


def start_time(pid: int) -> float:
    """With the pid, a process's identity. Linux counts it from boot, so that setting the clock can't change it."""
    return psutil.Process(pid).create_time() - (psutil.boot_time() if psutil.LINUX else 0)


def _alive(process: psutil.Process) -> bool:
    """A process shows as a zombie once its first thread has ended, and keeps its memory until the last one has."""
    try:
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.Error:
        return False


def job_processes(job_folder: str, pid: int | None, started: float | None) -> set[psutil.Process]:
    roots = set()
    with contextlib.suppress(psutil.Error):
        if pid and started and abs(start_time(pid) - started) < 1:
            roots.add(psutil.Process(pid))
    for other in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if (process := psutil.Process(other)).environ().get(JOB_VARIABLE) == job_folder:
                roots.add(process)
    found = set(roots)
    for root in roots:
        with contextlib.suppress(psutil.Error):
            found.update(root.children(recursive=True))
    return set(filter(_alive, found))


def end_job_processes(job_folder: str, pid: int | None, started: float | None, grace_seconds: float = 5) -> None:
    """Ask, then insist, until nothing is left."""
    began = time.monotonic()
    known: set[psutil.Process] = set()
    while left := set(filter(_alive, known)) | job_processes(job_folder, pid, started):
        waited = time.monotonic() - began
        if waited > grace_seconds + _DYING_SECONDS:
            return
        for process in left:
            with contextlib.suppress(psutil.Error):
                if waited > grace_seconds:
                    process.kill()
                elif process not in known:
                    process.terminate()
        known |= left
        time.sleep(0.05)


def wait_for_group(group: int) -> None:
    """Until the members of a process group that was killed have given back their memory, ports and cards."""
    members, deadline = [], time.monotonic() + _DYING_SECONDS
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if os.getpgid(pid) == group:
                members.append(psutil.Process(pid))
    while any(map(_alive, members)) and time.monotonic() < deadline:
        time.sleep(0.02)


def port_answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def port_is_free(port: int, host: str = "127.0.0.1") -> bool:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError:
        return False
    return True
