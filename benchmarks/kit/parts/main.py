"""The job that `tuneproof doctor --self-test` runs, in the precision and on the shape that the kit was given."""

from collections.abc import Iterator

from benchmarks.kit.bench import ENGLISH, Bench
from webui.cli.selftest.main_job import main_job
from webui.cli.selftest.outcome import PartOutcome


def run(bench: Bench) -> Iterator[PartOutcome]:
    yield from main_job(bench.manager, bench.task_training(quantize="none"), ENGLISH)
