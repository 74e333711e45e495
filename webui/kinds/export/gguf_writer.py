"""Write a model as GGUF in float16, one tensor at a time."""

import math
import re
from collections.abc import Callable
from pathlib import Path

import gguf
import numpy as np
import torch

from webui.core.problems import error
from webui.data.tokens import ChatFormat
from webui.kinds.export.admission import require_known_to_gguf_writer
from webui.kinds.export.gguf_families import FAMILIES, Family
from webui.kinds.export.gguf_vocabulary import add_vocabulary
from webui.models.locate import Source
from webui.models.tensors import TensorInfo, read_tensors
from webui.models.tokenizer import load_config
from webui.models.values import read_tensor

_NOT_LANGUAGE = re.compile(
    r"(^|\.)(mtp|visual|(vision|audio)_\w+|embed_(vision|audio)|multi_modal_projector)\.|inv_freq$"
)


def _names(family: Family, tensors: dict[str, TensorInfo], is_tied: bool) -> dict[str, str]:
    """The stored name of each of GGUF's."""
    mapping, found = gguf.get_tensor_name_map(family.architecture, family.layers), {}
    for name in tensors:
        if _NOT_LANGUAGE.search(name) or (is_tied and name.endswith("lm_head.weight")):
            continue
        theirs = mapping.get_name(family.rename(name.replace("language_model.", "")), (".weight", ".bias"))
        if theirs is None:
            raise error("export_unsupported.tensor", name=name)
        found[theirs] = name
    return found


def write_gguf(source: Source, chat: ChatFormat, path: Path, name: str, progress: Callable[[int, int], None]) -> None:
    require_known_to_gguf_writer(source)
    whole = load_config(source)
    config, tensors = whole.get_text_config(), read_tensors(source.weights)
    family = FAMILIES[config.model_type][0](config, FAMILIES[config.model_type][1])
    names = _names(family, tensors, getattr(whole, "tie_word_embeddings", False))
    shapes = {theirs: tensors[ours].shape for theirs, ours in names.items()}
    shapes = {theirs: shape[::2] if len(shape) == 3 else shape for theirs, shape in shapes.items()}  # convolutions

    writer = gguf.GGUFWriter(path, architecture := gguf.MODEL_ARCH_NAMES[family.architecture])
    try:
        writer.add_name(name)
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
        family.describe(writer, shapes)
        add_vocabulary(writer, chat, shapes["token_embd.weight"][0], architecture)
        extras = family.extra_tensors()
        shapes |= {theirs: tuple(values.shape) for theirs, values in extras.items()}
        # Norms, biases and convolutions are small, and llama.cpp computes with them in float32 only.
        types = {
            theirs: np.dtype("f2" if len(shape) == 2 and "conv" not in theirs else "f4")
            for theirs, shape in shapes.items()
        }
        for theirs, shape in shapes.items():
            writer.add_tensor_info(theirs, shape, types[theirs], math.prod(shape) * types[theirs].itemsize)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, theirs in enumerate(shapes, 1):
            if (ours := names.get(theirs)) is None:
                values = extras[theirs]
            else:
                values = read_tensor(tensors[ours].file, ours)
                values = family.convert(theirs, values if types[theirs] == "f2" else values.float())
            values = values.to(torch.float16 if types[theirs] == "f2" else torch.float32).contiguous()
            if not values.isfinite().all():
                raise error("not_finite.merged", tensor=ours, dtype="float16")
            writer.write_tensor_data(values.numpy())
            progress(done, len(shapes))
    finally:
        writer.close()
