"""Which precision a model runs in, and which its weights are stored in."""

import os
from pathlib import Path

from webui.core.workspace import read_json
from webui.models.folder import CONFIG, read_card, text_config
from webui.models.locate import Source
from webui.models.size.shape import stored_bits
from webui.models.stored.tensors import main_dtype, read_tensors

# This variable makes a CPU compute in 16 bits, to try a GPU's rounding on a machine that has no GPU.
_IMITATE_GPU = "TUNEPROOF_TEST_BFLOAT16"


def choose_precision(kind: str, has_bfloat16: bool, stored: str | None = None, float16_is_safe: bool = True) -> str:
    """Returns the precision to compute in on this kind of device. `stored` is what a finished model asks for."""
    if kind == "cpu" and os.environ.get(_IMITATE_GPU):
        return choose_precision("cuda", True, stored, float16_is_safe)
    if kind != "cuda":
        return "float32"  # CPUs are fastest in it, and it holds 16-bit weights exactly
    if stored in ("float32", "float16"):
        wanted = stored
    elif has_bfloat16:
        wanted = "bfloat16"
    else:
        wanted = "float16"
    if wanted == "float16" and not float16_is_safe:
        return "float32"
    return wanted


def wanted_precision(source: Source) -> str:
    """Returns the precision that an adapter was trained in, or else the one that the weights are stored in."""
    trained = read_card(source.adapter).precision if source.adapter else None
    return trained or main_dtype(read_tensors(source.weights))


def quantization(folder: Path) -> dict[str, object]:
    return text_config(folder).get("quantization_config") or {}


def stored_precision(source: Source) -> str | None:
    """Returns the precision that the weights were rounded to. An adapter has none: its base is as in training."""
    if source.adapter:
        return None
    if source.format == "onnx":
        return read_json(source.weights / CONFIG).get("dtype", "float32")
    bits = stored_bits(source.weights)
    if not bits:
        return main_dtype(read_tensors(source.weights))
    if bits <= 4:
        return "4-bit"
    settings = quantization(source.weights)
    is_float = "float" in str(settings.get("format")) or "fp8" in str(settings)
    return "fp8" if is_float else "8-bit"
