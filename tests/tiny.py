"""Tiny random models of real architectures, with a real tokenizer and chat template."""

import json
import re
import shutil
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    Idefics3ImageProcessorPil,
    Idefics3Processor,
    PreTrainedTokenizerFast,
)

from tests.rows import SAMPLE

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
LINEAR = {"linear_key_head_dim": 16, "linear_value_head_dim": 16, "linear_num_key_heads": 2}
GRANITE = {"layer_types": ["attention"] * 2, "num_local_experts": 0, "position_embedding_type": "rope"}
GRANITE |= {"shared_intermediate_size": 96, "attention_multiplier": 0.2, "embedding_multiplier": 3.0}
GRANITE |= {"residual_multiplier": 0.7, "logits_scaling": 1.5}
_COMPOSITE = {
    "qwen3_5": {
        "text_config": _SIZES
        | LINEAR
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
    backend.normalizer = normalizers.Replace(" ", "▁")
    backend.pre_tokenizer = pre_tokenizers.Split("▁", "merged_with_next")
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


def make_vision_model(folder):
    """SmolVLM's architecture, with a template that takes lists of parts only, as its first release had."""
    template = (
        "{% for m in messages %}<|start|>{{ m.role }}\n{% for part in m.content %}"
        "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}<|end|>{{ '\\n' }}{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant{{ '\\n' }}{% endif %}"
    )
    tokenizer, tile = make_tokenizer(template), {"longest_edge": 32}
    tokenizer.add_special_tokens({"extra_special_tokens": ["<global-img>"]})
    images = Idefics3ImageProcessorPil(size={"longest_edge": 64}, max_image_size=tile)
    processor = Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=template)
    torch.manual_seed(0)
    tower = _VISION | {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    config = AutoConfig.for_model(
        "idefics3",
        text_config=_SIZES | {"model_type": "llama"},
        vision_config=tower | {"initializer_range": 0.1},
        image_token_id=processor.image_token_id,
        pad_token_id=TEXT_END,
    )
    AutoModelForImageTextToText.from_config(config).to(torch.bfloat16).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def quantize(source, folder, method):
    """A 4-bit checkpoint in GPTQ's or AWQ's packing, rounded to nearest. Returns the weights that it stands for."""

    def packed(values, order):  # eight to an integer, along the last axis
        parts = values.long().unflatten(-1, (-1, 8))[..., order]
        return (parts << 4 * torch.arange(8)).sum(-1).to(torch.int32)

    shutil.copytree(source, folder)
    tensors, plain = load_file(folder / "model.safetensors"), {}
    order = list(range(8)) if method == "gptq" else [0, 2, 4, 6, 1, 3, 5, 7]
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        groups = tensors.pop(name).float().T.unflatten(0, (-1, 32))
        scales = (groups.abs().amax(1, keepdim=True) / 7).half()
        steps = (groups / scales).round().clamp(-8, 7)
        plain[name], codes = (steps.half() * scales).flatten(0, 1).T.float(), (steps + 8).flatten(0, 1)
        own = {"scales": scales[:, 0], "qzeros": packed(torch.full_like(scales[:, 0], 8 - (method == "gptq")), order)}
        own["qweight"] = packed(codes.T, order).T if method == "gptq" else packed(codes, order)
        own |= {"g_idx": torch.arange(len(codes), dtype=torch.int32) // 32} if method == "gptq" else {}
        tensors |= {name.removesuffix("weight") + key: each.contiguous() for key, each in own.items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    settings = {"sym": True, "desc_act": False} if method == "gptq" else {"version": "gemm", "zero_point": True}
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {"quant_method": method, "bits": 4, "group_size": 32} | settings
    (folder / "config.json").write_text(json.dumps(config))
    return plain
