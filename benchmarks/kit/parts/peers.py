"""Does Tuneproof train faster on this card than other tools? All get rows of the same lengths."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from sys import executable

from benchmarks.kit.bench import Bench
from benchmarks.kit.workloads import BATCH_SIZE, LONG_PROMPT, RANK, SYSTEM_PROMPT, UNSHARED_ROWS, WORKLOADS
from benchmarks.training import Request, train_with_peer
from webui.cli.selftest.outcome import PartOutcome
from webui.training.config import TrainSpec

_MIN_GAINS = {UNSHARED_ROWS: 1.2, SYSTEM_PROMPT: 2.0, LONG_PROMPT: 4.0}  # over the fastest peer
# The peers' first steps are not timed, as they compile kernels. Tuneproof's are, so it takes more to spread them over.
_PEER_STEPS = 20
_UNTIMED_STEPS = 5
_OWN_STEPS = 100
_REHEARSAL_STEPS = 2


def _peers(bench: Bench) -> dict[str, str]:
    """Returns tools of `benchmarks/peers.py`, each with its Python. Unsloth needs older libraries than Tuneproof."""
    has_liger = find_spec("liger_kernel") and not bench.settings.is_rehearsal
    trl = "TRL, Liger" if has_liger else "TRL"
    peers = {trl if find_spec("datasets") else "PEFT": executable}
    if python := os.environ.get("UNSLOTH_PYTHON"):
        peers["Unsloth"] = python
    return peers


def judge_race(bench: Bench, title: str, own_seconds: float, peer_seconds: dict[str, float]) -> PartOutcome:
    """The seconds are those of a step."""
    if not peer_seconds:
        return PartOutcome("not judged", f"{title}: no other tool finished.")
    steps = {"Tuneproof": own_seconds} | peer_seconds
    times = "; ".join(f"{tool} {1000 * seconds:.0f} ms" for tool, seconds in steps.items())
    gain = min(peer_seconds.values()) / own_seconds
    text = f"{title}, a step: {times}. That is {gain:.1f} times the fastest peer's speed."
    return bench.measurement(gain >= _MIN_GAINS[title], text)


def _request(bench: Bench, training: TrainSpec, number: int, untimed_steps: int) -> Request:
    return Request(
        model=training.model,
        data=training.data,
        output=str(bench.folder / f"{training.name}-{number}"),
        on_gpu=not bench.settings.is_rehearsal,
        batch_size=BATCH_SIZE,
        rank=RANK,
        untimed_steps=untimed_steps,
    )


def race(bench: Bench, title: str) -> Iterator[PartOutcome]:
    own_steps, peer_steps, untimed_steps = _OWN_STEPS, _PEER_STEPS, _UNTIMED_STEPS
    if bench.settings.is_rehearsal:
        own_steps, peer_steps, untimed_steps = _REHEARSAL_STEPS, _REHEARSAL_STEPS, 1

    def training(steps: int) -> TrainSpec:
        options = {"batch_size": BATCH_SIZE, "lora_rank": RANK, "lora_alpha": 2 * RANK, "precision": None}
        return bench.filler_training(bench.model, WORKLOADS[title], steps=steps, **options)

    own_seconds = bench.measure_training(title, training(own_steps)).state.metrics["train_seconds"] / own_steps
    peer_seconds = {}
    for number, (tool, python) in enumerate(_peers(bench).items()):
        try:
            trained = train_with_peer(tool, python, _request(bench, training(peer_steps), number, untimed_steps))
            peer_seconds[tool] = trained.seconds / (peer_steps - untimed_steps)
        except AssertionError as failure:  # as when its padded batch does not fit
            yield PartOutcome("not judged", f"{title}: {tool} failed.", str(failure))
    yield judge_race(bench, title, own_seconds, peer_seconds)


def run(bench: Bench) -> Iterator[PartOutcome]:
    for title in WORKLOADS:
        yield from race(bench, title)
