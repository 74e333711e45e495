"""Run the parts in turn, each within its time limit, and go on after a failure."""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import get_args

from benchmarks.kit import shapes
from benchmarks.kit.bench import Settings
from benchmarks.kit.part_process import FAILED, Request, run_part
from benchmarks.kit.parts import PARTS
from benchmarks.kit.report import Report
from webui.cli.selftest.command import best_device
from webui.cli.selftest.scratch import unwind_on_signals
from webui.core.spec import Dtype
from webui.system.devices import Device, list_devices

_MODELS = Path(__file__).parents[2] / "build/gpu-kit/models"


def _arguments() -> tuple[argparse.Namespace, Device]:
    parser = argparse.ArgumentParser("benchmarks/gpu.sh", description="Test Tuneproof on an NVIDIA GPU.")
    parser.add_argument("folder", type=Path, help="Where report.md is written, or added to.")
    parser.add_argument("parts", nargs="*", metavar="part", help=f"By default all: {', '.join(PARTS)}.")
    parser.add_argument("--shape", choices=shapes.REAL, default="0.6B", help="The model, where a part has no list.")
    parser.add_argument("--precision", choices=get_args(Dtype), default="bfloat16", help="What to train in.")
    parser.add_argument("--max-seconds", type=float, help="One time limit for each part, in place of its own.")
    parser.add_argument("--models", type=Path, default=_MODELS, help="Where the models are built, and kept.")
    parser.add_argument("--rehearse", action="store_true", help="On the CPU with tiny models, to test the kit itself.")
    arguments = parser.parse_intermixed_args()

    for part in arguments.parts:
        if part not in PARTS:
            parser.error(f"there is no part called {part}. The parts are {', '.join(PARTS)}.")
    devices = list_devices()
    if arguments.rehearse:
        return arguments, devices[-1]
    device = best_device(devices)
    if not device.id.startswith("cuda"):
        parser.error("no NVIDIA GPU was found. Check nvidia-smi, or give --rehearse to run on the CPU.")
    return arguments, device


def _run(part: str, settings: Settings, report: Report, max_seconds: float) -> str:
    report.write(f"## {PARTS[part].title}\n")
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="kit-") as folder:
        request = Request(part=part, settings=settings, folder=Path(folder), report=report.file)
        result = run_part(request, max_seconds)
    report.write(f"\n**{part}: {result}** after {time.monotonic() - began:.0f} s\n")
    return result


def main() -> int:
    unwind_on_signals()
    arguments, device = _arguments()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    report = Report(arguments.folder.resolve() / "report.md")
    results = {}
    arguments.models.mkdir(parents=True, exist_ok=True)
    settings = Settings(
        device=device.id,
        is_rehearsal=arguments.rehearse,
        shape=arguments.shape,
        precision=arguments.precision,
        models_folder=arguments.models.resolve(),
    )
    report.begin_run(settings, device)
    deadline = time.monotonic()
    for part in dict.fromkeys(arguments.parts or PARTS):
        deadline += PARTS[part].seconds
        results[part] = _run(part, settings, report, arguments.max_seconds or round(deadline - time.monotonic()))
    summary = ", ".join(f"{part} {result}" for part, result in results.items())
    report.write(f"Summary: {summary}.\n")
    return 1 if FAILED in results.values() else 0


if __name__ == "__main__":
    sys.exit(main())
