import asyncio
import json
import signal
import subprocess
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

import httpx

from webui import programs
from webui.children import child_main
from webui.crashes import OomKills, last_error
from webui.problems import ProblemError, problem
from webui.serve.external import upstream, vllm_flags
from webui.serve.external.front import Front
from webui.serve.external.llama_cpp import LlamaCpp
from webui.serve.external.vllm import Vllm
from webui.serve.launch import Launch
from webui.serve.server import listener


class _Process:
    """The engine, with its output going on to the log and its end kept."""

    def __init__(self, command: list[str], folder: Path, environment: dict[str, str]) -> None:
        self._kills, self._tail = OomKills(), deque[str](maxlen=600)
        self.process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        for line in self.process.stdout or ():
            print(line, end="", flush=True)
            self._tail.append(line)

    async def ended(self) -> None:
        while self.process.poll() is None:
            self._kills.look()
            await asyncio.sleep(0.2)

    def failure(self, engine: upstream.Upstream) -> ProblemError:
        self._reader.join(2)
        output, status = "".join(list(self._tail)), self.process.returncode
        found = self._kills.explain(status, "killed.model") if status < 0 else engine.explain(output)
        found = found or problem(
            "engine_failed.any", engine=engine.title, cause=last_error(output) or f"status {status}"
        )
        return ProblemError(found.model_copy(update={"detail": output[-8000:]}))


async def _serve_when_ready(engine: upstream.Upstream, folder: Path) -> None:
    while True:
        with suppress(httpx.HTTPError):
            if (await engine.http.get("/health")).status_code == 200:
                break
        await asyncio.sleep(0.1)
    await listener(Front(engine, await engine.describe()), folder).serve()


async def _run(launch: Launch, command: list[str], folder: Path) -> None:
    is_vllm = launch.engine == "vllm"
    engine = (Vllm if is_vllm else LlamaCpp)(launch, str(folder / upstream.SOCKET))
    defaults = vllm_flags.environment(launch) if is_vllm else {}
    running = _Process(command, folder, defaults | programs.foreign_environment(command[0]))
    serving = asyncio.create_task(_serve_when_ready(engine, folder))
    try:
        await asyncio.wait((serving, asyncio.create_task(running.ended())), return_when=asyncio.FIRST_COMPLETED)
        if running.process.poll() is not None:
            raise running.failure(engine)
        serving.result()
    finally:
        running.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            running.process.wait(5)


def _serve(request: str, folder: Path) -> None:
    asked = json.loads(request)
    signal.signal(signal.SIGTERM, lambda *_: None)  # the engine gets it too, and its end is ours
    asyncio.run(_run(Launch.model_validate(asked["launch"]), asked["command"], folder))


child_main(_serve)
