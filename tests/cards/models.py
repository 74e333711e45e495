"""The published configs of the suggested models, and of the larger ones that people try first."""

import json

from benchmarks.kit import shapes
from tests.families.published import GEMMA4, GPT_OSS, QWEN3, QWEN3_5, QWEN3_MOE, settings

_SMOL = settings(model_type="llama", vocab_size=49152, max_position_embeddings=8192, tie_word_embeddings=True)
_QWEN3_LARGE = QWEN3.config | settings(num_attention_heads=32, num_hidden_layers=36, max_window_layers=36)
_SMALL_HYBRID = shapes.REAL["hybrid"].config


def _hybrid(text, vision):
    return QWEN3_5.config | settings(
        tie_word_embeddings=True,
        text_config=QWEN3_5.text | _SMALL_HYBRID["text_config"] | text,
        vision_config=QWEN3_5.config["vision_config"] | _SMALL_HYBRID["vision_config"] | vision,
    )


CONFIGS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": _SMOL
    | settings(hidden_size=576, intermediate_size=1536, num_hidden_layers=30)
    | settings(num_attention_heads=9, num_key_value_heads=3),
    "HuggingFaceTB/SmolLM2-360M-Instruct": _SMOL
    | settings(hidden_size=960, intermediate_size=2560, num_hidden_layers=32)
    | settings(num_attention_heads=15, num_key_value_heads=5),
    "Qwen/Qwen3-0.6B": QWEN3.config,
    "Qwen/Qwen3.5-0.8B": _hybrid({}, {}),
    "Qwen/Qwen3.5-2B": _hybrid(
        settings(hidden_size=2048, intermediate_size=6144),
        settings(depth=24, hidden_size=1024, intermediate_size=4096, num_heads=16, out_hidden_size=2048),
    ),
    "Qwen/Qwen3-4B-Instruct-2507": _QWEN3_LARGE
    | settings(hidden_size=2560, intermediate_size=9728, max_position_embeddings=262144),
    "google/gemma-4-E4B-it": GEMMA4.config,
    "Qwen/Qwen3-8B": _QWEN3_LARGE | settings(hidden_size=4096, intermediate_size=12288, tie_word_embeddings=False),
    "Qwen/Qwen3-14B": _QWEN3_LARGE
    | settings(hidden_size=5120, intermediate_size=17408, tie_word_embeddings=False)
    | settings(num_attention_heads=40, num_hidden_layers=40, max_window_layers=40),
    "Qwen/Qwen3-30B-A3B": QWEN3_MOE.config,
    "openai/gpt-oss-20b": GPT_OSS.config,
}


def described(folder, name):
    """A model's folder with nothing but its config."""
    folder = folder / name.partition("/")[2]
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIGS[name]))
    return folder
