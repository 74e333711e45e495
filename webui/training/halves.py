"""On a CPU, the two halves of a step run side by side, each on half of the cores.

Cores that share every operation wait for each other thousands of times a step, and all but one idle through Python.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from peft.tuners.lora import ParamWrapper

from webui.data.tokenize.chat_format import Example
from webui.forward.passes import Passes
from webui.training.batching import MicroBatchLoss
from webui.training.config import TrainSpec
from webui.training.distributed import process_group

_THREAD_COUNTS = (2, 4, 6, 8)  # with more, Python's share of a step is large, and two halves double it
_STATEFUL_ROPE_TYPES = ("dynamic", "longrope")  # a pass changes their frequencies to suit its length
_SECOND_THREAD = ThreadPoolExecutor(1)  # one for all steps, as each new thread takes new memory


def can_split(passes: Passes, spec: TrainSpec) -> bool:
    """Returns whether this training's steps can run in halves.

    Each half holds gradients of its own, so they must be small. And a forward pass must leave the model as it was.
    """
    model = passes.model
    is_alone_on_cpu = passes.backend.splits_steps and process_group.size() == 1
    if not passes.shares_all_layers or not is_alone_on_cpu or torch.get_num_threads() not in _THREAD_COUNTS:
        return False
    if spec.method not in ("lora", "rslora") or spec.trust_remote_code or getattr(model, "is_quantized", False):
        return False
    return not any(map(_changes_in_a_pass, model.modules())) and not _draws_at_random(passes)


def _changes_in_a_pass(module: torch.nn.Module) -> bool:
    if isinstance(module, ParamWrapper):  # it swaps the experts' weights
        return True
    rope_types = str(getattr(module, "rope_type", ""))  # one name, or one for each type of layer
    return any(name in rope_types for name in _STATEFUL_ROPE_TYPES)


@torch.no_grad()
def _draws_at_random(passes: Passes) -> bool:
    """Returns whether a forward pass draws random numbers, as dropout does.

    Two threads would draw in no fixed order, and a seed would no longer give one result.
    """
    with torch.random.fork_rng(devices=[]):
        state_before = torch.get_rng_state()
        passes.summed_loss(passes.model.train(), [Example([1, 1], [1, 1])])
        return not state_before.equal(torch.get_rng_state())


def side_by_side(first: Callable[[], Any], second: Callable[[], Any]) -> list[Any]:
    """Calls both at once, each with half of torch's threads, and returns their results."""
    threads = torch.get_num_threads()

    def run(work: Callable[[], Any]) -> Any:
        torch.get_num_threads()  # a thread's first call takes the process's count, which would undo the next line
        torch.set_num_threads(threads // 2)
        return work()

    second_result = _SECOND_THREAD.submit(run, second)
    try:
        return [run(first), second_result.result()]
    finally:
        second_result.exception()  # waits for it, also after an error in the first
        torch.set_num_threads(threads)


def backward(model: Any, first: Sequence[MicroBatchLoss], second: Sequence[MicroBatchLoss]) -> torch.Tensor:
    """Sets the gradients of the summed loss, and returns it. Sums have a fixed order, whichever half is ahead."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    first_sums, second_sums = side_by_side(
        partial(_sum_loss_and_gradients, first, trained), partial(_sum_loss_and_gradients, second, trained)
    )
    loss, *gradients = map(_add, first_sums, second_sums)
    for parameter, gradient in zip(trained, gradients, strict=True):
        parameter.grad = None if gradient is None else gradient.contiguous()  # the fused optimizer ignores strides
    return loss


def _sum_loss_and_gradients(micro_batch_losses: Sequence[MicroBatchLoss], trained: list[torch.Tensor]) -> list[Any]:
    """Returns the summed loss, followed by each parameter's gradient, which is None if the loss does not reach it."""
    sums = [None] * (1 + len(trained))
    for micro_batch_loss in micro_batch_losses:
        loss = micro_batch_loss()
        sums = list(map(_add, sums, [loss.detach(), *torch.autograd.grad(loss, trained, allow_unused=True)]))
    return sums


def _add(one: torch.Tensor | None, other: torch.Tensor | None) -> Any:
    if one is None:
        return other
    if other is None:
        return one
    return one + other
