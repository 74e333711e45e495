"""Which precision a model runs in, and which its stored values have been through."""

import os
from pathlib import Path

from webui.core.workspace import read_json
from webui.models.folder import CONFIG, read_card, text_config
from webui.models.locate import Source
from webui.models.shape import stored_bits
from webui.models.tensors import main_dtype, read_tensors

AS_A_CARD = "TUNEPROOF_TEST_BFLOAT16"  # makes a CPU compute in 16 bits, to try a card's rounding where there is none


def choose_precision(kind: str, has_bfloat16: bool, stored: str | None = None, float16_is_safe: bool = True) -> str:
    """CPUs are fastest in float32, which holds 16-bit weights exactly. `stored` is what a finished model asks for."""
    if kind == "cpu" and os.environ.get(AS_A_CARD):
        return choose_precision("cuda", True, stored, float16_is_safe)
    if kind != "cuda":
        return "float32"
    wanted = stored if stored in ("float32", "float16") else "bfloat16" if has_bfloat16 else "float16"
    return "float32" if wanted == "float16" and not float16_is_safe else wanted


def wanted_precision(source: Source) -> str:
    """An adapter's is that of its training."""
    trained = read_card(source.adapter).precision if source.adapter else None
    return trained or main_dtype(read_tensors(source.weights))


def quantisation(folder: Path) -> dict[str, object]:
    return text_config(folder).get("quantization_config") or {}


def stored_precision(source: Source) -> str | None:
    """None for an adapter, whose base is as it was in training."""
    if source.adapter:
        return None
    if source.format == "onnx":
        return read_json(source.weights / CONFIG).get("dtype", "float32")
    if bits := stored_bits(source.weights):
        settings = quantisation(source.weights)
        is_float = "float" in str(settings.get("format")) or "fp8" in str(settings)
        return "4-bit" if bits <= 4 else "fp8" if is_float else "8-bit"
    return main_dtype(read_tensors(source.weights))
