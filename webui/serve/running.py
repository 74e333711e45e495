"""Start a model in a process of its own, listening on a private socket."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from subprocess import TimeoutExpired

from webui.core.problems import ProblemError
from webui.serve.client import Client
from webui.serve.launch import Launch
from webui.serve.registry import engines
from webui.serve.routes import is_listening
from webui.serve.server import SOCKET
from webui.system.children import child


@dataclass
class RunningEngine:
    socket: str
    client: Client


@contextmanager
def start_engine(launch: Launch, command: list[str] | None = None) -> Iterator[RunningEngine]:
    """Waits until it is ready, and raises its own account of the failure if it never is, or if it dies in use.

    Give its `command` if that has been shown already: free memory, and so the flags, can change.
    """
    command = command or engines()[launch.engine].command(launch)
    request = json.dumps({"launch": launch.model_dump(mode="json"), "command": command})
    with child("webui.serve.engine_process", request) as engine:
        socket = str(engine.folder / SOCKET)
        while not is_listening(socket):
            if engine.process.poll() is not None:
                raise engine.failure()
            time.sleep(0.1)
        with Client(socket=socket, model=launch.name) as client:
            try:
                yield RunningEngine(socket, client)
            except ProblemError as failure:
                # A server that is going down answers 500 to the requests that it still holds.
                if failure.problem.key == "api_error.unreachable" or str(failure.problem.params.get("status")) == "500":
                    with suppress(TimeoutExpired):
                        engine.process.wait(15)
                        raise engine.failure() from failure
                raise
