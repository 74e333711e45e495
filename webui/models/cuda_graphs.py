"""Record the kernels that a function launches on a card, to launch them again without Python."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import torch

Result = TypeVar("Result")


@cache
def _side_stream() -> torch.cuda.Stream:
    """The default stream can't be captured. cuBLAS keeps a workspace for each stream, so all captures take this one."""
    return torch.cuda.Stream()


class CudaGraphs:
    """Graphs that share their memory. So a replay may overwrite the results of those that were captured after it."""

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
