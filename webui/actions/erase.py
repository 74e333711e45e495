"""Erase a data file's rows from the workspace: from the jobs that read it, and from the checks of their models."""

import json
from pathlib import Path
from typing import Any

from webui.actions.library import remove
from webui.core.events import COMMON_FIELDS, EVENTS_FILE, PUBLIC_RESULT_FIELDS, read_events
from webui.core.problems import error
from webui.core.workspace import write_text
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.models import reference_files
from webui.models.locate import cards, local_folder

# What stays is listed, so that a new file or field is erased until it is known to quote nothing.
_KEPT_FILES = {
    *("spec.json", "api-request.json", "api-paused", "plan.json", "base.json", "split.json", "traffic.json"),
    *("unsure.json", "checkpoints", "lock", "cleanup.lock", "log.txt", EVENTS_FILE),
}
_KEPT_FIELDS = {
    *("type", "at", *COMMON_FIELDS, *PUBLIC_RESULT_FIELDS),
    *("socket", "identity", "context", "system", "logs_requests", "command", "also_checked", "metric", "score_curve"),
    *("baselines", "was_tuned_before", "race", "coverage"),
}
_ERASED = "…"


def erase_rows(file: Path, manager: Manager) -> None:
    """Raises, with nothing erased, while a job that would quote the rows is under way. Deployments go on serving."""
    workspace = manager.workspace
    all_jobs = manager.recent()
    readers = [job for job in all_jobs if any(text.startswith(str(file)) for text in _data_of(job))]
    jobs = {step.id: step for reader in readers for step in manager.store.pipeline(reader)}

    models = {workspace.models / name: card for name, card in cards(workspace).items()}
    references = {card.reference for card in models.values() if card.job in jobs} - {None}
    quoting = {folder for folder, card in models.items() if card.job in jobs or card.reference in references}
    for job in all_jobs:
        asks_a_model = any(local_folder(model, workspace) in quoting for model in job.spec.texts_holding("model"))
        if asks_a_model and not _data_of(job):
            jobs[job.id] = job

    for job in jobs.values():
        if job.active and not job.serving:
            raise error("in_use.job", name=file.name, job=job.id)
    for job in jobs.values():
        _erase_from(job)
    for reference in filter(None, [reference_files.find(folder, workspace) for folder in quoting]):
        reference.unlink(missing_ok=True)


def _data_of(job: Job) -> list[str]:
    return [*job.spec.texts_holding("path"), *job.spec.texts_holding("source")]


def _erase_from(job: Job) -> None:
    for path in job.folder.iterdir():
        if path.name not in _KEPT_FILES:
            remove(path)
    job.log.write_text("The log was deleted with the job's data.\n", "utf-8")
    events = (json.dumps(_without_quotes(event)) + "\n" for event in read_events(job.folder))
    write_text(job.folder / EVENTS_FILE, "".join(events))


def _without_quotes(event: dict[str, Any]) -> dict[str, Any]:
    if event["type"] == "set":
        return {name: value for name, value in event.items() if name in _KEPT_FIELDS}
    if event["type"] == "report":
        event["report"]["replies"] = []
    return _with_blank_problems(event)


def _with_blank_problems(stored: dict[str, Any]) -> dict[str, Any]:
    """Keeps each problem's kind and its numbers. Any of its texts may be a quote."""
    cleaned = {name: _with_blank_problems(part) if isinstance(part, dict) else part for name, part in stored.items()}
    if "params" in cleaned:
        params = cleaned["params"].items()
        cleaned["params"] = {name: _ERASED if isinstance(value, str | list) else value for name, value in params}
        cleaned["detail"] = ""
    return cleaned
