"""The teacher's job, as the queue sees it."""

from pathlib import Path

from webui.admission.need import Need
from webui.admission.subject import checked_subject, subject_need
from webui.core.fields import flag
from webui.core.problems import ProblemError, error
from webui.core.workspace import Workspace
from webui.data import dataset
from webui.data.sources import documents
from webui.data.sources.opening import with_absolute_paths
from webui.kinds.generate.prompts import documents_of
from webui.kinds.generate.result import GenerateResult
from webui.kinds.generate.spec import GenerateSpec
from webui.kinds.kind import Admission, Kind
from webui.system import programs

_MIN_LABELS = 2
_MAX_LABELS = 1000
_TASK_OF_OPTION = {"labels": "label", "json_schema": "answer"}


def _with_task(spec: GenerateSpec) -> GenerateSpec:
    implied = [task for option, task in _TASK_OF_OPTION.items() if getattr(spec, option)]
    implied.append("questions" if documents_of(spec) else "answer")
    task = spec.task or implied[0]
    for option, its_task in _TASK_OF_OPTION.items():
        if getattr(spec, option) and task != its_task:
            raise error("invalid_option.together", one=flag(option), other=f"--task {task}")
    if task == "label" and not _MIN_LABELS <= len(spec.label_names) <= _MAX_LABELS:
        raise error("invalid_option.labels", count=len(spec.label_names), most=_MAX_LABELS)
    return spec.changed(task=task)


def _admit(spec: GenerateSpec, admission: Admission) -> list[GenerateSpec]:
    spec = _with_task(spec).changed(teacher=checked_subject(spec.teacher, admission.workspace))
    if spec.json_schema:
        from webui.evaluation.json_schema import parse_schema  # slow to import

        parse_schema(spec.json_schema)
    if names := documents_of(spec):
        if documents.need_converting(names):
            programs.require_module("markitdown")
        return [spec.changed(data=str(Path(spec.data).expanduser().absolute()))]
    try:
        dataset.read_beginning(spec.reading())
    except ProblemError as refusal:
        raise dataset.with_fix(refusal, spec) from None
    return [spec.changed(data=with_absolute_paths(spec.reading())["data"])]


def _need(spec: GenerateSpec, workspace: Workspace) -> Need | None:
    return subject_need(spec, [spec.teacher], workspace)


KIND = Kind(
    spec=GenerateSpec, worker="webui.kinds.generate.worker:generate", result=GenerateResult, admit=_admit, need=_need
)
