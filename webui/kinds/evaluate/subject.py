"""What an evaluation is of, and what it is compared with. Nothing here loads a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from webui.core.fields import as_name, is_url
from webui.core.workspace import Workspace, read_json
from webui.data.snapshot import HELD_OUT_FILE
from webui.models.folder import Card, read_card
from webui.models.lineage import training_folder
from webui.models.locate import known_folder, trained_on
from webui.serve import routes


@dataclass(kw_only=True)
class Subject:
    route: routes.Route | None  # set if it is a deployment
    folder: Path | None
    card: Card
    base: str | None
    held_out: Path | None  # the folder of the training job that has its held-out rows


def subject_of(model: str, workspace: Workspace) -> Subject:
    """Looks up a URL, a model or a deployment. A model's name wins over a deployment's."""
    folder = None if is_url(model) else known_folder(model, workspace)
    route = _find_route(model, workspace) if folder is None else None
    if route:
        folder = _deployed_folder(route, workspace)
    if folder is None:
        return Subject(route=route, folder=None, card=Card(), base=None, held_out=None)
    return Subject(
        route=route,
        folder=folder,
        card=read_card(folder),
        base=trained_on(folder),
        held_out=_job_with_held_out(folder, workspace),
    )


def _find_route(name: str, workspace: Workspace) -> routes.Route | None:
    """Returns the live route with this API name, or else the main route of the deployment job with this id."""
    live = routes.live(workspace)
    for route in live:
        if route.name == name:
            return route
    for route in live:
        if route.job == name and route.name == _deployment_spec(route, workspace).get("name"):
            return route
    return None


def _deployment_spec(route: routes.Route, workspace: Workspace) -> dict[str, Any]:
    return read_json(workspace.jobs / route.job / "spec.json")


def _deployed_folder(route: routes.Route, workspace: Workspace) -> Path | None:
    """Returns the folder of what answers on the route: one of the deployment's further adapters, or its model."""
    deployment = _deployment_spec(route, workspace)
    adapters = {as_name(Path(adapter).name): adapter for adapter in deployment.get("adapters", ())}
    model = adapters.get(route.name, deployment.get("model", ""))
    return known_folder(model, workspace)


def _job_with_held_out(model_folder: Path, workspace: Workspace) -> Path | None:
    job = training_folder(model_folder, workspace)
    if job is None:
        return None
    rows_file = job / HELD_OUT_FILE
    has_rows = rows_file.is_file() and rows_file.stat().st_size > 0
    return job if has_rows else None
