"""Who gets which device. Pure decisions, so that they can be tested on hardware that is only described."""

from dataclasses import dataclass, field
from typing import Literal

from webui.admission.need import Need
from webui.system.devices import Device

Held = dict[str, int]  # bytes reserved on each device


@dataclass(frozen=True)
class Claim:
    job: str
    need: Need
    held: Held = field(default_factory=dict)


@dataclass(frozen=True)
class Placement:
    outcome: Literal["run", "evict", "wait", "blocked"]
    held: Held = field(default_factory=dict)
    jobs: tuple[str, ...] = ()  # those to evict, those to wait for, or the permanent ones that block it


def _reserved(device: Device, claims: list[Claim]) -> int:
    return sum(claim.held.get(device.id, 0) for claim in claims)


def _on_cpu(need: Need, claims: list[Claim], cpu: Device) -> Held | None:
    # Two busy jobs would only slow each other. Idle servers cost a CPU nothing but memory.
    if need.is_exclusive and any(claim.need.is_exclusive and "cpu" in claim.held for claim in claims):
        return None
    wanted = min(need.cpu_bytes, cpu.total_bytes)
    return {"cpu": wanted} if _reserved(cpu, claims) + wanted <= cpu.total_bytes else None


def _on_gpus(need: Need, claims: list[Claim], gpus: list[Device]) -> Held | None:
    def room(gpu: Device) -> int:
        return gpu.total_bytes - max(gpu.used_bytes, _reserved(gpu, claims))

    whole = need.is_exclusive or need.gpu_bytes is None
    size = need.gpu_bytes or 0
    large_enough = [gpu for gpu in gpus if gpu.total_bytes >= size]
    wants_several = "," in (need.device or "") or (not large_enough and not whole)
    cards = [gpu for gpu in gpus if not gpu.is_slice]
    if wants_several and cards:
        # Spread over all that were named, or all there are. The loader leaves the rest on the CPU.
        return None if any(_reserved(gpu, claims) for gpu in cards) else {gpu.id: gpu.total_bytes for gpu in cards}
    if wants_several:  # slices can't be joined, so it gets the whole of a largest one
        whole = True
        largest = max(gpu.total_bytes for gpu in gpus)
        large_enough = [gpu for gpu in gpus if gpu.total_bytes == largest]
    for gpu in sorted(large_enough or gpus, key=room, reverse=True):
        wanted = gpu.total_bytes if whole else size
        if _reserved(gpu, claims) + wanted <= gpu.total_bytes:
            return {gpu.id: max(wanted, _with_cache(need, room(gpu)))}
    return None


def _with_cache(need: Need, room: int) -> int:
    """Returns what it gets with its KV cache. That leaves half of the room, if its next version could start there."""
    two_fit = 2 * (need.gpu_bytes or 0) <= room
    return min(need.wanted_gpu_bytes, room // 2 if two_fit else room)


def place(need: Need, claims: list[Claim], devices: list[Device]) -> Held | None:
    *gpus, cpu = devices
    gpus = [gpu for gpu in gpus if need.device is None or gpu.id in need.device.split(",")]
    if not gpus:
        return _on_cpu(need, claims, cpu)
    held = _on_gpus(need, claims, gpus)
    if held is None and need.may_use_cpu and need.cpu_bytes <= cpu.total_bytes:
        return _on_cpu(need, claims, cpu)
    return held


def decide(need: Need, running: list[Claim], ahead: list[Claim], devices: list[Device]) -> Placement:
    """First come, first served, except that a job that is blocked by a permanent one lets others pass."""
    permanent = [claim for claim in running if claim.need.is_permanent]
    evictable = [claim for claim in running if claim.need.gives_way]
    firm = [claim for claim in running if not claim.need.gives_way]
    for earlier in ahead:
        if held := place(earlier.need, firm, devices) or place(earlier.need, permanent, devices):
            firm.append(Claim(earlier.job, earlier.need, held))

    after_evicting = place(need, firm, devices)
    if after_evicting:
        now = place(need, firm + evictable, devices)
        if now and ("cpu" in now) == ("cpu" in after_evicting):
            return Placement("run", now)
        return Placement("evict", jobs=_in_the_way(evictable, after_evicting)[:1])
    after_waiting = place(need, permanent, devices)
    if after_waiting:
        passing = [claim for claim in firm if claim not in permanent]
        return Placement("wait", jobs=_in_the_way(passing, after_waiting))
    return Placement("blocked", jobs=_in_the_way(permanent, place(need, [], devices) or {}))


def _in_the_way(claims: list[Claim], wanted: Held) -> tuple[str, ...]:
    return tuple(claim.job for claim in claims if claim.held.keys() & wanted.keys())
