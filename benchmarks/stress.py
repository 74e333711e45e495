"""Survival, with a tiny random model: `python -m benchmarks.stress faults|history|streams`."""

import argparse
import asyncio
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx
import psutil

from tests import tiny
from tests.browser.driver import running_ui
from tests.stress import Stress
from tests.support import free_port, managed, run, tiny_training
from webui.core.events import Events
from webui.jobs.manager import Manager
from webui.kinds.deploy.spec import DeploySpec
from webui.ui.panels import PANELS


def faults(manager: Manager, base: Path, given: argparse.Namespace) -> None:
    stress = Stress(manager, base, given.seed, may_fill_disk=bool(given.small_disk))
    found = stress.run(given.faults, pause_seconds=given.pause)
    print("Faults:", dict(stress.done))
    print(
        "Jobs:", dict(Counter(job.status for job in manager.recent())), "Results:", len(manager.workspace.model_names())
    )
    print(found)
    raise SystemExit(any(found.values()))


def history(manager: Manager, base: Path, _: argparse.Namespace) -> None:
    with manager.store.writing() as rows:
        for number in range(1000):
            job = rows.update(rows.add("train", f"run-{number}", None), status="succeeded")
            job.folder.mkdir()
            (job.folder / "spec.json").write_text(tiny_training(base, job.name).model_dump_json())
            events = Events(job.folder, echo=False)
            for step in range(400 if number >= 900 else 5):  # the most points that a run draws
                events.loss("train", step, 1 / (step + 1))
    with job.log.open("w") as log:
        log.writelines("x" * 99 + "\n" for _ in range(5_000_000))
    paths = ["", *(f"live/{each}?unfolded=log" for each in PANELS), "live/runs?query=run-123"]
    with running_ui(manager, free_port()) as url, httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        for path in paths:
            print(
                f"/{path:<32}",
                *(f"{client.get(path).raise_for_status().elapsed.total_seconds():.2f} s" for _ in range(2)),
            )


def streams(manager: Manager, base: Path, given: argparse.Namespace) -> None:
    job, statuses, sizes = run(manager, DeploySpec(model=str(base), name="m", max_requests=128)), Counter[str](), []
    roots = [psutil.Process(each.pid) for each in manager.active()]
    processes = [each for root in roots for each in (root, *root.children(recursive=True))]
    body = {"model": "m", "stream": True, "max_tokens": 64, "temperature": 1}
    until = time.monotonic() + given.seconds

    async def talk(client: httpx.AsyncClient) -> None:
        while time.monotonic() < until:
            reply = await client.post(
                "chat/completions", json=body | {"messages": [{"role": "user", "content": str(time.time())}]}
            )
            statuses[
                str(reply.status_code) if reply.text.endswith("[DONE]\n\n") else f"{reply.status_code}, broken"
            ] += 1

    async def watch() -> None:
        while time.monotonic() < until:
            await asyncio.sleep(given.seconds / 10)
            sizes.append(sum(each.memory_info().rss for each in processes) // 10**6)

    async def everyone() -> None:
        async with httpx.AsyncClient(base_url=job.result.url, trust_env=False, timeout=300) as client:
            await asyncio.gather(watch(), *(talk(client) for _ in range(64)))

    asyncio.run(everyone())
    print("Replies:", dict(statuses), "\nMB of the engine, its worker and the gateway, at each tenth:", sizes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["faults", "history", "streams"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--pause", type=float, default=6, help="The most seconds between two faults.")
    parser.add_argument(
        "--small-disk", type=Path, help="A folder on a small file system of its own, which may be filled."
    )
    parser.add_argument("--seconds", type=int, default=300)
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as models,
        tempfile.TemporaryDirectory(dir=given.small_disk) as home,
        managed(Path(home)) as manager,
    ):
        {"faults": faults, "history": history, "streams": streams}[given.part](
            manager, tiny.make_model(Path(models)), given
        )
