"""`tuneproof doctor --self-test`: the main job on this machine's best device, in a temporary workspace."""

import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path

from webui.cli import terminal
from webui.cli.selftest.main_job import main_job, task_training
from webui.cli.selftest.outcome import PartOutcome
from webui.cli.selftest.scratch import scratch_manager, unwind_on_signals
from webui.cli.selftest.shapes import QWEN3_SMALL, QWEN3_TINY, RandomModel, build
from webui.core.i18n import Translator
from webui.system.crashes import explain
from webui.system.devices import Device, list_devices

# The temporary workspace can't see the user's queue, so the real shape needs room to spare beside their jobs.
_ROOM_FOR_REAL_SHAPE = 8 * 2**30


def _free_bytes(device: Device) -> int:
    return device.total_bytes - device.used_bytes


def best_device(devices: list[Device]) -> Device:
    """Returns the accelerator with the most free memory, or else the CPU, which is last in the list."""
    *accelerators, cpu = devices
    return max(accelerators, key=_free_bytes, default=cpu)


def model_for(device: Device) -> RandomModel:
    if device.is_card and _free_bytes(device) >= _ROOM_FOR_REAL_SHAPE:
        return QWEN3_SMALL
    return QWEN3_TINY


def _outcomes(model: RandomModel, device: Device, words: Translator) -> Iterator[PartOutcome]:
    try:
        with tempfile.TemporaryDirectory(prefix="tuneproof-self-test-") as temporary:
            folder = Path(temporary)
            build([model], folder, device.id)
            with scratch_manager(folder / "workspace") as manager:
                training = task_training(manager, model, folder, devices=device.id)
                yield from main_job(manager, training, words)
    except Exception as crash:
        cause = explain(crash)
        yield PartOutcome("fail", f"{cause.message(words)} {cause.fix(words)}", cause.detail)


def self_test(words: Translator) -> bool:
    """Prints each step as it ends, and returns whether all passed."""
    unwind_on_signals()
    device = best_device(list_devices())
    model = model_for(device)
    print(words("selftest.start", model=model.name, device=device.name), flush=True)
    passed = True
    for outcome in _outcomes(model, device, words):
        print(outcome.line, flush=True)
        if outcome.status != "pass":
            passed = False
            print(textwrap.indent(terminal.printable(outcome.evidence), "    "))
    print(words("selftest.passed" if passed else "selftest.failed", device=device.name))
    return passed
