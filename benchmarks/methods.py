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
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import psutil
from openai import OpenAI

from benchmarks.measuring import estimate_cells, has_gpu, print_row, random_model, start_table, watch_memory
from tests import pictures
from tests.rows import SAMPLE
from tests.support import EN, managed, pipeline, run
from webui.core.events import Events
from webui.core.problems import ProblemError
from webui.core.workspace import Workspace
from webui.data.images import data_url
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.deploy.result import DeployResult
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec
from webui.models.catalog import SMALLEST
from webui.models.locate import find, find_settings
from webui.models.size.memory import serving_bytes
from webui.models.size.shape import shape_of
from webui.system import programs
from webui.training.config import TrainSpec

VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
TICKETS = list(csv.reader(SAMPLE.read_text().splitlines()))[1:]  # each is a question, and the team that answers it
_PICTURE_QUESTION = "What is the code for this colour?"
_TEST_PICTURES_PER_COLOUR = 5
_FIRST_TEST_SEED = 1000  # beyond the seeds of the training pictures
_EVAL_STEPS = 99  # more than any run has, so none is evaluated midway
_CALIBRATION_TEXTS = 8
_CHATS = 16
# Its arguments are the model's folder, the folder to write, and the calibration texts.
_GPTQ_SCRIPT = """
import sys
from gptqmodel import GPTQModel, QuantizeConfig
model = GPTQModel.load(sys.argv[1], QuantizeConfig(bits=4, group_size=64, offload_to_disk=False))
model.quantize(sys.argv[3:])
model.save(sys.argv[2])
"""


@dataclass(frozen=True)
class Setup:
    """What a run works with."""

    manager: Manager  # of an empty workspace
    scratch: Path
    model: str
    data: Path  # the folder with gsm8k/train.jsonl


@dataclass(frozen=True)
class Outcome:
    jobs: list[Job]  # the first one's metrics hold the memory estimate and the peak
    summary: str


def ask(deployment: Job, model: str, content: Any) -> str:
    """Returns the reply to one message, through OpenAI's client."""
    client = OpenAI(base_url=DeployResult.of(deployment.state).url, api_key="unused")
    messages: list[Any] = [{"role": "user", "content": content}]
    completion = client.chat.completions.create(model=model, messages=messages, max_tokens=12)
    reply = completion.choices[0].message.content or ""
    return reply.strip()


def tune_quantized(manager: Manager, base: str, quantize: Literal["nf4"] | None = None) -> Outcome:
    """Trains an adapter, serves it beside its base, and merges it. Without `quantize`, the base is already 4-bit."""
    spec = TrainSpec(model=base, data=str(SAMPLE), name="a", max_steps=16, eval_steps=_EVAL_STEPS, quantize=quantize)
    trained = run(manager, spec)
    served = run(manager, DeploySpec(model=base, name="base", adapters=["a"], engine="builtin"))
    assert served.serving, trained.log_tail(3000) + served.log_tail(3000)
    with ThreadPoolExecutor(2) as pool:
        base_reply, adapter_reply = pool.map(lambda model: ask(served, model, "My parcel is late."), ("base", "a"))
    manager.stop(served.id)
    merged = run(manager, MergeSpec(adapter="a", name="m"))

    findings = [f"Base {base_reply[:24]!r} and adapter {adapter_reply!r} at once"]
    if quantize:
        report = run(manager, MergeSpec(adapter="a", name="o", original_weights=True)).state.report
        findings.append(f"into the original weights: {report.tuning_kept:.1%} kept, drift {report.drift:.2f}")
    findings.append(f"served: {served.result.also_checked['a'].verdict}")
    return Outcome([trained, merged], "; ".join(findings))


def nf4(setup: Setup) -> Outcome:
    return tune_quantized(setup.manager, setup.model, quantize="nf4")


def gptq(setup: Setup) -> Outcome:
    """Quantizes the model with GPTQModel, calibrated on the sample data, and tunes the result."""
    programs.require_module("gptqmodel")
    texts = []
    for first in range(_CALIBRATION_TEXTS):
        tickets = TICKETS[first::_CALIBRATION_TEXTS]
        texts.append(" ".join(f"{question} {team}" for question, team in tickets))
    weights = find(setup.model, setup.manager.workspace, trust_remote_code=False).weights
    quantized = str(setup.scratch / "gptq")
    command = [sys.executable, "-c", _GPTQ_SCRIPT, str(weights), quantized, *texts]
    environment = os.environ | {"GPTQMODEL_CPU_WORKERS": "2", "TORCHDYNAMO_DISABLE": "1"}
    subprocess.run(command, env=environment, cwd=setup.scratch, stdout=subprocess.DEVNULL, check=True)
    return tune_quantized(setup.manager, quantized)


def picture_question(colour: str, seed: int) -> list[dict[str, Any]]:
    """Returns the content of a message that asks about a newly drawn picture."""
    png = io.BytesIO()
    pictures.draw(colour, seed).save(png, "PNG")
    return [
        {"type": "image_url", "image_url": {"url": data_url(png.getvalue())}},
        {"type": "text", "text": _PICTURE_QUESTION},
    ]


def vision(setup: Setup) -> Outcome:
    """Teaches a vision model a code word for each colour, deploys it, and asks it about new pictures."""
    data = pictures.make_data(setup.scratch / "pictures", 12, _PICTURE_QUESTION)
    spec = TrainSpec(
        model=VISION_MODEL,
        data=str(data),
        name="a",
        whole_images=True,
        batch_size=3,
        max_steps=40,
        eval_steps=_EVAL_STEPS,
        deploy=True,
    )
    jobs = pipeline(setup.manager, spec)
    deployment = jobs[-1]
    assert deployment.serving, [job.log_tail(2500) for job in jobs]

    colours = list(pictures.CODES) * _TEST_PICTURES_PER_COLOUR
    right = 0
    for seed, colour in enumerate(colours, _FIRST_TEST_SEED):
        if ask(deployment, "a", picture_question(colour, seed)) == pictures.CODES[colour]:
            right += 1
    return Outcome(jobs, f"{right} of {len(colours)} new pictures right through the API")


