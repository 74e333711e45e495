"""How much of a device a job will take, for the queue."""

from webui import programs
from webui.devices import list_devices
from webui.jobs.schedule import Need
from webui.models.locate import cache_bytes_per_token, size
from webui.specs import DeploySpec, ExportSpec, GatewaySpec, MergeSpec, Spec, VerifySpec
from webui.workspace import Workspace

_VLLM_TOKENS = 65_536  # room in its cache, which all requests share


def _cache_bytes(spec: Spec, workspace: Workspace) -> int:
    """What vLLM takes beyond the built-in engine: its key-value cache, and its compiled graphs."""
    if (
        not isinstance(spec, DeploySpec | ExportSpec)
        or getattr(spec, "engine", None) not in (None, "vllm")
        or not programs.find("vllm")
    ):
        return 0
    return 2 * 2**30 + max(_VLLM_TOKENS, getattr(spec, "max_length", None) or 0) * cache_bytes_per_token(
        spec.model, workspace
    )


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
    gpu_bytes = int(1.2 * parameters * width) + 2**30
    # A large cache is welcome, but no reason to spread over a second card.
    largest = max((each.total_bytes for each in list_devices()[:-1]), default=0)
    gpu_bytes = max(gpu_bytes, min(gpu_bytes + _cache_bytes(spec, workspace), largest))
    role = {"train": "training", "deploy": "deployment", "chat": "chat"}.get(spec.kind, "check")
    return Need.model_validate(
        {
            "role": role,
            "gpu_bytes": gpu_bytes if known else None,
            "cpu_bytes": int(1.2 * parameters * 4) + 2**30,
            "device": spec.devices,
        }
    )
