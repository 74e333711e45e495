"""Write a model with random weights in bfloat16, and a tokenizer made for the generated rows."""

import json
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedTokenizerFast

from webui.cli.selftest.rows import ANSWERS, FILLER_WORDS
from webui.cli.selftest.shapes import RandomModel

_PAD = "<|endoftext|>"
_START = "<|im_start|>"
_END = "<|im_end|>"
_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>{{ '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)


def _tokenizer(size: int) -> PreTrainedTokenizerFast:
    """Returns a byte-level BPE tokenizer of `size` tokens. Those that the rows' words don't need are made up."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    words = ["system", "user", "assistant", *FILLER_WORDS, *ANSWERS, *ANSWERS.values()]
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=[_PAD, _START, _END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([f"{word} {word}" for word in words], trainer)

    description = json.loads(backend.to_str())
    vocabulary = description["model"]["vocab"]
    for token_id in range(len(vocabulary), size):
        vocabulary[f"word{token_id}"] = token_id
    backend = Tokenizer.from_str(json.dumps(description))
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=_END, pad_token=_PAD, chat_template=_TEMPLATE)


def write_model(wanted: RandomModel, folder: Path, device: str) -> None:
    config = AutoConfig.for_model(**wanted.config)
    text_config = config.get_text_config()
    tokenizer = _tokenizer(text_config.vocab_size)
    text_config.eos_token_id = tokenizer.eos_token_id
    model_class = AutoModelForImageTextToText if "vision_config" in wanted.config else AutoModelForCausalLM
    torch.manual_seed(0)
    with torch.device(device):
        model = model_class.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder, max_shard_size="4GB")
    tokenizer.save_pretrained(folder)
