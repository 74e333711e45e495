"""What a folder's safetensors files hold, from their headers and a few values."""

import hashlib
import json
import math
import random
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from webui.core.problems import error
from webui.core.workspace import read_json

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
PICKLED_ADAPTER = "adapter_model.bin"
FLOATS = {"F32": "float32", "BF16": "bfloat16", "F16": "float16"}
# transformers adds and drops these levels when it loads a checkpoint, so they say nothing about which layer is meant.
_WRAPPERS = {"model", "base_model", "language_model", "transformer", "base_layer"}
_FINGERPRINT_MATRICES = 8  # about so many, spread evenly over the model
_FINGERPRINT_VALUES = 16  # from the first row of each
_BLOCK_WEIGHT = re.compile(r"\.\d+\..*(proj|linear|attn|fc\d*)\.weight$")
_SCALE_MATRICES = 48
_BFLOAT16_ROUNDING = 2**-8
_HEADER_LENGTH_BYTES = 8


@dataclass(frozen=True)
class TensorInfo:
    file: Path
    dtype: str  # as safetensors spells it
    shape: tuple[int, ...]

    @property
    def count(self) -> int:
        return math.prod(self.shape)


def is_pickled(adapter: Path) -> bool:
    return (adapter / PICKLED_ADAPTER).is_file() and not (adapter / ADAPTER_WEIGHTS).is_file()


def read_header(file: Path) -> dict[str, TensorInfo]:
    if not file.is_file():
        if file.name == ADAPTER_WEIGHTS and is_pickled(file.parent):
            raise error("missing_file.pickled_adapter", adapter=file.parent.name)
        has_pickles = any(file.parent.glob("pytorch_model*.bin"))
        raise error("missing_file.pickle" if has_pickles else "missing_file.model", folder=file.parent, file=file.name)
    tensors = {}
    try:
        with safe_open(file, "numpy") as opened:
            for name in opened.keys():  # noqa: SIM118 (not a dict)
                tensor = opened.get_slice(name)
                tensors[name] = TensorInfo(file, tensor.get_dtype(), tuple(tensor.get_shape()))
    except SafetensorError as cause:
        raise error("damaged_file.weights", path=file, cause=cause) from cause
    return tensors


def data_offsets(file: Path) -> dict[str, int]:
    """Returns where in the file each tensor's values begin."""
    read_header(file)  # raises for a damaged file
    with file.open("rb") as opened:
        length = int.from_bytes(opened.read(_HEADER_LENGTH_BYTES), "little")
        header = json.loads(opened.read(length))
    header.pop("__metadata__", None)
    return {name: _HEADER_LENGTH_BYTES + length + entry["data_offsets"][0] for name, entry in header.items()}


def is_spare_copy(name: str, tensors: dict[str, TensorInfo]) -> bool:
    """Tells whether this is one of the duplicates that PEFT saves after a resize, and ignores when it loads."""
    outer = re.sub(r"\.(original_module|modules_to_save)\.", ".", name)
    return outer != name and outer in tensors


def weight_files(folder: Path) -> list[str]:
    """Returns the names of the files that transformers would load."""
    weight_map = read_json(folder / INDEX).get("weight_map", {})
    shards = sorted(set(weight_map.values()))
    for name in shards:
        if Path(name).name != name:  # it would lead out of the folder
            raise error("damaged_file.json", path=folder / INDEX, cause=name)
    if (folder / WEIGHTS).exists() or not shards:
        return [WEIGHTS]
    return shards


def read_tensors(folder: Path) -> dict[str, TensorInfo]:
    """Returns the headers of all of a whole model's shards."""
    tensors: dict[str, TensorInfo] = {}
    for name in weight_files(folder):
        tensors |= read_header(folder / name)
    return tensors


def layer_name(name: str) -> str:
    """Returns a tensor's name in a form that is the same however the model was wrapped."""
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def adapter_digest(folder: Path) -> str:
    with (folder / ADAPTER_WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(folder: Path) -> dict[str, list[float]]:
    """Returns a few values from a few matrices: enough to tell two bases apart, in any precision or sharding."""
    tensors = read_tensors(folder)
    matrices = [name for name, info in tensors.items() if len(info.shape) == 2 and info.dtype in FLOATS]
    matrices.sort(key=layer_name)
    stride = max(1, len(matrices) // _FINGERPRINT_MATRICES)
    return {layer_name(name): _first_values(name, tensors[name]) for name in matrices[::stride]}


def weight_scale(folder: Path, hidden_size: int) -> float | None:
    """Returns the typical root mean square of the blocks' matrices, or None if these are stored quantized."""
    tensors = read_tensors(folder)
    matrices = [
        name
        for name, info in sorted(tensors.items())
        if _BLOCK_WEIGHT.search(name) and info.dtype in FLOATS and len(info.shape) == 2 and hidden_size in info.shape
    ]
    sampled = random.Random(0).sample(matrices, min(len(matrices), _SCALE_MATRICES))
    samples = [_first_values(name, tensors[name], tensors[name].shape[1]) for name in sampled]
    return float(np.median([np.sqrt(np.mean(np.square(values))) for values in samples])) if samples else None


def _first_values(name: str, matrix: TensorInfo, most: int = _FINGERPRINT_VALUES) -> list[float]:
    """Reads the start of a matrix's first row without torch, which the page and the commands don't import."""
    count = min(most, matrix.shape[1], matrix.count)
    stored_as = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}[matrix.dtype]
    values = np.fromfile(matrix.file, stored_as, count, offset=data_offsets(matrix.file)[name])
    if matrix.dtype == "BF16":  # the upper half of a float32
        values = (values.astype(np.uint32) << 16).view(np.float32)
    return values.tolist()


def same_fingerprint(one: dict[str, list[float]], other: dict[str, list[float]]) -> bool:
    """Tells whether two fingerprints have matrices in common, and agree on those but for rounding."""
    pairs: list[tuple[float, float]] = []
    for name in one.keys() & other.keys():
        pairs.extend(zip(one[name], other[name], strict=False))
    return bool(pairs) and all(math.isclose(a, b, rel_tol=_BFLOAT16_ROUNDING, abs_tol=1e-7) for a, b in pairs)


def main_dtype(tensors: dict[str, TensorInfo]) -> str:
    """Returns the floating-point type that holds most of the values."""
    counts: Counter[str] = Counter()
    for info in tensors.values():
        if info.dtype in FLOATS:
            counts[FLOATS[info.dtype]] += info.count
    return max(counts, key=lambda dtype: counts[dtype], default="bfloat16")
