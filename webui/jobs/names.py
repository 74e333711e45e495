"""Find the job that a user means by an id or a name. Jobs may share a name, as a training and its deployment do."""

from collections.abc import Callable

from webui.core.problems import error
from webui.jobs.job import Job
from webui.jobs.manager import Manager

_QUOTED_CHARACTERS = 200


def _candidates(target: str, manager: Manager) -> list[Job]:
    """Returns the job with this id, or else all with this name, newest first."""
    manager.active()  # records the end of any job whose supervisor is gone
    with manager.store.reading() as rows:
        jobs = rows.named(target)
    if not jobs:
        raise error("unknown_job.any", job=target[:_QUOTED_CHARACTERS])
    return [job for job in jobs if job.id == target] or jobs


def find_job(target: str, manager: Manager, suits: Callable[[Job], object] = lambda job: True) -> Job:
    """Returns the newest job that suits the purpose. One that the user did not start comes last."""
    jobs = sorted(_candidates(target, manager), key=lambda job: job.traits.is_on_demand)
    return next(filter(suits, jobs), jobs[0])


def job_to_resume(target: str, manager: Manager) -> Job:
    """By name, a pipeline resumes at its first unfinished step."""
    newest = find_job(target, manager)
    if newest.id == target or not newest.resumable:
        return newest
    return next(step for step in manager.store.pipeline(newest) if step.resumable)


def jobs_to_stop(target: str, manager: Manager) -> list[Job]:
    """Returns the active jobs of this name, oldest first. It refuses to choose between unrelated sorts of work."""
    active = [job for job in reversed(_candidates(target, manager)) if job.active]
    jobs = [job for job in active if not job.traits.is_on_demand] or active
    if not jobs:
        return [find_job(target, manager)]
    ids = {job.id for job in jobs}
    independent = [job for job in jobs if manager.store.pipeline(job)[0].id not in ids - {job.id}]
    if len({job.kind for job in independent}) > 1:
        raise error("unknown_job.several", name=target, jobs=[job.id for job in independent])
    return jobs
