"""What the Runs tab shows: a searchable list, the picked runs on one plot, and what came of the chosen one."""

from pathlib import Path
from typing import Any

from webui.actions import library
from webui.jobs.manager import Manager
from webui.jobs.store import Job
from webui.kinds.train.spec import TrainSpec
from webui.models.folder import read_card
from webui.models.lineage import disk_bytes
from webui.models.locate import cards
from webui.ui.chart import loss_chart

_LISTED, _MOST_COMPARED = 50, 6
_SEARCHED_FIELDS = ("name", "model", "data", "objective", "method")


def _settings(job: Job) -> dict[str, Any]:
    found = job.state.resolved or job.spec.model_dump()
    # An upload's folder tells its versions apart, and the folders above that tell nothing.
    return found | {name: "/".join(Path(found[name]).parts[-2:]) for name in ("data", "model")}


def _comparison(picked: list[Job]) -> dict[str, Any]:
    curves = {f"{at} {name}": points for at, job in enumerate(picked) for name, points in job.state.curves.items()}
    settings = [_settings(job) for job in picked]
    values = {name: [own.get(name) for own in settings] for name in TrainSpec.options() if name != "name"}
    differing = {name: each for name, each in values.items() if len({*map(repr, each)}) > 1}
    return {"picked": picked, "chart": loss_chart(curves, 0), "differing": differing}


def view(manager: Manager, chosen: str, unfolded: set[str], query: str) -> dict[str, Any]:
    """`chosen` is a run's id, or "model:" and a name for a model that no listed run made."""
    known, workspace = cards(manager.workspace), manager.workspace
    runs = manager.store.search("train", _SEARCHED_FIELDS, query, _LISTED)
    words = query.casefold().split()
    models = {
        name: card for name, card in known.items() if all(word in f"{name} {card.base}".casefold() for word in words)
    }
    picked = manager.store.among(
        "train", [each.removeprefix("pick:") for each in unfolded if each.startswith("pick:")][:50]
    )
    name = chosen.removeprefix("model:") if chosen.startswith("model:") else None
    job = None if name else next(iter(manager.store.among("train", [chosen]) or runs), None)
    if job and job.name in known and read_card(workspace.models / job.name).job == job.id:
        name = job.name
    asked = [each.removeprefix("delete:") for each in unfolded if each.startswith("delete:")]
    return {
        "runs": runs,
        "models": dict(list(models.items())[:_LISTED]),
        "sizes": {each: disk_bytes(workspace.models / each) for each in list(models)[:_LISTED]},
        "job": job,
        "job_bytes": disk_bytes(job.folder) if job else 0,
        "family": library.family(name, manager) if name else None,
        "dependents": {
            each: library.dependents(each, manager) for each in asked if each in known or (job and each == job.id)
        },
        "query": query,
        "train_spec": TrainSpec,
    } | _comparison(picked[-_MOST_COMPARED:])
