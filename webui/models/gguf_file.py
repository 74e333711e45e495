"""What a GGUF file says about itself."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from webui.core.problems import error


def read_settings(path: Path) -> dict[str, Any]:
    """Returns the file's metadata, without arrays. The architecture's keys lose their prefix: `rope.freq_base`."""
    return _read_settings(path, path.stat().st_ctime_ns)


@lru_cache(maxsize=32)
def _read_settings(path: Path, _changed_at: int) -> dict[str, Any]:
    """The time is only part of the cache's key, so that another file in this place is read again."""
    import gguf

    try:
        fields = gguf.GGUFReader(path).fields
        settings = {
            name: field.contents() for name, field in fields.items() if field.types[0] != gguf.GGUFValueType.ARRAY
        }
        prefix = settings["general.architecture"] + "."
    except (ValueError, LookupError, OverflowError, MemoryError) as cause:
        raise error("damaged_file.weights", path=path, cause=str(cause)[:200]) from cause
    return {name.removeprefix(prefix): value for name, value in settings.items()}


def precision(path: Path) -> str:
    """Returns the lowest precision that llama.cpp uses when it runs this file."""
    import gguf

    precisions = {
        gguf.LlamaFileType.ALL_F32: "float16",  # the KV cache is float16, whatever the file holds
        gguf.LlamaFileType.MOSTLY_F16: "float16",
        gguf.LlamaFileType.MOSTLY_BF16: "bfloat16",
        gguf.LlamaFileType.MOSTLY_Q8_0: "8-bit",
    }
    file_type = read_settings(path).get("general.file_type", gguf.LlamaFileType.ALL_F32)
    return precisions.get(file_type, "4-bit")
