"""How llama.cpp wants each architecture's settings and tensors."""

import re
from typing import Any

import gguf
import torch
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from webui.core.problems import error
from webui.models.family import family_of

Shapes = dict[str, tuple[int, ...]]  # by the tensors' GGUF names

_ROPE_DIVISORS = "rope_freqs.weight"  # llama.cpp divides each RoPE frequency by its entry in this tensor
_EXPERT_NUMBER = re.compile(r"(?<=\.experts)\.(\d+)(?=\.)")


def expert_number(name: str) -> int | None:
    """Some checkpoints have a tensor for each expert. GGUF stacks those of a layer."""
    match = _EXPERT_NUMBER.search(name)
    return int(match[1]) if match else None


class Architecture:
    """What all architectures share. It is all that Qwen 2 and 3 need, since their tensors are taken as they are."""

    def __init__(self, config: Any, name: str) -> None:
        self.config = config
        self.name = name
        self.layer_count = config.num_hidden_layers
        [known] = [member for member, its_name in gguf.MODEL_ARCH_NAMES.items() if its_name == name]
        self._name_map = gguf.get_tensor_name_map(known, self.layer_count)
        # There is either one set of RoPE parameters, or one for each type of layer.
        self.rope = config.rope_parameters.get("full_attention", config.rope_parameters)
        self.sliding_rope = config.rope_parameters.get("sliding_attention")

    @property
    def context(self) -> int:
        return self.config.max_position_embeddings

    @property
    def head_dim(self) -> int:
        return getattr(self.config, "head_dim", None) or self.config.hidden_size // self.config.num_attention_heads

    @property
    def rotary_share(self) -> float:
        """The share of a head's dimensions that RoPE rotates."""
        return self.rope.get("partial_rotary_factor", 1)

    def rename(self, name: str) -> str:
        """Returns the name under which the gguf library knows one of the checkpoint's tensors."""
        return name

    def split(self, name: str) -> list[str]:
        """Returns the tensors that one of the checkpoint's holds, named as the gguf library knows them."""
        if name.endswith("experts.gate_up_proj"):
            return [name.replace("gate_up_proj", f"{part}_proj.weight") for part in ("gate", "up")]
        return [name + ".weight" if name.endswith("experts.down_proj") else name]

    def gguf_names(self, name: str) -> list[str]:
        """Returns what llama.cpp calls each part of a checkpoint's tensor. The list is empty if it has no place."""
        parts = self.split(self.rename(_EXPERT_NUMBER.sub("", name.replace("language_model.", ""))))
        names = [self._name_map.get_name(part, try_suffixes=(".weight", ".bias", ".scale")) for part in parts]
        return [known for known in names if known] if all(names) else []

    def converted(self, name: str, gguf_name: str, values: torch.Tensor) -> torch.Tensor:
        """Returns one of `gguf_names(name)`, given the values of that tensor of the checkpoint."""
        parts = self.gguf_names(name)
        if len(parts) > 1:
            values = self.part(values, parts.index(gguf_name))
        return self.convert(gguf_name, values)

    def part(self, values: torch.Tensor, number: int) -> torch.Tensor:
        """Returns the gate or the up projection of a tensor that holds both."""
        return values.chunk(2, dim=-2)[number]

    def convert(self, gguf_name: str, values: torch.Tensor) -> torch.Tensor:
        """Returns a tensor's values as llama.cpp wants them."""
        return values

    def extra_tensors(self) -> dict[str, torch.Tensor]:
        """Returns the tensors that llama.cpp needs and the checkpoint lacks. Call `add_metadata` first."""
        return {}

    def add_metadata(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        config = self.config
        writer.add_block_count(self.layer_count)
        writer.add_context_length(self.context)
        writer.add_embedding_length(config.hidden_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(self.rope["rope_theta"])
        if self.sliding_rope:
            writer.add_rope_freq_base_swa(self.sliding_rope["rope_theta"])
        self.add_layer_sizes(writer, shapes)
        self._add_experts(writer, shapes)
        self.add_rope_scaling(writer)

    def _add_experts(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        if experts := shapes.get("blk.0.ffn_down_exps.weight"):
            count, _, width = experts
            writer.add_expert_count(count)
            writer.add_expert_feed_forward_length(width)
            writer.add_expert_used_count(getattr(self.config, "top_k_experts", None) or self.config.num_experts_per_tok)
        if shared_expert := shapes.get("blk.0.ffn_up_shexp.weight"):
            writer.add_expert_shared_feed_forward_length(shared_expert[0])

    def add_layer_sizes(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        # A model with experts in every layer may state no width of its own.
        dense = shapes.get("blk.0.ffn_down.weight") or shapes["blk.0.ffn_down_exps.weight"]
        writer.add_feed_forward_length(dense[-1])
        writer.add_head_count_kv(self.config.num_key_value_heads)
        writer.add_key_length(self.head_dim)
        writer.add_value_length(self.head_dim)
        writer.add_rope_dimension_count(int(self.head_dim * self.rotary_share))

    def add_rope_scaling(self, writer: gguf.GGUFWriter) -> None:
        rope_type = self.rope.get("rope_type", "default")
        if rope_type in ("linear", "yarn"):
            writer.add_rope_scaling_type(gguf.RopeScalingType(rope_type))
            writer.add_rope_scaling_factor(self.rope["factor"])
            if rope_type == "yarn":
                writer.add_rope_scaling_orig_ctx_len(self.rope["original_max_position_embeddings"])
        elif rope_type != "default" and _ROPE_DIVISORS not in self.extra_tensors():
            raise error("export_unsupported.setting", name="rope_type", value=rope_type)


class Llama(Architecture):
    def convert(self, gguf_name: str, values: torch.Tensor) -> torch.Tensor:
        """Reorders queries and keys: RoPE pairs a head's two halves in transformers, and neighbours in llama.cpp."""
        if not re.search(r"attn_[qk]\.", gguf_name):
            return values
        halves = values.unflatten(0, (-1, 2, self.head_dim // 2))
        return halves.transpose(1, 2).reshape(values.shape)

    def extra_tensors(self) -> dict[str, torch.Tensor]:
        if self.rope.get("rope_type") != "llama3":
            return {}
        exponents = torch.arange(0, self.head_dim, 2) / self.head_dim
        plain_frequencies = self.rope["rope_theta"] ** -exponents
        scaled_frequencies, _ = ROPE_INIT_FUNCTIONS["llama3"](self.config)
        return {_ROPE_DIVISORS: plain_frequencies / scaled_frequencies}


class Mistral3(Llama):
    def add_rope_scaling(self, writer: gguf.GGUFWriter) -> None:
        super().add_rope_scaling(writer)
        if self.rope.get("rope_type") == "yarn":
            writer.add_rope_scaling_yarn_beta_fast(self.rope.get("beta_fast", 32.0))
            writer.add_rope_scaling_yarn_beta_slow(self.rope.get("beta_slow", 1.0))
            writer.add_rope_scaling_yarn_log_mul(self.rope.get("mscale_all_dim", 0.0))
            writer.add_attn_temperature_scale(self.rope.get("llama_4_scaling_beta", 0.0))


class SmolLM3(Llama):
    _NO_ROPE_PERIOD = 4  # llama.cpp has it built in

    def add_metadata(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        has_rope = list(self.config.no_rope_layers[: self.layer_count])
        if has_rope != [(layer + 1) % self._NO_ROPE_PERIOD != 0 for layer in range(self.layer_count)]:
            raise error("export_unsupported.setting", name="no_rope_layers", value=has_rope)
        super().add_metadata(writer, shapes)


class Granite(Llama):
    def rename(self, name: str) -> str:
        return name.replace("shared_mlp.output_linear", "mlp.down_proj")

    def split(self, name: str) -> list[str]:
        if "shared_mlp.input_linear" not in name:
            return [name]
        return [name.replace("shared_mlp.input_linear", f"mlp.{part}_proj") for part in ("gate", "up")]

    def add_metadata(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        super().add_metadata(writer, shapes)
        writer.add_attention_scale(self.config.attention_multiplier)
        writer.add_embedding_scale(self.config.embedding_multiplier)
        writer.add_residual_scale(self.config.residual_multiplier)
        writer.add_logit_scale(self.config.logits_scaling)
        writer.add_rope_scaling_finetuned(getattr(self.config, "position_embedding_type", "rope") == "rope")


class Phi3(Architecture):
    """With LongRoPE, transformers takes the long factors only for a long text, and llama.cpp wherever one would fit.

    Every short text would then get other positions than in training. So the file has only the short context.
    """

    @property
    def _has_long_rope(self) -> bool:
        return self.rope.get("rope_type") == "longrope"

    @property
    def context(self) -> int:
        return self.rope["original_max_position_embeddings"] if self._has_long_rope else super().context

    def add_rope_scaling(self, writer: gguf.GGUFWriter) -> None:
        if not self._has_long_rope:
            super().add_rope_scaling(writer)
            return
        _, attention_factor = ROPE_INIT_FUNCTIONS["longrope"](self.config)
        writer.add_rope_scaling_orig_ctx_len(self.context)
        writer.add_rope_scaling_attn_factors(attention_factor)

    def extra_tensors(self) -> dict[str, torch.Tensor]:
        lengths = ("long", "short") if self._has_long_rope else ()
        return {f"rope_factors_{length}.weight": torch.tensor(self.rope["short_factor"]) for length in lengths}


class GptOss(Architecture):
    """Its experts are stored by input and output, with the gate's and the up projection's outputs in turns."""

    def rename(self, name: str) -> str:
        return name + ".weight" if name.endswith("sinks") else name.replace("down_proj_bias", "down_proj.bias")

    def split(self, name: str) -> list[str]:
        if name.endswith("gate_up_proj_bias"):
            return [name.replace("gate_up_proj_bias", f"{part}_proj.bias") for part in ("gate", "up")]
        return super().split(name)

    def part(self, values: torch.Tensor, number: int) -> torch.Tensor:
        return values[..., number::2]

    def convert(self, gguf_name: str, values: torch.Tensor) -> torch.Tensor:
        return values.transpose(1, 2) if gguf_name.endswith("_exps.weight") else values

    def add_metadata(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        super().add_metadata(writer, shapes)
        writer.add_sliding_window(self.config.sliding_window)


class Gemma(Architecture):
    def convert(self, gguf_name: str, values: torch.Tensor) -> torch.Tensor:
        """Adds one to the norms. Gemma multiplies by 1 + weight, and llama.cpp by the weight itself."""
        return values + 1 if gguf_name.endswith("norm.weight") else values

    def add_metadata(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        super().add_metadata(writer, shapes)
        if window := getattr(self.config, "sliding_window", None):
            writer.add_sliding_window(window)
        if cap := getattr(self.config, "attn_logit_softcapping", None):
            writer.add_attn_logit_softcapping(cap)
        if cap := getattr(self.config, "final_logit_softcapping", None):
            writer.add_final_logit_softcapping(cap)


class Gemma4(Gemma):
    """Its sliding and its full layers differ in size, and the last layers share the KV cache of earlier ones."""

    _NO_ROTATION = 1e30  # a divisor that brings a RoPE frequency down to nothing

    def rename(self, name: str) -> str:
        name = name.replace("router.scale", "router.proj.scale")
        name = name.replace("router.per_expert_scale", "experts.down_proj.scale")
        return name + ".weight" if name.endswith("layer_scalar") else name

    def split(self, name: str) -> list[str]:
        """llama.cpp takes its experts' gate and up projections as one."""
        return [name + ".weight" if name.endswith(("experts.gate_up_proj", "experts.down_proj")) else name]

    def convert(self, gguf_name: str, values: torch.Tensor) -> torch.Tensor:
        """Changes nothing: unlike earlier Gemmas, it stores its norms as llama.cpp does."""
        return values

    def add_layer_sizes(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        def outputs(layer: int, tensor: str) -> int:
            return shapes[f"blk.{layer}.{tensor}.weight"][0]

        layers = range(self.layer_count)
        is_sliding = [layer_type == "sliding_attention" for layer_type in self.config.layer_types]
        head_dims = [outputs(layer, "attn_q_norm") for layer in layers]
        first_full = is_sliding.index(False)
        first_sliding = is_sliding.index(True) if any(is_sliding) else 0
        self._full_head_dim = head_dims[first_full]
        sliding_head_dim = head_dims[first_sliding]

        # A layer that shares another's KV cache may have no key projection, so the first of its type is measured.
        full_kv_heads = outputs(first_full, "attn_k") // self._full_head_dim
        sliding_kv_heads = outputs(first_sliding, "attn_k") // sliding_head_dim

        writer.add_feed_forward_length([outputs(layer, "ffn_up") for layer in layers])
        writer.add_head_count_kv([sliding_kv_heads if slides else full_kv_heads for slides in is_sliding])
        writer.add_key_length(self._full_head_dim)
        writer.add_value_length(self._full_head_dim)
        writer.add_rope_dimension_count(self._full_head_dim)
        writer.add_key_length_swa(sliding_head_dim)
        writer.add_value_length_swa(sliding_head_dim)
        writer.add_rope_dimension_count_swa(sliding_head_dim)
        writer.add_sliding_window_pattern(is_sliding)
        writer.add_shared_kv_layers(self.config.num_kv_shared_layers)
        writer.add_embedding_length_per_layer_input(self.config.hidden_size_per_layer_input or 0)

    def extra_tensors(self) -> dict[str, torch.Tensor]:
        """Returns RoPE divisors with which the full layers rotate only the first part of each head."""
        pairs = torch.arange(self._full_head_dim // 2)
        rotated_pairs = int(self._full_head_dim * self.rotary_share / 2)
        return {_ROPE_DIVISORS: torch.where(pairs < rotated_pairs, 1.0, self._NO_ROTATION)}


class Qwen35(Architecture):
    """Most of its layers are linear attention, which llama.cpp files under state-space models (ssm)."""

    _DEFAULT_ROPE_SECTIONS = (11, 11, 10)
    _ROPE_SECTION_COUNT = 4  # llama.cpp reads this many

    def rename(self, name: str) -> str:
        return name.replace(".dt_bias", ".dt_proj.bias")

    def _interleave_value_heads(self, values: torch.Tensor, axis: int) -> torch.Tensor:
        """Value heads come grouped by their key head. llama.cpp wants one of each group, then the next of each."""
        key_heads = self.config.linear_num_key_heads
        group_size = self.config.linear_num_value_heads // key_heads
        grouped = values.unflatten(axis, (key_heads, group_size, -1))
        return grouped.transpose(axis, axis + 1).reshape(values.shape)

    def convert(self, gguf_name: str, values: torch.Tensor) -> torch.Tensor:
        if gguf_name.endswith("ssm_a"):  # the checkpoint holds log(-A)
            return self._interleave_value_heads(-values.exp(), axis=0)
        module = gguf_name.split(".")[-2]  # as in blk.0.attn_qkv.weight
        if module in ("attn_qkv", "ssm_conv1d"):
            values_start = 2 * self.config.linear_num_key_heads * self.config.linear_key_head_dim
            queries_and_keys = values[:values_start]
            value_heads = self._interleave_value_heads(values[values_start:], axis=0)
            return torch.cat([queries_and_keys, value_heads]).flatten(1)
        if module in ("attn_gate", "ssm_alpha", "ssm_beta", "ssm_dt"):
            return self._interleave_value_heads(values, axis=0)
        if module == "ssm_out":
            return self._interleave_value_heads(values, axis=1)
        if module.endswith("norm") and module != "ssm_norm":  # these multiply by 1 + weight, as Gemma's do
            return values + 1
        return values

    def add_metadata(self, writer: gguf.GGUFWriter, shapes: Shapes) -> None:
        super().add_metadata(writer, shapes)
        config = self.config
        writer.add_ssm_conv_kernel(config.linear_conv_kernel_dim)
        writer.add_ssm_state_size(config.linear_key_head_dim)
        writer.add_ssm_group_count(config.linear_num_key_heads)
        writer.add_ssm_time_step_rank(config.linear_num_value_heads)
        writer.add_ssm_inner_size(config.linear_num_value_heads * config.linear_value_head_dim)
        writer.add_full_attention_interval(config.layer_types.index("full_attention") + 1)
        padded_sections = [*self.rope.get("mrope_section", self._DEFAULT_ROPE_SECTIONS), 0]
        writer.add_rope_dimension_sections(padded_sections[: self._ROPE_SECTION_COUNT])


# By llama.cpp's name. The others' tensors are taken as they are.
_CLASSES = {
    "llama": Llama,
    "mistral3": Mistral3,
    "smollm3": SmolLM3,
    "granite": Granite,
    "phi3": Phi3,
    "gpt-oss": GptOss,
    **dict.fromkeys(("qwen35", "qwen35moe"), Qwen35),
    **dict.fromkeys(("gemma", "gemma2", "gemma3"), Gemma),
    "gemma4": Gemma4,
}


def architecture_of(text_config: Any) -> Architecture:
    name = family_of(text_config.model_type).gguf_architecture or ""
    return _CLASSES.get(name, Architecture)(text_config, name)
