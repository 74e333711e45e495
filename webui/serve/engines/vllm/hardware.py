"""How vLLM is to use the cards: in which precision, how it splits the model, and how much memory it takes."""

import math
import re
from typing import Any

from webui.core.problems import error
from webui.models.device_profile import CARD
from webui.models.folder import overflows_float16
from webui.models.precision import choose_precision, quantization, wanted_precision
from webui.models.size import memory
from webui.models.size.shape import shape_of
from webui.models.size.sizes import sizes_of
from webui.serve.launch import Flags, Launch
from webui.system.devices import Device

CUDA_GRAPHS_BYTES = 2**30
_MAX_SEQUENCES = 256  # vLLM's own default on most cards
_SEQUENCES_ON_ANY_CARD = 32
_MIN_SEQUENCES = 2
_TOKENS_PER_SEQUENCE = 256  # with fewer in the cache for each, further sequences would only wait
_STATE_COPIES = 2  # with prefix caching, a request's next state is written beside its last
_MIN_MEMORY_SHARE = 0.01
_MAX_MEMORY_SHARE = 0.92
_SPARE_BYTES = 2**29
_QUANTIZATION_GROUP_SIZE = 128
_MAX_SUGGESTED_TENSOR_PARALLEL_SIZE = 16
_DTYPE_ALIASES = {"half": "float16", "float": "float32", "auto": "bfloat16"}

# These find the user's own flags.
_DTYPE = re.compile(r"--dtype[ =](?P<dtype>\w+)")
_TENSOR_PARALLEL_SIZE = re.compile(r"(?:--tensor[-_]parallel[-_]size|-tp)[ =](?P<size>\d+)")
_ANY_PARALLELISM = re.compile(r"--(tensor|pipeline|data)[-_]parallel[-_]size|-[tpd]p\b|--nnodes|-n\b")


def precision(launch: Launch, cards: list[Device]) -> str:
    if given := _DTYPE.search(" ".join(launch.flags)):
        return _DTYPE_ALIASES.get(given["dtype"], given["dtype"])
    wanted = wanted_precision(launch.settings)
    if wanted == "float32" and (launch.settings.adapter or quantization(launch.source.weights)):
        wanted = "bfloat16"  # on a GPU, the kernels for LoRA and for quantized weights take 16 bits only
    device_type = "cuda" if cards else "cpu"
    has_bfloat16 = all(card.has_bfloat16 for card in cards)
    float16_is_safe = not overflows_float16(launch.source.weights)
    return choose_precision(device_type, has_bfloat16, wanted, float16_is_safe)


def parallel_flags(launch: Launch, card_count: int) -> Flags:
    """Returns tensor parallelism over as many cards as the heads allow, and pipeline parallelism over the rest."""
    config = sizes_of(launch.source.weights).config
    _check_user_tensor_parallel_size(launch.flags, config)
    user_has_chosen = any(_ANY_PARALLELISM.match(word) for word in launch.flags)
    if card_count < 2 or user_has_chosen:
        return {}
    divisors = [size for size in range(1, card_count + 1) if card_count % size == 0]
    tensor_size = max(size for size in divisors if _splits_evenly(config, size))
    pipeline_size = card_count // tensor_size
    return {"--tensor-parallel-size": [str(tensor_size)], "--pipeline-parallel-size": [str(pipeline_size)]}


def _check_user_tensor_parallel_size(user_words: list[str], config: dict[str, Any]) -> None:
    given = _TENSOR_PARALLEL_SIZE.search(" ".join(user_words))
    if given is None:
        return
    parts = max(1, int(given["size"]))
    if not _splits_evenly(config, parts):
        sizes = [size for size in range(1, _MAX_SUGGESTED_TENSOR_PARALLEL_SIZE + 1) if _splits_evenly(config, size)]
        raise error("engine_unsupported.heads", parts=parts, heads=config.get("num_attention_heads", 1), sizes=sizes)


def _splits_evenly(config: dict[str, Any], parts: int) -> bool:
    if parts == 1:
        return True
    heads = config.get("num_attention_heads") or config.get("n_head") or 1
    if heads % parts != 0:
        return False
    kv_heads = config.get("num_key_value_heads") or heads
    kv_heads_split_or_replicate = kv_heads % parts == 0 or parts % kv_heads == 0
    if not kv_heads_split_or_replicate:
        return False
    # A quantized matrix is cut only between its groups.
    group_size = _QUANTIZATION_GROUP_SIZE if config.get("quantization_config") else 1
    return config.get("intermediate_size", 0) % (parts * group_size) == 0


def memory_flags(cards: list[Device], reserved_bytes: int | None) -> Flags:
    """Returns vLLM's share of each card. Untold, it takes nine tenths, and won't start if that much isn't free."""
    shares = [_available_share(card, reserved_bytes) for card in cards if card.total_bytes]
    if not shares:
        return {}
    share = min(_MAX_MEMORY_SHARE, *shares)
    rounded_down = math.floor(100 * share) / 100
    return {"--gpu-memory-utilization": [f"{max(_MIN_MEMORY_SHARE, rounded_down):.2f}"]}


def max_sequences(launch: Launch, cards: list[Device], reserved_bytes: int | None) -> int:
    """Returns how many requests its share of the cards can run at once.

    Untold, it takes up to 1,024, and refuses to start a hybrid whose cache has no recurrent state for each.
    """
    shape = shape_of(launch.source.weights)
    if not all(card.total_bytes for card in cards):
        return _SEQUENCES_ON_ANY_CARD if shape.state_values else _MAX_SEQUENCES
    shape.loaded_bits = shape.stored_bits
    dtype = precision(launch, cards)
    share = min(_MAX_MEMORY_SHARE, *(_available_share(card, reserved_bytes) for card in cards))
    own_bytes = memory.serving_bytes(shape, CARD, dtype, tokens=0) + len(cards) * CUDA_GRAPHS_BYTES
    cache_bytes = share * sum(card.total_bytes for card in cards) - own_bytes
    token_bytes = shape.cache_values * memory.value_bytes(dtype)
    sequence_bytes = _TOKENS_PER_SEQUENCE * token_bytes + _STATE_COPIES * memory.state_bytes(shape)
    least = _MIN_SEQUENCES if shape.state_values else _SEQUENCES_ON_ANY_CARD
    return max(least, min(_MAX_SEQUENCES, int(cache_bytes // max(1, sequence_bytes))))


def _available_share(card: Device, reserved_bytes: int | None) -> float:
    free_bytes = card.total_bytes - card.used_bytes - _SPARE_BYTES
    return min(reserved_bytes or card.total_bytes, free_bytes) / card.total_bytes
