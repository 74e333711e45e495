"""Start a model in a process of its own, listening on a private socket."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from webui.children import Child, child
from webui.models.locate import Source
from webui.serve.client import Client
from webui.serve.routes import is_listening

SOCKET = "engine.sock"


@dataclass
class Engine:
    child: Child
    socket: str
    client: Client


@contextmanager
def start_engine(source: Source, name: str) -> Iterator[Engine]:
    """Waits until it is ready, and raises its own account of the failure if it never is."""
    with child("webui.serve.builtin", json.dumps({"name": name, "source": source.model_dump(mode="json")})) as engine:
        socket = str(engine.folder / SOCKET)
        while not is_listening(socket):
            if engine.process.poll() is not None:
                raise engine.failure()
            time.sleep(0.1)
        with Client(socket=socket, model=name) as client:
            yield Engine(engine, socket, client)
