"""Write a model as GGUF in float16, one tensor at a time."""

import math
import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
import torch

from webui.core.problems import error
from webui.data.tokenize.chat_format import ChatFormat
from webui.export.gguf_format.gguf_vocabulary import add_vocabulary
from webui.export.gguf_format.support import require_known_to_gguf_writer
from webui.models.gguf_architectures import Architecture, Shapes, architecture_of
from webui.models.locate import Source
from webui.models.prompting.system_prompt import system_of, with_system
from webui.models.prompting.tokenizer import load_config
from webui.models.tensors import TensorInfo, read_tensors
from webui.models.values import read_tensor

# Tensors that llama.cpp's language model has no use for: other towers, multi-token prediction and RoPE's buffer.
_LEFT_OUT = re.compile(r"(^|\.)(mtp|visual|(vision|audio)_\w+|embed_(vision|audio)|multi_modal_projector)\.|inv_freq$")


def write_gguf(source: Source, chat: ChatFormat, path: Path, name: str, progress: Callable[[int, int], None]) -> None:
    require_known_to_gguf_writer(source)
    config = load_config(source)
    tensors = read_tensors(source.weights)
    architecture = architecture_of(config.get_text_config())
    checkpoint_names = _checkpoint_names(architecture, tensors, is_tied=getattr(config, "tie_word_embeddings", False))
    shapes = {
        gguf_name: _gguf_shape(tensors[checkpoint_name]) for gguf_name, checkpoint_name in checkpoint_names.items()
    }

    with closing(gguf.GGUFWriter(path, architecture.name)) as writer:
        writer.add_name(name)
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
        architecture.add_metadata(writer, shapes)
        embedding_rows = shapes["token_embd.weight"][0]
        add_vocabulary(writer, chat, embedding_rows, architecture.name)
        templates = chat.tokenizer.chat_template
        template = templates["default"] if isinstance(templates, dict) else templates
        writer.add_chat_template(with_system(template, system_of(source)))
        extra_tensors = architecture.extra_tensors()
        shapes |= {gguf_name: tuple(values.shape) for gguf_name, values in extra_tensors.items()}
        _write_header(writer, shapes)

        for done, (gguf_name, shape) in enumerate(shapes.items(), 1):
            dtype = torch.float16 if _is_float16(gguf_name, shape) else torch.float32
            checkpoint_name = checkpoint_names.get(gguf_name)
            if checkpoint_name is None:
                values = extra_tensors[gguf_name]
            else:
                values = read_tensor(tensors[checkpoint_name].file, checkpoint_name)
                if dtype == torch.float32:  # before the conversion, whose arithmetic would round in 16 bits
                    values = values.float()
                values = architecture.convert(gguf_name, values)
            values = values.to(dtype).contiguous()
            if not values.isfinite().all():
                raise error("not_finite.merged", tensor=checkpoint_name, dtype="float16")
            writer.write_tensor_data(values.numpy())
            progress(done, len(shapes))


def _checkpoint_names(architecture: Architecture, tensors: dict[str, TensorInfo], is_tied: bool) -> dict[str, str]:
    """Returns the checkpoint's name of each tensor to write, by its GGUF name."""
    checkpoint_names = {}
    for name in tensors:
        is_tied_head = is_tied and name.endswith("lm_head.weight")
        if is_tied_head or _LEFT_OUT.search(name):
            continue
        gguf_name = architecture.gguf_name(name)
        if gguf_name is None:
            raise error("export_unsupported.tensor", name=name)
        checkpoint_names[gguf_name] = name
    return checkpoint_names


def _gguf_shape(tensor: TensorInfo) -> tuple[int, ...]:
    """Returns the tensor's shape, without the middle axis of a depthwise convolution, whose size is one."""
    if len(tensor.shape) != 3:
        return tensor.shape
    channels, _, kernel_size = tensor.shape
    return channels, kernel_size


def _is_float16(gguf_name: str, shape: tuple[int, ...]) -> bool:
    """Only matrices are. Norms, biases and convolutions are small, and llama.cpp computes them in float32 only."""
    return len(shape) == 2 and "conv" not in gguf_name


def _write_header(writer: gguf.GGUFWriter, shapes: Shapes) -> None:
    """Writes all that comes before the tensors' values: the metadata, and each tensor's name, shape and type."""
    for gguf_name, shape in shapes.items():
        dtype = np.dtype("float16" if _is_float16(gguf_name, shape) else "float32")
        writer.add_tensor_info(gguf_name, shape, dtype, math.prod(shape) * dtype.itemsize)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
