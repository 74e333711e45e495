"""Writes the sizes that transformers assumes where a config names none: python -m tests.families.defaults"""

import json
from dataclasses import fields

from transformers import CONFIG_MAPPING, MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

from webui.models.size.sizes import DEFAULTS

NAMES = """
max_position_embeddings n_positions vocab_size hidden_size n_embd intermediate_size num_hidden_layers n_layer
num_attention_heads n_head num_key_value_heads head_dim global_head_dim tie_word_embeddings num_local_experts
num_experts n_routed_experts num_experts_per_tok moe_intermediate_size
vocab_size_per_layer_input hidden_size_per_layer_input
""".split()  # noqa: SIM905


def declared(model_type):
    """As its class declares them. A default of None is worked out from other sizes, and so it is by us."""
    found = {field.name: field.default for field in fields(CONFIG_MAPPING[model_type])}
    return {name: found[name] for name in NAMES if isinstance(found.get(name), int)}


def language_models():
    classes = {*MODEL_FOR_CAUSAL_LM_MAPPING.keys()}
    classes |= {each.sub_configs.get("text_config") for each in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.keys()}  # noqa: SIM118
    types = {getattr(each, "model_type", None) for each in classes}
    return sorted(each for each in types if each in CONFIG_MAPPING and "vocab_size" in declared(each))


if __name__ == "__main__":
    lines = [f"{json.dumps(each)}: {json.dumps(declared(each))}" for each in language_models()]
    DEFAULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
