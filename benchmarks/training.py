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
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.floor import Floor
from benchmarks.measuring import has_gpu, print_row, random_model, start_table, watch_memory
from webui.core.workspace import Workspace
from webui.data.conversation import Conversation
from webui.forward.padded import padded_losses
from webui.jobs.manager import Manager
from webui.jobs.worker_process import WORKER_ENVIRONMENT
from webui.models import load
from webui.models.backend import Backend
from webui.models.catalog import SMALLEST
from webui.models.folder import copy_tokenizer
from webui.models.locate import Source, find, find_settings
from webui.models.prompting.tokenizer import load_format
from webui.training.config import TrainSpec

HELD_OUT_ROWS = 16
TWO_PROCESSES = ", two processes"
PEERS_SCRIPT = Path(__file__).with_name("peers.py")
# A peer that takes this much longer than the first peer can't be the fastest, so it is stopped.
GRACE_SECONDS = 60

Messages = list[dict[str, str]]


@dataclass(frozen=True)
class Workload:
    name: str
    training_rows: list[Messages]
    held_out_rows: list[Messages]
    size: int  # the number of training rows that was asked for

    @property
    def title(self) -> str:
        return f"{self.name}, {self.size} rows"


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a tool is asked to train. `peers.py` reads it as JSON."""

    model: str
    data: str
    output: str  # a folder for the tool's own files
    on_gpu: bool
    batch_size: int = 8
    learning_rate: float = 5e-4
    rank: int = 8  # LoRA's
    in_nf4: bool = False  # the base is
    seed: int = 42
    timeout_seconds: float | None = None  # for a peer
    untimed_steps: int = 0  # at the start, for a peer that is built on transformers' Trainer alone


@dataclass(frozen=True)
class Trained:
    seconds: float
    peak_bytes: int
    adapter: Path


Tool = Callable[[Request], Trained]


def read_banking77(data: Path) -> list[tuple[str, str]]:
    """Returns each message with its intent, shuffled."""
    with (data / "banking77/train.csv").open(newline="") as file:
        pairs = [(row["text"], row["category"]) for row in csv.DictReader(file)]
    random.Random(0).shuffle(pairs)
    return pairs


def read_gsm8k(data: Path) -> list[tuple[str, str]]:
    """Returns each question with its answer."""
    lines = (data / "gsm8k/train.jsonl").read_text().splitlines()
    return [(row["question"], row["answer"]) for row in map(json.loads, lines)]


def make_workload(name: str, system: str, pairs: list[tuple[str, str]], size: int) -> Workload:
    """Returns a workload that trains on the first `size` pairs, and holds out the last few."""
    rows = [
        [
            {"role": "system", "content": system},
            {"role": "user", "content": question},
            {"role": "assistant", "content": answer},
        ]
        for question, answer in pairs
    ]
    return Workload(name, training_rows=rows[:size], held_out_rows=rows[-HELD_OUT_ROWS:], size=size)


def workloads(data: Path, multiplier: int) -> list[Workload]:
    banking77 = read_banking77(data)
    gsm8k = read_gsm8k(data)
    task = "Classify the customer's message by its intent."
    labels = ", ".join(sorted({label for _, label in banking77}))
    return [
        make_workload("Banking77, short prompt", task, banking77, size=160 * multiplier),
        make_workload("Banking77, all labels", f"{task} The intents: {labels}.", banking77, size=24 * multiplier),
        make_workload("GSM8K", "Solve the problem step by step.", gsm8k, size=48 * multiplier),
    ]


def training_spec(request: Request) -> TrainSpec:
    return TrainSpec(
        name="a",
        model=request.model,
        data=request.data,
        batch_size=request.batch_size,
        learning_rate=request.learning_rate,
        lora_rank=request.rank,
        lora_alpha=2 * request.rank,
        quantize="nf4" if request.in_nf4 else None,
        seed=request.seed,
        epochs=1,
        schedule="constant",
        warmup_fraction=0,
        eval_fraction=0,
        save_steps=10**6,  # no checkpoints, as for the peers
    )


def train_with_tuneproof(request: Request, **options: object) -> Trained:
    manager = Manager(Workspace(Path(request.output)))
    job = manager.submit(training_spec(request).changed(**options))
    # Memory is watched until the adapter is saved. Its check comes after that, in another process.
    with watch_memory(lambda: job.pid, request.on_gpu) as peak:
        while job.active and not job.state.output:
            time.sleep(0.5)
            job = manager.get(job.id)
    manager.stop(job.id)
    state = job.state
    assert state.output, job.log_tail()
    seconds = state.metrics["train_seconds"]
    assert seconds is not None
    return Trained(seconds, peak.bytes, Path(state.output))


def peer_environments(in_two_processes: bool) -> list[dict[str, str]]:
    """Returns the environment of each of a peer's processes. Two take half of the batch and half of the cores each."""
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "USE_HUB_KERNELS": "NO"}
    if not in_two_processes:
        return [offline]
    distributed = {
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "OMP_NUM_THREADS": str(torch.get_num_threads() // 2),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    return [offline | distributed | {"RANK": rank, "LOCAL_RANK": rank} for rank in ("0", "1")]


def train_with_peer(tool: str, python: str, request: Request) -> Trained:
    """Runs `peers.py` with the tool's own Python. Raises TimeoutExpired if it takes longer than the request allows."""
    request_file = Path(request.output + ".json")
    request_file.write_text(json.dumps(asdict(request)))
    log_file = request_file.with_suffix(".log")
    command = [python, "-P", str(PEERS_SCRIPT), tool.removesuffix(TWO_PROCESSES), str(request_file)]
    processes = []
    peaks = []
    with log_file.open("w") as log, ExitStack() as stack:
        for environment in peer_environments(in_two_processes=tool.endswith(TWO_PROCESSES)):
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log, env=environment))
            stack.callback(process.kill)
            processes.append(process)
            get_pid = partial(getattr, process, "pid")
            peaks.append(stack.enter_context(watch_memory(get_pid, request.on_gpu)))
        for process in processes:
            exit_status = process.wait(request.timeout_seconds)
            assert exit_status == 0, log_file.read_text()[-3000:]
    adapter = next(Path(request.output).rglob("adapter_config.json")).parent
    seconds = float(request_file.with_suffix(".seconds").read_text())
    return Trained(seconds, sum(peak.bytes for peak in peaks), adapter)


