"""An update is no job of its own. It stands for those that made the live version, on more rows, and then a gate."""

from pathlib import Path

from webui.admission.subject import deployed_folder
from webui.core.fields import as_name
from webui.core.problems import ProblemError, error
from webui.core.spec import JobSpec
from webui.core.workspace import Workspace, read_json
from webui.data import dataset
from webui.export.config import ExportSpec
from webui.kinds.deploy.admission import admit_as_later_step
from webui.kinds.deploy.spec import MIN_GATE_ROWS, DeploySpec
from webui.kinds.deploy.versions import Versions
from webui.kinds.kind import Admission, Kind
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.train import admission as training
from webui.kinds.train.recipe import retraining
from webui.kinds.update.spec import UpdateSpec
from webui.models.folder import read_card
from webui.models.provenance.lineage import ancestry
from webui.serve.gateway import routes

_STEP_SPECS: dict[str, type[MergeSpec | ExportSpec]] = {"merge": MergeSpec, "export": ExportSpec}


def _admit(spec: UpdateSpec, admission: Admission) -> list[JobSpec]:
    workspace = admission.workspace
    route = next((route for route in routes.live(workspace) if route.name == spec.name and route.confirmed), None)
    if route is None or route.version is None:
        raise error("cannot_update.not_serving", name=spec.name)
    if any(
        isinstance(other, DeploySpec) and _is_update_to_come(other, spec.name, workspace) for other in admission.active
    ):
        raise error("cannot_update.under_way", name=spec.name)
    live = deployed_folder(route, workspace)
    if live is None:
        raise error("cannot_update.no_training", model=route.served_model)

    history = Versions(workspace, spec.name).history()
    steps = _steps_after_training(live, workspace)
    suffixes = ["", *map(_suffix, steps)]
    claimed = [other.job_name for other in admission.active]
    name = workspace.free_name(f"{as_name(spec.name)}-v{len(history.versions) + 1}", claimed, suffixes)
    try:
        again = retraining(live, spec.reading(), name, workspace, MIN_GATE_ROWS)
    except ProblemError as refusal:
        raise dataset.with_fix(refusal, spec) from None
    if (gate_rows := sum(bool(row.messages) and not row.is_bad for row in again.held_out)) < MIN_GATE_ROWS:
        raise error(
            "cannot_update.few_rows", rows=gate_rows, least=MIN_GATE_ROWS, needed=2 * (MIN_GATE_ROWS - gate_rows)
        )

    jobs = training.admit(again.spec, admission)
    for step in steps:
        source = {"adapter" if isinstance(step, MergeSpec) else "model": jobs[-1].job_name}
        jobs.append(step.changed(name=name + _suffix(step), **source))
    deployment = history.version(route.version).spec
    deployment = deployment.changed(model=jobs[-1].job_name, gate=again.spec.eval_data, force=False)
    return [*jobs, admit_as_later_step(deployment, admission)]


def _is_update_to_come(deployment: DeploySpec, name: str, workspace: Workspace) -> bool:
    """A second update would start from the live version's rows, and so lose those of the first."""
    if deployment.name != name or not deployment.gate:
        return False
    history = Versions(workspace, name).history()
    return all(history.version(number).spec.model != deployment.model for number in history.served)


def _steps_after_training(live: Path, workspace: Workspace) -> list[MergeSpec | ExportSpec]:
    """Returns the merge and the export that led from the trained model to the live one."""
    steps: list[MergeSpec | ExportSpec] = []
    for folder in ancestry(live, workspace):
        job = read_card(folder).job or ""
        kind, _, _ = job.partition("-")
        if kind == "train":
            return steps[::-1]
        stored = read_json(workspace.jobs / job / "spec.json")
        if kind not in _STEP_SPECS or not stored or stored.get("combine"):
            break
        steps.append(_STEP_SPECS[kind].model_validate(stored))
    raise error("cannot_update.no_training", model=live.name)


def _suffix(step: MergeSpec | ExportSpec) -> str:
    return training.MERGED if isinstance(step, MergeSpec) else f"-{step.format}"


KIND = Kind(spec=UpdateSpec, worker=None, admit=_admit)
