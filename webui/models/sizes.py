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
from webui.models.folder import text_config

DEFAULTS = Path(__file__).with_name("defaults.json")
_MOST_LAYERS = 1000
_GLOBAL_NAMES = {"head_dim": "global_head_dim", "num_key_value_heads": "num_global_key_value_heads"}


@cache
def _defaults() -> dict[str, dict[str, Any]]:
    return read_json(DEFAULTS)


@dataclass(frozen=True)
class Sizes:
    config: dict[str, Any]

    def number(self, *names: str) -> int:
        """The first of these that the config has, or 0. Of a list with one for each layer, the largest."""
        found = next((self.config[name] for name in names if self.config.get(name)), 0)
        return max(found) if isinstance(found, list) else found

    @property
    def family(self) -> str:
        return self.config.get("model_type", "")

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
        return self.number("intermediate_size", "n_inner", "ffn_hidden_size") or 4 * self.hidden

    @property
    def layers(self) -> int:
        return min(self.number("num_hidden_layers", "n_layer", "num_layers") or 32, _MOST_LAYERS)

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
        return (self.number("num_experts_per_tok", "top_k_experts") or 2) if self.experts else 0

    def layer_type(self, layer: int) -> str:
        types = self.config.get("layer_types") or ()
        return types[layer] if layer < len(types) else "full_attention"

    def _of_layer(self, layer: int) -> "Sizes":
        """Gemma 4's layers of full attention have sizes of their own. It is published with them under other names, and
        transformers saves them by layer."""
        by_layer = {int(number): own for number, own in (self.config.get("per_layer_config") or {}).items()}
        own = by_layer.get(layer, {})
        if not by_layer and self.layer_type(layer) == "full_attention":
            own = {name: self.config[other] for name, other in _GLOBAL_NAMES.items() if self.config.get(other)}
        return Sizes(self.config | own)

    @property
    def head_size(self) -> int:
        return self.number("head_dim") or self.hidden // self.heads

    def queries(self, layer: int) -> int:
        own = self._of_layer(layer)
        return own.heads * own.head_size

    def keys(self, layer: int) -> int:
        """Their width, which is also that of the values."""
        own = self._of_layer(layer)
        return own.key_heads * own.head_size

    def borrows_keys(self, layer: int) -> bool:
        return layer >= self.layers - self.number("num_kv_shared_layers")

    @property
    def cache_values(self) -> int:
        """The numbers that a KV cache holds for each token."""
        cached = (layer for layer in range(self.layers) if self.layer_type(layer) != "linear_attention")
        return sum(2 * self.keys(layer) for layer in cached if not self.borrows_keys(layer))


def sizes_of(folder: Path) -> Sizes:
    config = text_config(folder)
    return Sizes(_defaults().get(config.get("model_type", ""), {}) | config)
