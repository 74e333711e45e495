"""Each way of tuning on a real model, to its end: `python -m benchmarks.methods DATA [NAME ...]`.

DATA holds gsm8k/train.jsonl. Every run also holds the memory estimate to the peak that was measured.
"""

import argparse
import csv
import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from openai import OpenAI

from benchmarks.measuring import peak_bytes, random_model, table
from tests import pictures
from tests.support import EN, managed, pipeline, run
from webui.core.events import Events
from webui.core.problems import ProblemError
from webui.core.workspace import Workspace
from webui.data.dataset import SAMPLE
from webui.data.images import data_url
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.train.spec import TrainSpec
from webui.models.catalog import SMALLEST
from webui.models.locate import find, find_settings
from webui.models.memory import serving_bytes
from webui.models.shape import shape_of
from webui.system import programs
from webui.system.devices import list_devices

VISION = "HuggingFaceTB/SmolVLM-256M-Instruct"
ROWS = list(csv.reader(SAMPLE.read_text().splitlines()))[1:]
_ASKED = "What is the code for this colour?"
_QUANTISE = """
import sys
from gptqmodel import GPTQModel, QuantizeConfig
model = GPTQModel.load(sys.argv[1], QuantizeConfig(bits=4, group_size=64, offload_to_disk=False))
model.quantize(sys.argv[3:])
model.save(sys.argv[2])
"""
Outcome = tuple[list[Job], str]


def ask(job: Job, model: str, content: Any) -> str:
    chat = OpenAI(base_url=job.result.url, api_key="unused").chat.completions
    return (
        chat.create(model=model, messages=[{"role": "user", "content": content}], max_tokens=12)
        .choices[0]
        .message.content
        or ""
    ).strip()


def quantised(manager: Manager, base: str, **options: Any) -> Outcome:
    trained = run(manager, TrainSpec(model=base, data=str(SAMPLE), name="a", max_steps=16, eval_steps=99, **options))
    served = run(manager, DeploySpec(model=base, name="base", adapters=["a"], engine="builtin"))
    assert served.serving, trained.log_tail(3000) + served.log_tail(3000)
    with ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(lambda model: ask(served, model, "My parcel is late."), ("base", "a")))
    manager.stop(served.id)
    merged = run(manager, MergeSpec(adapter="a", name="m"))
    said = f"Base {replies[0][:24]!r} and adapter {replies[1]!r} at once"
    if options:
        report = run(manager, MergeSpec(adapter="a", name="o", original_weights=True)).state.report
        said += f"; into the original weights: {report.tuning_kept:.1%} kept, drift {report.drift:.2f}"
    return [trained, merged], f"{said}; served: {served.result.also_checked['a'].verdict}"


