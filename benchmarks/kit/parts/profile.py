"""How fast is a training step on this card, on which paths, and does it ever wait for the card?"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.kit.bench import Bench
from benchmarks.kit.workloads import BATCH_SIZE, LONG_PROMPT, RANK, UNSHARED_ROWS, WORKLOADS
from benchmarks.step import Step
from webui.cli.selftest.outcome import PartOutcome
from webui.cli.selftest.shapes import RandomModel
from webui.core.i18n import Translator
from webui.data.conversation import Conversation
from webui.forward import recurrent, recurrent_trial
from webui.models import load
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_format
from webui.system.devices import device_environment
from webui.training.model import fast_paths

_MAX_TOKENS = 16_384


def judge_waits(title: str, places: list[str]) -> PartOutcome:
    return PartOutcome.judged(not places, f"{title}: a step waits for the card {len(places)} times.", "\n".join(places))


def _profile(bench: Bench, model: RandomModel, workload: str, quantize: str | None) -> Iterator[PartOutcome]:
    title = f"{model.name}{' in NF4' if quantize else ''}, {workload.lower()}"
    source = Source(base="m", weights=bench.model_folder(model), quantize=quantize)
    chat = load_format(source)
    rows = Path(bench.filler_training(model, WORKLOADS[workload], steps=1, batch_size=BATCH_SIZE).data).read_text()
    batch = [chat.examples(Conversation(**json.loads(line)))[0] for line in rows.splitlines()]
    step = Step(load.load_model(source, bench.settings.precision, placement=load.device()), batch, RANK, _MAX_TOKENS)
    shares = step.time_shares()
    tokens = sum(len(row.ids) for row in batch)
    yield bench.measurement(True, f"{title}: {shares}. {_speed(step, tokens)}")
    if bench.settings.is_rehearsal:
        return
    yield judge_waits(title, step.waits())
    seconds = step.compile()
    yield PartOutcome.judged(step.passes.is_compiled, f"{title}, compiled in {seconds:.0f} s: {_speed(step, tokens)}")


def _speed(step: Step, tokens: int) -> str:
    step.use_graph_where_faster()
    seconds = step.seconds()
    paths = fast_paths.describe(step.passes, largest_tokens=0, words=Translator("en"))
    return f"{1000 * seconds:.0f} ms a step, {tokens / seconds:,.0f} tokens a second. {paths}"


def _linear_attention(bench: Bench) -> PartOutcome:
    device = load.device()
    if not bench.settings.is_rehearsal and not recurrent.has_fused_kernels(device):
        return PartOutcome("not judged", "flash-linear-attention is not installed.")
    error = recurrent_trial.kernel_error(device)
    return bench.measurement(error <= recurrent_trial.MAX_ERROR, f"The recurrent kernels' error is {error:.1g}.")


def run(bench: Bench) -> Iterator[PartOutcome]:
    settings = bench.settings
    os.environ["TUNEPROOF_DEVICE"] = device_environment({settings.device: 0})["TUNEPROOF_DEVICE"]
    asked, large, hybrid = bench.models(settings.shape, "8B", "hybrid")
    cases = [
        (asked, UNSHARED_ROWS, None),
        (asked, LONG_PROMPT, None),
        (large, UNSHARED_ROWS, None),
        (large, UNSHARED_ROWS, "nf4"),
        (hybrid, UNSHARED_ROWS, None),
    ]
    for case in cases:
        yield from _profile(bench, *case)
        load.release_memory()
    yield _linear_attention(bench)
