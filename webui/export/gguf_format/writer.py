"""Write a model as GGUF in float16, one tensor at a time."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import torch

from webui.core.problems import error
from webui.data.tokenize.chat_format import ChatFormat
from webui.export.gguf_format.gguf_vocabulary import add_vocabulary
from webui.export.gguf_format.support import require_known_to_gguf_writer
from webui.models.locate import Source
from webui.models.prompting.system_prompt import system_of, with_system
from webui.models.prompting.tokenizer import load_config
from webui.models.stored.gguf_architectures import Architecture, Shapes, architecture_of, expert_number
from webui.models.stored.tensors import TensorInfo, read_tensors
from webui.models.stored.values import read_tensor

# Tensors that llama.cpp's language model has no use for: other towers, multi-token prediction and RoPE's buffer.
_LEFT_OUT = re.compile(r"(^|\.)(mtp|visual|(vision|audio)_\w+|embed_(vision|audio)|multi_modal_projector)\.|inv_freq$")
_KEPT_IN_FLOAT32 = re.compile(r"conv|ffn_gate_inp|\.bias$")
# Changes to a chat template that make llama.cpp render it as transformers does.
_TEMPLATE_CHANGES = {
    "date_string": "template_date",  # it would set this to today, in place of Llama 3.1's fixed date
    "support_thinking, support_images)": "support_thinking=false, support_images=false)",  # Mistral's leaves one out
}


def write_gguf(source: Source, chat: ChatFormat, path: Path, name: str, progress: Callable[[int, int], None]) -> None:
    require_known_to_gguf_writer(source)
    config = load_config(source)
    tensors = read_tensors(source.weights)
    architecture = architecture_of(config.get_text_config())
    origins = _origins(architecture, tensors, is_tied=getattr(config, "tie_word_embeddings", False))

    def values_of(gguf_name: str, read: Callable[[str], torch.Tensor]) -> torch.Tensor:
        parts = [architecture.converted(origin, gguf_name, read(origin)) for origin in origins[gguf_name]]
        return parts[0] if expert_number(origins[gguf_name][0]) is None else torch.stack(parts)

    def without_values(origin: str) -> torch.Tensor:
        return torch.empty(tensors[origin].shape, device="meta")

    def with_values(origin: str, dtype: torch.dtype) -> torch.Tensor:
        values = read_tensor(tensors[origin].file, origin)
        return values.float() if dtype == torch.float32 else values  # a conversion's arithmetic would round in 16 bits

    shapes = {gguf_name: tuple(values_of(gguf_name, without_values).shape) for gguf_name in origins}

    with closing(gguf.GGUFWriter(path, architecture.name)) as writer:
        writer.add_name(name)
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
        architecture.add_metadata(writer, shapes)
        embedding_rows = shapes["token_embd.weight"][0]
        add_vocabulary(writer, chat, embedding_rows, architecture.name)
        templates = chat.tokenizer.chat_template
        template = templates["default"] if isinstance(templates, dict) else templates
        for written, changed in _TEMPLATE_CHANGES.items():
            template = template.replace(written, changed)
        writer.add_chat_template(with_system(template, system_of(source)))
        extra_tensors = architecture.extra_tensors()
        shapes |= {gguf_name: tuple(values.shape) for gguf_name, values in extra_tensors.items()}
        _write_header(writer, shapes)

        for done, (gguf_name, shape) in enumerate(shapes.items(), 1):
            dtype = torch.float16 if _is_float16(gguf_name, shape) else torch.float32
            if gguf_name in origins:
                values = values_of(gguf_name, partial(with_values, dtype=dtype))
            else:
                values = extra_tensors[gguf_name]
            values = values.to(dtype).contiguous()
            if not values.isfinite().all():
                raise error("not_finite.merged", tensor=origins[gguf_name][0], dtype="float16")
            writer.write_tensor_data(values.numpy())
            progress(done, len(shapes))


def _origins(architecture: Architecture, tensors: dict[str, TensorInfo], is_tied: bool) -> dict[str, list[str]]:
    """Returns, by GGUF name, the checkpoint's tensor that each is made from, or its experts' tensors in order."""
    origins = defaultdict(list)
    for name in sorted(tensors, key=lambda name: expert_number(name) or 0):
        is_tied_head = is_tied and name.endswith("lm_head.weight")
        if is_tied_head or _LEFT_OUT.search(name):
            continue
        gguf_names = architecture.gguf_names(name)
        if not gguf_names:
            raise error("export_unsupported.tensor", name=name)
        for gguf_name in gguf_names:
            origins[gguf_name].append(name)
    return dict(origins)


def _is_float16(gguf_name: str, shape: tuple[int, ...]) -> bool:
    """Only matrices are. Norms, biases, routers and convolutions are small, and llama.cpp wants them in float32."""
    return len(shape) > 1 and not _KEPT_IN_FLOAT32.search(gguf_name)


def _write_header(writer: gguf.GGUFWriter, shapes: Shapes) -> None:
    """Writes all that comes before the tensors' values: the metadata, and each tensor's name, shape and type."""
    for gguf_name, shape in shapes.items():
        dtype = np.dtype("float16" if _is_float16(gguf_name, shape) else "float32")
        writer.add_tensor_info(gguf_name, shape, dtype, math.prod(shape) * dtype.itemsize)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
