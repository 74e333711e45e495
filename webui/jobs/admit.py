"""Refuse bad input before anything runs, and turn a request into the jobs that it stands for."""

from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from webui.data import dataset
from webui.data.sources import anchored
from webui.jobs.devices import list_devices
from webui.jobs.schedule import Need
from webui.jobs.store import Job
from webui.models.folder import is_adapter
from webui.models.locate import local_folder, settled, size
from webui.problems import ProblemError, error, parse
from webui.processes import port_is_free
from webui.specs import (
    ChatSpec,
    DataOptions,
    DeploySpec,
    GatewaySpec,
    MergeSpec,
    ModelJob,
    Spec,
    TrainSpec,
    VerifySpec,
    as_name,
)
from webui.workspace import Workspace

FIRST_PORT = 8600
MERGED = "-merged"


def title(spec: Spec) -> str:
    match spec:
        case GatewaySpec():
            return str(spec.port)
        case VerifySpec():
            return spec.target if spec.is_url else Path(spec.target).name
        case ChatSpec():
            return Path(spec.model).name
    return spec.name or ""


def claimed_names(active: list[Job]) -> set[str]:
    """The models that unfinished jobs are going to make."""
    return {job.name for job in active if job.kind in ("train", "merge")}


def check_names(specs: list[Spec], workspace: Workspace, active: list[Job]) -> None:
    claimed = claimed_names(active)
    for spec in specs:
        if isinstance(spec, TrainSpec | MergeSpec) and (free := workspace.free_name(spec.name, claimed)) != spec.name:
            raise error("name_taken.any", name=spec.name, free=free)


def admit(spec: Spec, workspace: Workspace, active: list[Job]) -> list[Spec]:
    """The specs to run, in order, with paths that hold in any folder."""
    if isinstance(spec, ModelJob) and spec.devices not in (None, *(known := [each.id for each in list_devices()])):
        raise error("invalid_option.device", value=spec.devices, known=", ".join(known))
    match spec:
        case TrainSpec():
            return _training(spec, workspace, active)
        case MergeSpec():
            return [spec.changed(adapter=_adapter(spec.adapter, workspace), base=_base(spec.base, workspace))]
        case DeploySpec():
            model = settled(spec.model, workspace)
            named = spec.changed(model=model, name=spec.name or as_name(Path(model).name))
            return [named.changed(port=_gateway_port(named, workspace, active, suggest=True))]
        case VerifySpec():
            target = _url(spec.target) if spec.is_url else settled(spec.target, workspace)
            adapter = spec.adapter and _adapter(spec.adapter, workspace)
            if spec.data:
                dataset.glance(options := DataOptions(data=spec.data), takes_images=False)
                spec = spec.changed(data=anchored(options)["data"])
            return [spec.changed(target=target, adapter=adapter, base=_base(spec.base, workspace))]
        case ChatSpec():
            return [spec.changed(model=settled(spec.model, workspace))]
    return [spec]


def _training(spec: TrainSpec, workspace: Workspace, active: list[Job]) -> list[Spec]:
    if spec.batch_size % (spec.gradient_accumulation or 1):
        raise error("invalid_option.accumulation", parts=spec.gradient_accumulation, batch=spec.batch_size)
    spec = spec.changed(model=_base(spec.model, workspace), **anchored(spec))
    try:
        for options in filter(None, (spec, dataset.held_out_source(spec))):
            dataset.glance(options, takes_images=False)
    except ProblemError as refusal:
        raise dataset.with_fix(refusal, spec) from None
    if not spec.deploy:
        return [spec]
    shared = {"devices": spec.devices, "trust_remote_code": spec.trust_remote_code}
    merge = parse(MergeSpec, shared | {"adapter": spec.name, "name": spec.name + MERGED})
    deploy = parse(DeploySpec, shared | {"model": merge.name, "name": spec.name})
    return [spec, merge, deploy.changed(port=_gateway_port(deploy, workspace, active, suggest=False))]


def _adapter(adapter: str, workspace: Workspace) -> str:
    adapter = settled(adapter, workspace)
    folder = local_folder(adapter, workspace)
    if folder is None or not is_adapter(folder):
        raise error("missing_file.not_adapter", model=adapter)
    return adapter


def _base(base: str | None, workspace: Workspace) -> str | None:
    if base is None:
        return None
    folder = local_folder(base := settled(base, workspace), workspace)
    if folder and is_adapter(folder):
        raise error("missing_file.is_adapter", model=base)
    return base


def _url(url: str) -> str:
    try:
        parts = urlsplit(url)
        plain = parts.hostname and parts.port != 0 and "@" not in parts.netloc and not parts.query
    except ValueError:
        plain = False
    if not plain:  # the message leaves the URL out: it may hold a secret
        raise error("invalid_option.url")
    return url.rstrip("/") if parts.path.strip("/") else url.rstrip("/") + "/v1"


def _gateway_port(spec: DeploySpec, workspace: Workspace, active: list[Job], suggest: bool) -> int:
    """Once chosen, the port never moves by itself: users' programs hold the URL."""
    ours = {job.spec.port for job in active if isinstance(job.spec, GatewaySpec)}
    free = (port for port in count(FIRST_PORT) if port in ours or port_is_free(port))
    port = spec.port or workspace.setting("port") or next(free)
    # A pipeline's deployment is hours away, so it finds out for itself.
    if suggest and port not in ours and not port_is_free(port):
        other = next(free)
        raise error("port_in_use.gateway", port=port, free=other, action=spec.changed(port=other))
    workspace.remember("port", port)
    return port


def need_of(spec: Spec, workspace: Workspace) -> Need | None:
    """A rough size for the queue: the weights, a fifth more, and a gigabyte to work in. None needs no device."""
    if isinstance(spec, GatewaySpec) or (isinstance(spec, VerifySpec) and spec.is_url):
        return None
    match spec:
        case MergeSpec():
            model = spec.base or spec.adapter
        case VerifySpec():
            model = spec.target
        case _:
            model = spec.model
    known = size(model, workspace)
    parameters, width = known or (0, 0)
    role = {"train": "training", "deploy": "deployment", "chat": "chat"}.get(spec.kind, "check")
    return Need.model_validate(
        {
            "role": role,
            "gpu_bytes": int(1.2 * parameters * width) + 2**30 if known else None,
            "cpu_bytes": int(1.2 * parameters * 4) + 2**30,
            "device": spec.devices,
        }
    )