def preference_pairs() -> list[dict[str, str]]:
    """Returns pairs that prefer the right team to another team, so that only the question tells the two apart."""
    rng = random.Random(0)
    teams = sorted({team for _, team in TICKETS})
    pairs = []
    for question, right_team in TICKETS:
        wrong_teams = [team for team in teams if team != right_team]
        pairs.append({"prompt": question, "chosen": right_team, "rejected": rng.choice(wrong_teams)})
    return pairs


def preferences(setup: Setup, objective: str, system: str | None = None) -> Outcome:
    """Trains on preference pairs, and merges the adapter."""
    data = setup.scratch / "pairs.json"
    data.write_text(json.dumps(preference_pairs()))
    spec = TrainSpec(
        model=setup.model,
        data=str(data),
        name="a",
        objective=objective,
        system=system,
        eval_fraction=0.25,
        max_steps=18,
        eval_steps=_EVAL_STEPS,
    )
    trained = run(setup.manager, spec)
    assert trained.went_well, trained.log_tail(3000)
    margin = trained.state.metrics["preference_margin"]
    merged = run(setup.manager, MergeSpec(adapter="a", name="m"))
    return Outcome([trained, merged], f"Held-out margin from 0 to {margin:+.3f}")


def two_steps(setup: Setup, long_rows: bool = False, **options: Any) -> Outcome:
    """Trains only far enough to reach the peak memory, and stops the job without waiting for its check."""
    if long_rows:
        options |= {"data": str(setup.data / "gsm8k/train.jsonl"), "data_rows": "16"}
    else:
        options |= {"data": str(SAMPLE)}
    manager = setup.manager
    job = manager.submit(TrainSpec(model=setup.model, name="a", max_steps=2, eval_fraction=0, **options))
    while job.active and not job.state.metrics:
        time.sleep(0.2)
        job = manager.get(job.id)
    stopped = manager.stop(job.id)
    return Outcome([stopped], "Two steps")


def serving(setup: Setup) -> Outcome:
    """Measures the built-in engine's peak memory while it answers many chats at once."""
    job = run(setup.manager, DeploySpec(model=setup.model, name="a", engine="builtin"))
    engine = psutil.Process(job.pid).children()[0]
    on_gpu = has_gpu()
    questions = [question for question, _ in TICKETS[:_CHATS]]
    with watch_memory(lambda: engine.pid, on_gpu) as peak, ThreadPoolExecutor(_CHATS) as pool:
        list(pool.map(partial(ask, job, "a"), questions))
    shape = shape_of(find_settings(setup.model, setup.manager.workspace).weights)
    estimate = serving_bytes(shape, on_gpu, "bfloat16" if on_gpu else "float32")
    # A deployment reports neither figure itself, so they are put where a training has them.
    Events(job.folder).metrics({"estimated_bytes": estimate, "peak_bytes": peak.bytes})
    return Outcome([job], f"{_CHATS} chats at once")


RUNS: dict[str, Callable[[Setup], Outcome]] = {
    "nf4": nf4,
    "gptq": gptq,
    "vision": vision,
    "dpo": partial(preferences, objective="dpo"),
    "dpo-brief": partial(preferences, objective="dpo", system="Reply in one short sentence."),
    "kto": partial(preferences, objective="kto"),
    "lora": two_steps,
    "gsm8k": partial(two_steps, long_rows=True),
    "gsm8k-checkpointed": partial(two_steps, long_rows=True, activation_checkpointing="on"),
    "gsm8k-nf4": partial(two_steps, long_rows=True, quantize="nf4"),
    "gsm8k-dora": partial(two_steps, long_rows=True, method="dora"),
    "full": partial(two_steps, method="full"),
    "serving": serving,
}


def measure(name: str, model: str, data: Path) -> list[str]:
    """Does one run in a workspace of its own, and returns its cells of the table. Jobs' problems go to stderr."""
    with tempfile.TemporaryDirectory() as temporary, managed(Path(temporary, "home")) as manager:
        outcome = RUNS[name](Setup(manager, Path(temporary), model, data))
        measured_job = outcome.jobs[0]
        assert measured_job.state.metrics, measured_job.log_tail(3000)
        for job in outcome.jobs:
            print(job.id, [(problem.key, problem.params) for problem in job.state.problems], file=sys.stderr)
        verdicts = ", ".join(f"{job.kind} {job.state.verdict}" for job in outcome.jobs if job.state.verdict)
        return [verdicts, outcome.summary, *estimate_cells(measured_job.state.metrics)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=[*RUNS])
    parser.add_argument("--model", default=SMALLEST, help="For every run but the vision model's.")
    parser.add_argument("--random", action="store_true", help="Use only its tokenizer, with random 3B weights.")
    arguments = parser.parse_args()
    start_table("Run", "Verdicts", "Result", "Estimate", "Peak", "Off by")
    with tempfile.TemporaryDirectory() as temporary:
        model = arguments.model
        if arguments.random:
            tokenizer = find_settings(model, Workspace(Path(temporary, "home"))).weights
            model = str(random_model(Path(temporary, "model"), tokenizer))
        for name in arguments.names:
            try:
                print_row(name, *measure(name, model, arguments.data))
            except ProblemError as failure:
                if failure.problem.code != "engine_missing":
                    raise
                print_row(name, "", f"Not run. {failure.problem.fix(EN)}", "", "", "")


if __name__ == "__main__":
    main()
