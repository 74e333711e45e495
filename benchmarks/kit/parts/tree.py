"""Does the prefix tree learn what padded batches do? On a card it runs on flash attention, which no CPU test reaches.

Three trainings take the same single step from the same adapter. Padded batches in float32 give the exact update. The
tree may be no further from it than rounding puts the padded batches, in the same 16-bit precision.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from benchmarks.kit.bench import ENGLISH, Bench, RowLengths
from webui.cli.selftest.outcome import PartOutcome, job_evidence
from webui.jobs.job import Job
from webui.models.stored.tensors import ADAPTER_WEIGHTS

Update = NDArray[np.float32]

_LENGTHS = RowLengths(system=256, question=64, answer=128)
# AdamW's first update is the gradient's sign, so its error grows with the root of the gradient's error.
_MAX_ERROR_RATIO = 1.5
_ERROR_FLOOR = 0.01  # for a run in float32, where the padded batches are the exact ones
_MAX_ERROR = 0.7  # an unrelated update is at 1.41. Two paths that far off must not pass for being alike.


def _one_step(bench: Bench, title: str, **options: object) -> Job:
    training = bench.filler_training(
        bench.model, _LENGTHS, steps=1, batch_size=8, schedule="constant", warmup_fraction=0, **options
    )
    return bench.measure_training(title, training)


def _update(job: Job) -> Update:
    """Returns the adapter's B matrices as one vector. They start at zero, so they are the step's update."""
    tensors = load_file(job.folder / "checkpoints" / "checkpoint-1" / ADAPTER_WEIGHTS)
    return np.concatenate([tensors[name].ravel() for name in sorted(tensors) if "lora_B" in name])


def took_the_tree(job: Job) -> PartOutcome:
    """A training that finds the tree inexact goes on with padded batches, which would compare as equal."""
    took_it = job.state.resolved["padded_batches"] is False
    text = "The training took the prefix tree." if took_it else "The training fell back to padded batches."
    return PartOutcome.judged(took_it, text, job_evidence(job, ENGLISH))


def judge_updates(exact: Update, padded: Update, tree: Update) -> PartOutcome:
    size = np.linalg.norm(exact)
    padded_error = float(np.linalg.norm(padded - exact) / size)
    tree_error = float(np.linalg.norm(tree - exact) / size)
    allowed = min(_MAX_ERROR_RATIO * padded_error + _ERROR_FLOOR, _MAX_ERROR)
    text = f"Distance from the exact update: tree {tree_error:.3f}, padded {padded_error:.3f}, allowed {allowed:.3f}."
    return PartOutcome.judged(tree_error <= allowed, text)


def run(bench: Bench) -> Iterator[PartOutcome]:
    tree = _one_step(bench, "Prefix tree")
    yield took_the_tree(tree)
    padded = _one_step(bench, "Padded batches", padded_batches=True)
    exact = _one_step(bench, "Padded batches in float32", padded_batches=True, precision="float32")
    yield judge_updates(_update(exact), _update(padded), _update(tree))
