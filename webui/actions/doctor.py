"""Is this machine ready? Each finding has its fix. Run as a child, it asks torch, which the page never imports."""

import io
import json
import os
import platform
import re
import shutil
import sys
import zipfile
from dataclasses import dataclass
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, get_origin

import httpx

from webui.core.fields import value_type
from webui.core.i18n import Words
from webui.core.problems import Problem, problem, warning
from webui.core.workspace import Workspace
from webui.jobs.manager import Manager
from webui.jobs.store import Job
from webui.models import modelscope
from webui.models.catalog import SMALLEST
from webui.serve.registry import engines
from webui.system import programs
from webui.system.access import Access
from webui.system.children import child, child_main
from webui.system.devices import Device, driver_version, list_devices

_LOW_DISK_BYTES, _BUNDLED_JOBS = 20e9, 20


@dataclass(frozen=True)
class Finding:
    name: str  # a key under "doctor" in locales/*/ui.yaml
    fact: str
    problem: Problem | None = None

    def title(self, words: Words) -> str:
        """An engine without a translated title goes by its name."""
        key = f"ui.doctor.{self.name}"
        return words(key) if words.has(key) else self.name

    @property
    def tone(self) -> str:
        return "pass" if self.problem is None else "warn" if self.problem.warning else "fail"


def _ask_torch(_: str, folder: Path) -> None:
    import torch

    facts = {"version": torch.__version__, "cuda": torch.version.cuda, "cards": torch.cuda.device_count()}
    if facts["cards"]:
        torch.ones(8, device="cuda").sum().item()  # a build without this card's kernels fails only here
    (folder / "torch.json").write_text(json.dumps(facts))


def judge_torch(facts: dict[str, Any], cards: list[Device]) -> Finding:
    unusable = problem("cuda_mismatch.unusable", device="cuda", torch=facts["version"])
    return Finding("torch", facts["version"], unusable if cards and not facts["cards"] else None)


def _torch(cards: list[Device]) -> Finding:
    with child("webui.actions.doctor", "", quiet=True) as asking:
        if asking.process.wait():
            return Finding("torch", "-", asking.failure().problem)
        return judge_torch(json.loads((asking.folder / "torch.json").read_text()), cards)


def judge_driver(version: str | None, accelerators: list[Device], has_node: bool) -> Finding:
    names = ", ".join(f"{each.name} ({each.total_bytes / 2**30:.0f} GB)" for each in accelerators)
    if accelerators:
        return Finding("driver", f"{version}: {names}" if version else names)
    return Finding("driver", "CPU", problem("cuda_mismatch.driver") if has_node else warning("cuda_mismatch.no_gpu"))


def _engines(has_cards: bool) -> list[Finding]:
    found = []
    for engine in engines().values():
        if engine.program is None or (engine.is_fastest_on_gpu and not has_cards):
            continue
        key = engine.name.replace(".", "_")
        path = programs.find(engine.program)
        missing = None if path else programs.missing(engine.program).model_copy(update={"warning": True})
        found.append(Finding(key, path or "-", missing))
    for module in ("gptqmodel", "optimum"):
        if find_spec(module) is None:
            return [*found, Finding("gptq", "-", warning("engine_missing.gptq", program=module))]
    return [*found, Finding("gptq", "gptqmodel")]


def _disk(workspace: Workspace) -> Finding:
    free = shutil.disk_usage(workspace.root).free
    low = warning("disk_full.low", free=free / 1e9, path=workspace.root)
    return Finding("disk", f"{free / 1e9:,.0f} GB", low if free < _LOW_DISK_BYTES else None)


def _hub(workspace: Workspace) -> Finding:
    access = Access.of(workspace)
    if access.source == "offline":
        return Finding("hub", "offline")
    if access.source == "modelscope":
        url = f"{modelscope.api_of(SMALLEST)}/files"
    else:
        url = f"{access.mirror or 'https://huggingface.co'}/{SMALLEST}/resolve/main/config.json"
    try:
        httpx.get(url, timeout=10, follow_redirects=True).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL):
        return Finding("hub", "-", warning("model_unavailable.network", model=SMALLEST))
    return Finding("hub", httpx.URL(url).host)


def examine(workspace: Workspace) -> list[Finding]:
    accelerators = list_devices()[:-1]
    cards = [each for each in accelerators if each.id.startswith("cuda")]
    is_hidden = "CUDA_VISIBLE_DEVICES" in os.environ
    driver = judge_driver(driver_version(), accelerators, Path("/dev/nvidiactl").exists() and not is_hidden)
    return [driver, _torch(cards), *_engines(bool(cards)), _disk(workspace), _hub(workspace)]


def _frames(detail: str) -> list[str]:
    """Where it failed, without the message or the folders, which may quote data and name the user."""
    frames = re.findall(r'^  File ".*?([\w.-]+/[\w.-]+\.py)", line (\d+), in ([\w<>]+)$', detail, re.M)
    return [":".join(each) for each in frames]


def _harmless_options(job: Job) -> dict[str, Any]:
    """Returns the numbers, the switches and the fixed choices. Free text quotes data, prompts and paths."""
    values = job.state.resolved or job.spec.model_dump()
    harmless = {}
    for name, field in type(job.spec).model_fields.items():
        is_choice = get_origin(value_type(field)) is Literal
        if name in values and (is_choice or isinstance(values[name], int | float)):
            harmless[name] = values[name]
    return harmless


def bundle(manager: Manager, findings: list[Finding]) -> bytes:
    """A zip to send with a question. It is built from a list of what may go in, so no log, name, path or text does."""
    jobs = [
        {
            "job": job.id,
            "status": job.status,
            "phase": (state := job.state).phase,
            "verdict": state.verdict,
            "metrics": state.metrics,
            "options": _harmless_options(job),
            "problems": [{"key": each.key, "frames": _frames(each.detail)} for each in state.problems],
        }
        for job in manager.recent(limit=_BUNDLED_JOBS)
    ]
    machine = {
        "platform": platform.platform(),
        "python": sys.version,
        "devices": [vars(each) for each in list_devices()],
        "driver": driver_version(),
        "findings": {each.name: each.problem.key if each.problem else "pass" for each in findings},
        "variables_set": sorted(
            name for name in os.environ if name.startswith(("TUNEPROOF_", "HF_", "CUDA_", "NCCL_"))
        ),
        "packages": dict(sorted((each.name, each.version) for each in distributions() if each.name)),
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in (("machine.json", machine), ("jobs.json", jobs)):
            archive.writestr(name, json.dumps(value, indent=2))
    return file.getvalue()


def lines(findings: list[Finding], words: Words) -> list[str]:
    found = []
    for each in findings:
        found.append(f"{ {'pass': '✓', 'warn': '!', 'fail': '✗'}[each.tone] } {each.title(words)}: {each.fact}")
        found += [f"    {each.problem.message(words)} {each.problem.fix(words)}".rstrip()] if each.problem else []
    return found


if __name__ == "__main__":
    child_main(_ask_torch)
