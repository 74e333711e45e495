"""Refuse bad input before anything runs, and turn a request into the jobs that it stands for."""

import shlex
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from webui import programs
from webui.data import dataset
from webui.data.sources import anchored
from webui.devices import list_devices
from webui.evaluate.subject import subject_of
from webui.export.admission import refuse_impossible
from webui.fields import as_name, is_hub_id, is_plain_url, is_url
from webui.jobs import trainings
from webui.jobs.store import Job
from webui.keys import Keys
from webui.models.folder import ONNX, gguf_in, is_adapter
from webui.models.locate import local_folder, settings_folder, settled
from webui.problems import ProblemError, error, parse
from webui.processes import port_is_free
from webui.specs import (
    ChatSpec,
    DataOptions,
    DeploySpec,
    EvalSpec,
    ExportSpec,
    GatewaySpec,
    MergeSpec,
    ModelJob,
    PublishSpec,
    Spec,
    TrainSpec,
    VerifySpec,
)
from webui.workspace import Workspace

FIRST_PORT = 8600
MERGED = "-merged"
MAKERS = ("train", "merge", "export")  # the kinds of job that make a model
QUANTS = ("f16", "q8_0", "q4_k_m")
# Engines listen on a private socket, behind the gateway's names and keys. A secret would end up in the spec.
_RESERVED_FLAGS = {"--host", "--port", "--uds", "--served-model-name", "--alias", "-a"}
_RESERVED_FLAGS |= {"--api-key", "--api-key-file", "--hf-token", "-hft"}


def title(spec: Spec) -> str:
    match spec:
        case GatewaySpec():
            return str(spec.port)
        case VerifySpec():
            return spec.target if spec.is_url else Path(spec.target).name
        case ChatSpec() | EvalSpec():
            return spec.model if is_url(spec.model) else Path(spec.model).name
        case PublishSpec():
            return spec.repo
    return spec.name or ""


def claimed_names(active: list[Job]) -> set[str]:
    """The models that unfinished jobs are going to make."""
    return {job.name for job in active if job.kind in MAKERS}


def check_names(specs: list[Spec], workspace: Workspace, active: list[Job]) -> None:
    claimed = claimed_names(active)
    for spec in specs:
        if (
            isinstance(spec, TrainSpec | MergeSpec | ExportSpec)
            and (free := workspace.free_name(spec.name, claimed)) != spec.name
        ):
            raise error("name_taken.any", name=spec.name, free=free)


def admit(spec: Spec, workspace: Workspace, active: list[Job]) -> list[Spec]:
    """The specs to run, in order, with paths that hold in any folder."""
    if isinstance(spec, ModelJob) and spec.devices:
        _check_devices(spec.devices)
    match spec:
        case TrainSpec():
            return _training(spec, workspace, active)
        case MergeSpec():
            return [_merge(spec, workspace)]
        case DeploySpec():
            named = _deployment(spec, workspace)
            return [named.changed(port=_gateway_port(named, workspace, active, suggest=True))]
        case ExportSpec():
            return _exports(spec, workspace)
        case VerifySpec():
            target = _url(spec.target) if spec.is_url else settled(spec.target, workspace)
            adapter = spec.adapter and _adapter(spec.adapter, workspace)
            return [
                spec.changed(data=_data(spec.data), target=target, adapter=adapter, base=_base(spec.base, workspace))
            ]
        case EvalSpec():
            return [_evaluation(spec, workspace)]
        case PublishSpec():
            return [_publication(spec, workspace)]
        case ChatSpec():
            return [spec.changed(model=settled(spec.model, workspace))]
    return [spec]


def _check_devices(asked: str) -> None:
    known = {device.id: device for device in list_devices()}
    named = asked.split(",")
    are_cards = all(id_.startswith("cuda") for id_ in named)
    if not {*named} <= {*known} or (len(named) > 1 and not are_cards):
        raise error("invalid_option.device", value=asked, known=", ".join(known))
    slices = [id_ for id_ in named if known[id_].is_slice]
    if slices and len(named) > 1:
        raise error("invalid_option.slice", device=slices[0])


def _training(spec: TrainSpec, workspace: Workspace, active: list[Job]) -> list[Spec]:
    spec = spec.changed(model=_base(spec.model, workspace, may_be_adapter=True), **anchored(spec))
    runs = trainings.swept(spec) if spec.sweep else []
    for each in (spec, *runs):
        trainings.check(each, workspace, list_devices())
    try:
        for options in filter(None, (spec, dataset.held_out_source(spec))):
            dataset.glance(options)
    except ProblemError as refusal:
        raise dataset.with_fix(refusal, spec) from None
    if not spec.deploy or spec.node_rank:
        return [*runs] or [spec]
    shared = {
        "devices": None if "," in (spec.devices or "") else spec.devices,
        "trust_remote_code": spec.trust_remote_code,
    }
    merges = (
        [] if spec.method == "full" else [parse(MergeSpec, shared | {"adapter": spec.name, "name": spec.name + MERGED})]
    )
    deploy = parse(DeploySpec, shared | {"model": merges[0].name if merges else spec.name, "name": spec.name})
    return [spec, *merges, deploy.changed(port=_gateway_port(deploy, workspace, active, suggest=False))]


