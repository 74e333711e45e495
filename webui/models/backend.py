"""What a kind of device does in its own way: its kernels, its memory and its copies.

Code that runs a model asks `backend_of`, and never looks at a device's type. So a new kind of device, such as the
stand-in card of the tests, is one class and its entry in `BACKENDS`.
"""

import resource
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

import psutil
import torch

from webui.models.device_profile import APPLE, CARD, CPU
from webui.system.devices import reserved_bytes
from webui.system.machine import machine_memory

_AMPERE = 8  # the major number of the first compute capability with bfloat16 and flash attention
_PROCESSOR = torch.cpu.get_capabilities()
_IS_AMD = "AMD" in _PROCESSOR.get("cpu_name", "")
_HAS_ONEDNN = torch.backends.mkldnn.is_available()

Result = TypeVar("Result")


@cache
def _side_stream() -> torch.cuda.Stream:
    """The default stream can't be captured. cuBLAS keeps a workspace for each stream, so all captures take this one."""
    return torch.cuda.Stream()


class CudaGraphs:
    """Records of the kernels that functions launch on a card, to launch them again without Python.

    They share their memory. So a replay may overwrite the results of the others.
    """

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()

    def warm_up(self, function: Callable[[], object]) -> None:
        """Lets the function compile and tune its kernels. Raises if it then still waits for the card.

        Such a wait would break a capture, and leave torch's allocator and random numbers unusable.
        """
        torch.cuda.synchronize()
        torch.cuda.empty_cache()  # what is cached for one stream is of no use to another
        try:
            with torch.cuda.stream(_side_stream()), warnings.catch_warnings(action="ignore"):
                function()
                torch.cuda.set_sync_debug_mode("error")
                function()
        finally:
            torch.cuda.set_sync_debug_mode("default")
            torch.cuda.synchronize()

    def capture(self, function: Callable[[], Result]) -> tuple[Callable[[], None], Result]:
        """Returns what replays the function, and the result that each replay writes to. Nothing is computed yet."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, _side_stream(), capture_error_mode="thread_local"):
            result = function()
        return graph.replay, result


class Backend:
    """The CPU's."""

    profile = CPU
    runs_triton = False
    captures_graphs = False
    has_fused_rms_norm = False  # torch's own is one kernel, which keeps only its input for the backward pass
    has_fused_adamw = True
    joins_weights = True  # on a card, moving them could leave holes in its memory that are too small for the next ones

    # See forward/matmul.py. These go by the processor and not by the clock, so that a seed gives one result.
    has_faster_onednn = _HAS_ONEDNN and _IS_AMD and _PROCESSOR.get("avx512_f", False)
    # On Intel's processors without AMX, the instructions for bfloat16 are no faster than those for float32.
    has_faster_bfloat16 = _HAS_ONEDNN and _PROCESSOR.get("avx512_bf16" if _IS_AMD else "amx_bf16", False)

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def prepare(self) -> None:
        """Is called before a model is loaded."""

    @property
    def has_bfloat16(self) -> bool:
        """Whether it is the precision to run a model in."""
        return False

    def has_flash_attention(self, dtype: torch.dtype) -> bool:
        return False

    @property
    def masks_grouped_heads(self) -> bool:
        """Whether SDPA takes fewer key heads than query heads without flash attention, and without quadratic memory."""
        return True

    @property
    def has_grouped_matmul(self) -> bool:
        return True

    def autocast(self, dtype: torch.dtype) -> AbstractContextManager[Any]:
        return nullcontext() if dtype == torch.float32 else torch.autocast(self.device.type, dtype)

    def new_graphs(self) -> CudaGraphs:
        """Is called only where it `captures_graphs`."""
        raise NotImplementedError

    @property
    def bandwidth(self) -> float:
        """Of its memory, in bytes a second. It is asked for only where it `runs_triton` or `captures_graphs`."""
        raise NotImplementedError

    def upload(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self.device)

    def generator(self, seed: int) -> torch.Generator:
        return torch.Generator(self.device).manual_seed(seed)

    def free_bytes(self, processes: int = 1) -> int:
        """Returns what this process can still take, if the job has so many processes on this machine."""
        free_bytes = machine_memory().free // processes
        limit, _ = resource.getrlimit(resource.RLIMIT_DATA)
        if limit == resource.RLIM_INFINITY:
            return free_bytes
        return min(free_bytes, limit - psutil.Process().memory_info().rss)

    def peak_bytes(self, processes: int = 1) -> int:
        """Returns the most that the job has held of this device, if it has so many like processes on this machine."""
        unit_bytes = 1 if sys.platform == "darwin" else 1024
        return processes * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes

    def empty_cache(self) -> None:
        """Gives back what torch's allocator holds unused."""


class AppleBackend(Backend):
    profile = APPLE
    has_faster_onednn = has_faster_bfloat16 = False
    joins_weights = False

    @property
    def has_grouped_matmul(self) -> bool:
        return False

    def empty_cache(self) -> None:
        torch.mps.empty_cache()


class CudaBackend(Backend):
    profile = CARD
    runs_triton = True
    captures_graphs = True
    has_fused_rms_norm = True
    has_faster_onednn = has_faster_bfloat16 = False
    joins_weights = False

    def prepare(self) -> None:
        # From Hopper on, torch prefers cuDNN's attention. That builds a plan for each new shape, and ours seldom recur.
        torch.backends.cuda.enable_cudnn_sdp(False)

    @property
    def generation(self) -> int:
        major, _minor = torch.cuda.get_device_capability(self.device)
        return major

    @property
    def has_bfloat16(self) -> bool:
        return self.generation >= _AMPERE

    def has_flash_attention(self, dtype: torch.dtype) -> bool:
        return dtype != torch.float32 and self.generation >= _AMPERE

    @property
    def masks_grouped_heads(self) -> bool:
        return False

    @property
    def has_grouped_matmul(self) -> bool:
        return self.generation >= _AMPERE

    def new_graphs(self) -> CudaGraphs:
        return CudaGraphs()

    @property
    def bandwidth(self) -> float:
        card = torch.cuda.get_device_properties(self.device)
        transfers = 2 * 1000 * card.memory_clock_rate  # two in each cycle, of a clock in kHz
        return transfers * card.memory_bus_width / 8

    def upload(self, tensor: torch.Tensor) -> torch.Tensor:
        """A plain copy would wait for all the work that is queued on the card."""
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def free_bytes(self, processes: int = 1) -> int:
        """Stays within what the queue reserved, as it may give the rest of the card to another job."""
        in_use = torch.cuda.memory_allocated(self.device)
        unreserved, total = torch.cuda.mem_get_info(self.device)
        free = unreserved + torch.cuda.memory_reserved(self.device) - in_use
        granted = (reserved_bytes() or total) - int(self.profile.runtime_bytes) - in_use
        return max(0, min(free, granted))

    def peak_bytes(self, processes: int = 1) -> int:
        return torch.cuda.max_memory_reserved(self.device) + int(self.profile.runtime_bytes)

    def empty_cache(self) -> None:
        torch.cuda.empty_cache()


BACKENDS: dict[str, Callable[[torch.device], Backend]] = {"cpu": Backend, "mps": AppleBackend, "cuda": CudaBackend}


def backend_of(device: torch.device | str) -> Backend:
    device = torch.device(device)
    return BACKENDS[device.type](device)


def to_device(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Sends a list, an array or a tensor from the host, without waiting for the device."""
    return backend_of(device).upload(torch.as_tensor(values, dtype=dtype))
