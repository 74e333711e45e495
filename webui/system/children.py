"""A worker's helper processes, whose failures come back as problems rather than exit codes."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from webui.core.problems import Problem, ProblemError, error
from webui.core.workspace import write_text
from webui.system.crashes import OomKills, explain
from webui.system.processes import exit_now, module_command, own_environment, wait_for_group

_REQUEST_FILE = "request.json"
_PROBLEM_FILE = "problem.json"
_EARLY = "early"
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 10  # between SIGTERM and SIGKILL


@dataclass
class Child:
    process: subprocess.Popen[bytes]
    folder: Path  # private to this user, and short enough for a socket's path
    kills: OomKills = field(default_factory=OomKills)

    def kill(self) -> None:
        _signal_group(self.process, signal.SIGKILL)

    def failure(self) -> ProblemError:
        """Waits for the process to end, and returns the error that says why it did."""
        status = self.process.wait()
        problem_file = self.folder / _PROBLEM_FILE
        if problem_file.exists():
            return ProblemError(Problem.model_validate_json(problem_file.read_text("utf-8")))
        if status < 0:
            return ProblemError(self.kills.explain(status, "killed.model"))
        return error("unexpected_error.exit", status=status)


_waiting: dict[str, list[tuple[Child, ExitStack]]] = {}  # by module, with what ends each


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    """Signals the process and all that it started: an engine's workers would otherwise keep the GPU's memory."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


@contextmanager
def ended_with(process: subprocess.Popen[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    """Ends the process and its whole process group when the block ends. The process must lead that group."""
    try:
        yield process
    finally:
        _signal_group(process, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
        _signal_group(process, signal.SIGKILL)
        wait_for_group(process.pid)
        process.wait()


@contextmanager
def _started(module: str, quiet: bool, is_early: bool = False) -> Iterator[Child]:
    with tempfile.TemporaryDirectory(prefix="tp") as folder:
        output = subprocess.DEVNULL if quiet else None
        command = module_command(module, folder, str(os.getpid()), *([_EARLY] if is_early else []))
        process = subprocess.Popen(command, stdout=output, stderr=output, env=own_environment(), process_group=0)
        with ended_with(process):
            yield Child(process, Path(folder))


@contextmanager
def started_early(module: str, count: int = 1) -> Iterator[None]:
    """Starts the processes that the next children of this module will be, so that their imports cost no waiting."""
    with ExitStack() as stack:
        _waiting[module] = []
        stack.callback(_waiting.pop, module)
        for _ in range(count):
            cleanup = stack.enter_context(ExitStack())
            _waiting[module].append((cleanup.enter_context(_started(module, quiet=False, is_early=True)), cleanup))
        yield


@contextmanager
def child(module: str, request: str, quiet: bool = False) -> Iterator[Child]:
    """Runs a module that calls `child_main`, for as long as the block lasts."""
    with ExitStack() as stack:
        started, cleanup = _waiting[module].pop() if _waiting.get(module) else (None, ExitStack())
        stack.enter_context(cleanup.pop_all())
        if started and started.process.poll() is None:
            started.kills = OomKills()  # only those from now on can be its own
        else:
            started = stack.enter_context(_started(module, quiet))
        write_text(started.folder / _REQUEST_FILE, request, lasting=False)
        yield started


def child_main(work: Callable[[str, Path], None], prepare: Callable[[], None] = lambda: None) -> None:
    """Calls `work` with the parent's request and the shared folder, and exits. A crash is left there as a problem.

    A process that was `started_early` calls `prepare` while it waits.
    """
    folder = Path(sys.argv[1])
    parent = int(sys.argv[2])
    try:
        if _EARLY in sys.argv[3:]:
            prepare()
        while not (folder / _REQUEST_FILE).exists():
            if os.getppid() != parent:
                exit_now(1)
            time.sleep(_POLL_SECONDS)
        work((folder / _REQUEST_FILE).read_text("utf-8"), folder)
    except Exception as crash:
        (folder / _PROBLEM_FILE).write_text(explain(crash).model_dump_json(), "utf-8")
        exit_now(1)
    exit_now(0)