def _merge(spec: MergeSpec, workspace: Workspace) -> MergeSpec:
    (first, _), *others = parts = [(_adapter(name, workspace), weight) for name, weight in spec.parts]
    names = [Path(name).name for name, _ in parts]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise error("name_taken.twice", name=repeated[0])
    return spec.changed(
        adapter=first,
        combine=[f"{name}#{weight:f}".rstrip("0").rstrip(".") for name, weight in others],
        base=_base(spec.base, workspace),
    )


def _evaluation(spec: EvalSpec, workspace: Workspace) -> EvalSpec:
    def named(model: str) -> str:
        return (
            _url(model) if is_url(model) else model if subject_of(model, workspace).route else settled(model, workspace)
        )

    spec = spec.changed(model=named(spec.model.strip()), base=spec.base and named(spec.base.strip()))
    if spec.metric == "judge" and not spec.judge_url:
        raise error("invalid_option.missing", option="--judge-url")
    if spec.data and is_hub_id(spec.model):
        settings_folder(spec.model, workspace)  # they name its base and its system prompt, which the job starts from
    if not spec.data:
        if subject_of(spec.model, workspace).held_out is None:
            raise error("invalid_option.held_out", model=spec.model)
        return spec
    dataset.glance(spec.reading())
    return spec.changed(data=anchored(spec.reading())["data"])


def _publication(spec: PublishSpec, workspace: Workspace) -> PublishSpec:
    if not is_hub_id(repo := spec.repo.strip()):
        raise error("invalid_option.repo", value=repo[:100])
    if not (folder := local_folder(model := settled(spec.model, workspace), workspace)) or not folder.is_dir():
        raise error("model_unavailable.nowhere", model=model)
    return spec.changed(model=model, repo=repo)


def _data(data: str | None) -> object:
    if data is None:
        return None
    dataset.glance(options := DataOptions(data=data))
    return anchored(options)["data"]


def _deployment(spec: DeploySpec, workspace: Workspace) -> DeploySpec:
    model, adapters = settled(spec.model, workspace), [_adapter(each, workspace) for each in spec.adapters]
    names = [spec.name or as_name(Path(model).name), *(as_name(Path(each).name) for each in adapters)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise error("name_taken.twice", name=repeated[0])
    try:
        flags = [word.partition("=")[0].replace("_", "-") for word in shlex.split(spec.engine_flags or "")]
    except ValueError as cause:
        raise error("invalid_option.quoting", cause=cause) from None
    for flag in flags:  # vLLM takes the beginning of a flag for the flag
        if any(flag == each or (len(flag) > 3 and each.startswith(flag)) for each in _RESERVED_FLAGS):
            raise error("invalid_option.reserved", flag=flag)
    folder = local_folder(model, workspace)
    if spec.engine == "vllm":
        programs.require("vllm")
    elif folder and gguf_in(folder):
        programs.require("llama-server")
    Keys(workspace).adopt_variable()
    return spec.changed(model=model, name=names[0], adapters=adapters)


def _exports(spec: ExportSpec, workspace: Workspace) -> list[Spec]:
    if spec.quant and spec.format != "gguf":
        raise error("invalid_option.quant", format=spec.format)
    spec = spec.changed(model=settled(spec.model, workspace), data=_data(spec.data))
    refuse_impossible(spec, workspace)
    if spec.format == "onnx":
        programs.require_module("onnxscript")
        programs.require_module("onnxruntime")
    elif spec.format != "gguf":
        programs.require("llmcompressor")
        programs.require_module("compressed_tensors")
    else:
        programs.require("llama-server")
        if spec.quant != "f16":
            programs.require("llama-quantize")
        if spec.quant == "all":  # the finest first: if one fails, a coarser one would too
            return [
                parse(ExportSpec, spec.model_dump() | {"quant": each, "name": f"{spec.name}-{each}"}) for each in QUANTS
            ]
        return [spec.changed(quant=spec.quant or "q8_0")]
    return [spec]


def _adapter(adapter: str, workspace: Workspace) -> str:
    adapter = settled(adapter, workspace)
    if not is_adapter(settings_folder(adapter, workspace)):
        raise error("missing_file.not_adapter", model=adapter)
    return adapter


def _base(base: str | None, workspace: Workspace, may_be_adapter: bool = False) -> str | None:
    if base is None:
        return None
    folder = local_folder(base := settled(base, workspace), workspace)
    if folder and is_adapter(folder) and not may_be_adapter:
        raise error("missing_file.is_adapter", model=base)
    if folder and (gguf_in(folder) or (folder / ONNX).exists()):
        raise error("missing_file.exported", model=base)
    return base


def _url(url: str) -> str:
    if not is_plain_url(url):  # the message leaves the URL out: it may hold a secret
        raise error("invalid_option.url")
    return url.rstrip("/") if urlsplit(url).path.strip("/") else url.rstrip("/") + "/v1"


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
