"""How long a user waits around the work: `python -m benchmarks.waiting [tiny] [demo] [tokenizing]`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.data import copy_and_tokenize, write_rows
from benchmarks.measuring import phases, print_row, start_table
from tests import tiny
from tests.rows import SAMPLE
from tests.support import managed, run, settle
from webui.jobs.manager import Manager
from webui.jobs.worker_process import WORKER_ENVIRONMENT
from webui.models.catalog import SMALLEST
from webui.models.locate import find_settings
from webui.models.prompting.tokenizer import load_tokenizer
from webui.system.processes import own_environment
from webui.training.config import TrainSpec

PARTS = ("tiny", "demo", "tokenising")
ROUNDS = 3
TOKENIZED_ROWS = 50_000  # about 100 MB
BATCH_ROWS = 1000
IMPORTS = "import os, torch, transformers, peft; os._exit(0)"


def seconds_of_imports() -> float:
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", IMPORTS], env=own_environment(), check=True)
    return time.monotonic() - began


def seconds_of_three_steps(manager: Manager, model: Path, name: str) -> float:
    began = time.monotonic()
    job = run(manager, TrainSpec(model=str(model), data=str(SAMPLE), name=name, max_steps=3))
    assert job.status == "succeeded" and job.state.verdict, job.log_tail()
    return time.monotonic() - began


def tiny_job(manager: Manager, scratch: Path) -> None:
    model = tiny.make_model(scratch / "tiny")
    rounds = [(seconds_of_imports(), seconds_of_three_steps(manager, model, f"tiny-{n}")) for n in range(ROUNDS)]
    imports, job = map(median, zip(*rounds, strict=True))
    print(f"\nThree steps and their check: {job:.1f} s. The imports: {imports:.1f} s. Ratio: {job / imports:.2f}.")


def demo(manager: Manager) -> None:
    """Runs the jobs of `tuneproof demo`, until the endpoint answers."""
    began = time.monotonic()
    training = manager.submit(TrainSpec(model=SMALLEST, data=str(SAMPLE), name="demo", deploy=True))
    *_, deployment = manager.store.pipeline(training)
    assert settle(manager, deployment).serving, deployment.log_tail()
    seconds = time.monotonic() - began

    jobs = manager.store.pipeline(training)
    start_table("Job", "Verdict", "Seconds in each phase")
    for job in jobs:
        print_row(job.kind, job.state.verdict, phases(job))
    metrics = jobs[0].state.metrics
    steps = metrics["train_seconds"] - (metrics.get("score_seconds") or 0)
    print(f"\nUntil it serves: {seconds:.0f} s. The training loop: {steps:.0f} s. Ratio: {seconds / steps:.2f}.")


def tokenizing(manager: Manager, scratch: Path) -> None:
    file = scratch / "rows.jsonl"
    write_rows(file, TOKENIZED_ROWS)
    texts = [" ".join(json.loads(line).values()) for line in file.read_text().splitlines()]
    tokenizer = load_tokenizer(find_settings(SMALLEST, manager.workspace))
    began = time.monotonic()
    for start in range(0, len(texts), BATCH_ROWS):
        tokenizer(texts[start : start + BATCH_ROWS])
    own = time.monotonic() - began

    os.environ["TOKENIZERS_PARALLELISM"] = WORKER_ENVIRONMENT["TOKENIZERS_PARALLELISM"]
    seconds = copy_and_tokenize(file).seconds
    megabytes = file.stat().st_size / 1e6
    print(f"\nPreparing {megabytes:.0f} MB: {seconds:.0f} s. The batch calls: {own:.0f} s. Ratio: {seconds / own:.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parts = parser.parse_args().parts
    with tempfile.TemporaryDirectory() as scratch, managed(Path(scratch, "workspace")) as manager:
        if "tiny" in parts:
            tiny_job(manager, Path(scratch))
        if "demo" in parts:
            demo(manager)
        if "tokenising" in parts:
            tokenizing(manager, Path(scratch))


if __name__ == "__main__":
    main()
