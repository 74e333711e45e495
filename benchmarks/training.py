"""Training against the peers, on the same rows with the same settings.

python -m benchmarks.training DATA --peer TRL=PYTHON --peer "TRL, packed=PYTHON" --peer ms-swift=PYTHON ...

DATA holds banking77/train.csv and gsm8k/train.jsonl. Each PYTHON is that tool's own. On a CPU, a tool's
name may end in ", two processes".
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.floor import Floor
from benchmarks.measuring import peak_bytes, random_model, table
from webui.core.workspace import Workspace
from webui.data.conversation import Conversation
from webui.forward.passes import padded_losses
from webui.jobs.manager import Manager
from webui.kinds.train.spec import TrainSpec
from webui.models import load
from webui.models.catalog import SMALLEST
from webui.models.folder import copy_tokenizer
from webui.models.locate import Source, find, find_settings
from webui.models.tokenizer import load_format
from webui.system.devices import list_devices

SETTINGS = {"batch_size": 8, "learning_rate": 5e-4, "rank": 8, "seed": 42}
HELD_OUT = 16
Rows = list[list[dict[str, str]]]
Row = Callable[..., None]
Tool = Callable[[dict[str, Any]], tuple[float, int, Path]]  # gives seconds, peak bytes and the adapter


def workloads(data: Path, times: int) -> dict[str, tuple[Rows, int]]:
    """The rows of each, and how many of them are trained on."""
    with (data / "banking77/train.csv").open(newline="") as file:
        banking = [(each["text"], each["category"]) for each in csv.DictReader(file)]
    random.Random(0).shuffle(banking)
    maths = [
        (each["question"], each["answer"])
        for each in map(json.loads, (data / "gsm8k/train.jsonl").read_text().splitlines())
    ]

    def rows(system: str, pairs: list[tuple[str, str]]) -> Rows:
        roles = ("system", "user", "assistant")
        return [
            [{"role": role, "content": text} for role, text in zip(roles, (system, *each), strict=True)]
            for each in pairs
        ]

    task = "Classify the customer's message by its intent."
    labels = ", ".join(sorted({label for _, label in banking}))
    return {
        "Banking77, short prompt": (rows(task, banking), 160 * times),
        "Banking77, all labels": (rows(f"{task} The intents: {labels}.", banking), 24 * times),
        "GSM8K": (rows("Solve the problem step by step.", maths), 48 * times),
    }


def tuneproof(asked: dict[str, Any], **options: Any) -> tuple[float, int, Path]:
    manager = Manager(Workspace(Path(asked["output"])))
    same = {name: asked[name] for name in ("model", "data", "batch_size", "learning_rate", "seed")}
    plain = {"epochs": 1, "schedule": "constant", "warmup_fraction": 0, "eval_fraction": 0, "save_steps": 10**6}
    job = manager.submit(TrainSpec(name="a", lora_rank=asked["rank"], **same, **plain, **options))
    # Until the adapter is saved. Its check comes after that, in another process.
    with peak_bytes(lambda: job.pid, asked["on_gpu"]) as peak:
        while (job := manager.get(job.id)).active and not job.state.output:
            time.sleep(0.5)
    manager.stop(job.id)
    assert job.state.output, job.log_tail()
    return job.state.metrics["train_seconds"], peak[0], Path(job.state.output)


def peer(tool: str, python: str, asked: dict[str, Any]) -> tuple[float, int, Path]:
    name, environments = tool.removesuffix(", two processes"), [dict[str, str]()]
    if name != tool:  # each with half of the batch and of the cores
        both = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": str(torch.get_num_threads() // 2)}
        environments = [both | {"RANK": each, "LOCAL_RANK": each, "GLOO_SOCKET_IFNAME": "lo"} for each in "01"]
    (request := Path(asked["output"] + ".json")).write_text(json.dumps(asked))
    command, processes, peaks = [python, "-P", str(Path(__file__).with_name("peers.py")), name, str(request)], [], []
    with request.with_suffix(".log").open("w") as log, ExitStack() as stack:
        for each in environments:
            settings = os.environ | {"HF_HUB_OFFLINE": "1", "USE_HUB_KERNELS": "NO"} | each
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log, env=settings))
            processes.append(process)
            stack.callback(process.kill)
            peaks.append(stack.enter_context(peak_bytes(partial(int, process.pid), asked["on_gpu"])))
        for process in processes:
            assert process.wait(asked["patience"]) == 0, request.with_suffix(".log").read_text()[-3000:]
    adapter = next(Path(asked["output"]).rglob("adapter_config.json")).parent
    return float(request.with_suffix(".seconds").read_text()), sum(each[0] for each in peaks), adapter


@torch.no_grad()
def held_out_loss(model: Path, adapter: Path, rows: Rows) -> float:
    """Every tool's adapter is scored by the same plain code."""
    chat = load_format(Source(base="m", weights=model))
    tuned = load.load_model(Source(base="m", weights=model, adapter=adapter), "float32")
    losses = [padded_losses(tuned, chat.examples(Conversation(row)), tuned.device) for row in rows]
    return float(torch.cat(losses).mean())


