"""The memory that a loaded model takes, from its shape alone. `kinds/train/fit.py` adds what training needs."""

from webui.models.shape import Shape

LOGITS_AT_ONCE = {"cuda": 2**27, "other": 2**23}  # values
REPLIES_AT_ONCE = 64  # that a training samples
RUNTIME_BYTES = {"cuda": 0.9e9, "other": 0.55e9}  # CUDA's context and workspaces, or the libraries
USABLE_SHARE = 0.95  # of a device: a desktop, and the estimate's error, need the rest
_CACHED_TOKENS = 4096
_NF4_BITS = 4.13  # for each weight, with the scales
_SCALE_BITS = 0.25  # that other quantisations add to each weight
_LOADING_SLACK = 1.05


def device_kind(on_gpu: bool) -> str:
    return "cuda" if on_gpu else "other"


def value_bytes(precision: str | None) -> int:
    return 4 if precision == "float32" else 2


def block_bytes(shape: Shape, precision: str | None, nf4: bool) -> float:
    """Returns the size of the weights in the language model's blocks. NF4 leaves experts as they are."""
    if shape.loaded_bits:
        return (shape.linear + shape.experts) * (shape.loaded_bits + _SCALE_BITS) / 8
    width = value_bytes(precision)
    linear_width = _NF4_BITS / 8 if nf4 else width
    return shape.linear * linear_width + shape.experts * width


def serving_bytes(shape: Shape, on_gpu: bool, precision: str, nf4: bool = False) -> int:
    """Returns what the built-in engine takes, with a KV cache for a few requests."""
    width = value_bytes(precision)
    weights = _LOADING_SLACK * block_bytes(shape, precision, nf4) + shape.rest * width
    cache = _CACHED_TOKENS * shape.cache_values * width
    return int(RUNTIME_BYTES[device_kind(on_gpu)] + weights + cache)
