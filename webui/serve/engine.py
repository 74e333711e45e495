"""Start a model in a process of its own, listening on a private socket."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from subprocess import TimeoutExpired

from webui import programs
from webui.children import child
from webui.devices import held_cards, reserved_bytes
from webui.problems import ProblemError
from webui.serve.client import Client
from webui.serve.external import llama_cpp, upstream, vllm_flags
from webui.serve.launch import Launch
from webui.serve.routes import is_listening
from webui.serve.server import SOCKET


@dataclass
class Engine:
    socket: str
    client: Client


def command(launch: Launch) -> list[str]:
    """What is run, for an engine that is another program."""
    if launch.engine == "vllm":
        listen = {"--uds": [upstream.SOCKET]}
        return [programs.require("vllm"), *vllm_flags.arguments(launch, held_cards(), reserved_bytes(), listen)]
    if launch.engine == "llama.cpp":
        return [programs.require("llama-server"), *llama_cpp.arguments(launch, {"--host": [upstream.SOCKET]})]
    return []


@contextmanager
def start_engine(launch: Launch, words: list[str] | None = None) -> Iterator[Engine]:
    """Waits until it is ready, and raises its own account of the failure if it never is, or if it dies in use.

    `words` is its command, if that has been shown already: free memory, and so the flags, can change.
    """
    words = words or command(launch)
    request = json.dumps({"launch": launch.model_dump(mode="json"), "command": words})
    with child("webui.serve.external" if words else "webui.serve.builtin", request) as engine:
        socket = str(engine.folder / SOCKET)
        while not is_listening(socket):
            if engine.process.poll() is not None:
                raise engine.failure()
            time.sleep(0.1)
        with Client(socket=socket, model=launch.name) as client:
            try:
                yield Engine(socket, client)
            except ProblemError as failure:
                # A server that is going down answers 500 to the requests that it still holds.
                if failure.problem.key == "api_error.unreachable" or str(failure.problem.params.get("status")) == "500":
                    with suppress(TimeoutExpired):
                        engine.process.wait(15)
                        raise engine.failure() from failure
                raise
