"""A worker's helper processes, whose failures come back as problems rather than exit codes."""

import importlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from webui.core.problems import Problem, ProblemError, error
from webui.core.workspace import write_text
from webui.system.crashes import OomKills, explain
from webui.system.processes import exit_now, importing, module_command, own_environment, wait_for_group

_REQUEST_FILE = "request.json"
_PROBLEM_FILE = "problem.json"
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 10  # between SIGTERM and SIGKILL


@dataclass
class Child:
    process: subprocess.Popen[bytes]
    folder: Path  # private to this user, and short enough for a socket's path
    kills: OomKills = field(default_factory=OomKills)

    def ask(self, request: str) -> None:
        write_text(self.folder / _REQUEST_FILE, request, lasting=False)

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
def child(module: str, request: str, quiet: bool = False) -> Iterator[Child]:
    """Runs a module that calls `child_main`, for as long as the block lasts."""
    with waiting_child(module, quiet=quiet) as started:
        started.ask(request)
        yield started


@contextmanager
def waiting_child(module: str, *arguments: str, quiet: bool = False) -> Iterator[Child]:
    """Starts such a module before its request is known. It makes its imports, and then waits for `Child.ask`."""
    with tempfile.TemporaryDirectory(prefix="tp") as folder:
        output = subprocess.DEVNULL if quiet else None
        command = module_command(module, folder, *arguments)
        process = subprocess.Popen(command, stdout=output, stderr=output, env=own_environment(), process_group=0)
        with ended_with(process):
            yield Child(process, Path(folder))


def child_main(work: Callable[[str, Path], None], libraries: Sequence[str] = ()) -> None:
    """Calls `work` with the parent's request and the shared folder, and exits. A crash is left there as a problem.

    The first of the `libraries` is imported before that, and the others for as long as the request has not come.
    """
    folder = Path(sys.argv[1])
    try:
        with importing():
            for library in libraries:
                with suppress(Exception):  # if the work needs it, it fails there
                    importlib.import_module(library)
                if (folder / _REQUEST_FILE).exists():
                    break
        while folder.exists() and not (folder / _REQUEST_FILE).exists():
            time.sleep(_POLL_SECONDS)
        request = (folder / _REQUEST_FILE).read_text("utf-8")
        work(request, folder)
    except Exception as crash:
        (folder / _PROBLEM_FILE).write_text(explain(crash).model_dump_json(), "utf-8")
        exit_now(1)
    exit_now(0)
