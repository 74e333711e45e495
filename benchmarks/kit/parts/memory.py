"""Is a training's memory estimate within a fifth of the peak that it reaches?"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks.kit.bench import ENGLISH, Bench, JobFailed, RowLengths
from webui.cli.selftest.outcome import PartOutcome, job_evidence

_MAX_ERROR = 0.2
_STEPS = 2  # the optimizer's state exists from the second
_USUAL_LENGTHS = RowLengths(question=500, answer=490)


@dataclass(frozen=True)
class Case:
    shape: str
    about: str = "LoRA"
    lengths: RowLengths = _USUAL_LENGTHS
    batch_size: int = 8
    options: dict[str, object] = field(default_factory=dict)


_CASES = [
    Case("0.6B"),
    Case("hybrid", "one long answer", RowLengths(question=50, answer=4000), batch_size=1),
    Case("experts"),
    Case("8B"),
    Case("experts", "NF4", options={"quantize": "nf4"}),
    Case("8B", "one row that is partly recomputed", RowLengths(question=15_000, answer=15_000), batch_size=1),
]


def measure(bench: Bench, case: Case) -> PartOutcome:
    [model] = bench.models(case.shape)
    title = f"{model.name}, {case.about}"
    training = bench.filler_training(model, case.lengths, steps=_STEPS, batch_size=case.batch_size, **case.options)
    try:
        job = bench.measure_training(title, training)
    except JobFailed as failure:
        return failure.outcome
    # After a retry with smaller micro-batches, the estimate is that of the settings that fitted in the end.
    if any(problem.code == "out_of_memory" for problem in job.state.problems):
        return PartOutcome("fail", f"{title}: it did not fit as planned.", job_evidence(job, ENGLISH))
    metrics = job.state.metrics
    title = f"{title}, micro-batches of up to {job.state.resolved['pass_tokens']:,} tokens"
    return judge_estimate(bench, title, metrics["estimated_bytes"], metrics["peak_bytes"])


def judge_estimate(bench: Bench, title: str, estimated_bytes: float, peak_bytes: float) -> PartOutcome:
    error = estimated_bytes / peak_bytes - 1
    text = f"{title}: estimate {estimated_bytes / 1e9:.2f} GB, peak {peak_bytes / 1e9:.2f} GB, off by {error:+.0%}."
    return bench.measurement(abs(error) <= _MAX_ERROR, text)


def run(bench: Bench) -> Iterator[PartOutcome]:
    bench.models(*dict.fromkeys(case.shape for case in _CASES))  # in one process, which spares three imports of torch
    for case in _CASES:
        yield measure(bench, case)
