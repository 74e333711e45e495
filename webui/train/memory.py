"""How many tokens go through the model at once, and whether their activations are kept or computed again."""

import resource
from dataclasses import dataclass
from typing import Any

import psutil
import torch

from webui.data.tokens import IGNORED, Example
from webui.models.passes import padded_losses
from webui.specs import TrainSpec

# More gain no speed. A CPU is at its best on little, and a GPU idles on it.
_ENOUGH_TOKENS = {"cuda": 16_384, "other": 1024}
_SAFE_SHARE = 0.7  # the rest is for the backward pass, the logits and fragmentation
_CHECKPOINTED_SHARE = 0.15  # each layer's input, and one layer in full


@dataclass(frozen=True)
class Room:
    on_gpu: bool
    free_bytes: int  # beyond the weights, their gradients and the optimiser
    token_bytes: int  # what the backward pass needs kept of each token

    def tokens(self, checkpointing: bool) -> int:
        return int(_SAFE_SHARE * self.free_bytes / self.token_bytes / (_CHECKPOINTED_SHARE if checkpointing else 1))


def _free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return (
            torch.cuda.mem_get_info(device)[0]
            + torch.cuda.memory_reserved(device)
            - torch.cuda.memory_allocated(device)
        )
    limit = resource.getrlimit(resource.RLIMIT_DATA)[0]
    allowed = [limit - psutil.Process().memory_info().rss] * (limit != resource.RLIM_INFINITY)
    return min([psutil.virtual_memory().available, *allowed])


def measure(model: Any, shares: bool) -> Room:
    """By counting what autograd keeps of two short rows, which holds for any architecture."""

    def kept(tokens: int) -> int:
        storages: dict[int, int] = {}

        def note(tensor: torch.Tensor) -> torch.Tensor:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            padded_losses(model.train(), [Example([1] * tokens, [IGNORED] * (tokens - 1) + [1])], model.device)
        return sum(storages.values())

    logits = 0 if shares else 12 * model.config.get_text_config().vocab_size  # a padded batch holds them all
    trained = sum(each.numel() for each in model.parameters() if each.requires_grad)
    token_bytes = max(1, (kept(10) - kept(2)) // 8) + logits
    return Room(model.device.type == "cuda", max(0, _free_bytes(model.device) - 12 * trained), token_bytes)


def fit(spec: TrainSpec, room: Room, longest: int) -> TrainSpec:
    """Checkpointing costs a third more time, so it is on only where the longest pass would not fit without."""
    given = spec.batch_size // spec.gradient_accumulation * longest if spec.gradient_accumulation else None
    least = spec.pass_tokens or given or longest
    checkpointing = spec.activation_checkpointing or ("on" if least > room.tokens(False) else "off")
    # Room for the long beginning that rows may share, and for several of their ends.
    wanted = max(_ENOUGH_TOKENS["cuda" if room.on_gpu else "other"], 3 * longest // 2)
    tokens = spec.pass_tokens or given or max(longest, min(wanted, room.tokens(checkpointing == "on")))
    return spec.changed(pass_tokens=tokens, activation_checkpointing=checkpointing)
