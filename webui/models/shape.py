"""A model's size, from its config alone. It needs neither the weights nor torch."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from webui.models.folder import CONFIG, overflows_float16, text_config
from webui.workspace import read_json


class Shape(BaseModel):
    layers: int
    hidden: int
    queries: int  # a layer's width of queries
    keys: int  # and of keys, which is that of its values
    inner: int  # the feed-forward width that one token meets
    vocabulary: int
    linear: int  # parameters in the blocks' linear layers, which can be quantised
    experts: int  # those in a mixture's experts, which bitsandbytes leaves alone
    rest: int  # embeddings and a vision tower, which every process holds whole
    stored_bits: int | None = None  # of a checkpoint that is quantised already
    float16_is_safe: bool = True

    @property
    def parameters(self) -> int:
        return self.linear + self.experts + self.rest

    def adapter_parameters(self, rank: int) -> int:
        attention = 4 * self.hidden + 2 * self.queries + 2 * self.keys
        return self.layers * rank * (attention + (0 if self.experts else 3 * (self.hidden + self.inner)))


def _first(config: dict[str, Any], *keys: str, default: int = 0) -> int:
    found = next((config[key] for key in keys if config.get(key)), default)
    return max(found) if isinstance(found, list) else found


def stored_bits(folder: Path) -> int | None:
    if not (settings := text_config(folder).get("quantization_config")):
        return None
    groups = settings.get("config_groups")
    widths = [(each.get("weights") or {}).get("num_bits", 8) for each in (groups or {}).values()]
    is_four = settings.get("load_in_4bit") or "fp4" in str(settings.get("quant_method"))
    return min(widths, default=4 if is_four else settings.get("bits") or 8)


def shape_of(folder: Path) -> Shape:
    config, whole = text_config(folder), read_json(folder / CONFIG)
    hidden = _first(config, "hidden_size", "n_embd", "d_model", default=4096)
    layers = _first(config, "num_hidden_layers", "n_layer", "num_layers", default=32)
    heads = _first(config, "num_attention_heads", "n_head", default=max(1, hidden // 64))
    head = _first(config, "head_dim", default=hidden // heads)
    queries, keys = heads * head, _first(config, "num_key_value_heads", "multi_query_group_num", default=heads) * head
    inner = _first(config, "intermediate_size", "n_inner", "ffn_hidden_size", default=4 * hidden)
    matrices = 2 if "n_embd" in config else 3  # GPT-2's kind has no gate
    count, experts = _first(config, "num_local_experts", "num_experts", "n_routed_experts"), 0
    if count:
        width = _first(config, "moe_intermediate_size", default=inner)
        experts, inner = layers * count * 3 * hidden * width, width * _first(config, "num_experts_per_tok", default=2)
    vocabulary = _first(config, "vocab_size", "padded_vocab_size", default=32_000)
    is_tied = whole.get("tie_word_embeddings", config.get("tie_word_embeddings", True))
    per_layer = layers * config.get("vocab_size_per_layer_input", 0) * config.get("hidden_size_per_layer_input", 0)
    tower = whole.get("vision_config") or {}
    vision = 12 * _first(tower, "num_hidden_layers", "depth", default=12) * _first(tower, "hidden_size") ** 2
    return Shape(
        layers=layers,
        hidden=hidden,
        queries=queries,
        keys=keys,
        inner=inner,
        vocabulary=vocabulary,
        linear=layers * hidden * (2 * queries + 2 * keys + (0 if count else matrices * inner)),
        experts=experts,
        rest=vocabulary * hidden * (1 if is_tied else 2) + per_layer + vision,
        stored_bits=stored_bits(folder),
        float16_is_safe=not overflows_float16(folder),
    )
