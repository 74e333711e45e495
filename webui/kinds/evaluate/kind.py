"""The evaluation, as the queue sees it."""

from pathlib import Path

from webui.core.fields import is_hub_id, is_url
from webui.core.problems import ProblemError, error
from webui.core.workspace import Workspace
from webui.data import dataset
from webui.data.sources import with_absolute_paths
from webui.kinds.evaluate.result import EvalResult
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.evaluate.subject import subject_of
from webui.kinds.evaluate.summary import JUDGE
from webui.kinds.inputs import checked_model, checked_url
from webui.kinds.kind import Admission, Kind
from webui.kinds.need import Need
from webui.kinds.sizing import engine_need
from webui.models.locate import settings_folder
from webui.system import programs


def _checked_model(model: str, workspace: Workspace) -> str:
    """Returns a URL, a deployment or a model in a form that holds in any folder."""
    model = model.strip()
    if is_url(model):
        return checked_url(model)
    if subject_of(model, workspace).route:
        return model
    return checked_model(model, workspace)


def _admit(spec: EvalSpec, admission: Admission) -> list[EvalSpec]:
    workspace = admission.workspace
    model = _checked_model(spec.model, workspace)
    base = _checked_model(spec.base, workspace) if spec.base else None
    spec = spec.changed(model=model, base=base)
    if spec.metric == JUDGE and not spec.judge_url:
        raise error("invalid_option.missing", option="--judge-url")
    if spec.task_folder:
        spec = spec.changed(task_folder=str(Path(spec.task_folder).expanduser().resolve()))
    if spec.task_names:
        programs.require_module("lm_eval")
    if not spec.data:
        if not spec.task_names and subject_of(model, workspace).held_out is None:
            raise error("invalid_option.held_out", model=model)
        return [spec]
    if is_hub_id(model):
        settings_folder(model, workspace)  # downloads the files that name its base and its system prompt
    try:
        dataset.glance(spec.reading())
    except ProblemError as refusal:
        raise dataset.with_fix(refusal, spec) from None
    return [spec.changed(data=with_absolute_paths(spec.reading())["data"])]


def _need(spec: EvalSpec, workspace: Workspace) -> Need | None:
    """The two models are loaded one after the other. A URL or a deployment is not loaded at all."""
    base = spec.base or subject_of(spec.model, workspace).base
    for model in (spec.model, base):
        if model and not is_url(model) and not subject_of(model, workspace).route:
            return engine_need(spec, model, workspace)
    return None


KIND = Kind(spec=EvalSpec, worker="webui.kinds.evaluate.worker:evaluate", result=EvalResult, admit=_admit, need=_need)
