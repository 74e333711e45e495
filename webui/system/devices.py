"""The machine's devices and their load: NVIDIA through NVML, else Apple, and always the CPU."""

import contextlib
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass

import psutil
import pynvml

from webui.system.machine import core_limit, machine_memory

_FIRST_BFLOAT16_GENERATION = 8  # Ampere, as the major number of its compute capability


@dataclass(frozen=True)
class Device:
    id: str  # "cuda:0", "mps" or "cpu". "cuda:0.1" is the second MIG slice of the first card.
    name: str
    total_bytes: int
    used_bytes: int = 0
    busy_percent: float | None = None
    has_bfloat16: bool = True

    @property
    def is_card(self) -> bool:
        """Whether it is an NVIDIA GPU, or a slice of one."""
        return self.id.startswith("cuda")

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
    generation, _minor = pynvml.nvmlDeviceGetCudaComputeCapability(card)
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


def _visible_gpus() -> list[Device]:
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


def _describe(device_id: str, handle: object, generation: int) -> Device:
    busy_percent = None
    with contextlib.suppress(pynvml.NVMLError):
        busy_percent = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError_NotSupported:  # it shares the machine's memory
        memory = psutil.virtual_memory()
    return Device(
        id=device_id,
        name=pynvml.nvmlDeviceGetName(handle),
        total_bytes=memory.total,
        used_bytes=memory.used,
        busy_percent=busy_percent,
        has_bfloat16=generation >= _FIRST_BFLOAT16_GENERATION,
    )


def list_devices() -> list[Device]:
    """Returns the accelerators, and then the CPU."""
    memory = machine_memory()
    used_bytes = memory.total - memory.free
    accelerators = _visible_gpus()
    if not accelerators and platform.system() == "Darwin" and platform.machine() == "arm64":
        accelerators = [Device("mps", "Apple GPU", memory.total, used_bytes)]
    last_minute_load, _, _ = psutil.getloadavg()
    busy_percent = min(100.0, 100 * last_minute_load / (psutil.cpu_count() or 1))
    return [*accelerators, Device("cpu", "CPU", memory.total, used_bytes, busy_percent)]


def held_cards() -> list[Device]:
    """Returns the NVIDIA cards that this worker was given."""
    return _visible_gpus() if os.environ.get("TUNEPROOF_DEVICE") == "cuda" else []


def held_devices() -> list[Device]:
    """Returns this worker's cards, or else the one other device that it runs on."""
    kind = os.environ.get("TUNEPROOF_DEVICE", "cpu")
    return held_cards() or [device for device in list_devices() if device.id == kind]


def reserved_bytes() -> int | None:
    """Returns how much memory this worker may take on each of its devices, if the queue said."""
    return int(os.environ.get("TUNEPROOF_DEVICE_BYTES", 0)) or None


def _cuda_names(ids: list[str]) -> list[str]:
    """Names devices for CUDA_VISIBLE_DEVICES. Where there are MIG slices, CUDA's numbers are not NVML's."""
    gpus = _all_gpus() if ids else []
    uuids = {}
    if any(gpu.device.is_slice for gpu in gpus):
        uuids = {gpu.device.id: gpu.uuid for gpu in gpus}
    return [uuids.get(device_id, device_id.removeprefix("cuda:")) for device_id in ids]


def device_environment(held: Mapping[str, int]) -> dict[str, str]:
    """Returns the variables under which a worker sees only these devices. `held` has the bytes reserved on each."""
    variables = {}
    if "OMP_NUM_THREADS" not in os.environ:
        threads = core_limit()
        if threads:
            variables["OMP_NUM_THREADS"] = str(threads)
    first_id = next(iter(held), "cpu")
    kind, _, _ = first_id.partition(":")
    if kind == "cpu" and not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys():
        # By default an idle thread spins for milliseconds, and two jobs that share the cores then all but stop.
        variables["GOMP_SPINCOUNT"] = "5000"
    cuda_ids = [device_id for device_id in held if device_id.startswith("cuda:")]
    return variables | {
        "TUNEPROOF_DEVICE": kind,
        "TUNEPROOF_DEVICE_BYTES": str(min(held.values(), default=0)),
        "CUDA_VISIBLE_DEVICES": ",".join(_cuda_names(cuda_ids)),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # or CUDA and NVML number the cards differently
    }
