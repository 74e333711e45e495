"""The memory that a job needs to load a model into an engine. At most the model's config is downloaded for it."""

from webui.core.problems import ProblemError
from webui.core.spec import ModelJob
from webui.core.workspace import Workspace, read_json
from webui.kinds.need import Need, Role
from webui.models.folder import CONFIG, ONNX
from webui.models.locate import Source, find_settings
from webui.models.memory import serving_bytes
from webui.models.shape import shape_of
from webui.serve.engine import Engine
from webui.system.devices import Device, list_devices

# What sizing raises for a model that is not here yet, or whose config is odd. The worker fetches it, or reports it.
UNKNOWN_SIZE = (ProblemError, TypeError, AttributeError, ZeroDivisionError)
_GIGABYTE = 2**30


def settings_for_sizing(model: str, workspace: Workspace, devices: list[Device]) -> Source:
    has_gpu = len(devices) > 1  # without one there is little to choose, so a download is not worth the wait
    return find_settings(model, workspace, download=has_gpu)


def least_need(spec: ModelJob, role: Role) -> Need:
    return Need(role=role, gpu_bytes=_GIGABYTE, cpu_bytes=_GIGABYTE, device=spec.devices)


def loaded_bytes(source: Source, on_gpu: bool, stays_packed: bool = False) -> int:
    """Returns the memory that the model takes in an engine, with a small KV cache."""
    if source.format != "safetensors":
        files = [source.gguf] if source.gguf else source.weights.glob(f"{ONNX}*")
        file_bytes = sum(file.stat().st_size for file in files)
        return int(1.2 * file_bytes) + _GIGABYTE
    precision = "float32"
    if on_gpu:
        config = read_json(source.weights / CONFIG)
        precision = config.get("dtype") or config.get("torch_dtype") or "bfloat16"
    shape = shape_of(source.weights)
    if stays_packed:
        shape.loaded_bits = shape.stored_bits
    return serving_bytes(shape, on_gpu, precision, nf4=bool(source.quantize))


def engine_need(
    spec: ModelJob,
    model: str,
    workspace: Workspace,
    role: Role = "check",
    engine: Engine | None = None,
    context: int | None = None,
) -> Need:
    """Returns the need of a job that loads `model`. Give `engine` if it may not be the model's default one."""
    devices = list_devices()
    try:
        source = settings_for_sizing(model, workspace, devices)
        stays_packed = engine is not None and engine.keeps_packed(source)
        gpu_bytes = loaded_bytes(source, on_gpu=True, stays_packed=stays_packed)
        cpu_bytes = loaded_bytes(source, on_gpu=False)
    except UNKNOWN_SIZE:
        return least_need(spec, role)
    if engine:
        # A large cache is welcome, but no reason to spread over a second card.
        largest_card = max((card.total_bytes for card in devices[:-1]), default=0)
        with_cache = gpu_bytes + engine.cache_bytes(source, context)
        gpu_bytes = max(gpu_bytes, min(with_cache, largest_card))
    return Need(role=role, gpu_bytes=gpu_bytes, cpu_bytes=cpu_bytes, device=spec.devices)
