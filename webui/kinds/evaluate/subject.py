"""What an evaluation is of, and what it is compared with. Nothing here loads a model."""

from dataclasses import dataclass
from pathlib import Path

from webui.core.fields import as_name, is_url
from webui.core.workspace import Workspace, read_json
from webui.data.snapshot import SET_ASIDE
from webui.models.folder import Card, read_card
from webui.models.lineage import training_folder
from webui.models.locate import known_folder, trained_on
from webui.serve import routes


@dataclass
class Subject:
    route: routes.Route | None  # if it is a deployment
    card: Card
    base: str | None
    held_out: Path | None  # the job folder that has its rows


def subject_of(model: str, workspace: Workspace) -> Subject:
    """A model's name wins over a deployment's, which can also be named by its job."""
    folder, route = None if is_url(model) else known_folder(model, workspace), None
    if folder is None:
        live = routes.live(workspace)
        route = next((each for each in live if each.name == model), None) or next(
            (
                each
                for each in live
                if each.job == model and each.name == read_json(workspace.jobs / model / "spec.json").get("name")
            ),
            None,
        )
    if route:
        deployed = read_json(workspace.jobs / route.job / "spec.json")
        adapters = {as_name(Path(each).name): each for each in deployed.get("adapters", ())}
        folder = known_folder(adapters.get(route.name, deployed.get("model", "")), workspace)
    if folder is None:
        return Subject(route, Card(), None, None)
    job = training_folder(folder, workspace)
    return Subject(
        route,
        read_card(folder),
        trained_on(folder),
        job if job and (job / SET_ASIDE).is_file() and (job / SET_ASIDE).stat().st_size else None,
    )
