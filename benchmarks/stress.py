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
from webui.ui.views.panels import PANELS

HISTORY_JOBS = 1000
JOBS_WITH_FULL_CURVES = 100  # the newest ones
FULL_CURVE_POINTS = 400  # the most that a training draws
SHORT_CURVE_POINTS = 5
LOG_LINES = 5_000_000  # of 100 bytes each
CONCURRENT_STREAMS = 64
MEMORY_SAMPLES = 10


def faults(manager: Manager, base: Path, arguments: argparse.Namespace) -> None:
    """Kills processes at random while jobs run, and exits with 1 if anything was lost or left behind."""
    stress = Stress(manager, base, arguments.seed, may_fill_disk=bool(arguments.small_disk))
    damage = stress.run(arguments.faults, pause_seconds=arguments.pause)
    statuses = Counter(job.status for job in manager.recent())
    print("Faults:", dict(stress.done))
    print("Jobs:", dict(statuses), "Results:", len(manager.workspace.model_names()))
    print(damage)
    if any(damage.values()):
        raise SystemExit(1)


def write_history(manager: Manager, base: Path) -> None:
    """Fills the workspace with the records of finished trainings. The newest has a huge log."""
    with manager.store.writing() as rows:
        for number in range(HISTORY_JOBS):
            job = rows.add("train", f"run-{number}", after=None)
            job = rows.update(job, status="succeeded")
            job.folder.mkdir()
            (job.folder / "spec.json").write_text(tiny_training(base, job.name).model_dump_json())
            has_full_curve = number >= HISTORY_JOBS - JOBS_WITH_FULL_CURVES
            points = FULL_CURVE_POINTS if has_full_curve else SHORT_CURVE_POINTS
            events = Events(job.folder, echo=False)
            for step in range(points):
                events.loss("train", step, 1 / (step + 1))
    line = "x" * 99 + "\n"
    with job.log.open("w") as log:
        log.writelines(line for _ in range(LOG_LINES))


def response_seconds(client: httpx.Client, path: str) -> float:
    response = client.get(path)
    response.raise_for_status()
    return response.elapsed.total_seconds()


def history(manager: Manager, base: Path) -> None:
    """Prints how long the page and each live panel take to load with a long history, the first and the second time."""
    write_history(manager, base)
    panel_paths = [f"live/{panel}?unfolded=log" for panel in PANELS]
    with running_ui(manager, free_port()) as url, httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        for path in ["", *panel_paths]:
            first = response_seconds(client, path)
            second = response_seconds(client, path)
            print(f"/{path:<32} {first:.2f} s {second:.2f} s")


def job_processes(manager: Manager) -> list[psutil.Process]:
    """Returns the worker of every active job, and its descendants."""
    processes = []
    for job in manager.active():
        worker = psutil.Process(job.pid)
        processes += [worker, *worker.children(recursive=True)]
    return processes


async def stream_one_reply(client: httpx.AsyncClient) -> str:
    """Returns the reply's HTTP status, with a note if its stream was cut short."""
    messages = [{"role": "user", "content": str(time.time())}]
    body = {"model": "m", "stream": True, "max_tokens": 64, "temperature": 1, "messages": messages}
    reply = await client.post("chat/completions", json=body)
    if reply.text.endswith("[DONE]\n\n"):
        return str(reply.status_code)
    return f"{reply.status_code}, broken"


def streams(manager: Manager, base: Path, seconds: int) -> None:
    """Keeps many streams open to one deployment, and prints how they ended and how its memory grew."""
    job = run(manager, DeploySpec(model=str(base), name="m", max_requests=128))
    processes = job_processes(manager)
    statuses = Counter[str]()
    megabytes = []
    deadline = time.monotonic() + seconds

    async def keep_chatting(client: httpx.AsyncClient) -> None:
        while time.monotonic() < deadline:
            status = await stream_one_reply(client)
            statuses[status] += 1

    async def sample_memory() -> None:
        while time.monotonic() < deadline:
            await asyncio.sleep(seconds / MEMORY_SAMPLES)
            resident_bytes = sum(process.memory_info().rss for process in processes)
            megabytes.append(resident_bytes // 10**6)

    async def run_all() -> None:
        async with httpx.AsyncClient(base_url=job.result.url, trust_env=False, timeout=300) as client:
            chats = [keep_chatting(client) for _ in range(CONCURRENT_STREAMS)]
            await asyncio.gather(sample_memory(), *chats)

    asyncio.run(run_all())
    print("Replies:", dict(statuses), "\nMB of the engine, its worker and the gateway, at each tenth:", megabytes)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["faults", "history", "streams"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--pause", type=float, default=6, help="The most seconds between two faults.")
    parser.add_argument(
        "--small-disk", type=Path, help="A folder on a small file system of its own, which may be filled."
    )
    parser.add_argument("--seconds", type=int, default=300)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    with (
        tempfile.TemporaryDirectory() as model_folder,
        tempfile.TemporaryDirectory(dir=arguments.small_disk) as home,
        managed(Path(home)) as manager,
    ):
        base = tiny.make_model(Path(model_folder))
        if arguments.part == "faults":
            faults(manager, base, arguments)
        elif arguments.part == "history":
            history(manager, base)
        else:
            streams(manager, base, arguments.seconds)


if __name__ == "__main__":
    main()
