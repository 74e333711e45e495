"""Start a model in a process of its own, listening on a private socket."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from subprocess import TimeoutExpired

from webui.children import child
from webui.models.locate import Source
from webui.problems import ProblemError
from webui.serve.client import Client
from webui.serve.routes import is_listening

SOCKET = "engine.sock"


@dataclass
class Engine:
    socket: str
    client: Client


@contextmanager
def start_engine(source: Source, name: str) -> Iterator[Engine]:
    """Waits until it is ready, and raises its own account of the failure if it never is, or if it dies in use."""
    with child("webui.serve.builtin", json.dumps({"name": name, "source": source.model_dump(mode="json")})) as engine:
        socket = str(engine.folder / SOCKET)
        while not is_listening(socket):
            if engine.process.poll() is not None:
                raise engine.failure()
            time.sleep(0.1)
        with Client(socket=socket, model=name) as client:
            try:
                yield Engine(socket, client)
            except ProblemError as failure:
                if failure.problem.key == "api_error.unreachable":
                    with suppress(TimeoutExpired):
                        engine.process.wait(5)
                        raise engine.failure() from failure
                raise
