"""The machine's devices and their load: NVIDIA through NVML, else Apple, and always the CPU."""

import contextlib
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass

import psutil
import pynvml

from webui.machine import core_limit, machine_memory


@dataclass(frozen=True)
class Device:
    id: str  # "cuda:0", "mps" or "cpu"
    name: str
    total_bytes: int
    used_bytes: int = 0
    busy_percent: float | None = None
    has_bfloat16: bool = True


def _nvidia() -> list[Device]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = []
    try:
        for index in range(pynvml.nvmlDeviceGetCount()):
            with contextlib.suppress(pynvml.NVMLError):  # one lost card must not hide the others
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                if allowed is None or _is_listed(allowed, index, pynvml.nvmlDeviceGetUUID(handle)):
                    cards.append(_card(index, handle))
    finally:
        pynvml.nvmlShutdown()
    return cards


def driver_version() -> str | None:
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        version = pynvml.nvmlSystemGetDriverVersion()
        pynvml.nvmlShutdown()
        return version
    return None


def _is_listed(allowed: str, index: int, uuid: str) -> bool:
    entries = [entry.strip() for entry in allowed.split(",")]
    return any(entry == str(index) or (entry.startswith("GPU-") and uuid.startswith(entry)) for entry in entries)


def _card(index: int, handle: object) -> Device:
    busy = None
    with contextlib.suppress(pynvml.NVMLError):
        busy = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError_NotSupported:  # it shares the machine's memory
        memory = psutil.virtual_memory()
    generation = pynvml.nvmlDeviceGetCudaComputeCapability(handle)[0]
    return Device(f"cuda:{index}", pynvml.nvmlDeviceGetName(handle), memory.total, memory.used, busy, generation >= 8)


def list_devices() -> list[Device]:
    """Accelerators first, the CPU last."""
    memory = machine_memory()
    used = memory.total - memory.free
    accelerators = _nvidia()
    if not accelerators and platform.system() == "Darwin" and platform.machine() == "arm64":
        accelerators = [Device("mps", "Apple GPU", memory.total, used)]
    busy = min(100.0, 100 * psutil.getloadavg()[0] / (psutil.cpu_count() or 1))
    return [*accelerators, Device("cpu", "CPU", memory.total, used, busy)]


def held_cards() -> list[Device]:
    """In a worker: the NVIDIA cards that it was given."""
    return _nvidia() if os.environ.get("TUNEPROOF_DEVICE") == "cuda" else []


def held_devices() -> list[Device]:
    """In a worker: its cards, or else the one other device that it runs on."""
    kind = os.environ.get("TUNEPROOF_DEVICE", "cpu")
    return held_cards() or [each for each in list_devices() if each.id == kind]


def reserved_bytes() -> int | None:
    """In a worker: how much it may take of each of its devices."""
    return int(os.environ.get("TUNEPROOF_DEVICE_BYTES", 0)) or None


def device_environment(held: Mapping[str, int]) -> dict[str, str]:
    """Variables under which a worker sees these devices and no other."""
    limit = None if "OMP_NUM_THREADS" in os.environ else core_limit()
    return ({"OMP_NUM_THREADS": str(limit)} if limit else {}) | {
        "TUNEPROOF_DEVICE": next(iter(held), "cpu").partition(":")[0],
        "TUNEPROOF_DEVICE_BYTES": str(min(held.values(), default=0)),
        "CUDA_VISIBLE_DEVICES": ",".join(each.removeprefix("cuda:") for each in held if each.startswith("cuda:")),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # or CUDA and NVML number the cards differently
    }
