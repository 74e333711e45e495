"""Does the drift allowance pass the rounding of this card's kernels, and still catch a wrong merge?"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from benchmarks.kit.bench import ENGLISH, Bench
from webui.cli.selftest.outcome import PartOutcome, job_evidence, job_outcome
from webui.jobs.job import Job
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.verify.spec import VerifySpec
from webui.models.folder import CARD, Card, read_card

_HONEST_DTYPES = ("bfloat16", "float32")
# Each fault, and the share of the adapter's update that it leaves in the weights.
_FAULTS = {"Base weights put back": 0.0, "Half the LoRA scale": 0.5}


def _write_faulty_copy(merged: Path, base: Path, share: float, copy: Path) -> None:
    """The copy's card does not name its adapter. So its tensors can't be compared, and behaviour must tell."""
    shutil.copytree(merged, copy, ignore=shutil.ignore_patterns(CARD, "*.safetensors"))
    Card(reference=read_card(merged).reference).save(copy)
    for shard in merged.glob("*.safetensors"):
        base_tensors = load_file(base / shard.name)
        faulty = {}
        for name, tuned in load_file(shard).items():
            faulty[name] = torch.lerp(base_tensors[name].float(), tuned.float(), share).to(tuned.dtype)
        save_file(faulty, copy / shard.name, {"format": "pt"})


def judge_fault(fault: str, check: Job) -> PartOutcome:
    """A fault is caught only if its drift fails. A crash, or a failure of some other check, proves nothing."""
    report = check.state.report
    is_caught = report is not None and report.checks["drift"].status == "fail"
    text = job_outcome(f"{fault}, which must fail", check, ENGLISH).text
    return PartOutcome.judged(is_caught, text, job_evidence(check, ENGLISH))


def run(bench: Bench) -> Iterator[PartOutcome]:
    manager = bench.manager
    device = bench.settings.device
    training = bench.task_training(quantize="none")
    bench.train_until("Training", training, lambda job: job.state.output is not None)

    merges = {}
    for dtype in _HONEST_DTYPES:
        merges[dtype] = manager.submit(MergeSpec(adapter=training.name, name=dtype, dtype=dtype, devices=device))
    for dtype, merge in merges.items():
        yield job_outcome(f"Merged in {dtype}", bench.follow(merge), ENGLISH)

    checks = {}
    for fault, share in _FAULTS.items():
        copy = bench.folder / f"share-{share}"
        _write_faulty_copy(manager.workspace.models / "bfloat16", Path(training.model), share, copy)
        checks[fault] = manager.submit(VerifySpec(target=str(copy), devices=device))
    for fault, check in checks.items():
        yield judge_fault(fault, bench.follow(check))
