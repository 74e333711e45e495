"""What a folder's safetensors files hold, from their headers alone."""

import hashlib
import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from webui.core.problems import error
from webui.core.workspace import read_json

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
FLOATS = {"F32": "float32", "BF16": "bfloat16", "F16": "float16"}
# transformers adds and drops these levels when it loads a checkpoint, so they say nothing about which layer is meant.
_WRAPPERS = {"model", "base_model", "language_model", "transformer", "base_layer"}


@dataclass(frozen=True)
class TensorInfo:
    file: Path
    dtype: str  # as safetensors spells it
    shape: tuple[int, ...]

    @property
    def count(self) -> int:
        return math.prod(self.shape)


def read_header(file: Path) -> dict[str, TensorInfo]:
    if not file.is_file():
        pickled = any(file.parent.glob("pytorch_model*.bin")) or (file.parent / "adapter_model.bin").exists()
        raise error("missing_file.pickle" if pickled else "missing_file.model", folder=file.parent, file=file.name)
    try:
        with safe_open(file, "numpy") as opened:
            slices = {name: opened.get_slice(name) for name in opened.keys()}  # noqa: SIM118 (not a dict)
            return {name: TensorInfo(file, each.get_dtype(), tuple(each.get_shape())) for name, each in slices.items()}
    except SafetensorError as cause:
        raise error("damaged_file.weights", path=file, cause=cause) from cause


def is_spare_copy(name: str, tensors: dict[str, TensorInfo]) -> bool:
    """After a resize, PEFT also saves a module's inner tensors, and ignores them when it loads."""
    outer = re.sub(r"\.(original_module|modules_to_save)\.", ".", name)
    return outer != name and outer in tensors


def weight_files(folder: Path) -> list[str]:
    """The files that transformers would load."""
    shards = sorted(set(read_json(folder / INDEX).get("weight_map", {}).values()))
    if outside := [name for name in shards if Path(name).name != name]:
        raise error("damaged_file.json", path=folder / INDEX, cause=outside[0])
    return [WEIGHTS] if (folder / WEIGHTS).exists() or not shards else shards


def read_tensors(folder: Path) -> dict[str, TensorInfo]:
    return {name: info for file in weight_files(folder) for name, info in read_header(folder / file).items()}


def layer_name(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def adapter_digest(folder: Path) -> str:
    with (folder / ADAPTER_WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(folder: Path) -> dict[str, list[float]]:
    """A few values from a few matrices: enough to tell two bases apart, in any precision or sharding."""
    tensors = read_tensors(folder)
    names = sorted(
        (name for name, info in tensors.items() if len(info.shape) == 2 and info.dtype in FLOATS), key=layer_name
    )
    values = {}
    for name in names[:: max(1, len(names) // 8)]:
        with safe_open(tensors[name].file, "pt") as opened:
            values[layer_name(name)] = opened.get_slice(name)[:1, :16].float().flatten().tolist()
    return values


def same_fingerprint(one: dict[str, list[float]], other: dict[str, list[float]]) -> bool:
    pairs = [pair for name in one.keys() & other.keys() for pair in zip(one[name], other[name], strict=False)]
    return bool(pairs) and all(math.isclose(a, b, rel_tol=2**-8, abs_tol=1e-7) for a, b in pairs)


def main_dtype(tensors: dict[str, TensorInfo]) -> str:
    """The floating-point type that holds most of the values."""
    counts: Counter[str] = Counter()
    for info in tensors.values():
        if info.dtype in FLOATS:
            counts[FLOATS[info.dtype]] += info.count
    return counts.most_common(1)[0][0] if counts else "bfloat16"
