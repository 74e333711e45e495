"""Where does a training step's time go on this card, and does the step ever wait for the card?"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.kit.bench import Bench
from benchmarks.kit.workloads import BATCH_SIZE, RANK, WORKLOADS
from benchmarks.step import Step
from webui.cli.selftest.outcome import Outcome
from webui.data.conversation import Conversation
from webui.models import load
from webui.models.locate import Source
from webui.models.tokenizer import load_format
from webui.system.devices import device_environment

_MAX_TOKENS = 16_384


def judge_waits(title: str, places: list[str]) -> Outcome:
    return Outcome.judged(not places, f"{title}: a step waits for the card {len(places)} times.", "\n".join(places))


def run(bench: Bench) -> Iterator[Outcome]:
    settings = bench.settings
    os.environ["TUNEPROOF_DEVICE"] = device_environment({settings.device: 0})["TUNEPROOF_DEVICE"]
    source = Source(base="m", weights=bench.model_folder(bench.model))
    chat = load_format(source)
    for title, lengths in WORKLOADS.items():
        rows = Path(bench.filler_training(bench.model, lengths, steps=1, batch_size=BATCH_SIZE).data).read_text()
        batch = [chat.examples(Conversation(**json.loads(line)))[0] for line in rows.splitlines()]
        step = Step(load.load_model(source, settings.precision, placement=load.device()), batch, RANK, _MAX_TOKENS)
        path = "the fused decoder" if step.passes.fused else "the model's own layers"
        yield bench.measurement(True, f"{title}, through {path}: {step.time_shares()}.")
        if not settings.is_rehearsal:
            yield judge_waits(title, step.waits())
        del step
        load.release_memory()
