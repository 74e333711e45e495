"""Bring what an earlier release stored up to date: a workspace as it is opened, and a job before its worker runs."""

import shutil
from pathlib import Path

from webui.core.events import read_state
from webui.core.workspace import Workspace, read_json, write_json
from webui.data.snapshot import HELD_OUT_FILE, ROWS_FILE, job_rows
from webui.data.split import SPLIT_FILE, keep_split, question_key
from webui.training.plan import PLAN_FILE, has_plan

# What a training did before these were choices. The oldest event logs have no value for them.
_EARLY_TRAINING_CHOICES = {"quantize": "none", "sharding": "none", "processes": 1}


def upgrade_workspace(workspace: Workspace) -> None:
    """Deletes a cache of tokenized rows. Nothing reads it, and it would outlive the rows that a user deletes."""
    shutil.rmtree(workspace.root / "tokens", ignore_errors=True)


def upgrade_job_folder(folder: Path) -> None:
    spec = read_json(folder / "spec.json")
    if spec.get("kind") != "train":
        return
    _write_plan_from_event_log(folder)
    _write_split_from_held_out_rows(folder)
    if spec.get("objective") == "grpo":
        _drop_scores_stored_as_losses(folder)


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


def _write_split_from_held_out_rows(folder: Path) -> None:
    """Such a training drew its split in another way. With a new one, it would be scored on rows that it trained on."""
    has_begun = has_plan(folder) and (folder / ROWS_FILE).exists()
    if has_begun and not (folder / SPLIT_FILE).exists():
        keep_split(map(question_key, job_rows(folder, HELD_OUT_FILE)), folder / SPLIT_FILE)


def _drop_scores_stored_as_losses(folder: Path) -> None:
    for file in folder.glob("checkpoints/*/trainer_state.json"):
        state = read_json(file)
        losses = [entry.pop("eval_loss") for entry in state["log_history"] if "eval_loss" in entry]
        if losses:
            write_json(file, state)
