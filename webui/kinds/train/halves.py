"""On a CPU, the two halves of a step run side by side, each on half of the cores.

Cores that share every operation wait for each other thousands of times a step, and all but one idle through Python.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from peft.tuners.lora import ParamWrapper

from webui.data.tokens import Example
from webui.forward.passes import Passes
from webui.kinds.train import world
from webui.kinds.train.spec import TrainSpec

_THREADS = (2, 4, 6, 8)  # with more, Python's share of a step is large, and two halves double it
_BESIDE = ThreadPoolExecutor(1)  # one thread for all steps, as each new one takes new memory

Losses = Sequence[Callable[[], torch.Tensor]]  # one for each pass


def suit(passes: Passes, spec: TrainSpec) -> bool:
    """Each half holds gradients of its own, so they must be small. And a pass must leave the model as it was."""
    model = passes.model
    if not passes.shares or model.device.type != "cpu" or world.size() > 1 or torch.get_num_threads() not in _THREADS:
        return False
    if spec.method not in ("lora", "rslora") or spec.trust_remote_code or getattr(model, "is_quantized", False):
        return False
    if any(isinstance(each, ParamWrapper) for each in model.modules()):  # it swaps the experts' weights in each pass
        return False
    rotations = str([getattr(each, "rope_type", "") for each in model.modules()])
    return "dynamic" not in rotations and "longrope" not in rotations and not _draws_at_random(passes)


@torch.no_grad()
def _draws_at_random(passes: Passes) -> bool:
    """As dropout does. Two threads would draw in no fixed order, and a seed would no longer give one result."""
    with torch.random.fork_rng(devices=[]):
        before = torch.get_rng_state()
        passes.summed_loss(passes.model.train(), [Example([1, 1], [1, 1])])
        return not before.equal(torch.get_rng_state())


def side_by_side(first: Callable[[], Any], second: Callable[[], Any]) -> list[Any]:
    threads = torch.get_num_threads()

    def run(work: Callable[[], Any]) -> Any:
        torch.get_num_threads()  # a thread's first call takes the process's count, which would undo the next
        torch.set_num_threads(threads // 2)
        return work()

    other = _BESIDE.submit(run, second)
    try:
        return [run(first), other.result()]
    finally:
        other.exception()  # waits, also after an error here
        torch.set_num_threads(threads)


def backward(model: Any, first: Losses, second: Losses) -> torch.Tensor:
    """Sets the gradients of the summed loss, and returns it. Sums have a fixed order, whichever half is ahead."""
    trained = [each for each in model.parameters() if each.requires_grad]

    def added(one: Sequence[Any], other: Sequence[Any]) -> list[Any]:
        return [a if b is None else b if a is None else a + b for a, b in zip(one, other, strict=True)]

    def half(losses: Losses) -> list[Any]:
        sums = [None] * (1 + len(trained))
        for loss in (each() for each in losses):
            sums = added(sums, [loss.detach(), *torch.autograd.grad(loss, trained, allow_unused=True)])
        return sums

    total, *gradients = added(*side_by_side(lambda: half(first), lambda: half(second)))
    for parameter, gradient in zip(trained, gradients, strict=True):
        parameter.grad = None if gradient is None else gradient.contiguous()  # the fused optimiser ignores strides
    return total
