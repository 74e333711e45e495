"""How reading scales: `python -m benchmarks.data [--rows 200000] [--prepare]`.

Writes a JSONL file of so many rows and one of a tenth as many, and reads each in a fresh process.
"""

import argparse
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

from tests.rows import SAMPLE
from webui.core.events import Events
from webui.core.workspace import Workspace
from webui.data.dataset import read_beginning, stream
from webui.data.options import DataOptions
from webui.data.report.survey import survey, survey_all
from webui.data.snapshot import snapshot
from webui.models.catalog import SMALLEST
from webui.models.locate import find_settings
from webui.training.config import TrainSpec

_QUESTION_WORDS = 40
_ANSWER_WORDS = 300
_MAX_TOKENS = 4096


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_megabytes: float  # of the whole process


def write_rows(path: Path, count: int) -> None:
    words = SAMPLE.read_text().split()
    chance = random.Random(0)
    with path.open("w") as file:
        for _ in range(count):
            question = " ".join(chance.choices(words, k=_QUESTION_WORDS))
            answer = " ".join(chance.choices(words, k=_ANSWER_WORDS))
            file.write(json.dumps({"question": question, "answer": answer}) + "\n")


def _cost_since(began: float) -> Cost:
    units_per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_megabyte
    return Cost(time.monotonic() - began, peak)


def summarize(path: Path) -> Cost:
    """Makes the summary that the page shows, which says that it has read only the beginning."""
    options = DataOptions(data=str(path))
    began = time.monotonic()
    survey(read_beginning(options), options)
    return _cost_since(began)


def count_whole_file(path: Path) -> Cost:
    """Counts the repeated and the conflicting rows of the whole file, as `tuneproof data` does."""
    options = DataOptions(data=str(path))
    began = time.monotonic()
    survey_all(stream(options, []), options)
    return _cost_since(began)


def copy_and_tokenize(path: Path) -> Cost:
    """Does what a training does with its data before its first step."""
    from webui.models.prompting.tokenizer import load_format
    from webui.training.rows.prepare import prepare  # these import transformers, which a summary must not pay for

    workspace = Workspace(path.with_suffix(""))
    folder = Path(tempfile.mkdtemp(dir=workspace.jobs))
    chat = load_format(find_settings(SMALLEST, workspace))
    spec = TrainSpec(model=SMALLEST, data=str(path), name="benchmark")
    events = Events(folder, echo=False)
    began = time.monotonic()
    rows, held_out = snapshot(spec, folder, events)
    prepare(spec, rows, held_out, chat, _MAX_TOKENS, folder, events)
    return _cost_since(began)


def _in_fresh_process(step: Callable[[Path], Cost], path: Path) -> Cost:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(step, path).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--prepare", action="store_true", help="Also copy and tokenise, which takes minutes.")
    arguments = parser.parse_args()
    steps = {"The page's summary": summarize, "Counting the whole file": count_whole_file}
    if arguments.prepare:
        steps["Copy and tokenise"] = copy_and_tokenize

    print(f"| Step | {arguments.rows // 10:,} rows | {arguments.rows:,} rows | Time | Peak memory |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        small_file = Path(folder) / "small.jsonl"
        large_file = Path(folder) / "large.jsonl"
        write_rows(small_file, arguments.rows // 10)
        write_rows(large_file, arguments.rows)
        for title, step in steps.items():
            small = _in_fresh_process(step, small_file)
            large = _in_fresh_process(step, large_file)
            costs = [f"{cost.seconds:.1f} s, {cost.peak_megabytes:.0f} MB" for cost in (small, large)]
            ratios = f"{large.seconds / small.seconds:.1f}x | {large.peak_megabytes / small.peak_megabytes:.2f}x"
            print(f"| {title} | {' | '.join(costs)} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
