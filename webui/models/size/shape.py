"""A model's size, from its config alone. It needs neither the weights nor torch.

The activations are counted as autograd keeps them under LoRA, and `tests/families` holds each family's to that.
"""

from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from webui.core.workspace import read_json
from webui.models.family import family_of
from webui.models.folder import CONFIG, layers_without_kv_cache, overflows_float16, text_config
from webui.models.size.sizes import Sizes, sizes_of

# Their own kernels are code from the hub, have no backward pass, or need a recent card.
_UNPACKED_ON_LOADING = ("mxfp4", "fp8", "compressed-tensors")
_DELTA_CHUNK = 64  # the tokens that linear attention takes at once


class Linear(NamedTuple):
    inputs: int
    outputs: int


class Blocks(BaseModel):
    """Some of the language model's blocks, or a part of one."""

    linears: list[Linear] = []
    expert_linears: list[Linear] = []  # of one expert in each block
    kept: int = 0  # the values that the backward pass needs of each token, in the model's precision
    kept_floats: int = 0  # and those that are float32 in any precision

    def kept_bytes(self, value_bytes: int) -> int:
        return value_bytes * self.kept + 4 * self.kept_floats

    def __add__(self, other: "Blocks") -> "Blocks":
        return Blocks(
            linears=self.linears + other.linears,
            expert_linears=self.expert_linears + other.expert_linears,
            kept=self.kept + other.kept,
            kept_floats=self.kept_floats + other.kept_floats,
        )


class Shape(BaseModel):
    layers: int
    hidden: int
    vocabulary: int
    blocks: Blocks
    rest: int  # the parameters of the embeddings and the towers, which every process holds whole
    cache_values: int  # what the KV cache holds of each token
    state_values: int = 0  # what recurrent layers hold of each request
    mlp_share: float = 0  # of what the blocks keep in 16 bits
    dtype: str = "bfloat16"  # of the checkpoint
    expert_count: int = 0  # in each block
    active_experts: int = 0  # of which each token meets so many
    eager_heads: int = 0  # in all blocks, of an attention that keeps a score for each pair of tokens
    needs_padding: bool = False  # it can't take a prefix tree
    fused_kept: int = 0  # what the fused decoder keeps of each token in place of `blocks`, if its family has one
    repeated_keys: int = 0  # what a card without flash attention keeps beyond that, for each query head
    unfused_floats: int = 0  # of `blocks.kept_floats`, those that flash-linear-attention does not keep
    quantization: str | None = None  # the method of a checkpoint that is quantized already
    stored_bits: int | None = None  # of its weights
    loaded_bits: int | None = None  # the same, unless it is unpacked as it is loaded
    takes_nf4: bool = True
    float16_is_safe: bool = True

    @property
    def linear(self) -> int:
        """The parameters in the blocks' linear layers, which can be quantized."""
        return sum(linear.inputs * linear.outputs for linear in self.blocks.linears)

    @property
    def experts(self) -> int:
        """Those in a mixture's experts."""
        return self.expert_count * sum(linear.inputs * linear.outputs for linear in self.blocks.expert_linears)

    @property
    def parameters(self) -> int:
        return self.linear + self.experts + self.rest

    def adapter_parameters(self, rank: int, with_experts: bool) -> int:
        plain = rank * sum(linear.inputs + linear.outputs for linear in self.blocks.linears)
        if not with_experts:
            return plain
        widths = sum(linear.inputs + linear.outputs for linear in self.blocks.expert_linears)
        return plain + expert_rank(rank, self.active_experts) * self.expert_count * widths


