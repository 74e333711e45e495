"""Qwen 2 to 3.5."""

from functools import partial

from webui.models.family import Family

_qwen = partial(Family, vllm_reasoning_parser="qwen3")
_qwen3 = partial(_qwen, has_query_key_norms=True)

FAMILIES = [
    _qwen("qwen2", prefix="qwen", has_fused_decoder=True, gguf_architecture="qwen2"),
    _qwen3("qwen3", has_fused_decoder=True, gguf_architecture="qwen3"),
    _qwen3("qwen3_moe", gguf_architecture="qwen3moe"),
    _qwen3("qwen3_5_moe_text", prefix="qwen3_5_moe", has_gated_attention=True, gguf_architecture="qwen35moe"),
    _qwen3("qwen3_5_text", prefix="qwen3_5", has_gated_attention=True, gguf_architecture="qwen35"),
    _qwen3("qwen3_next", has_gated_attention=True),
]
