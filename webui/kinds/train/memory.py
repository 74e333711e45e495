"""Memory as it is, once the model is loaded. `fit.py` estimates it beforehand."""

import resource
import sys
from typing import Any

import psutil
import torch

from webui.data.tokens import IGNORED, Example
from webui.forward.padded import padded_losses
from webui.kinds.train import world
from webui.kinds.train.fit import Room
from webui.models.folder import layers_without_kv_cache
from webui.system.machine import machine_memory

_BYTES_PER_LOGIT = 12  # in float32: the logit, its log-softmax and its gradient
_BYTES_PER_TRAINED_WEIGHT = 12  # in float32: its gradient and AdamW's two moments
_RECURRENT_CHUNK_TOKENS = 64


def measure(model: Any, slices_loss: bool, token_bytes: int | None = None) -> Room:
    """Returns the room for activations, which is the same in every process.

    Give `token_bytes` where a forward pass builds weights, as measuring would hold them all.
    """
    trained_count = sum(weight.numel() for weight in world.trained_weights(model))
    own_free_bytes = max(0, _free_bytes(model.device) - _BYTES_PER_TRAINED_WEIGHT * trained_count)
    free_bytes = min(world.all_gather(own_free_bytes))
    token_bytes = token_bytes or _measure_token_bytes(model)
    if not slices_loss:
        token_bytes += _BYTES_PER_LOGIT * model.config.get_text_config().vocab_size
    return Room(model.device.type == "cuda", free_bytes, token_bytes)


def peak_bytes(device: torch.device) -> int:
    """Returns the most that this process has held: on a GPU what torch has reserved, and else what was resident."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes


def _free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        unreserved_bytes, _ = torch.cuda.mem_get_info(device)
        return unreserved_bytes + cached_bytes
    free_bytes = machine_memory().free // world.local_size()
    limit, _ = resource.getrlimit(resource.RLIMIT_DATA)
    if limit == resource.RLIM_INFINITY:
        return free_bytes
    return min(free_bytes, limit - psutil.Process().memory_info().rss)


def _measure_token_bytes(model: Any) -> int:
    """Returns the activations' bytes for each token, from two short rows. That holds for any architecture."""
    short = 2
    long = 10
    if layers_without_kv_cache(model.config.get_text_config().to_dict()):  # recurrent layers work in whole chunks
        short = _RECURRENT_CHUNK_TOKENS
        long = 2 * _RECURRENT_CHUNK_TOKENS
    extra_bytes = _saved_for_backward(model, long) - _saved_for_backward(model, short)
    return max(1, extra_bytes // (long - short))


def _saved_for_backward(model: Any, tokens: int) -> int:
    """Returns the bytes that autograd keeps of a forward pass over one row of this length."""
    storages: dict[int, torch.UntypedStorage] = {}  # held, so that no address is used twice

    def note(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        storages[storage.data_ptr()] = storage
        return tensor.detach()

    example = Example([1] * tokens, [IGNORED] * (tokens - 1) + [1])
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        padded_losses(model.train(), [example], model.device)
    return sum(storage.nbytes() for storage in storages.values())
