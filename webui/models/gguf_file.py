"""What a GGUF file says about itself."""

from functools import cache
from pathlib import Path
from typing import Any

from webui.core.problems import error


@cache
def read_settings(path: Path) -> dict[str, Any]:
    """Its plain values. Those of the architecture lose their prefix, as in `rope.freq_base`."""
    import gguf

    try:
        fields = gguf.GGUFReader(path).fields
        values = {name: each.contents() for name, each in fields.items() if each.types[0] != gguf.GGUFValueType.ARRAY}
        return {name.removeprefix(values["general.architecture"] + "."): value for name, value in values.items()}
    except (ValueError, LookupError, OverflowError, MemoryError) as cause:
        raise error("damaged_file.weights", path=path, cause=str(cause)[:200]) from cause


def precision(path: Path) -> str:
    """llama.cpp keeps its cache in float16, whatever the file holds."""
    import gguf

    kinds = gguf.LlamaFileType
    finer = {kinds.ALL_F32: "float16", kinds.MOSTLY_F16: "float16", kinds.MOSTLY_BF16: "bfloat16"}
    return (finer | {kinds.MOSTLY_Q8_0: "8-bit"}).get(read_settings(path).get("general.file_type", 0), "4-bit")
