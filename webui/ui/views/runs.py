"""What the Runs tab shows: a searchable list, the picked runs on one plot, and what came of the chosen one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from webui.actions import library
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.models.folder import Card, read_card
from webui.models.lineage import disk_bytes
from webui.models.locate import cards
from webui.training.config import TrainSpec
from webui.ui.views.chart import Chart, loss_chart

_MAX_LISTED = 50
_MAX_COMPARED = 6  # style.css has a colour for each
_SEARCHED_FIELDS = ("name", "model", "data", "objective", "method")


@dataclass(frozen=True)
class RunComparison:
    runs: list[Job]
    chart: Chart | None
    differing: dict[str, list[Any]]  # each setting in which the runs differ, with its value in each run


def _settings(run: Job) -> dict[str, Any]:
    settings = run.state.resolved or run.spec.model_dump()
    # An upload's folder tells its versions apart, and the folders above that tell nothing.
    short_paths = {name: "/".join(Path(settings[name]).parts[-2:]) for name in ("data", "model")}
    return settings | short_paths


def _compare(runs: list[Job]) -> RunComparison:
    curves = {}
    for position, run in enumerate(runs):
        for name, points in run.state.loss_curves.items():
            curves[f"{position} {name}"] = points
    all_settings = [_settings(run) for run in runs]
    differing = {}
    for name in TrainSpec.options():
        values = [settings.get(name) for settings in all_settings]
        distinct = {repr(value) for value in values}  # as text, because a list can't be in a set
        if name != "name" and len(distinct) > 1:
            differing[name] = values
    return RunComparison(runs, loss_chart(curves, total_steps=0), differing)


def _search_models(models: dict[str, Card], query: str) -> dict[str, Card]:
    terms = query.casefold().split()
    matching = []
    for name, card in models.items():
        text = f"{name} {card.base}".casefold()
        if all(term in text for term in terms):
            matching.append((name, card))
    return dict(matching[:_MAX_LISTED])


def _toggled(unfolded: set[str], prefix: str) -> list[str]:
    """Returns what the reader has switched on with the buttons whose `data-toggle` has this prefix."""
    return [toggle.removeprefix(prefix) for toggle in unfolded if toggle.startswith(prefix)]


def view(manager: Manager, chosen: str, unfolded: set[str], query: str) -> dict[str, Any]:
    """Returns the values for runs.html. `chosen` is a run's id, or "model:" and a model's name."""
    workspace = manager.workspace
    all_models = cards(workspace)
    listed_models = _search_models(all_models, query)
    listed_runs = manager.store.search("train", _SEARCHED_FIELDS, query, _MAX_LISTED)
    picked_runs = manager.store.among("train", _toggled(unfolded, "pick:")[:_MAX_LISTED])

    model = chosen.removeprefix("model:") if chosen.startswith("model:") else None
    run = None
    if not model:
        candidates = manager.store.among("train", [chosen]) or listed_runs
        run = candidates[0] if candidates else None
    # The run's name may have gone to another job's model since.
    if run and run.name in all_models and read_card(workspace.models / run.name).job == run.id:
        model = run.name

    dependents = {}  # of each thing that the reader has asked to delete and has yet to confirm
    for target in _toggled(unfolded, "delete:"):
        if target in all_models or (run and target == run.id):
            dependents[target] = library.dependents(target, manager)
    return {
        "query": query,
        "runs": listed_runs,
        "models": listed_models,
        "sizes": {name: disk_bytes(workspace.models / name) for name in listed_models},
        "comparison": _compare(picked_runs[-_MAX_COMPARED:]),
        "job": run,
        "job_bytes": disk_bytes(run.folder) if run else 0,
        "family": library.lineage(model, manager) if model else None,
        "dependents": dependents,
        "train_spec": TrainSpec,
    }
