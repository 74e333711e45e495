"""The processes that train together, and the model's shards among them. With one process, all of this is trivial."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from webui.core.log import log
from webui.models import load, spread
from webui.models.backend import backend_of

_MAX_GATHERED_SHARE = 0.8  # of the free memory


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def local_size() -> int:
    """Returns the number of processes on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


def leads_machine() -> bool:
    return local_rank() == 0


def own_device() -> str:
    return f"cuda:{local_rank()}" if load.device() == "cuda" else load.device()


def all_gather(value: Any) -> list[Any]:
    """Waits for every process, and returns their values by rank."""
    values = [value] * size()
    if size() > 1:
        dist.all_gather_object(values, value)
    return values


def wait_for_all() -> None:
    all_gather(None)


def all_reduce_sum(values: torch.Tensor) -> torch.Tensor:
    """Adds the other processes' values to these, in place, and returns them."""
    if size() > 1:
        dist.all_reduce(values)
    return values


def is_sharded(tensor: torch.Tensor) -> bool:
    return hasattr(tensor, "to_local")


def local_shard(tensor: Any) -> torch.Tensor:
    """Returns this process's part of the tensor, which is all of it unless it is sharded."""
    return tensor.detach().to_local() if is_sharded(tensor) else tensor.detach()


def full_tensor(tensor: Any) -> torch.Tensor:
    """Returns the tensor with all its shards gathered. Every process must ask at once."""
    return tensor.detach().full_tensor() if is_sharded(tensor) else tensor.detach()


def trained_weights(model: Any) -> list[torch.Tensor]:
    """Returns this process's part of each trained parameter. Writing to one changes the model."""
    return [local_shard(parameter) for parameter in model.parameters() if parameter.requires_grad]


def assign(parameter: Any, values: torch.Tensor) -> None:
    """Sets the parameter from the whole tensor's values, of which each process takes its part."""
    if is_sharded(parameter):
        shards = values.chunk(size())
        # A tensor with few rows gives fewer shards than there are processes.
        values = shards[rank()] if rank() < len(shards) else values[:0]
    local_shard(parameter).copy_(values)


def shard(model: Any, is_full: bool) -> None:
    """Applies FSDP to the language model's blocks. An adapter is small, so every process keeps and saves all of it.

    This is torch's own FSDP, because accelerate's falls back to DDP on a CPU, where the tests run.
    """
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    blocks = spread.blocks(model)
    mesh = init_device_mesh(load.device(), (size(),))
    in_blocks = {parameter for block in blocks for parameter in block.parameters()}
    sharded = {parameter for parameter in in_blocks if is_full or not parameter.requires_grad}
    replicated = set(model.parameters()) - sharded
    for tensor in (*replicated, *model.buffers()):
        tensor.data = tensor.data.to(own_device())
    for module in (*blocks, model.get_decoder()):
        fully_shard(module, mesh=mesh, reshard_after_forward=True, ignored_params=replicated)

    own_count = sum(local_shard(parameter).numel() for parameter in model.parameters())
    total_count = sum(parameter.numel() for parameter in model.parameters())
    log("rank_holds", rank=rank(), size=size(), own=own_count, total=total_count)


def reshard(model: Any) -> None:
    """Lets go of any weights that FSDP still has gathered, so that the model's parameters are the shards again."""
    if size() == 1:
        return
    from torch.distributed.fsdp import FSDPModule

    for module in model.modules():
        if isinstance(module, FSDPModule):
            module.reshard()


@contextmanager
def gathered(model: Any) -> Iterator[int | None]:
    """Within it, a sharded model keeps its blocks whole if they fit. Or generating would gather them for each token.

    Yields the memory that is then left, which is the same in every process. A model that is not sharded yields None.
    """
    shards = [parameter for parameter in model.parameters() if is_sharded(parameter)]
    if not shards:
        yield None
        return
    whole_bytes = sum(parameter.numel() * parameter.element_size() for parameter in shards)
    free_bytes = min(all_gather(backend_of(own_device()).free_bytes(local_size())))
    if whole_bytes > _MAX_GATHERED_SHARE * free_bytes:
        log("gathering")
        yield free_bytes
        return
    decoder = model.get_decoder()
    decoder.set_reshard_after_forward(False)
    try:
        yield free_bytes - whole_bytes
    finally:
        decoder.set_reshard_after_forward(True)
        reshard(model)


class DataParallel:
    """Averages the processes' gradients: by DDP, or for a sharded model by FSDP, and here for what FSDP leaves out."""

    def __init__(self, model: Any) -> None:
        self.model = model  # the one to run a step's forward passes through
        self._replicated = []
        has_shards = any(map(is_sharded, model.parameters()))
        if size() == 1 and not has_shards:
            return
        whole = [weight for weight in model.parameters() if weight.requires_grad and not is_sharded(weight)]
        for weight in whole:  # DDP would send the frozen ones too, and packed experts can't be sent
            dist.broadcast(weight.data, src=0)
        if has_shards:
            self._replicated = whole
        else:
            device_ids = [local_rank()] if load.device() == "cuda" else None
            self.model = DistributedDataParallel(model, device_ids, broadcast_buffers=False, init_sync=False)

    def no_sync(self) -> AbstractContextManager[Any]:
        """Returns the context for a micro-batch that is not the step's last, whose gradients only accumulate."""
        if isinstance(self.model, DistributedDataParallel):
            return self.model.no_sync()
        return nullcontext()

    def finish_gradients(self) -> None:
        for parameter in self._replicated:
            if parameter.grad is not None:
                dist.all_reduce(parameter.grad, op=dist.ReduceOp.AVG)
