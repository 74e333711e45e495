"""Get a server to chat with: a running deployment, or a job that loads the model for the purpose."""

from webui.core.problems import ProblemError, error
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.deploy.result import DeployResult, ServerResult
from webui.kinds.deploy.spec import DeploySpec
from webui.models.folder import read_card
from webui.models.locate import known_folder, local_folder
from webui.serve.client import Client


def deployments(manager: Manager) -> list[Job]:
    """Returns the deployments that are queued, starting or serving."""
    return [job for job in manager.store.active() if isinstance(job.spec, DeploySpec)]


def _find_deployment(manager: Manager, model: str) -> Job | None:
    """Returns the deployment that has this job id, or serves this model, or has this name if no model has."""
    is_model = local_folder(model, manager.workspace) is not None
    for job in reversed(manager.active()):
        if not (isinstance(job.spec, DeploySpec) and job.serving):
            continue
        if model in (job.id, job.spec.model) or (model == job.name and not is_model):
            return job
    return None


def trained_system_prompt(manager: Manager, model: str) -> str:
    if deployment := _find_deployment(manager, model):
        return DeployResult.of(deployment.state).system or ""
    folder = known_folder(model, manager.workspace)
    if folder is None:
        return ""
    return read_card(folder).system or ""


def server_for(manager: Manager, spec: ChatSpec) -> Job:
    """Returns the job that serves this model. It may still be queued or loading."""
    return _find_deployment(manager, spec.model) or manager.submit(spec)


def client_for(job: Job) -> Client:
    """Returns a client of the job's server, or raises the reason why the job is not serving."""
    if job.serving:
        server = ServerResult.of(job.state)
        return Client(socket=server.socket, model=server.model)
    if job.state.problems:
        raise ProblemError(job.state.problems[0])
    raise error("cancelled.stopped", job=job.id)
