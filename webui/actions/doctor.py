"""Checks whether this machine is ready, and gives a fix for each fault.

The page never imports torch, so this module also runs as a child process that does.
"""

import json
import os
import shutil
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import httpx

from webui.core.i18n import Translator
from webui.core.problems import Problem, problem, warning
from webui.core.workspace import Workspace
from webui.models.catalog import SMALLEST
from webui.models.remote import modelscope
from webui.serve.registry import engines
from webui.system import programs
from webui.system.access import Access
from webui.system.children import child, child_main
from webui.system.devices import Device, driver_version, list_devices

_LOW_DISK_BYTES = 20e9
_HUB_TIMEOUT_SECONDS = 10
_TORCH_FACTS_FILE = "torch.json"
_MARKS = {"pass": "✓", "warn": "!", "fail": "✗"}


@dataclass(frozen=True)
class Finding:
    name: str  # a key under "doctor" in locales/*/ui.yaml
    fact: str
    problem: Problem | None = None

    def title(self, words: Translator) -> str:
        """Returns its translated title. An engine without one goes by its name."""
        key = f"ui.doctor.{self.name}"
        return words(key) if words.has(key) else self.name

    @property
    def tone(self) -> str:
        if self.problem is None:
            return "pass"
        return "warn" if self.problem.warning else "fail"


def _write_torch_facts(_request: str, folder: Path) -> None:
    """Runs in the child process."""
    import torch

    facts = {"version": torch.__version__, "cuda": torch.version.cuda, "cards": torch.cuda.device_count()}
    if facts["cards"]:
        torch.ones(8, device="cuda").sum().item()  # a build without this card's kernels fails only here
    (folder / _TORCH_FACTS_FILE).write_text(json.dumps(facts))


def judge_torch(facts: dict[str, Any], cards: list[Device]) -> Finding:
    """Fails if the driver sees GPUs and torch sees none."""
    version = facts["version"]
    if cards and not facts["cards"]:
        return Finding("torch", version, problem("cuda_mismatch.unusable", device="cuda", torch=version))
    return Finding("torch", version)


def _check_torch(cards: list[Device]) -> Finding:
    with child("webui.actions.doctor", "", quiet=True) as prober:
        if prober.process.wait():
            return Finding("torch", "-", prober.failure().problem)
        facts = json.loads((prober.folder / _TORCH_FACTS_FILE).read_text())
        return judge_torch(facts, cards)


def judge_driver(version: str | None, accelerators: list[Device], has_device_file: bool) -> Finding:
    """Fails if the machine has NVIDIA's device file and the driver lists no GPU. Having no GPU is only a warning."""
    if accelerators:
        names = ", ".join(f"{device.name} ({device.total_bytes / 2**30:.0f} GB)" for device in accelerators)
        return Finding("driver", f"{version}: {names}" if version else names)
    if has_device_file:
        return Finding("driver", "CPU", problem("cuda_mismatch.driver"))
    return Finding("driver", "CPU", warning("cuda_mismatch.no_gpu"))


def _check_engines(has_cards: bool) -> list[Finding]:
    findings = []
    for engine in engines().values():
        if engine.program is None or (engine.is_fastest_on_gpu and not has_cards):
            continue
        name = engine.name.replace(".", "_")
        if path := programs.find(engine.program):
            findings.append(Finding(name, path))
        else:
            missing = programs.missing(engine.program).model_copy(update={"warning": True})
            findings.append(Finding(name, "-", missing))
    return findings


def _check_gptq() -> Finding:
    for module in ("gptqmodel", "optimum"):
        if find_spec(module) is None:
            return Finding("gptq", "-", warning("engine_missing.gptq", program=module))
    return Finding("gptq", "gptqmodel")


def _check_disk(workspace: Workspace) -> Finding:
    free_bytes = shutil.disk_usage(workspace.root).free
    gigabytes = free_bytes / 1e9
    fact = f"{gigabytes:,.0f} GB"
    if free_bytes < _LOW_DISK_BYTES:
        return Finding("disk", fact, warning("disk_full.low", free=gigabytes, path=workspace.root))
    return Finding("disk", fact)


def _check_hub(workspace: Workspace) -> Finding:
    access = Access.of(workspace)
    if access.source == "offline":
        return Finding("hub", "offline")
    if access.source == "modelscope":
        url = f"{modelscope.api_of(SMALLEST)}/files"
    else:
        hub = access.mirror or "https://huggingface.co"
        url = f"{hub}/{SMALLEST}/resolve/main/config.json"
    try:
        httpx.get(url, timeout=_HUB_TIMEOUT_SECONDS, follow_redirects=True).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL):
        return Finding("hub", "-", warning("model_unavailable.network", model=SMALLEST))
    return Finding("hub", httpx.URL(url).host)


def examine(workspace: Workspace) -> list[Finding]:
    *accelerators, _cpu = list_devices()
    cards = [device for device in accelerators if device.is_card]
    may_be_hidden = "CUDA_VISIBLE_DEVICES" in os.environ
    has_device_file = Path("/dev/nvidiactl").exists() and not may_be_hidden
    return [
        judge_driver(driver_version(), accelerators, has_device_file),
        _check_torch(cards),
        *_check_engines(bool(cards)),
        _check_gptq(),
        _check_disk(workspace),
        _check_hub(workspace),
    ]


def finding_lines(findings: list[Finding], words: Translator) -> list[str]:
    lines = []
    for finding in findings:
        lines.append(f"{_MARKS[finding.tone]} {finding.title(words)}: {finding.fact}")
        if finding.problem:
            lines.append(f"    {finding.problem.message(words)} {finding.problem.fix(words)}".rstrip())
    return lines


if __name__ == "__main__":
    child_main(_write_torch_facts)
