"""The language model's sizes, under whichever names its config has for them.

A config may leave out whatever equals transformers' default, as Gemma 3's does with its context and its vocabulary.
The page and the queue can't import transformers to ask, so `defaults.json` lists those defaults for each type of model.
`python -m tests.families.defaults` writes that file, and a test holds it to the installed transformers.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from webui.core.workspace import read_json
from webui.models.family import Family, family_of
from webui.models.folder import layer_types, text_config

DEFAULTS = Path(__file__).with_name("defaults.json")
_MAX_LAYERS = 1000  # sizes are summed layer by layer, so an absurd config must not stall the queue
# Gemma 4's names for the sizes of its layers of full attention.
_GLOBAL_NAMES = {"head_dim": "global_head_dim", "num_key_value_heads": "num_global_key_value_heads"}


@cache
def _defaults() -> dict[str, dict[str, Any]]:
    return read_json(DEFAULTS)


@dataclass(frozen=True)
class Sizes:
    """A model's sizes. Where its config does not give one, that of a typical model is assumed."""

    config: dict[str, Any]

    def number(self, *names: str) -> int:
        """Returns the first of these settings that the config has, or 0. Of one value for each layer, the largest."""
        for name in names:
            if value := self.config.get(name):
                return max(value) if isinstance(value, list) else value
        return 0

    @property
    def family(self) -> Family:
        return family_of(self.config.get("model_type", ""))

    @property
    def context(self) -> int:
        return self.number("max_position_embeddings", "n_positions", "seq_length", "max_seq_len") or 4096

    @property
    def vocabulary(self) -> int:
        return self.number("vocab_size", "padded_vocab_size") or 32_000

    @property
    def hidden(self) -> int:
        return self.number("hidden_size", "n_embd", "d_model") or 4096

    @property
    def inner(self) -> int:
        """The MLP's intermediate size."""
        return self.number("intermediate_size", "n_inner", "ffn_hidden_size") or 4 * self.hidden

    @property
    def layers(self) -> int:
        layers = self.number("num_hidden_layers", "n_layer", "num_layers") or 32
        return min(layers, _MAX_LAYERS)

    @property
    def heads(self) -> int:
        return self.number("num_attention_heads", "n_head") or max(1, self.hidden // 64)

    @property
    def key_heads(self) -> int:
        return self.number("num_key_value_heads", "multi_query_group_num") or self.heads

    @property
    def experts(self) -> int:
        return self.number("num_local_experts", "num_experts", "n_routed_experts")

    @property
    def active_experts(self) -> int:
        if not self.experts:
            return 0
        return self.number("num_experts_per_tok", "top_k_experts") or 2

    def layer_type(self, layer: int) -> str:
        types = layer_types(self.config)
        return types[layer] if layer < len(types) else "full_attention"

    def _of_layer(self, layer: int) -> "Sizes":
        """Returns the sizes that hold in one layer.

        Gemma 4's layers of full attention have sizes of their own. Its published config has them under other names,
        and transformers saves them by layer.
        """
        per_layer_config = self.config.get("per_layer_config") or {}
        overrides = {}
        if per_layer_config:
            by_layer = {int(number): settings for number, settings in per_layer_config.items()}
            overrides = by_layer.get(layer, {})
        elif self.layer_type(layer) == "full_attention":
            for name, global_name in _GLOBAL_NAMES.items():
                if self.config.get(global_name):
                    overrides[name] = self.config[global_name]
        return Sizes(self.config | overrides)

    @property
    def head_size(self) -> int:
        return self.number("head_dim") or self.hidden // self.heads

    def queries(self, layer: int) -> int:
        """Returns the width of a layer's queries, over all heads."""
        sizes = self._of_layer(layer)
        return sizes.heads * sizes.head_size

    def keys(self, layer: int) -> int:
        """Returns the width of a layer's keys, which is also that of its values."""
        sizes = self._of_layer(layer)
        return sizes.key_heads * sizes.head_size

    def shares_kv_cache(self, layer: int) -> bool:
        """Tells whether a layer shares an earlier layer's keys and values, and so has none of its own."""
        return layer >= self.layers - self.number("num_kv_shared_layers")

    @property
    def cache_values(self) -> int:
        """How many numbers the KV cache holds for each token."""
        total = 0
        for layer in range(self.layers):
            if self.layer_type(layer) != "linear_attention" and not self.shares_kv_cache(layer):
                total += 2 * self.keys(layer)  # keys and values
        return total

    @property
    def state_values(self) -> int:
        """How many numbers a hybrid's recurrent layers hold for each request, however long it is."""
        values = self.number("linear_num_value_heads") * self.number("linear_value_head_dim")
        keys = self.number("linear_num_key_heads") * self.number("linear_key_head_dim")
        recurrent = values * self.number("linear_key_head_dim")
        convolution = (2 * keys + values) * (self.number("linear_conv_kernel_dim") or 4)
        return layer_types(self.config).count("linear_attention") * (recurrent + convolution)


def sizes_of(folder: Path) -> Sizes:
    config = text_config(folder)
    defaults = _defaults().get(config.get("model_type", ""), {})
    return Sizes(defaults | config)


def loaded_sizes(model: Any) -> Sizes:
    return Sizes(model.config.get_text_config().to_dict())
