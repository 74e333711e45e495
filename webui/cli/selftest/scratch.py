"""A workspace for one test. Jobs are built to outlive whoever submits them, and a test's must not."""

import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from webui.core.workspace import Workspace
from webui.jobs.manager import Manager


def unwind_on_signals() -> None:
    """Makes a kill or a closed terminal run this process's `finally` blocks, as Ctrl-C does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice to ignore it stands
            signal.signal(number, lambda received, _: sys.exit(128 + received))


def stop_jobs(manager: Manager) -> None:
    while active := manager.active():
        manager.stop(active[-1].id)


@contextmanager
def scratch_manager(root: Path) -> Iterator[Manager]:
    """Yields the manager of a new workspace with a gateway port of its own. No job outlives the block."""
    manager = Manager(Workspace(root))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        manager.workspace.remember("port", listener.getsockname()[1])
    try:
        yield manager
    finally:
        stop_jobs(manager)