@torch.no_grad()
def validation_loss(model: Path, adapter: Path, rows: list[Messages]) -> float:
    """Returns the mean loss of the rows' trained tokens. Every tool's adapter is scored by this same plain code."""
    chat = load_format(Source(base="m", weights=model))
    tuned = load.load_model(Source(base="m", weights=model, adapter=adapter), "float32")
    losses = [padded_losses(tuned, chat.examples(Conversation(row)), tuned.device) for row in rows]
    return float(torch.cat(losses).mean())


def make_model(folder: Path, on_gpu: bool, name: str) -> Path:
    """Writes the model that every tool trains: a random 3B one for a GPU, and else the named one in float32."""
    workspace = Workspace(folder / "home")
    model = folder / "model"
    if on_gpu:
        tokenizer = find_settings(name, workspace, trust_remote_code=False).weights
        return random_model(model, tokenizer)
    source = find(name, workspace, trust_remote_code=False)
    load.load_model(source, "float32").save_pretrained(model)  # some peers compute in the stored dtype
    copy_tokenizer(source.weights, model)
    return model


def compare(workload: Workload, tools: dict[str, Tool], request: Request) -> float:
    """Prints a row for each tool. Returns the seconds of the first one, which is Tuneproof."""
    tuneproof_seconds = 0.0
    timeout_seconds = None
    for number, (tool, train) in enumerate(tools.items()):
        began = time.monotonic()
        try:
            trained = train(replace(request, output=f"{request.output}-{number}", timeout_seconds=timeout_seconds))
        except subprocess.TimeoutExpired:
            print_row(workload.title, tool, "stopped", "", "", "")
            continue
        if number == 0:
            tuneproof_seconds = trained.seconds
        is_peer = not tool.startswith("Tuneproof")
        if is_peer and timeout_seconds is None:
            timeout_seconds = time.monotonic() - began + GRACE_SECONDS

        loss = ""
        if not request.on_gpu:  # on a GPU the weights are random, so a loss would say nothing
            loss = f"{validation_loss(Path(request.model), trained.adapter, workload.held_out_rows):.3f}"
        ratio = trained.seconds / tuneproof_seconds
        peak = f"{trained.peak_bytes / 1e9:.1f} GB"
        print_row(workload.title, tool, f"{trained.seconds:.1f} s", f"{ratio:.2f}", peak, loss)
    return tuneproof_seconds


