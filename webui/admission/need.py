"""How much of a device a job asks the queue for, and how it shares that device."""

from typing import Literal

from pydantic import BaseModel

Role = Literal["training", "check", "deployment", "chat"]

_MAX_BYTES_FOR_CPU = 5 * 2**30  # a billion parameters in float32


class Need(BaseModel):
    role: Role
    gpu_bytes: int | None  # None when the size is not known yet: then a whole GPU
    wanted_gpu_bytes: int = 0  # with as large a KV cache as it has use for. It gets the rest only where there is room.
    cpu_bytes: int
    device: str | None = None  # the user's choice; several have commas between

    @property
    def is_exclusive(self) -> bool:
        """Whether it keeps a device busy. It then gets a whole GPU, and on a CPU such jobs take turns."""
        return self.role == "training"

    @property
    def may_use_cpu(self) -> bool:
        """Whether it would rather run on the CPU than wait for a GPU. Only a small model is quick enough there."""
        return self.role == "check" and self.device is None and self.cpu_bytes <= _MAX_BYTES_FOR_CPU

    @property
    def is_permanent(self) -> bool:
        """Whether it holds its device until a user stops it, so that waiting for it is pointless."""
        return self.role == "deployment"

    @property
    def gives_way(self) -> bool:
        """Whether it is stopped when another job needs its place."""
        return self.role == "chat"
