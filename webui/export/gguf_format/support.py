"""Which models can be written as GGUF. It is known without torch."""

from webui.core.problems import error
from webui.models.locate import Source
from webui.models.size.sizes import sizes_of

CONVERTER = "convert_hf_to_gguf.py"  # llama.cpp's own, which only its source checkout has
# What Tuneproof writes itself, by the language model's `model_type`.
GGUF_TYPES = ("llama", "mistral", "qwen2", "qwen3", "qwen3_5_text", "gemma", "gemma2", "gemma3_text", "gemma4_text")


def require_known_to_gguf_writer(source: Source) -> None:
    sizes = sizes_of(source.weights)
    if sizes.family not in GGUF_TYPES:
        known = [model_type.removesuffix("_text") for model_type in GGUF_TYPES]
        raise error("export_unsupported.family", type=sizes.family, known=known)
    if sizes.experts:
        raise error("export_unsupported.gguf_experts", type=sizes.family)
