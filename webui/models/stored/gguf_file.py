"""What a GGUF file says about itself."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

from webui.core.problems import error

_BITS = "tuneproof.bits"  # worked out from the tensors


def read_settings(path: Path) -> dict[str, Any]:
    """Returns the file's metadata, without arrays. The architecture's keys lose their prefix: `rope.freq_base`."""
    return _read_settings(path, path.stat().st_ctime_ns)


@lru_cache(maxsize=32)
def _read_settings(path: Path, _changed_at: int) -> dict[str, Any]:
    """The time is only part of the cache's key, so that another file in this place is read again."""
    import gguf

    try:
        reader = gguf.GGUFReader(path)
        fields = reader.fields
        settings = {
            name: field.contents() for name, field in fields.items() if field.types[0] != gguf.GGUFValueType.ARRAY
        }
        prefix = settings["general.architecture"] + "."
        settings[_BITS] = _typical_bits(reader.tensors)
    except (ValueError, LookupError, OverflowError, MemoryError) as cause:
        raise error("damaged_file.weights", path=path, cause=str(cause)[:200]) from cause
    return {name.removeprefix(prefix): value for name, value in settings.items()}


def _typical_bits(tensors: list[Any]) -> int:
    """Returns the bits for each weight that would cause as large a mean squared error as the layers' mixture does.

    The name does not tell. Q4_K_M keeps some tensors in 6 bits, and falls back to 5 where a width does not suit it.
    """
    matrices = [tensor for tensor in tensors if tensor.name.startswith("blk.") and len(tensor.shape) > 1]
    squared_errors = sum(tensor.n_elements * 4.0 ** -(8 * tensor.n_bytes // tensor.n_elements) for tensor in matrices)
    if not squared_errors:
        return 32
    return round(-math.log(squared_errors / sum(tensor.n_elements for tensor in matrices), 4))


def precision(path: Path) -> str:
    """Returns the lowest precision that llama.cpp uses when it runs this file."""
    import gguf

    settings = read_settings(path)
    bits = settings[_BITS]
    if bits > 8:  # the KV cache is float16, whatever the file holds
        return "bfloat16" if settings.get("general.file_type") == gguf.LlamaFileType.MOSTLY_BF16 else "float16"
    return "8-bit" if bits == 8 else f"{min(max(bits, 2), 6)}-bit"
