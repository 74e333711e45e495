"""Start a model in a process of its own, listening on a private socket."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from subprocess import TimeoutExpired

from webui.core.problems import Problem, ProblemError
from webui.serve.client import BULK_TIMEOUT, TIMEOUT, Client
from webui.serve.gateway.routes import is_listening
from webui.serve.health import Health
from webui.serve.launch import ENGINE_PROCESS, ENGINE_SOCKET, Launch
from webui.serve.registry import engines
from webui.system.children import Child, child

_POLL_SECONDS = 0.05
_EXIT_WAIT_SECONDS = 15


@dataclass
class RunningEngine:
    socket: str
    client: Client
    health: Health


@contextmanager
def start_engine(launch: Launch, command: list[str] | None = None) -> Iterator[RunningEngine]:
    """Waits until the engine is ready. Raises its own account of the failure if it never is, or if it dies in use.

    Give its `command` if that has been shown already: free memory, and so the flags, can change.
    """
    command = command or engines()[launch.engine].command(launch)
    request = json.dumps({"launch": launch.model_dump(mode="json"), "command": command})
    with child(ENGINE_PROCESS, request) as engine:
        socket = str(engine.folder / ENGINE_SOCKET)
        while not is_listening(socket):
            if engine.process.poll() is not None:
                raise engine.failure()
            time.sleep(_POLL_SECONDS)

        with Client(socket=socket, model=launch.name, timeout=BULK_TIMEOUT if launch.is_bulk else TIMEOUT) as client:
            try:
                yield RunningEngine(socket, client, Health(engine, socket))
            except ProblemError as failure:
                if _may_mean_death(failure.problem) and _exits_soon(engine):
                    raise engine.failure() from failure
                raise
        if not command:  # it runs no other program, so it has nothing to clear up
            engine.kill()


def _may_mean_death(problem: Problem) -> bool:
    # A server that is going down answers 500 to the requests that it still holds, and its front 503.
    return problem.key == "api_error.unreachable" or str(problem.params.get("status")) in ("500", "503")


def _exits_soon(engine: Child) -> bool:
    try:
        engine.process.wait(_EXIT_WAIT_SECONDS)
    except TimeoutExpired:
        return False
    return True