def make_model(folder: Path, on_gpu: bool, model: str) -> Path:
    source = find_settings(model, Workspace(folder / "home"), trust_remote_code=False)
    if on_gpu:
        return random_model(folder / "model", source.weights)
    whole = find(model, Workspace(folder / "home"), trust_remote_code=False)
    load.load_model(whole, "float32").save_pretrained(folder / "model")  # some peers compute in the stored type
    copy_tokenizer(whole.weights, folder / "model")
    return folder / "model"


def compare(title: str, tools: dict[str, Tool], asked: dict[str, Any], held_out: Rows, row: Row) -> float:
    """Prints a row for each tool, and returns the first one's seconds."""
    ours, patience = 0.0, None
    for number, (tool, train) in enumerate(tools.items()):
        began = time.monotonic()
        try:
            seconds, peak, adapter = train(asked | {"output": f"{asked['output']}-{number}", "patience": patience})
        except subprocess.TimeoutExpired:
            row(title, tool, "stopped", "", "", "")
            continue
        if not tool.startswith("Tuneproof"):  # a minute slower than the first peer can't be the fastest
            patience = patience or time.monotonic() - began + 60
        ours = ours or seconds
        loss = "" if asked["on_gpu"] else f"{held_out_loss(Path(asked['model']), adapter, held_out):.3f}"
        row(title, tool, f"{seconds:.1f} s", f"{seconds / ours:.2f}", f"{peak / 1e9:.1f} GB", loss)
    return ours


def show_floor(title: str, model: Path, rows: Rows, ours: float, row: Row) -> None:
    floor = Floor(model, [Conversation(each) for each in rows], SETTINGS["batch_size"])
    least = floor.seconds()
    row(title, "Products alone", f"{least:.1f} s", f"{least / ours:.2f}", "", "")
    print(f"{title}: {floor.shares(SETTINGS['rank'])}", file=sys.stderr)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", action="append", default=[], metavar="TOOL=PYTHON")
    parser.add_argument(
        "--model", default=SMALLEST, help="On a GPU, only its tokenizer is used, with random 3B weights."
    )
    parser.add_argument("--times", type=int, nargs="+", default=[1], help="Multiplies the rows, by each in turn.")
    parser.add_argument("--only", default="", help="A part of a workload's name.")
    parser.add_argument("--padded", action="store_true", help="Also run Tuneproof with --padded-batches.")
    parser.add_argument("--floor", action="store_true", help="Also time the bare products, and profile a step.")
    return parser.parse_args()


def main() -> None:
    given, on_gpu = arguments(), list_devices()[0].id.startswith("cuda")
    tools: dict[str, Tool] = {"Tuneproof": tuneproof}
    if given.padded:
        tools["Tuneproof, padded"] = partial(tuneproof, padded_batches=True)
    tools |= {tool: partial(peer, tool, python) for tool, python in (each.split("=", 1) for each in given.peer)}
    row = table("Workload", "Tool", "Training", "Times Tuneproof's", "Peak memory", "Held-out loss")
    with tempfile.TemporaryDirectory() as temporary:
        model = make_model(folder := Path(temporary), on_gpu, given.model)
        for name, (rows, count) in (each for times in given.times for each in workloads(given.data, times).items()):
            if given.only not in name:
                continue
            title, data = f"{name}, {count} rows", folder / f"{count}.jsonl"
            data.write_text("".join(json.dumps({"messages": each}) + "\n" for each in rows[:count]))
            places = {"model": str(model), "data": str(data), "output": str(folder / f"out-{count}")}
            ours = compare(title, tools, SETTINGS | places | {"on_gpu": on_gpu}, rows[-HELD_OUT:], row)
            if given.floor:
                show_floor(title, model, rows[:count], ours, row)


if __name__ == "__main__":
    main()