def gptq(manager: Manager, folder: Path, given: argparse.Namespace) -> Outcome:
    programs.require_module("gptqmodel")
    texts = [" ".join(" ".join(row) for row in ROWS[at::8]) for at in range(8)]
    weights = find(given.model, manager.workspace, trust_remote_code=False).weights
    command = [sys.executable, "-c", _QUANTISE, str(weights), str(folder / "gptq"), *texts]
    quiet = {"GPTQMODEL_CPU_WORKERS": "2", "TORCHDYNAMO_DISABLE": "1"}
    subprocess.run(command, env=os.environ | quiet, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return quantised(manager, str(folder / "gptq"))


def vision(manager: Manager, folder: Path, _: argparse.Namespace) -> Outcome:
    data = str(pictures.make_data(folder / "pictures", 12, _ASKED))
    options = {"whole_images": True, "batch_size": 3, "max_steps": 40, "eval_steps": 99, "deploy": True}
    jobs = pipeline(manager, TrainSpec(model=VISION, data=data, name="a", **options))
    assert jobs[-1].serving, [job.log_tail(2500) for job in jobs]
    right = 0
    for seed, colour in enumerate([*pictures.CODES] * 5, 1000):
        pictures.draw(colour, seed).save(file := io.BytesIO(), "PNG")
        parts = [
            {"type": "image_url", "image_url": {"url": data_url(file.getvalue())}},
            {"type": "text", "text": _ASKED},
        ]
        right += ask(jobs[-1], "a", parts) == pictures.CODES[colour]
    return jobs, f"{right} of 15 new pictures right through the API"


def preferences(
    manager: Manager, folder: Path, given: argparse.Namespace, objective: str, system: str | None = None
) -> Outcome:
    """The right team against another one, so that only the question tells them apart."""
    chance, teams = random.Random(0), sorted({answer for _, answer in ROWS})
    pairs = [
        {"prompt": question, "chosen": answer, "rejected": chance.choice([each for each in teams if each != answer])}
        for question, answer in ROWS
    ]
    (data := folder / "pairs.json").write_text(json.dumps(pairs))
    options = {"objective": objective, "system": system, "eval_fraction": 0.25, "max_steps": 18, "eval_steps": 99}
    trained = run(manager, TrainSpec(model=given.model, data=str(data), name="a", **options))
    assert trained.went_well, trained.log_tail(3000)
    margin = trained.state.metrics["preference_margin"]
    return [trained, run(manager, MergeSpec(adapter="a", name="m"))], f"Held-out margin from 0 to {margin:+.3f}"


def steps(manager: Manager, _: Path, given: argparse.Namespace, long_rows: bool = False, **options: Any) -> Outcome:
    """Only far enough to meet its peak."""
    options |= (
        {"data": str(given.data / "gsm8k/train.jsonl"), "data_rows": "16"} if long_rows else {"data": str(SAMPLE)}
    )
    job = manager.submit(TrainSpec(model=given.model, name="a", max_steps=2, eval_fraction=0, **options))
    while (job := manager.get(job.id)).active and not job.state.metrics:
        time.sleep(0.2)
    return [manager.stop(job.id)], "Two steps"


def serving(manager: Manager, _: Path, given: argparse.Namespace) -> Outcome:
    job = run(manager, DeploySpec(model=given.model, name="a", engine="builtin"))
    engine, device = psutil.Process(job.pid).children()[0].pid, list_devices()[0].id
    with peak_bytes(lambda: engine, on_gpu := device.startswith("cuda")) as peak, ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda row: ask(job, "a", row[0]), ROWS[:16]))
    shape = shape_of(find_settings(given.model, manager.workspace).weights)
    estimate = serving_bytes(shape, on_gpu, "bfloat16" if on_gpu else "float32")
    Events(job.folder).metrics({"estimated_bytes": estimate, "peak_bytes": peak[0]})
    return [job], "16 chats at once"


RUNS: dict[str, Callable[[Manager, Path, argparse.Namespace], Outcome]] = {
    "nf4": lambda manager, _, given: quantised(manager, given.model, quantize="nf4"),
    "gptq": gptq,
    "vision": vision,
    "dpo": partial(preferences, objective="dpo"),
    "dpo-brief": partial(preferences, objective="dpo", system="Reply in one short sentence."),
    "kto": partial(preferences, objective="kto"),
    "lora": steps,
    "gsm8k": partial(steps, long_rows=True),
    "gsm8k-checkpointed": partial(steps, long_rows=True, activation_checkpointing="on"),
    "gsm8k-nf4": partial(steps, long_rows=True, quantize="nf4"),
    "gsm8k-dora": partial(steps, long_rows=True, method="dora"),
    "full": partial(steps, method="full"),
    "serving": serving,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=[*RUNS])
    parser.add_argument("--model", default=SMALLEST, help="For every run but the vision model's.")
    parser.add_argument("--random", action="store_true", help="Use only its tokenizer, with random 3B weights.")
    given = parser.parse_args()
    row = table("Run", "Verdicts", "Result", "Estimate", "Peak", "Off by")
    with tempfile.TemporaryDirectory() as kept:
        if given.random:
            tokenizer = find_settings(given.model, Workspace(Path(kept, "home"))).weights
            given.model = str(random_model(Path(kept, "model"), tokenizer))
        for name in given.names:
            try:
                row(name, *measured(name, given))
            except ProblemError as failure:
                if failure.problem.code != "engine_missing":
                    raise
                row(name, "", f"Not run. {failure.problem.fix(EN)}", "", "", "")


def measured(name: str, given: argparse.Namespace) -> list[str]:
    with tempfile.TemporaryDirectory() as temporary, managed(Path(temporary, "home")) as manager:
        jobs, said = RUNS[name](manager, Path(temporary), given)
        assert jobs[0].state.metrics, jobs[0].log_tail(3000)
        for job in jobs:
            print(job.id, [(each.key, each.params) for each in job.state.problems], file=sys.stderr)
        estimate, peak = (jobs[0].state.metrics[each] / 1e9 for each in ("estimated_bytes", "peak_bytes"))
        verdicts = ", ".join(f"{job.kind} {job.state.verdict}" for job in jobs if job.state.verdict)
        return [verdicts, said, f"{estimate:.2f} GB", f"{peak:.2f} GB", f"{estimate / peak - 1:+.0%}"]


if __name__ == "__main__":
    main()
