"""Who gets which device. Pure decisions, so that they can be tested on hardware that is only described."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from webui.devices import Device

Held = dict[str, int]  # bytes reserved on each device


class Need(BaseModel):
    role: Literal["training", "check", "deployment", "chat"]
    gpu_bytes: int | None  # None when the size is not known yet: then a whole GPU
    cpu_bytes: int
    device: str | None = None  # the user's choice; several have commas between


@dataclass(frozen=True)
class Claim:
    job: str
    need: Need
    held: Held = field(default_factory=dict)


@dataclass(frozen=True)
class Decision:
    outcome: Literal["run", "evict", "wait", "blocked"]
    held: Held = field(default_factory=dict)
    jobs: tuple[str, ...] = ()  # the chats to evict, the work to wait for, or the deployments that block


def _reserved(device: Device, claims: list[Claim]) -> int:
    return sum(claim.held.get(device.id, 0) for claim in claims)


def _on_cpu(need: Need, claims: list[Claim], cpu: Device) -> Held | None:
    # Trainings take turns, as two would only slow each other. Idle servers cost a CPU nothing but memory.
    if need.role == "training" and any(claim.need.role == "training" and "cpu" in claim.held for claim in claims):
        return None
    wanted = min(need.cpu_bytes, cpu.total_bytes)
    return {"cpu": wanted} if _reserved(cpu, claims) + wanted <= cpu.total_bytes else None


def _on_gpus(need: Need, claims: list[Claim], gpus: list[Device]) -> Held | None:
    def room(gpu: Device) -> int:
        return gpu.total_bytes - max(gpu.used_bytes, _reserved(gpu, claims))

    whole = need.role == "training" or need.gpu_bytes is None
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
            return {gpu.id: wanted}
    return None


def place(need: Need, claims: list[Claim], devices: list[Device]) -> Held | None:
    *gpus, cpu = devices
    gpus = [gpu for gpu in gpus if need.device is None or gpu.id in need.device.split(",")]
    if not gpus:
        return _on_cpu(need, claims, cpu)
    held = _on_gpus(need, claims, gpus)
    if held is None and need.role == "check" and need.device is None:
        return _on_cpu(need, claims, cpu)
    return held


def decide(need: Need, running: list[Claim], ahead: list[Claim], devices: list[Device]) -> Decision:
    """First come, first served, except that a job blocked by a deployment lets others pass."""
    deployments = [claim for claim in running if claim.need.role == "deployment"]
    chats = [claim for claim in running if claim.need.role == "chat"]
    firm = [claim for claim in running if claim not in chats]
    for earlier in ahead:
        if held := place(earlier.need, firm, devices) or place(earlier.need, deployments, devices):
            firm.append(Claim(earlier.job, earlier.need, held))

    def in_the_way(claims: list[Claim], held: Held | None) -> tuple[str, ...]:
        return tuple(claim.job for claim in claims if claim.held.keys() & (held or {}).keys())

    best = place(need, firm, devices)
    now = place(need, firm + chats, devices)
    if now and best and ("cpu" in now) == ("cpu" in best):
        return Decision("run", now)
    if best:
        return Decision("evict", jobs=in_the_way(chats, best)[:1])
    if later := place(need, deployments, devices):
        return Decision("wait", jobs=in_the_way([claim for claim in firm if claim not in deployments], later))
    return Decision("blocked", jobs=in_the_way(deployments, place(need, [], devices)))
