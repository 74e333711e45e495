"""Memory as it is, once the model is loaded. `estimation.py` estimates it beforehand."""

import torch

from webui.data.tokenize.chat_format import Example
from webui.forward.passes import Passes
from webui.models.size.sizes import loaded_sizes
from webui.system.machine import machine_memory
from webui.training.distributed import process_group
from webui.training.memory.room import HOST_SHARE, Room

_BYTES_PER_LOGIT = 12  # in float32: the logit, its log-softmax and its gradient
_BYTES_PER_TRAINED_WEIGHT = 12  # in float32: its gradient and AdamW's two moments
_RECURRENT_CHUNK_TOKENS = 64


def measure(passes: Passes, mlp_share: float, token_bytes: int | None = None) -> Room:
    """Returns the room for activations, which is the same in every process.

    Give `token_bytes` where a forward pass builds weights, as measuring would hold them all.
    """
    model = passes.model
    sizes = loaded_sizes(model)
    trained_count = sum(weight.numel() for weight in process_group.trained_weights(model))
    own_free_bytes = passes.backend.free_bytes(process_group.local_size()) - _BYTES_PER_TRAINED_WEIGHT * trained_count
    free_bytes = max(0, min(process_group.all_gather(own_free_bytes)))
    if token_bytes is None:
        token_bytes = measure_token_bytes(passes)
    elif not passes.uses_sliced_loss:
        token_bytes += _BYTES_PER_LOGIT * sizes.vocabulary
    input_bytes = sizes.layers * sizes.hidden * model.dtype.itemsize
    profile = passes.backend.profile
    own_host_bytes = int(HOST_SHARE * machine_memory().free) // process_group.local_size() if profile.is_card else 0
    host_bytes = min(process_group.all_gather(own_host_bytes))
    return Room(profile, free_bytes, token_bytes, sizes.layers, input_bytes, mlp_share, host_bytes)


def measure_token_bytes(passes: Passes) -> int:
    """Returns the activations' bytes for each token on the paths in use, from two short rows."""
    short = 2
    long = 10
    if passes.has_recurrent_layers:  # which work in whole chunks
        short = _RECURRENT_CHUNK_TOKENS
        long = 2 * _RECURRENT_CHUNK_TOKENS
    extra_bytes = _saved_for_backward(passes, long) - _saved_for_backward(passes, short)
    return max(1, extra_bytes // (long - short))


def _saved_for_backward(passes: Passes, tokens: int) -> int:
    """Returns the bytes that autograd keeps of a forward pass over one row of this length."""
    storages: dict[int, torch.UntypedStorage] = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        storages[id(storage)] = storage
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        passes.summed_loss(passes.model.train(), [Example([1] * tokens, [1] * tokens)])
    return sum(storage.nbytes() for storage in storages.values())
