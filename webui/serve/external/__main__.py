import asyncio
import json
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx

from webui import programs
from webui.children import child_main
from webui.crashes import OomKills
from webui.problems import ProblemError, problem
from webui.serve.external import upstream, vllm_flags
from webui.serve.external.front import Front
from webui.serve.external.llama_cpp import LlamaCpp
from webui.serve.external.vllm import Vllm
from webui.serve.launch import Launch
from webui.serve.server import listener


async def _failure(running: programs.Running, engine: upstream.Upstream) -> ProblemError:
    """Waits for the engine to end."""
    kills = OomKills()
    while (status := running.process.poll()) is None:
        kills.look()
        await asyncio.sleep(0.2)
    evidence = running.evidence()
    found = kills.explain(status, "killed.model") if status < 0 else engine.explain(running.output())
    found = found or problem("engine_failed.any", engine=engine.title, **evidence)
    return ProblemError(found.model_copy(update={"detail": evidence["detail"]}))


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
    running = programs.Running(command, folder, defaults)
    serving = asyncio.create_task(_serve_when_ready(engine, folder))
    failure = asyncio.create_task(_failure(running, engine))
    try:
        await asyncio.wait((serving, failure), return_when=asyncio.FIRST_COMPLETED)
        if running.process.poll() is not None:
            raise await failure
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
