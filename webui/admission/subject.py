"""A model that a job asks questions of: a URL, a deployment, or files. Nothing here loads one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from webui.admission.inputs import checked_model, checked_url
from webui.admission.need import Need
from webui.admission.sizing import engine_need
from webui.core.fields import as_name, is_url
from webui.core.spec import ModelJob
from webui.core.workspace import Workspace, read_json
from webui.data.snapshot import HELD_OUT_FILE
from webui.models.folder import Card, read_card
from webui.models.locate import identity_of, known_folder, trained_on
from webui.models.provenance.lineage import training_folder
from webui.models.size.memory import WANTED_CACHE_TOKENS
from webui.serve.gateway import routes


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
        folder = deployed_folder(route, workspace)
    if folder is None:
        return Subject(route=route, folder=None, card=Card(), base=None, held_out=None)
    return Subject(
        route=route,
        folder=folder,
        card=read_card(folder),
        base=trained_on(folder),
        held_out=_job_with_held_out(folder, workspace),
    )


def checked_subject(model: str, workspace: Workspace) -> str:
    """Returns a URL, a deployment or a model in a form that holds in any folder."""
    model = model.strip()
    if is_url(model):
        return checked_url(model)
    if subject_of(model, workspace).route:
        return model
    return checked_model(model, workspace)


def identity_of_subject(model: str, workspace: Workspace) -> str | None:
    """Returns the identity of the files that answer under this name. A URL and a model from the hub have none."""
    subject = subject_of(model, workspace)
    if subject.route and subject.folder:
        return identity_of(str(subject.folder), workspace)
    return None if is_url(model) else identity_of(model, workspace)


def subject_need(spec: ModelJob, models: list[str | None], workspace: Workspace) -> Need | None:
    """The models are loaded one after the other. A URL or a deployment is not loaded at all."""
    loaded = [model for model in models if model and not is_url(model) and not subject_of(model, workspace).route]
    needs = [engine_need(spec, model, workspace, wanted_tokens=WANTED_CACHE_TOKENS) for model in loaded]
    if not needs:
        return None
    sizes = ("gpu_bytes", "wanted_gpu_bytes", "cpu_bytes")
    return needs[0].model_copy(update={size: max(getattr(need, size) for need in needs) for size in sizes})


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


def deployed_folder(route: routes.Route, workspace: Workspace) -> Path | None:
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
