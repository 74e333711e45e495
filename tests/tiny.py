"""Tiny random models of real architectures, with a real tokenizer and chat template."""

import json
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedTokenizerFast

from webui.data.dataset import SAMPLE

TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{{ '\\n' }}{% endif %}"
)
TEXT_END, END = 0, 2
SPARE = 511  # a row that is no token. The pad token's row starts as zeros, so it could never end a reply.
_SIZES = {
    "vocab_size": 512,  # more rows than tokens, as in many real models
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 4096,
    "initializer_range": 0.1,
    "bos_token_id": 1,
    "eos_token_id": END,
    "pad_token_id": TEXT_END,
}
_VISION = {"hidden_size": 16, "intermediate_size": 16}
_LINEAR = {"linear_key_head_dim": 16, "linear_value_head_dim": 16, "linear_num_key_heads": 2}
_COMPOSITE = {
    "qwen3_5": {
        "text_config": _SIZES
        | _LINEAR
        | {"linear_num_value_heads": 2, "layer_types": ["linear_attention", "full_attention"]},
        "vision_config": _VISION | {"depth": 1, "num_heads": 2, "out_hidden_size": 64},
    },
    "gemma4": {
        "text_config": _SIZES
        | {"vocab_size_per_layer_input": 512, "hidden_size_per_layer_input": 8, "global_head_dim": 16},
        "vision_config": _VISION
        | {
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "head_dim": 8,
            "position_embedding_size": 16,
        },
    },
}


@cache
def _trained_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special, alphabet = ["<|text_end|>", "<|start|>", "<|end|>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=480, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([SAMPLE.read_text(), "user\nassistant\nsystem\n" * 50], trainer)
    return tokenizer.to_str()


def make_tokenizer(template=TEMPLATE, eos="<|end|>"):
    """Its pad token is its end token, which is a trap for loss masks."""
    backend = Tokenizer.from_str(_trained_tokenizer())
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=eos, pad_token=eos, chat_template=template)


def sentence_piece_tokenizer():
    """As Gemma's and Mistral's: spaces are ▁, and an unknown character becomes its bytes."""
    backend = Tokenizer(models.BPE())
    backend.normalizer, backend.pre_tokenizer = (
        normalizers.Replace(" ", "▁"),
        pre_tokenizers.Split("▁", "merged_with_next"),
    )
    first = ["<|text_end|>", "<|start|>", "<|end|>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=480, special_tokens=first, show_progress=False)
    backend.train_from_iterator(SAMPLE.read_text().splitlines(), trainer)
    description = json.loads(backend.to_str())
    description["added_tokens"], description["pre_tokenizer"] = description["added_tokens"][:3], None
    description["model"]["byte_fallback"] = True
    backend = Tokenizer.from_str(json.dumps(description))
    backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tokens = {"bos_token": "<|text_end|>", "eos_token": "<|end|>"}
    return PreTrainedTokenizerFast(tokenizer_object=backend, chat_template="{{ bos_token }}" + TEMPLATE, **tokens)


def real_template_tokenizer(name):
    """With a real model's chat template, from the copies that TRL ships, and the special tokens that it names."""
    template = Path(distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")).read_text()
    tokenizer = make_tokenizer(template, eos="<|text_end|>")
    named = sorted(set(re.findall(r"<\|\w+\|?>|<\w+\|>", template)))
    tokenizer.add_special_tokens({"bos_token": "<|bos|>", "extra_special_tokens": named})
    return tokenizer


def make_model(folder, family="llama", *, dtype=torch.bfloat16, seed=0, tokenizer=None, shard="1GB", **settings):
    torch.manual_seed(seed)
    if family in _COMPOSITE:
        parts = json.loads(json.dumps(_COMPOSITE[family]))
        parts["text_config"] |= settings
        config = AutoConfig.for_model(family, **parts)
        model = AutoModelForImageTextToText.from_config(config)
    else:
        sizes = {
            key: value
            for key, value in _SIZES.items()
            if family != "gpt2" or key not in ("head_dim", "num_key_value_heads")
        }
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(family, **sizes | {"tie_word_embeddings": True} | settings)
        )
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    (tokenizer or make_tokenizer()).save_pretrained(folder)
    return folder
