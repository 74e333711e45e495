"""Memory as it is, once the model is loaded. `models/fit.py` estimates it beforehand."""

import resource
import sys
from typing import Any

import psutil
import torch

from webui.data.tokens import IGNORED, Example
from webui.forward.passes import padded_losses
from webui.kinds.train import world
from webui.kinds.train.fit import Room
from webui.models.folder import odd_layers
from webui.system.machine import machine_memory

_CHUNK_TOKENS = 64


def _free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + held
    limit = resource.getrlimit(resource.RLIMIT_DATA)[0]
    allowed = [limit - psutil.Process().memory_info().rss] * (limit != resource.RLIM_INFINITY)
    return min([machine_memory().free // world.on_this_machine(), *allowed])


def _token_bytes(model: Any) -> int:
    """By counting what autograd keeps of two short rows, which holds for any architecture."""

    def kept(tokens: int) -> int:
        storages: dict[int, torch.UntypedStorage] = {}  # held, so that no address is used twice

        def note(tensor: torch.Tensor) -> torch.Tensor:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            padded_losses(model.train(), [Example([1] * tokens, [IGNORED] * (tokens - 1) + [1])], model.device)
        return sum(each.nbytes() for each in storages.values())

    if odd_layers(model.config.get_text_config().to_dict()):  # recurrent layers work in whole chunks
        return max(1, (kept(2 * _CHUNK_TOKENS) - kept(_CHUNK_TOKENS)) // _CHUNK_TOKENS)
    return max(1, (kept(10) - kept(2)) // 8)


def measure(model: Any, slices_loss: bool, token_bytes: int | None = None) -> Room:
    """The same in every process. Give `token_bytes` where a pass builds weights: counting would hold them all."""
    logits = 0 if slices_loss else 12 * model.config.get_text_config().vocab_size
    trained = sum(world.own_part(each).numel() for each in model.parameters() if each.requires_grad)
    free = min(world.from_all(max(0, _free_bytes(model.device) - 12 * trained)))
    return Room(model.device.type == "cuda", free, (token_bytes or _token_bytes(model)) + logits)


def peak_bytes(device: torch.device) -> int:
    """Of this process: on a card what torch has reserved, and else what has been resident."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
