"""What sets a family of models apart. A new one is a file in `families/` that defines `FAMILIES`.

A model without a record of its own takes that of its nearest relative, which is the one with the longest prefix of its
type, or else the defaults. A record inherits nothing. How a model writes tool calls and reasoning is not here: that is
read from its chat template, which a fine-tuned model may have taken from another family.
"""

from dataclasses import dataclass, replace
from functools import cache

from webui.core.plugins import defined


@dataclass(frozen=True)
class Family:
    model_type: str  # of the language model, in transformers
    prefix: str | None = None  # of its relatives' types, if that is not the whole of its own

    # These hold only for that very type, as a relative has other layers.
    has_fused_decoder: bool = False  # its dense layers are those that `forward/fused/decoder.py` writes out
    slides_in_every_layer: bool = False  # for that decoder: the config's `sliding_window` holds in all of them
    gguf_architecture: str | None = None  # llama.cpp's name for it. Without one, it is not exported as GGUF.
    has_gguf_only_if_dense: bool = False  # llama.cpp files its hybrids and its mixtures under other names

    overflows_float16: bool = False  # its activations do
    vllm_reasoning_parser: str | None = None  # for <think>, which many families write

    # These describe its layers to the memory estimate in `size/shape.py`, and change nothing that is computed.
    has_query_key_norms: bool = False
    has_value_norms: bool = False
    norms_per_block: int = 2
    has_gated_attention: bool = False
    has_eager_attention: bool = False
    has_dense_beside_experts: bool = False  # and the experts have norms of their own
    expert_activations: int = 4  # the multiples of its width that an expert keeps for the backward pass


@cache
def families() -> dict[str, Family]:
    """By model type."""
    return {family.model_type: family for group in defined("webui.models.families", "FAMILIES") for family in group}


def family_of(model_type: str) -> Family:
    if model_type in families():
        return families()[model_type]
    by_prefix = {family.prefix or family.model_type: family for family in families().values()}
    prefixes = [prefix for prefix in by_prefix if model_type.startswith(prefix)]
    if not prefixes:
        return Family(model_type)
    nearest = by_prefix[max(prefixes, key=len)]
    return replace(nearest, model_type=model_type, has_fused_decoder=False, gguf_architecture=None)