def expert_rank(rank: int, active_experts: int) -> int:
    """The experts that a token meets share the rank between them. At the full rank the adapter would be gigabytes."""
    return max(1, rank // max(1, active_experts))


def stored_bits(folder: Path) -> int | None:
    """Returns the bits of each weight in a quantized checkpoint, and None for any other."""
    settings = text_config(folder).get("quantization_config")
    if not settings:
        return None
    if groups := settings.get("config_groups"):  # compressed-tensors
        return min((group.get("weights") or {}).get("num_bits", 8) for group in groups.values())
    if settings.get("load_in_4bit") or "fp4" in str(settings.get("quant_method")):
        return 4
    return settings.get("bits") or 8


def takes_nf4(folder: Path) -> bool:
    """An MXFP4 checkpoint does, as only its experts are quantized. They then stay as they are."""
    return quant_method(folder) == "mxfp4" or not stored_bits(folder)


def quant_method(folder: Path) -> str | None:
    """Returns how a checkpoint was quantized, by transformers' name for that."""
    return (text_config(folder).get("quantization_config") or {}).get("quant_method")


def loaded_bits(folder: Path) -> int | None:
    """Returns the same for the model as training and the built-in engine load it. vLLM keeps every kind packed."""
    return None if quant_method(folder) in _UNPACKED_ON_LOADING else stored_bits(folder)


# The multiples of each width in `kept` and `kept_floats` are the copies that autograd was seen to keep.


def _attention(sizes: Sizes, layer: int) -> Blocks:
    hidden = sizes.hidden
    queries = sizes.queries(layer)
    keys = sizes.keys(layer)
    is_gated = sizes.family.has_gated_attention
    linears = [Linear(hidden, 2 * queries if is_gated else queries), Linear(queries, hidden)]
    normed = queries
    if not sizes.shares_kv_cache(layer):
        linears += [Linear(hidden, keys), Linear(hidden, keys)]
        normed += 2 * keys if sizes.family.has_value_norms else keys
    return Blocks(
        linears=linears,
        kept=hidden + (4 if is_gated else 2) * queries + 2 * keys,
        kept_floats=normed if sizes.family.has_query_key_norms else 0,
    )


def _linear_attention(sizes: Sizes) -> Blocks:
    """The gated delta rule of Qwen3.5, as plain torch computes it: in float32, with a state for each chunk."""
    hidden = sizes.hidden
    heads = sizes.number("linear_num_value_heads")
    key_size = sizes.number("linear_key_head_dim")
    value_size = sizes.number("linear_value_head_dim")
    values = heads * value_size
    mixed = 2 * sizes.number("linear_num_key_heads") * key_size + values
    each_head = 9 * key_size + 4 * value_size + 5 * _DELTA_CHUNK + key_size * value_size // _DELTA_CHUNK
    return Blocks(
        linears=[Linear(hidden, mixed + values + 2 * heads), Linear(values, hidden)],
        kept=hidden + 3 * mixed + 4 * values,
        kept_floats=heads * each_head,
    )


def _unfused_floats(sizes: Sizes) -> int:
    """flash-linear-attention keeps only its inputs and one matrix for each chunk, in 16 bits."""
    layers = sum(sizes.layer_type(layer) == "linear_attention" for layer in range(sizes.layers))
    each_head = 2 * sizes.number("linear_key_head_dim") + sizes.number("linear_value_head_dim") + _DELTA_CHUNK
    return layers * (_linear_attention(sizes).kept_floats - sizes.number("linear_num_value_heads") * each_head // 2)


def _dense(sizes: Sizes, inner: int) -> Blocks:
    up = Linear(sizes.hidden, inner)
    down = Linear(inner, sizes.hidden)
    has_gate = "n_embd" not in sizes.config  # GPT-2's kind has none
    return Blocks(linears=[up, up, down] if has_gate else [up, down], kept=sizes.hidden + 4 * inner)


def _feed_forward(sizes: Sizes, layer: int) -> Blocks:
    inner = sizes.inner
    if sizes.config.get("use_double_wide_mlp") and sizes.shares_kv_cache(layer):
        inner *= 2
    if not sizes.experts or layer < sizes.number("first_k_dense_replace"):
        return _dense(sizes, inner)
    hidden = sizes.hidden
    width = sizes.number("moe_intermediate_size") or inner
    each_expert = 3 * hidden + sizes.family.expert_activations * width
    routed = Blocks(
        expert_linears=[Linear(hidden, 2 * width), Linear(width, hidden)],
        kept=hidden + sizes.active_experts * each_expert,
        kept_floats=2 * sizes.experts,
    )
    if sizes.family.has_dense_beside_experts:
        return routed + _dense(sizes, inner) + Blocks(kept_floats=4 * hidden)
    shared = sizes.number("shared_expert_intermediate_size") or sizes.number("n_shared_experts") * width
    return routed + _dense(sizes, shared) if shared else routed


def _block(sizes: Sizes, layer: int) -> Blocks:
    is_linear = sizes.layer_type(layer) == "linear_attention" and sizes.number("linear_num_value_heads")
    mixer = _linear_attention(sizes) if is_linear else _attention(sizes, layer)
    norms = Blocks(kept_floats=sizes.family.norms_per_block * sizes.hidden)
    block = mixer + _feed_forward(sizes, layer) + norms
    if own := sizes.number("hidden_size_per_layer_input"):  # Gemma 4's small models embed each token for each layer
        linears = [Linear(sizes.hidden, own), Linear(own, sizes.hidden), Linear(sizes.hidden, own)]
        block += Blocks(linears=linears, kept=sizes.hidden + 4 * own, kept_floats=sizes.hidden + own)
    return block


def _fused_kept(sizes: Sizes) -> int:
    if sizes.experts or layers_without_kv_cache(sizes.config):
        return 0
    queries = sizes.queries(0)
    keys = sizes.keys(0)
    before_head_norms = queries + 2 * keys if sizes.family.has_query_key_norms else 0
    return sizes.layers * (4 * sizes.hidden + 3 * sizes.inner + 2 * queries + 3 * keys + before_head_norms)


def _tower(config: dict[str, Any] | None, squares: int) -> int:
    """Returns about how many parameters a tower has, if each block has `squares` matrices of its width by its width."""
    sizes = Sizes(config or {})
    return squares * (sizes.number("num_hidden_layers", "depth") or 12) * sizes.number("hidden_size") ** 2


def shape_of(folder: Path) -> Shape:
    sizes = sizes_of(folder)
    whole = read_json(folder / CONFIG)
    is_tied = whole.get("tie_word_embeddings", sizes.config.get("tie_word_embeddings", True))
    embeddings = sizes.vocabulary * sizes.hidden * (1 if is_tied else 2)
    per_layer = sizes.layers * sizes.number("vocab_size_per_layer_input") * sizes.number("hidden_size_per_layer_input")
    towers = _tower(whole.get("vision_config"), 12) + _tower(whole.get("audio_config"), 24)
    attention_layers = [layer for layer in range(sizes.layers) if sizes.layer_type(layer) != "linear_attention"]
    is_eager = sizes.family.has_eager_attention
    blocks = sum((_block(sizes, layer) for layer in range(sizes.layers)), Blocks())
    mlps = sum((_feed_forward(sizes, layer) for layer in range(sizes.layers)), Blocks())
    return Shape(
        layers=sizes.layers,
        hidden=sizes.hidden,
        vocabulary=sizes.vocabulary,
        blocks=blocks,
        mlp_share=mlps.kept_bytes(2) / max(1, blocks.kept_bytes(2)),
        rest=embeddings + per_layer + towers,
        cache_values=sizes.cache_values,
        state_values=sizes.state_values,
        dtype=whole.get("dtype") or whole.get("torch_dtype") or "bfloat16",
        expert_count=sizes.experts,
        active_experts=sizes.active_experts,
        eager_heads=sizes.layers * sizes.heads if is_eager else 0,
        needs_padding=is_eager or bool(layers_without_kv_cache(sizes.config)),
        fused_kept=_fused_kept(sizes) if family_of(whole.get("model_type", "")).has_fused_decoder else 0,
        repeated_keys=sum(2 * (sizes.queries(layer) - sizes.keys(layer)) for layer in attention_layers),
        unfused_floats=_unfused_floats(sizes),
        quantization=quant_method(folder),
        stored_bits=stored_bits(folder),
        loaded_bits=loaded_bits(folder),
        takes_nf4=takes_nf4(folder),
        float16_is_safe=not overflows_float16(folder),
    )
