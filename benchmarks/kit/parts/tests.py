"""Run `tests/gpu`, where pytest is installed. They take tiny models of more families, and more ways of tuning."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.kit.bench import Bench
from webui.cli.selftest.outcome import PartOutcome
from webui.system.children import ended_with

_ROOT = Path(__file__).parents[3]
_MODULES = ("pytest", "pytest_timeout", "xdist", "hypothesis")
# Each file, and how many of its tests may run side by side on one card.
_FILES = {"tests/gpu/test_gpu.py": 6, "tests/gpu/test_full_card.py": 1}
_EVIDENCE_CHARACTERS = 12_000


def judge_pytest(file: str, status: int, output: str) -> PartOutcome:
    """pytest exits with 0 when it has skipped every test, which proves nothing."""
    summary = output.strip().rpartition("\n")[2]
    text = f"{file}: {summary}"
    if status == 0 and not re.search(r"\d+ passed", summary):
        return PartOutcome("not judged", text)
    return PartOutcome.judged(status == 0, text, output[-_EVIDENCE_CHARACTERS:])


def _run_file(bench: Bench, file: str, processes: int) -> PartOutcome:
    environment = dict(os.environ)
    workers = str(processes) if processes > 1 else "0"
    if bench.settings.is_rehearsal:
        environment["CUDA_VISIBLE_DEVICES"] = ""
        workers = "0"
    temporary = bench.folder / Path(file).stem
    options = ["--quiet", "--tb=short", "-p", "no:cacheprovider", "-n", workers, "--dist", "load"]
    command = [sys.executable, "-m", "pytest", file, *options, "--basetemp", str(temporary)]
    process = subprocess.Popen(
        command, cwd=_ROOT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0
    )
    with ended_with(process):
        output = process.communicate()[0].decode(errors="replace")
    return judge_pytest(file, process.returncode, output)


def run(bench: Bench) -> Iterator[PartOutcome]:
    missing = [name for name in _MODULES if find_spec(name) is None]
    if missing:
        yield PartOutcome("not judged", f"Not run, because this Python lacks {', '.join(missing)}.")
        return
    for file, processes in _FILES.items():
        yield _run_file(bench, file, processes)
