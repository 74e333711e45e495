"""Does Tuneproof train faster on this card than the other tools that this Python has? All get the same rows."""

from collections.abc import Iterator
from importlib.util import find_spec
from sys import executable

from benchmarks.kit.bench import Bench
from benchmarks.kit.workloads import BATCH_SIZE, LONG_PROMPT, RANK, SHORT_ROWS, WORKLOADS
from benchmarks.training import Request, train_with_peer
from webui.cli.selftest.outcome import PartOutcome
from webui.training.config import TrainSpec

# Each tool of `benchmarks/peers.py`, with the modules that it needs.
_PEERS = {
    "PEFT": ("peft",),
    "TRL, packed": ("trl", "datasets"),
    "TRL, packed, Liger": ("trl", "datasets", "liger_kernel"),
    "Unsloth": ("unsloth",),
}
_AIMS = {SHORT_ROWS: 1.2, LONG_PROMPT: 4.0}  # times the fastest peer's speed
_STEPS = 30
_REHEARSAL_STEPS = 2


def judge_race(bench: Bench, title: str, own_seconds: float, peer_seconds: dict[str, float]) -> PartOutcome:
    if not peer_seconds:
        return PartOutcome("not judged", f"{title}: no other tool finished.")
    times = ", ".join(f"{tool} {seconds:.1f} s" for tool, seconds in peer_seconds.items())
    gain = min(peer_seconds.values()) / own_seconds
    text = f"{title}: Tuneproof {own_seconds:.1f} s, {times}. It is {gain:.1f} times the fastest one's speed."
    return bench.measurement(gain >= _AIMS[title], text)


def _request(bench: Bench, training: TrainSpec, number: int) -> Request:
    return Request(
        model=training.model,
        data=training.data,
        output=str(bench.folder / f"{training.name}-{number}"),
        on_gpu=not bench.settings.is_rehearsal,
        batch_size=BATCH_SIZE,
        rank=RANK,
    )


def run(bench: Bench) -> Iterator[PartOutcome]:
    installed = [tool for tool, modules in _PEERS.items() if all(map(find_spec, modules))]
    if missing := [tool for tool in _PEERS if tool not in installed]:
        yield PartOutcome("not judged", f"Not installed: {'; '.join(missing)}.")
    steps = _REHEARSAL_STEPS if bench.settings.is_rehearsal else _STEPS
    for title, lengths in WORKLOADS.items():
        training = bench.filler_training(
            bench.model, lengths, steps=steps, batch_size=BATCH_SIZE, lora_rank=RANK, precision=None
        )
        own_seconds = bench.measure_training(title, training).state.metrics["train_seconds"]
        peer_seconds = {}
        for number, tool in enumerate(installed):
            try:
                peer_seconds[tool] = train_with_peer(tool, executable, _request(bench, training, number)).seconds
            except AssertionError as failure:  # as when its padded batch does not fit
                yield PartOutcome("not judged", f"{title}: {tool} failed.", str(failure))
        yield judge_race(bench, title, own_seconds, peer_seconds)
