"""Refuse a training that can't work, and turn it into the jobs that it stands for."""

import math
from itertools import product
from pathlib import Path

from webui.core.fields import flag
from webui.core.problems import ProblemError, error, parse
from webui.core.spec import JobSpec
from webui.core.workspace import Workspace
from webui.data import dataset
from webui.data.sources import anchored
from webui.kinds.deploy.admission import gateway_port
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.inputs import checked_base
from webui.kinds.kind import Admission
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.train import fit
from webui.kinds.train.spec import TrainSpec
from webui.models.folder import CONFIG, is_adapter
from webui.models.locate import local_folder, settings_folder
from webui.models.shape import shape_of
from webui.system import programs
from webui.system.devices import Device, list_devices

MOST_RUNS = 12
MERGED = "-merged"  # after the training's name, for the model that --deploy merges
_SWEPT = {
    name: TrainSpec.facts(name).sweep_prefix for name in TrainSpec.options() if TrainSpec.facts(name).sweep_prefix
}
_FIXED_BY_ADAPTER = ("lora_rank", "lora_alpha", "lora_targets", "add_tokens", "method")
_FOR_ADAPTERS = ("lora_rank", "lora_alpha", "lora_targets", "lora_dropout")


def _is_set(spec: TrainSpec, name: str) -> bool:
    return getattr(spec, name) != TrainSpec.model_fields[name].default


def check(spec: TrainSpec, workspace: Workspace, devices: list[Device]) -> None:
    if spec.batch_size % (spec.gradient_accumulation or 1):
        raise error("invalid_option.accumulation", parts=spec.gradient_accumulation, batch=spec.batch_size)
    folder = local_folder(spec.model, workspace)
    is_full = spec.method == "full"
    given = [name for name in _FIXED_BY_ADAPTER if _is_set(spec, name)]
    if given and is_adapter(settings_folder(spec.model, workspace)):
        raise error("invalid_option.continued", option=flag(given[0]), adapter=Path(spec.model).name)
    processes = (spec.processes or 1) * spec.nodes
    clashes = {
        ("--method full", "--quantize nf4"): is_full and spec.quantize == "nf4",
        ("--sharding fsdp", "--quantize nf4"): spec.sharding == "fsdp" and spec.quantize == "nf4",
        ("--sharding layers", "--processes"): spec.sharding == "layers" and processes > 1,
        ("--sweep", "--deploy"): bool(spec.sweep) and spec.deploy,
        ("--sweep", "--nodes"): bool(spec.sweep) and spec.nodes > 1,
        ("--keep-best", "--eval-fraction 0"): (spec.keep_best or bool(spec.patience))
        and not (spec.eval_fraction or spec.eval_data),
        ("--keep-best", "--save-steps"): (spec.keep_best or bool(spec.patience)) and bool(spec.save_steps),
        **{("--method full", flag(name)): is_full and _is_set(spec, name) for name in _FOR_ADAPTERS},
    }
    for (one, other), clash in clashes.items():
        if clash:
            raise error("invalid_option.together", one=one, other=other)
    if folder and (folder / CONFIG).exists():
        fit.require_possible(spec, shape_of(folder))
    if spec.node_rank >= spec.nodes or (spec.nodes > 1) != bool(spec.rendezvous):
        raise error("invalid_option.nodes")
    named = [each for each in devices if each.id in (spec.devices or "").split(",")]
    usable = named or devices[:-1] or devices
    if usable[0].id != "cpu" and (spec.processes or 1) > len(usable):
        raise error("invalid_option.processes", count=spec.processes, devices=len(usable))
    slices = [device.id for device in usable if device.is_slice]
    if slices and ((spec.processes or 1) > 1 or spec.sharding in ("fsdp", "layers")):
        raise error("invalid_option.slice", device=slices[0])
    if spec.sharding == "fsdp" and max(spec.processes or len(usable), 1) * spec.nodes < 2:
        raise error("invalid_option.sharding")
    for needed in ["bitsandbytes"] * (spec.quantize == "nf4") + [spec.report_to] * (spec.report_to != "none"):
        programs.require_module(needed)


def swept(spec: TrainSpec) -> list[TrainSpec]:
    """One run for each mix of the values, named for it."""
    axes: dict[str, list[str]] = {}
    for line in spec.sweep:
        name, _, values = (each.strip() for each in line.partition("="))
        if (name := name.lstrip("-").replace("-", "_")) not in _SWEPT or not values.strip(",， "):
            raise error("invalid_option.sweep", value=line[:100], known=list(_SWEPT), most=MOST_RUNS)
        axes[name] = list(dict.fromkeys(values.replace(",", " ").replace("，", " ").split()))
    if math.prod(map(len, axes.values())) > MOST_RUNS:
        raise error("invalid_option.sweep", value=" ".join(spec.sweep)[:100], known=list(_SWEPT), most=MOST_RUNS)
    runs = {}
    for mix in product(*axes.values()):
        run = parse(TrainSpec, spec.model_dump() | dict(zip(axes, mix, strict=True)) | {"sweep": []})
        name = "-".join([spec.name, *(f"{_SWEPT[each]}{getattr(run, each):g}".replace("+", "") for each in axes)])
        runs[name] = parse(TrainSpec, run.model_dump() | {"name": name})
    return list(runs.values())


def admit(spec: TrainSpec, admission: Admission) -> list[JobSpec]:
    """Returns the training, or the runs of its sweep, or the training with the jobs that deploy its result."""
    workspace = admission.workspace
    spec = spec.changed(model=checked_base(spec.model, workspace, may_be_adapter=True), **anchored(spec))
    runs = swept(spec) if spec.sweep else []
    for training in (spec, *runs):
        check(training, workspace, list_devices())
    try:
        dataset.glance(spec)
        if held_out_source := dataset.held_out_source(spec):
            dataset.glance(held_out_source)
    except ProblemError as refusal:
        raise dataset.with_fix(refusal, spec) from None
    if runs:
        return list(runs)
    if spec.deploy and spec.node_rank == 0:
        return [spec, *_steps_to_an_endpoint(spec, admission)]
    return [spec]


def _steps_to_an_endpoint(spec: TrainSpec, admission: Admission) -> list[JobSpec]:
    has_several_devices = "," in (spec.devices or "")
    shared = {"devices": None if has_several_devices else spec.devices, "trust_remote_code": spec.trust_remote_code}
    steps: list[JobSpec] = []
    model = spec.name
    if spec.method != "full":
        model = spec.name + MERGED
        steps.append(parse(MergeSpec, shared | {"adapter": spec.name, "name": model}))
    deployment = parse(DeploySpec, shared | {"model": model, "name": spec.name})
    return [*steps, deployment.changed(port=gateway_port(deployment, admission, must_be_free=False))]
