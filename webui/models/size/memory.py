"""The memory that a loaded model takes, from its shape alone. `training/memory/` adds what training needs."""

from webui.models.device_profile import DeviceProfile
from webui.models.size.shape import Shape

REPLIES_AT_ONCE = 64  # in one step of the generation engine
USABLE_SHARE = 0.95  # of a device: a desktop, and the estimate's error, need the rest
# The KV cache of all requests together: what an engine must have, and what it takes where there is room.
LEAST_CACHE_TOKENS = 4096
WANTED_CACHE_TOKENS = 131_072
EXPERT_SLAB_VALUES = 2**28  # of packed experts, that are unpacked at once
_TOKENS_PER_REQUEST = 1024  # a hybrid gets a recurrent state for each so many
_STATE_VALUE_BYTES = 4
_NF4_BITS = 4.13  # for each weight, with the scales
_SCALE_BITS = 0.25  # that other quantizations, and packed experts, add to each weight
_LOADING_SLACK = 1.05


def value_bytes(precision: str | None) -> int:
    return 4 if precision == "float32" else 2


def block_bytes(shape: Shape, precision: str | None, nf4: bool) -> float:
    """Returns the size of the weights in the language model's blocks."""
    if shape.loaded_bits:
        return (shape.linear + shape.experts) * (shape.loaded_bits + _SCALE_BITS) / 8
    width = value_bytes(precision)
    if not nf4:
        return (shape.linear + shape.experts) * width
    unpacked = min(EXPERT_SLAB_VALUES, shape.experts // shape.layers) * width
    return (shape.linear * _NF4_BITS + shape.experts * (4 + _SCALE_BITS)) / 8 + unpacked


def state_bytes(shape: Shape) -> int:
    """Returns what a hybrid's recurrent layers hold for each running request."""
    return shape.state_values * _STATE_VALUE_BYTES


def cache_bytes(shape: Shape, precision: str | None, tokens: int) -> int:
    """Returns the size of a KV cache for so many tokens, with a hybrid's states for the requests that it holds."""
    requests = min(REPLIES_AT_ONCE, max(1, tokens // _TOKENS_PER_REQUEST))
    return tokens * shape.cache_values * value_bytes(precision) + requests * state_bytes(shape)


def serving_bytes(
    shape: Shape, profile: DeviceProfile, precision: str, nf4: bool = False, tokens: int = LEAST_CACHE_TOKENS
) -> int:
    """Returns what the built-in engine takes, with a KV cache for so many tokens."""
    weights = _LOADING_SLACK * block_bytes(shape, precision, nf4) + shape.rest * value_bytes(precision)
    cache = cache_bytes(shape, precision, tokens) / (profile.cache_share if profile.is_card else 1)
    return int(profile.runtime_bytes + weights + profile.step_bytes + cache)
