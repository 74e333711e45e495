"""The report: Markdown that grows a line at a time, so that a run that is cut off keeps what it had found."""

import platform
import textwrap
import time
from importlib.metadata import distributions
from pathlib import Path

from benchmarks.kit.bench import Settings
from webui.cli import terminal
from webui.cli.selftest.outcome import PartOutcome
from webui.system.devices import Device, driver_version

_LIBRARIES = ("torch", "transformers", "peft", "accelerate", "bitsandbytes")


def _library_versions() -> str:
    versions = []
    for name in _LIBRARIES:
        first_on_path = next(iter(distributions(name=name)), None)
        versions.append(f"{name} {first_on_path.version}" if first_on_path else f"no {name}")
    return ", ".join(versions)


class Report:
    """It adds to its file, so parts that are run one command at a time end up in one report."""

    def __init__(self, file: Path) -> None:
        self.file = file

    def write(self, text: str) -> None:
        text = terminal.printable(text)
        with self.file.open("a", encoding="utf-8") as report:
            print(text, file=report)
        print(text, flush=True)

    def begin_run(self, settings: Settings, device: Device) -> None:
        self.write(f"# GPU kit, {time.strftime('%Y-%m-%d %H:%M %Z')}\n")
        if settings.is_rehearsal:
            self.write("**A rehearsal on the CPU, with tiny models and short rows. It says nothing about a GPU.**\n")
        else:
            self.write(f"{device.name}, {device.total_bytes / 1e9:.0f} GB, driver {driver_version()}.")
        self.write(f"Python {platform.python_version()}, {_library_versions()}.")
        self.write(f"Random weights in the {settings.shape} shape unless another is named, in {settings.precision}.\n")

    def add(self, outcome: PartOutcome) -> None:
        self.write(f"- {outcome.line}")
        if outcome.evidence:
            code_block = textwrap.indent(outcome.evidence.rstrip(), " " * 6)
            self.write(f"\n{code_block}\n")
