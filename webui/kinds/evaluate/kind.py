"""The evaluation, as the queue sees it."""

from pathlib import Path

from webui.admission.need import Need
from webui.admission.subject import checked_subject, subject_need, subject_of
from webui.core.fields import is_hub_id, is_url
from webui.core.problems import ProblemError, error
from webui.core.workspace import Workspace
from webui.data import dataset
from webui.data.scorers.registry import require_installed
from webui.data.sources.opening import with_absolute_paths
from webui.evaluation.summary import JUDGE
from webui.kinds.evaluate.result import EvalResult
from webui.kinds.evaluate.spec import NO_TEACHER, EvalSpec
from webui.kinds.evaluate.teaching import teaching_of
from webui.kinds.kind import Admission, Kind
from webui.models.locate import settings_folder
from webui.system import programs


def _admit(spec: EvalSpec, admission: Admission) -> list[EvalSpec]:
    workspace = admission.workspace
    model = checked_subject(spec.model, workspace)
    base = checked_subject(spec.base, workspace) if spec.base else None
    spec = spec.changed(model=model, base=base)
    if spec.teacher and spec.teacher != NO_TEACHER:
        spec = spec.changed(teacher=checked_subject(spec.teacher, workspace))
    if spec.metric == JUDGE and not spec.judge_url:
        raise error("invalid_option.missing", option="--judge-url")
    require_installed(spec.metric)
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
        dataset.read_beginning(spec.reading())
    except ProblemError as refusal:
        raise dataset.with_fix(refusal, spec) from None
    return [spec.changed(data=with_absolute_paths(spec.reading())["data"])]


def _need(spec: EvalSpec, workspace: Workspace) -> Need | None:
    subject = subject_of(spec.model, workspace)
    teaching = teaching_of(spec, subject, workspace)
    teacher = teaching.teacher if teaching else None
    return subject_need(spec, [spec.model, spec.base or subject.base, teacher], workspace)


def _early_engines(spec: EvalSpec) -> int:
    """The model's and its base's. One at a URL has no base unless that is named."""
    return sum(not is_url(model) for model in (spec.model, spec.base or spec.model))


KIND = Kind(
    spec=EvalSpec,
    worker="webui.kinds.evaluate.worker:evaluate",
    early_engines=_early_engines,
    result=EvalResult,
    admit=_admit,
    need=_need,
)
