"""How reading scales: `python -m benchmarks.data [--megabytes 1024]`.

Writes a JSONL file of that size and one of a tenth, then previews and prepares each in a fresh process.
"""

import argparse
import json
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from webui.data.dataset import SAMPLE, glance
from webui.data.survey import survey
from webui.kinds.train.preview import preview
from webui.kinds.train.spec import PreviewOptions, TrainSpec
from webui.models.catalog import SMALLEST


def write_rows(path: Path, megabytes: float) -> None:
    words, chance = SAMPLE.read_text().split(), random.Random(0)
    with path.open("w") as file:
        while file.tell() < megabytes * 2**20:
            question, answer = (" ".join(chance.choices(words, k=count)) for count in (40, 300))
            file.write(json.dumps({"question": question, "answer": answer}) + "\n")


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def prepare_file(path: Path) -> tuple[int, float, float]:
    """Rows, seconds, and the memory beyond the libraries and the tokenizer."""
    from webui.core.events import Events
    from webui.core.workspace import Workspace
    from webui.data.snapshot import snapshot
    from webui.kinds.train.prepare import prepare
    from webui.models.locate import find_settings
    from webui.models.tokenizer import load_format

    (folder := path.with_suffix("")).mkdir()
    chat = load_format(find_settings(SMALLEST, Workspace(folder), trust_remote_code=False))
    spec, events = TrainSpec(model=SMALLEST, data=str(path), name="a"), Events(folder, echo=False)
    before, began = peak_megabytes(), time.monotonic()
    data = prepare(spec, *snapshot(spec, folder, events), chat, 4096, folder, events)
    return len(data.train) + len(data.held_out), time.monotonic() - began, peak_megabytes() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=1024)
    size = parser.parse_args().megabytes
    print("| File | Rows | Summary | With tokens | Prepare | Memory beyond the libraries |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for number, megabytes in enumerate((size / 10, size)):
            write_rows(path := Path(folder) / f"rows{number}.jsonl", megabytes)
            options, began = PreviewOptions(data=str(path), model=SMALLEST), time.monotonic()
            survey(glance(options), options)
            summary = time.monotonic() - began
            preview(options)
            shown = time.monotonic() - began
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                rows, seconds, memory = fresh.submit(prepare_file, path).result()
            cells = (
                f"{megabytes:,.0f} MB | {rows:,} | {summary:.1f} s | {shown:.1f} s | {seconds:.0f} s | {memory:.0f} MB"
            )
            print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    main()
