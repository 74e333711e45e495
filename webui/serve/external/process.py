"""Run an engine's program with a front before it, and explain why if the program ends."""

import asyncio
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx

from webui.core.problems import ProblemError, problem
from webui.serve.external.front import Front
from webui.serve.external.upstream import SOCKET, Upstream
from webui.serve.launch import Launch
from webui.serve.server import listener
from webui.system import programs
from webui.system.crashes import OomKills


def run_program(
    upstream_class: type[Upstream], launch: Launch, command: list[str], environment: dict[str, str], folder: Path
) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # the program gets it too, and this process ends when that does
    upstream = upstream_class(launch, str(folder / SOCKET))
    running = programs.Running(command, folder, environment)
    try:
        asyncio.run(_serve_while_alive(running, upstream, folder))
    finally:
        running.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            running.process.wait(5)


async def _serve_while_alive(running: programs.Running, upstream: Upstream, folder: Path) -> None:
    serving = asyncio.create_task(_serve_when_ready(upstream, folder))
    failure = asyncio.create_task(_wait_for_failure(running, upstream))
    await asyncio.wait((serving, failure), return_when=asyncio.FIRST_COMPLETED)
    if running.process.poll() == 0:  # as when both were told to stop, and the program was the quicker
        stopped, _ = await asyncio.wait((serving,), timeout=3)
        if stopped:
            return
    if running.process.poll() is not None:
        raise await failure
    serving.result()


async def _serve_when_ready(upstream: Upstream, folder: Path) -> None:
    while True:
        with suppress(httpx.HTTPError):
            health = await upstream.http.get("/health")
            if health.status_code == 200:
                break
        await asyncio.sleep(0.1)
    front = Front(upstream, await upstream.describe())
    await listener(front, folder).serve()


async def _wait_for_failure(running: programs.Running, upstream: Upstream) -> ProblemError:
    kills = OomKills()
    while (status := running.process.poll()) is None:
        kills.look()
        await asyncio.sleep(0.2)
    evidence = running.evidence()
    was_killed = status < 0
    cause = kills.explain(status, "killed.model") if was_killed else upstream.explain(running.output())
    if cause is None:
        cause = problem("engine_failed.any", engine=upstream.title, **evidence)
    return ProblemError(cause.model_copy(update={"detail": evidence["detail"]}))
