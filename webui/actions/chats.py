"""Get a server to chat with: a running deployment, or a job that loads the model for the purpose."""

from webui.core.problems import ProblemError, error
from webui.jobs.manager import Manager
from webui.jobs.store import Job
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.deploy.result import DeployResult, ServerResult
from webui.kinds.deploy.spec import DeploySpec
from webui.models.folder import read_card
from webui.models.locate import known_folder, local_folder
from webui.serve.client import Client


def deployments(manager: Manager) -> list[Job]:
    """Returns those that are queued, starting or serving."""
    return [job for job in manager.store.active() if isinstance(job.spec, DeploySpec)]


def _deployment(manager: Manager, model: str) -> Job | None:
    """The deployment with this job id, or that serves this model, or has this name if no model has."""
    is_model = local_folder(model, manager.workspace) is not None
    for job in reversed(manager.active()):
        names = (job.id, job.spec.model, None if is_model else job.name) if isinstance(job.spec, DeploySpec) else ()
        if job.serving and model in names:
            return job
    return None


def trained_system_prompt(manager: Manager, model: str) -> str:
    if deployment := _deployment(manager, model):
        return DeployResult.of(deployment.state).system or ""
    folder = known_folder(model, manager.workspace)
    return (folder and read_card(folder).system) or ""


def server_for(manager: Manager, spec: ChatSpec) -> Job:
    """It may still be queued or loading."""
    return _deployment(manager, spec.model) or manager.submit(spec)


def client_for(job: Job) -> Client:
    """Raises the reason if the job is not serving."""
    if not job.serving:
        raise ProblemError(job.state.problems[0]) if job.state.problems else error("cancelled.stopped", job=job.id)
    server = ServerResult.of(job.state)
    return Client(socket=server.socket, model=server.model)
