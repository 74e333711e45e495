"""How much of a device a job will take, for the queue. At most a model's config is downloaded for it."""

from webui import programs
from webui.data.dataset import glance
from webui.devices import Device, list_devices
from webui.evaluate.subject import subject_of
from webui.fields import is_url
from webui.jobs.schedule import Need
from webui.models import fit
from webui.models.folder import CONFIG, ONNX
from webui.models.locate import Source, find_settings
from webui.models.shape import shape_of
from webui.models.sizes import sizes_of
from webui.problems import ProblemError
from webui.serve.external.vllm_flags import adapter_obstacle
from webui.specs import (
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
from webui.workspace import Workspace, read_json

_VLLM_TOKENS = 65_536  # room in its cache, which all requests share
_BYTES_PER_TOKEN = 3


def _model(spec: Spec, workspace: Workspace) -> str | None:
    """The one that it loads."""
    match spec:
        case GatewaySpec() | PublishSpec():
            return None
        case MergeSpec():
            return spec.base or spec.adapter
        case VerifySpec():
            return None if spec.is_url else spec.target
        case EvalSpec():
            subject = subject_of(spec.model, workspace)
            names = (spec.model, spec.base or subject.base)
            return next(
                (each for each in names if each and not is_url(each) and not subject_of(each, workspace).route), None
            )
    return spec.model


def _may_use_vllm(spec: Spec) -> bool:
    is_served = isinstance(spec, DeploySpec | ExportSpec) and getattr(spec, "engine", None) in (None, "vllm")
    return is_served and programs.find("vllm") is not None


def _cache_bytes(spec: Spec, source: Source) -> int:
    """What vLLM takes beyond the built-in engine: its key-value cache, and its compiled graphs."""
    if not _may_use_vllm(spec):
        return 0
    tokens = max(_VLLM_TOKENS, getattr(spec, "max_length", None) or 0)
    return 2 * 2**30 + tokens * 2 * sizes_of(source.weights).cache_values


def _serving_bytes(source: Source, on_gpu: bool, stays_packed: bool = False) -> int:
    if source.format != "safetensors":
        files = [source.gguf] if source.gguf else source.weights.glob(f"{ONNX}*")
        return int(1.2 * sum(each.stat().st_size for each in files)) + 2**30
    config = read_json(source.weights / CONFIG)
    precision = config.get("dtype") or config.get("torch_dtype") or "bfloat16" if on_gpu else "float32"
    shape = shape_of(source.weights)
    if stays_packed:
        shape.loaded_bits = shape.stored_bits
    return fit.serving_bytes(shape, on_gpu, precision, bool(source.quantize))


def training_need(spec: TrainSpec, source: Source, devices: list[Device]) -> Need:
    """Its tokens are not known yet, so the rows' lengths come from their bytes. The worker chooses again."""
    lengths = fit.Lengths()
    if len(devices) > 2:
        sizes = [
            sum(len(text.encode()) for text in row.texts) // _BYTES_PER_TOKEN + 32 for row in glance(spec).rows
        ] or [1]
        lengths = fit.Lengths(
            longest=min(max(sizes), spec.max_length or 4096), mean=min(sum(sizes) // len(sizes), 4096)
        )
    found = fit.choose(
        spec.changed(quantize=spec.quantize or source.quantize), shape_of(source.weights), lengths, devices
    )
    several = ",".join(each.id for each in found.devices) if len(found.devices) > 1 else None
    # Trainings on a CPU take turns and size their passes to what is free, so they reserve only their weights.
    return Need(
        role="training",
        gpu_bytes=found.needed_bytes,
        cpu_bytes=_serving_bytes(source, False),
        device=spec.devices or several,
    )


def need_of(spec: Spec, workspace: Workspace) -> Need | None:
    """None needs no device."""
    if not isinstance(spec, ModelJob) or (model := _model(spec, workspace)) is None:
        return None
    role = {"train": "training", "deploy": "deployment", "chat": "chat"}.get(spec.kind, "check")
    devices, need = list_devices(), {"role": role, "device": spec.devices}
    try:
        source = find_settings(model, workspace, download=len(devices) > 1)  # without a GPU there is little to choose
        if isinstance(spec, TrainSpec):
            return training_need(spec, source, devices)
        # vLLM keeps quantised weights packed, unless they must be merged with an adapter first.
        stays_packed = _may_use_vllm(spec) and adapter_obstacle(source) is None
        gpu_bytes, cpu_bytes = _serving_bytes(source, True, stays_packed), _serving_bytes(source, False)
    except (ProblemError, TypeError, AttributeError, ZeroDivisionError):  # the worker will fetch it, or report it
        return Need.model_validate(need | {"gpu_bytes": 2**30, "cpu_bytes": 2**30})
    # A large cache is welcome, but no reason to spread over a second card.
    largest = max((each.total_bytes for each in devices[:-1]), default=0)
    gpu_bytes = max(gpu_bytes, min(gpu_bytes + _cache_bytes(spec, source), largest))
    return Need.model_validate(need | {"gpu_bytes": gpu_bytes, "cpu_bytes": cpu_bytes})
