"""The processes that train together. With one, each function here is trivial."""

import os
from typing import Any

import torch
import torch.distributed as dist

from webui.models import load, spread


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def on_this_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def leads_machine() -> bool:
    return os.environ.get("LOCAL_RANK", "0") == "0"


def own_device() -> str:
    return f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if load.device() == "cuda" else load.device()


def from_all(value: Any) -> list[Any]:
    """Each process's value. It also waits for them."""
    values = [value] * size()
    if size() > 1:
        dist.all_gather_object(values, value)
    return values


def summed(values: torch.Tensor) -> torch.Tensor:
    if size() > 1:
        dist.all_reduce(values)
    return values


def is_sharded(tensor: torch.Tensor) -> bool:
    return hasattr(tensor, "to_local")


def own_part(tensor: Any) -> torch.Tensor:
    return tensor.detach().to_local() if is_sharded(tensor) else tensor.detach()


def whole(tensor: Any) -> torch.Tensor:
    """Every process must ask at once."""
    return tensor.detach().full_tensor() if is_sharded(tensor) else tensor.detach()


def assign(parameter: Any, values: torch.Tensor) -> None:
    """Each process takes its part of the whole values."""
    if is_sharded(parameter):
        parts = values.chunk(size())
        values = parts[rank()] if rank() < len(parts) else values[:0]
    own_part(parameter).copy_(values)


def shard(model: Any, is_full: bool) -> None:
    """FSDP over the language model's blocks. An adapter is small, so every process keeps all of it, and saves it whole.

    This is torch's own FSDP, because accelerate's falls back to DDP on a CPU, where the tests run.
    """
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    blocks, mesh = spread.blocks(model), init_device_mesh(load.device(), (size(),))
    split = {each for block in blocks for each in block.parameters() if is_full or not each.requires_grad}
    kept = {*model.parameters()} - split
    for each in (*kept, *model.buffers()):
        each.data = each.data.to(own_device())
    for module in (*blocks, model.get_decoder()):
        fully_shard(module, mesh=mesh, reshard_after_forward=True, ignored_params=kept)
    own = sum(own_part(each).numel() for each in model.parameters())
    print(f"Rank {rank()} of {size()} holds {own:,} of {sum(each.numel() for each in model.parameters()):,} parameters")
