"""The machine's devices and their load: NVIDIA through NVML, else Apple, and always the CPU."""

import contextlib
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass

import psutil
import pynvml

from webui.system.machine import core_limit, machine_memory


@dataclass(frozen=True)
class Device:
    id: str  # "cuda:0", "mps" or "cpu". "cuda:0.1" is the second MIG slice of the first card.
    name: str
    total_bytes: int
    used_bytes: int = 0
    busy_percent: float | None = None
    has_bfloat16: bool = True

    @property
    def is_slice(self) -> bool:
        """A MIG slice works alone: it can't share a model or a training with another device."""
        return "." in self.id


@dataclass(frozen=True)
class _Gpu:
    """A whole NVIDIA card, or one MIG slice of a card."""

    device: Device
    uuid: str
    card_index: int
    card_uuid: str

    def is_named(self, entry: str) -> bool:
        """Tells whether an entry of CUDA_VISIBLE_DEVICES means this one. A UUID may be cut short."""
        if entry.startswith("MIG-"):
            return self.uuid.startswith(entry)
        if entry.startswith("GPU-"):
            return self.card_uuid.startswith(entry)
        return entry == str(self.card_index)


def _all_gpus() -> list[_Gpu]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    gpus = []
    try:
        for index in range(pynvml.nvmlDeviceGetCount()):
            with contextlib.suppress(pynvml.NVMLError):  # one lost card must not hide the others
                gpus += _gpus_of_card(index)
    finally:
        pynvml.nvmlShutdown()
    return gpus


def _gpus_of_card(index: int) -> list[_Gpu]:
    """Returns the card itself, or its slices if it is in MIG mode: CUDA then can't use the whole."""
    card = pynvml.nvmlDeviceGetHandleByIndex(index)
    card_uuid = pynvml.nvmlDeviceGetUUID(card)
    generation = pynvml.nvmlDeviceGetCudaComputeCapability(card)[0]
    if not _is_in_mig_mode(card):
        return [_Gpu(_describe(f"cuda:{index}", card, generation), card_uuid, index, card_uuid)]
    slices = []
    for number in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        with contextlib.suppress(pynvml.NVMLError):  # there is no such slice, or it is another user's
            handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, number)
            device = _describe(f"cuda:{index}.{number}", handle, generation)
            slices.append(_Gpu(device, pynvml.nvmlDeviceGetUUID(handle), index, card_uuid))
    return slices


def _is_in_mig_mode(card: object) -> bool:
    try:
        current, _pending = pynvml.nvmlDeviceGetMigMode(card)
    except pynvml.NVMLError:  # most cards have no such mode
        return False
    return current == pynvml.NVML_DEVICE_MIG_ENABLE


def _nvidia() -> list[Device]:
    gpus = _all_gpus()
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed is not None:
        entries = [entry.strip() for entry in allowed.split(",")]
        gpus = [gpu for gpu in gpus if any(gpu.is_named(entry) for entry in entries)]
    return [gpu.device for gpu in gpus]


def driver_version() -> str | None:
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        version = pynvml.nvmlSystemGetDriverVersion()
        pynvml.nvmlShutdown()
        return version
    return None


def _describe(id_: str, handle: object, generation: int) -> Device:
    busy = None
    with contextlib.suppress(pynvml.NVMLError):
        busy = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError_NotSupported:  # it shares the machine's memory
        memory = psutil.virtual_memory()
    return Device(id_, pynvml.nvmlDeviceGetName(handle), memory.total, memory.used, busy, generation >= 8)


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


def _cuda_names(ids: list[str]) -> list[str]:
    """Names devices for CUDA_VISIBLE_DEVICES. Where there are MIG slices, CUDA's numbers are not NVML's."""
    gpus = _all_gpus() if ids else []
    uuids = {}
    if any(gpu.device.is_slice for gpu in gpus):
        uuids = {gpu.device.id: gpu.uuid for gpu in gpus}
    return [uuids.get(id_, id_.removeprefix("cuda:")) for id_ in ids]


def device_environment(held: Mapping[str, int]) -> dict[str, str]:
    """Variables under which a worker sees these devices and no other."""
    limit = None if "OMP_NUM_THREADS" in os.environ else core_limit()
    return ({"OMP_NUM_THREADS": str(limit)} if limit else {}) | {
        "TUNEPROOF_DEVICE": next(iter(held), "cpu").partition(":")[0],
        "TUNEPROOF_DEVICE_BYTES": str(min(held.values(), default=0)),
        "CUDA_VISIBLE_DEVICES": ",".join(_cuda_names([id_ for id_ in held if id_.startswith("cuda:")])),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # or CUDA and NVML number the cards differently
    }
