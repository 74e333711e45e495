"""Start Tuneproof's own modules, and end a job's processes without touching any other."""

import contextlib
import gc
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

import psutil

from webui.core.log import JOB_VARIABLE
from webui.system.hosting import PASSWORD

_DYING_SECONDS = 30  # a killed process that is still there after this long is stuck in the kernel
_START_TIME_TOLERANCE_SECONDS = 1


def module_command(module: str, *arguments: str) -> list[str]:
    # -P keeps the current folder off the path: users' folders often hold a webui.py.
    return [sys.executable, "-P", "-m", module, *arguments]


def own_environment() -> dict[str, str]:
    """Returns the environment for a `module_command`: it can import Tuneproof, and lacks the page's password."""
    folders = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
    # `python app.py` runs from a checkout that need not be installed. An installed copy is not added, since
    # site-packages must stay behind the standard library.
    root = Path(__file__).parents[2]
    if root.name not in ("site-packages", "dist-packages"):
        folders.insert(0, str(root))
    absolute_folders = [str(Path(folder).absolute()) for folder in folders]  # a job runs in another folder
    environment = {name: value for name, value in os.environ.items() if name != PASSWORD}
    environment["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(absolute_folders))
    return environment


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Hides what the block creates from the garbage collector, which would search torch's modules again and again."""
    # As it is imported, it warns that it lacks the hub's kernels, which a worker's environment keeps out on purpose.
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def exit_now(status: int) -> NoReturn:
    """Exits without Python's clean-up. Tearing torch down takes seconds, and waits for other ranks that may be gone."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def signal_name(returncode: int) -> str:
    try:
        return signal.Signals(-returncode).name
    except ValueError:
        return str(-returncode)


def start_time(pid: int) -> float:
    """Returns when a process started, which tells it from a later one with the same pid.

    On Linux it is counted from boot, so that setting the clock can't change it.
    """
    created = psutil.Process(pid).create_time()
    return created - psutil.boot_time() if psutil.LINUX else created


def _is_alive(process: psutil.Process) -> bool:
    try:
        if not process.is_running():
            return False
        # A process shows as a zombie once its first thread has ended, and keeps its memory until the last one has.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False


class ProcessId(NamedTuple):
    pid: int
    started: float


def own_id() -> ProcessId:
    return ProcessId(os.getpid(), start_time(os.getpid()))


def is_running(process: ProcessId) -> bool:
    try:
        is_same = abs(start_time(process.pid) - process.started) < _START_TIME_TOLERANCE_SECONDS
        return is_same and _is_alive(psutil.Process(process.pid))
    except psutil.Error:
        return False


def job_processes(job_folder: str, pid: int | None, started: float | None) -> set[psutil.Process]:
    """Returns a job's living processes: the one with this pid, any with its variable, and their descendants.

    Every descendant of a worker inherits that variable, also one that leaves the process group or loses its parent.
    """
    roots = set()
    with contextlib.suppress(psutil.Error):
        if pid and started and is_running(ProcessId(pid, started)):
            roots.add(psutil.Process(pid))
    for other_pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(other_pid)
            if process.environ().get(JOB_VARIABLE) == job_folder:
                roots.add(process)
    processes = set(roots)
    for root in roots:
        with contextlib.suppress(psutil.Error):
            processes.update(root.children(recursive=True))
    return set(filter(_is_alive, processes))


def end_job_processes(job_folder: str, pid: int | None, started: float | None, grace_seconds: float = 5) -> None:
    """Sends SIGTERM to each of a job's processes, and SIGKILL after the grace period, until none is left."""
    began = time.monotonic()
    signalled: set[psutil.Process] = set()
    while True:
        remaining = set(filter(_is_alive, signalled)) | job_processes(job_folder, pid, started)
        waited = time.monotonic() - began
        if not remaining or waited > grace_seconds + _DYING_SECONDS:
            return
        for process in remaining:
            with contextlib.suppress(psutil.Error):
                if waited > grace_seconds:
                    process.kill()
                elif process not in signalled:
                    process.terminate()
        signalled |= remaining
        time.sleep(0.05)


def wait_for_group(group: int) -> None:
    """Waits until the members of a killed process group have given back their memory, ports and cards."""
    deadline = time.monotonic() + _DYING_SECONDS
    members = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if os.getpgid(pid) == group:
                members.append(psutil.Process(pid))
    while any(map(_is_alive, members)) and time.monotonic() < deadline:
        time.sleep(0.02)


def port_answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def port_is_free(port: int, host: str = "127.0.0.1") -> bool:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError:
        return False
    return True
