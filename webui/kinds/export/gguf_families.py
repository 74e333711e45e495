"""How llama.cpp wants each family's settings and tensors."""

import re
from typing import Any

import gguf
import torch
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from webui.core.problems import error

Shapes = dict[str, tuple[int, ...]]  # by GGUF's names


class Family:
    """Qwen 2 and 3, whose tensors need no change."""

    def __init__(self, config: Any, architecture: gguf.MODEL_ARCH) -> None:
        self.config, self.architecture = config, architecture
        self.layers = config.num_hidden_layers
        rope = config.rope_parameters
        self.rope, self.sliding_rope = rope.get("full_attention", rope), rope.get("sliding_attention")

    @property
    def head(self) -> int:
        return getattr(self.config, "head_dim", None) or self.config.hidden_size // self.config.num_attention_heads

    def rename(self, name: str) -> str:
        return name

    def convert(self, name: str, values: torch.Tensor) -> torch.Tensor:
        return values

    def extra_tensors(self) -> dict[str, torch.Tensor]:
        return {}

    def describe(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        config = self.config
        writer.add_block_count(self.layers)
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(self.rope["rope_theta"])
        if self.sliding_rope:
            writer.add_rope_freq_base_swa(self.sliding_rope["rope_theta"])
        self.describe_sizes(writer, shapes)
        if (kind := self.rope.get("rope_type", "default")) in ("linear", "yarn"):
            writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
            writer.add_rope_scaling_factor(self.rope["factor"])
            if kind == "yarn":
                writer.add_rope_scaling_orig_ctx_len(self.rope["original_max_position_embeddings"])
        elif kind != "default" and not self.extra_tensors():
            raise error("export_unsupported.setting", name="rope_type", value=kind)

    def describe_sizes(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        writer.add_feed_forward_length(self.config.intermediate_size)
        writer.add_head_count_kv(self.config.num_key_value_heads)
        writer.add_key_length(self.head)
        writer.add_value_length(self.head)
        writer.add_rope_dimension_count(int(self.head * self.rope.get("partial_rotary_factor", 1)))


class Llama(Family):
    def convert(self, name: str, values: torch.Tensor) -> torch.Tensor:
        """transformers rotates the two halves of a head against each other, and llama.cpp neighbouring pairs."""
        if not re.search(r"attn_[qk]\.", name):
            return values
        return values.unflatten(0, (-1, 2, self.head // 2)).transpose(1, 2).reshape(values.shape)

    def extra_tensors(self) -> dict[str, torch.Tensor]:
        if self.rope.get("rope_type") != "llama3":
            return {}
        plain = self.rope["rope_theta"] ** -(torch.arange(0, self.head, 2) / self.head)
        return {"rope_freqs.weight": plain / ROPE_INIT_FUNCTIONS["llama3"](self.config)[0]}


class Gemma(Family):
    def convert(self, name: str, values: torch.Tensor) -> torch.Tensor:
        """These norms store their distance from one."""
        return values + 1 if name.endswith("norm.weight") else values

    def describe(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        super().describe(writer, shapes)
        if window := getattr(self.config, "sliding_window", None):
            writer.add_sliding_window(window)
        if cap := getattr(self.config, "attn_logit_softcapping", None):
            writer.add_attn_logit_softcapping(cap)
        if cap := getattr(self.config, "final_logit_softcapping", None):
            writer.add_final_logit_softcapping(cap)


class Gemma4(Gemma):
    """Its sliding and its full layers differ in size, and the last layers borrow the keys of earlier ones."""

    def rename(self, name: str) -> str:
        return name + ".weight" if name.endswith("layer_scalar") else name

    def convert(self, name: str, values: torch.Tensor) -> torch.Tensor:
        return values

    def describe_sizes(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        config = self.config
        slides = [each == "sliding_attention" for each in config.layer_types]
        heads = [shapes[f"blk.{at}.attn_q_norm.weight"][0] for at in range(self.layers)]
        self._full_head, first = heads[slides.index(False)], {each: slides.index(each) for each in slides}
        writer.add_feed_forward_length([shapes[f"blk.{at}.ffn_up.weight"][0] for at in range(self.layers)])
        writer.add_head_count_kv(
            [shapes[f"blk.{first[each]}.attn_k.weight"][0] // heads[first[each]] for each in slides]
        )
        for add in (writer.add_key_length, writer.add_value_length, writer.add_rope_dimension_count):
            add(self._full_head)
        for add in (writer.add_key_length_swa, writer.add_value_length_swa, writer.add_rope_dimension_count_swa):
            add(heads[first.get(True, 0)])
        writer.add_sliding_window_pattern(slides)
        writer.add_shared_kv_layers(config.num_kv_shared_layers)
        writer.add_embedding_length_per_layer_input(config.hidden_size_per_layer_input or 0)

    def extra_tensors(self) -> dict[str, torch.Tensor]:
        """Full layers rotate only a part of each head. A huge divisor stills the rest."""
        pairs = torch.arange(self._full_head // 2)
        turning = int(self._full_head * self.rope.get("partial_rotary_factor", 1) / 2)
        return {"rope_freqs.weight": torch.where(pairs < turning, 1.0, 1e30)}


class Qwen35(Family):
    """Most of its layers are linear attention, which llama.cpp files under state-space models."""

    def rename(self, name: str) -> str:
        return name.replace(".dt_bias", ".dt_proj.bias")

    def _tiled(self, values: torch.Tensor, axis: int) -> torch.Tensor:
        """Value heads come grouped by their key head. llama.cpp wants one of each group, then the next of each."""
        keys, heads = self.config.linear_num_key_heads, self.config.linear_num_value_heads
        return values.unflatten(axis, (keys, heads // keys, -1)).transpose(axis, axis + 1).reshape(values.shape)

    def convert(self, name: str, values: torch.Tensor) -> torch.Tensor:
        part = name.split(".")[-1 if name.endswith("ssm_a") else -2]
        if part in ("attn_qkv", "ssm_conv1d"):
            start = 2 * self.config.linear_num_key_heads * self.config.linear_key_head_dim
            return torch.cat([values[:start], self._tiled(values[start:], 0)]).flatten(1)
        if part in ("attn_gate", "ssm_alpha", "ssm_beta", "ssm_dt", "ssm_a"):
            return self._tiled(-values.exp() if part == "ssm_a" else values, 0)
        if part == "ssm_out":
            return self._tiled(values, 1)
        return values + 1 if part.endswith("norm") and part != "ssm_norm" else values

    def describe(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        super().describe(writer, shapes)
        config = self.config
        writer.add_ssm_conv_kernel(config.linear_conv_kernel_dim)
        writer.add_ssm_state_size(config.linear_key_head_dim)
        writer.add_ssm_group_count(config.linear_num_key_heads)
        writer.add_ssm_time_step_rank(config.linear_num_value_heads)
        writer.add_ssm_inner_size(config.linear_num_value_heads * config.linear_value_head_dim)
        writer.add_full_attention_interval(config.layer_types.index("full_attention") + 1)
        writer.add_rope_dimension_sections([*self.rope.get("mrope_section", (11, 11, 10)), 0][:4])


_ARCH = gguf.MODEL_ARCH
# By the language model's `model_type`.
FAMILIES: dict[str, tuple[type[Family], gguf.MODEL_ARCH]] = {
    "llama": (Llama, _ARCH.LLAMA),
    "mistral": (Llama, _ARCH.LLAMA),
    "qwen2": (Family, _ARCH.QWEN2),
    "qwen3": (Family, _ARCH.QWEN3),
    "qwen3_5_text": (Qwen35, _ARCH.QWEN35),
    "gemma": (Gemma, _ARCH.GEMMA),
    "gemma2": (Gemma, _ARCH.GEMMA2),
    "gemma3_text": (Gemma, _ARCH.GEMMA3),
    "gemma4_text": (Gemma4, _ARCH.GEMMA4),
}
