"""QLoRA: the main job on a base that bitsandbytes loads in 4 bits, and the memory estimate for a large one."""

from collections.abc import Iterator

from benchmarks.kit.bench import ENGLISH, Bench
from benchmarks.kit.parts import memory
from webui.cli.selftest.main_job import main_job
from webui.cli.selftest.outcome import PartOutcome
from webui.cli.selftest.scratch import stop_jobs

_LARGE_BASE = memory.Case("8B", "NF4 with checkpointing", options={"quantize": "nf4", "activation_checkpointing": "on"})


def run(bench: Bench) -> Iterator[PartOutcome]:
    yield from main_job(bench.manager, bench.task_training(quantize="nf4"), ENGLISH)
    stop_jobs(bench.manager)  # the deployment would block the training
    yield memory.measure(bench, _LARGE_BASE)
