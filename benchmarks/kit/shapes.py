"""The kit's models. The sizes are those of the published configs, and each has a tiny copy for a rehearsal."""

from webui.cli.selftest.shapes import QWEN3_SMALL, QWEN3_TINY, TINY_LEARNING_RATE, TINY_SIZES, RandomModel

_DENSE_8B = QWEN3_SMALL.config | {
    "hidden_size": 4096,
    "intermediate_size": 12_288,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "tie_word_embeddings": False,
}

# All 48 layers would take 61 GB of disk, and as much again to merge.
_EXPERTS = QWEN3_SMALL.config | {
    "model_type": "qwen3_moe",
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "num_hidden_layers": 4,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
    "tie_word_embeddings": False,
}
_TINY_EXPERTS = _EXPERTS | TINY_SIZES | {"moe_intermediate_size": 32, "num_experts": 4, "num_experts_per_tok": 2}

_HYBRID_TEXT = {
    "vocab_size": 248_320,
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "num_hidden_layers": 24,
    "layer_types": ["linear_attention", "linear_attention", "linear_attention", "full_attention"] * 6,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "max_position_embeddings": 262_144,
    "rope_theta": 10_000_000,
    "tie_word_embeddings": True,
}
_HYBRID = {
    "model_type": "qwen3_5",
    "tie_word_embeddings": True,
    "text_config": _HYBRID_TEXT,
    "vision_config": {
        "depth": 12,
        "hidden_size": 768,
        "intermediate_size": 3072,
        "num_heads": 12,
        "out_hidden_size": 1024,
    },
}
_TINY_LINEAR_ATTENTION = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
_TINY_HYBRID = _HYBRID | {
    "text_config": _HYBRID_TEXT | TINY_SIZES | _TINY_LINEAR_ATTENTION,
    "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 128},
}

REAL = {
    "0.6B": QWEN3_SMALL,
    "8B": RandomModel(name="Qwen3-8B", config=_DENSE_8B),
    "hybrid": RandomModel(name="Qwen3.5-0.8B", config=_HYBRID),
    "experts": RandomModel(name="Qwen3-30B-A3B-4-layers", config=_EXPERTS),
}
TINY = {
    "0.6B": QWEN3_TINY,
    "8B": RandomModel(name="tiny-Qwen3-untied", config=_DENSE_8B | TINY_SIZES, learning_rate=TINY_LEARNING_RATE),
    "hybrid": RandomModel(name="tiny-Qwen3.5", config=_TINY_HYBRID, learning_rate=TINY_LEARNING_RATE),
    "experts": RandomModel(name="tiny-Qwen3-MoE", config=_TINY_EXPERTS, learning_rate=TINY_LEARNING_RATE),
}
