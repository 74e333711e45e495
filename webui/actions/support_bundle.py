"""A zip to send with a bug report. It is built from a list of what may go in, so no log, name, path or text does."""

import io
import json
import os
import platform
import re
import sys
import zipfile
from importlib.metadata import distributions
from typing import Any, Literal, get_origin

from webui.actions.doctor import Finding
from webui.core.fields import value_type
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.system.devices import driver_version, list_devices

_BUNDLED_JOBS = 20
_VARIABLE_PREFIXES = ("TUNEPROOF_", "HF_", "CUDA_", "NCCL_")
_TRACEBACK_FRAME = re.compile(r'^  File ".*?([\w.-]+/[\w.-]+\.py)", line (\d+), in ([\w<>]+)$', re.MULTILINE)


def _frames(traceback: str) -> list[str]:
    """Returns where it failed, without the message or the folders, which may quote data and name the user."""
    return [f"{file}:{line}:{function}" for file, line, function in _TRACEBACK_FRAME.findall(traceback)]


def _harmless_options(job: Job) -> dict[str, Any]:
    """Returns the numbers, the switches and the fixed choices. Free text quotes data, prompts and paths."""
    values = job.state.resolved or job.spec.model_dump()
    harmless = {}
    for name, field in type(job.spec).model_fields.items():
        is_choice = get_origin(value_type(field)) is Literal
        if name in values and (is_choice or isinstance(values[name], int | float)):
            harmless[name] = values[name]
    return harmless


def _describe_job(job: Job) -> dict[str, Any]:
    state = job.state
    return {
        "job": job.id,
        "status": job.status,
        "phase": state.phase,
        "verdict": state.verdict,
        "metrics": state.metrics,
        "options": _harmless_options(job),
        "problems": [{"key": problem.key, "frames": _frames(problem.detail)} for problem in state.problems],
    }


def _describe_machine(findings: list[Finding]) -> dict[str, Any]:
    packages = sorted((package.name, package.version) for package in distributions() if package.name)
    return {
        "platform": platform.platform(),
        "python": sys.version,
        "devices": [vars(device) for device in list_devices()],
        "driver": driver_version(),
        "findings": {finding.name: finding.problem.key if finding.problem else "pass" for finding in findings},
        "variables_set": sorted(name for name in os.environ if name.startswith(_VARIABLE_PREFIXES)),
        "packages": dict(packages),
    }


def support_bundle(manager: Manager, findings: list[Finding]) -> bytes:
    jobs = [_describe_job(job) for job in manager.recent(limit=_BUNDLED_JOBS)]
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("machine.json", json.dumps(_describe_machine(findings), indent=2))
        archive.writestr("jobs.json", json.dumps(jobs, indent=2))
    return file.getvalue()
