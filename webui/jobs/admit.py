"""Refuse bad input before anything runs, and turn a request into the jobs that it stands for."""

from collections.abc import Sequence

from webui.admission.inputs import check_devices
from webui.core.problems import error
from webui.core.spec import JobSpec, ModelJob
from webui.core.workspace import Workspace
from webui.jobs.job import Job
from webui.kinds.kind import Admission
from webui.kinds.registry import KINDS


def admit(spec: JobSpec, workspace: Workspace, active: list[Job]) -> Sequence[JobSpec]:
    """Returns the specs to run, in order."""
    if isinstance(spec, ModelJob) and spec.devices:
        check_devices(spec.devices)
    admission = Admission(workspace, [job.spec for job in active])
    return KINDS[spec.kind].admit(spec, admission)


def claimed_names(active: list[Job]) -> set[str]:
    """Returns the names of the models that unfinished jobs are going to make."""
    return {job.name for job in active if job.traits.makes_model}


def check_names(specs: Sequence[JobSpec], workspace: Workspace, active: list[Job]) -> None:
    """Refuses a job whose model would take a name that is in use."""
    claimed = claimed_names(active)
    for spec in specs:
        if not KINDS[spec.kind].makes_model:
            continue
        free_name = workspace.free_name(spec.job_name, claimed)
        if free_name != spec.job_name:
            raise error("name_taken.any", name=spec.job_name, free=free_name)
