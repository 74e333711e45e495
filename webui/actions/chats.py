"""Get a server to chat with: a running deployment, or a job that loads the model for the purpose."""

from webui.core.fields import is_hub_id
from webui.core.problems import ProblemError, error
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.deploy.result import DeployResult, ServerResult
from webui.kinds.deploy.spec import DeploySpec
from webui.models.folder import read_card
from webui.models.locate import identity_of, known_folder, local_folder
from webui.serve.client import Client
from webui.serve.gateway import routes


def deployments(manager: Manager) -> list[Job]:
    """Returns the deployments that are queued, starting or serving."""
    return [job for job in manager.store.active() if isinstance(job.spec, DeploySpec)]


def _has_present_files(server: Job, model: str, manager: Manager) -> bool:
    """Returns whether a job that has loaded this model has the files that the name means now."""
    return ServerResult.of(server.state).identity in (None, identity_of(model, manager.workspace))


def _find_deployment(manager: Manager, model: str) -> Job | None:
    """Returns the deployment that has this job id, or serves this model, or has this name if no model has."""
    is_model = local_folder(model, manager.workspace) is not None
    for job in reversed(manager.active()):
        if not isinstance(job.spec, DeploySpec):
            continue
        has_loaded_it = job.serving and model == job.spec.model and _has_present_files(job, model, manager)
        has_the_name = model == job.name and not is_model and owner_of_name(job, manager).id == job.id
        if model == job.id or has_loaded_it or has_the_name:
            return job
    return None


def owner_of_name(deployment: Job, manager: Manager) -> Job:
    """Returns the deployment that answers to this one's API name now, or else this one itself."""
    route = routes.find(manager.workspace, deployment.name)
    for job in deployments(manager):
        if route and route.job == job.id and job.name == deployment.name:
            return job
    return deployment


def following_redeploys(model: str, manager: Manager) -> str | None:
    """For the id of a deployment, returns that of the one that has its API name now, or None if none has."""
    if local_folder(model, manager.workspace):
        return model
    for deployment in manager.store.among("deploy", [model]):
        owner = owner_of_name(deployment, manager)
        return owner.id if owner.active else None
    return model


def trained_system_prompt(manager: Manager, model: str) -> str:
    if deployment := _find_deployment(manager, model):
        return DeployResult.of(deployment.state).system or ""
    folder = known_folder(model, manager.workspace)
    if folder is None:
        return ""
    return read_card(folder).system or ""


def _served_by(model: str, manager: Manager) -> str:
    """Returns the model behind a deployment. Any other model is itself."""
    deployment = _find_deployment(manager, model)
    return deployment.spec.model if deployment and isinstance(deployment.spec, DeploySpec) else model


def label_count(model: str, manager: Manager) -> int:
    """Returns how many labels a local model's replies are held to, or 0."""
    folder = local_folder(_served_by(model, manager), manager.workspace)
    form = read_card(folder).reply_form if folder else None
    return len(form.labels) if form else 0


def trainable(model: str, manager: Manager) -> str | None:
    """Returns the model to train further, for one that is chatted with. An export stands for what it was made from."""
    model = _served_by(following_redeploys(model, manager) or model, manager)
    folder = local_folder(model, manager.workspace)
    if folder is None:
        return model if is_hub_id(model) else None
    return read_card(folder).exported_from or model


def server_for(manager: Manager, spec: ChatSpec) -> Job:
    """Returns the job that serves this model. It may still be queued or loading."""
    if deployment := _find_deployment(manager, spec.model):
        return deployment
    server = manager.submit(spec)
    if _has_present_files(server, spec.model, manager):
        return server
    manager.stop(server.id)
    return manager.submit(spec)


def client_for(job: Job) -> Client:
    """Returns a client of the job's server, or raises the reason why the job is not serving."""
    if job.serving:
        server = ServerResult.of(job.state)
        return Client(socket=server.socket, model=server.model)
    if job.state.problems:
        raise ProblemError(job.state.problems[0])
    raise error("cancelled.stopped", job=job.id)