def print_floor(workload: Workload, request: Request, tuneproof_seconds: float) -> None:
    """Prints the least time that the training could take, and a step's profile on stderr."""
    rows = [Conversation(messages) for messages in workload.training_rows]
    floor = Floor(Path(request.model), rows, request.batch_size)
    precisions = ["float32", "bfloat16"] if Backend.has_faster_bfloat16 else ["float32"]
    for precision in precisions:
        seconds = floor.seconds(getattr(torch, precision))
        ratio = seconds / tuneproof_seconds
        print_row(workload.title, f"Matmuls alone, {precision}", f"{seconds:.1f} s", f"{ratio:.2f}", "", "")
    print(f"{workload.title}: {floor.time_shares(request.rank)}", file=sys.stderr)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", action="append", default=[], metavar="TOOL=PYTHON")
    parser.add_argument(
        "--model", default=SMALLEST, help="On a GPU, only its tokenizer is used, with random 3B weights."
    )
    parser.add_argument("--times", type=int, nargs="+", default=[1], help="Multiplies the rows, by each in turn.")
    parser.add_argument("--only", default="", help="A part of a workload's name.")
    parser.add_argument("--nf4", action="store_true", help="Hold the base in 4 bits. For TRL and ms-swift.")
    parser.add_argument("--padded", action="store_true", help="Also run Tuneproof with --padded-batches.")
    parser.add_argument("--float32", action="store_true", help="Also run Tuneproof with --precision float32.")
    parser.add_argument("--floor", action="store_true", help="Also time the bare matmuls, and profile a step.")
    return parser.parse_args()


def chosen_tools(arguments: argparse.Namespace) -> dict[str, Tool]:
    tools: dict[str, Tool] = {"Tuneproof": train_with_tuneproof}
    if arguments.float32:
        tools["Tuneproof, float32"] = partial(train_with_tuneproof, precision="float32")
    if arguments.padded:
        tools["Tuneproof, padded"] = partial(train_with_tuneproof, padded_batches=True)
    for peer in arguments.peer:
        tool, python = peer.split("=", 1)
        tools[tool] = partial(train_with_peer, tool, python)
    return tools


def chosen_workloads(arguments: argparse.Namespace) -> Iterator[Workload]:
    for multiplier in arguments.times:
        for workload in workloads(arguments.data, multiplier):
            if arguments.only in workload.name:
                yield workload


def main() -> None:
    arguments = parse_arguments()
    on_gpu = has_gpu()
    tools = chosen_tools(arguments)
    start_table("Workload", "Tool", "Training", "Times Tuneproof's", "Peak memory", "Held-out loss")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        model = make_model(folder, on_gpu, arguments.model)
        for number, workload in enumerate(chosen_workloads(arguments)):
            data = folder / f"rows-{number}.jsonl"
            data.write_text("".join(json.dumps({"messages": row}) + "\n" for row in workload.training_rows))
            output = folder / f"out-{number}"
            request = Request(model=str(model), data=str(data), output=str(output), on_gpu=on_gpu, in_nf4=arguments.nf4)
            tuneproof_seconds = compare(workload, tools, request)
            if arguments.floor:
                # In a process whose allocator is set up as a worker's.
                with patch.dict(os.environ, WORKER_ENVIRONMENT), ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    fresh.submit(print_floor, workload, request, tuneproof_seconds).result()


if __name__ == "__main__":
    main()
