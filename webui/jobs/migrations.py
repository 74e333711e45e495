"""Bring a job's folder that an earlier version wrote up to date, before its worker runs."""

from pathlib import Path

from webui.core.events import read_state
from webui.core.workspace import read_json, write_json
from webui.training.plan import PLAN_FILE

# What a training did before these were choices. The oldest event logs have no value for them.
_EARLY_TRAINING_CHOICES = {"quantize": "none", "sharding": "none", "processes": 1}


def upgrade_job_folder(folder: Path) -> None:
    if read_json(folder / "spec.json").get("kind") == "train":
        _write_plan_from_event_log(folder)


def _write_plan_from_event_log(folder: Path) -> None:
    """Writes the plan of a training that kept its choices only in its event log, so that it resumes with them."""
    if (folder / PLAN_FILE).exists():
        return
    choices = dict(read_state(folder).resolved)
    if not choices:
        return
    for name, value in _EARLY_TRAINING_CHOICES.items():
        if choices.get(name) is None:
            choices[name] = value
    write_json(folder / PLAN_FILE, choices)
