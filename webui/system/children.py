"""A worker's helper processes, whose failures come back as problems rather than exit codes."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from webui.core.problems import Problem, ProblemError, error
from webui.system.crashes import OomKills, explain
from webui.system.processes import leave, module_command, own_environment, wait_for_group

_REQUEST, _PROBLEM = "request.json", "problem.json"


@dataclass
class Child:
    process: subprocess.Popen[bytes]
    folder: Path  # private to this user, and short enough for a socket's path
    kills: OomKills = field(default_factory=OomKills)

    def failure(self) -> ProblemError:
        """Why it ended."""
        status = self.process.wait()
        if (self.folder / _PROBLEM).exists():
            return ProblemError(Problem.model_validate_json((self.folder / _PROBLEM).read_text("utf-8")))
        if status < 0:
            return ProblemError(self.kills.explain(status, "killed.model"))
        return error("unexpected_error.exit", status=status)


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    """Also what it started: an engine's workers would keep the GPU's memory."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


@contextmanager
def ended_with(process: subprocess.Popen[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    """The process, which must lead a group of its own, ends with the block, and so does that group."""
    try:
        yield process
    finally:
        _signal_group(process, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        _signal_group(process, signal.SIGKILL)
        wait_for_group(process.pid)
        process.wait()


@contextmanager
def child(module: str, request: str, quiet: bool = False) -> Iterator[Child]:
    """Run a module that calls `child_main`, for as long as the block lasts."""
    with tempfile.TemporaryDirectory(prefix="tp") as folder:
        (Path(folder) / _REQUEST).write_text(request, "utf-8")
        output = subprocess.DEVNULL if quiet else None
        command = module_command(module, folder)
        process = subprocess.Popen(command, stdout=output, stderr=output, env=own_environment(), process_group=0)
        with ended_with(process):
            yield Child(process, Path(folder))


def child_main(work: Callable[[str, Path], None]) -> None:
    folder = Path(sys.argv[1])
    try:
        work((folder / _REQUEST).read_text("utf-8"), folder)
    except Exception as crash:
        (folder / _PROBLEM).write_text(explain(crash).model_dump_json(), "utf-8")
        leave(1)
    leave(0)
