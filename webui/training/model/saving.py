"""A result, or a checkpoint, as a folder that loads without Tuneproof."""

from collections.abc import Set
from pathlib import Path
from typing import Any

import torch
from peft import set_peft_model_state_dict
from safetensors.torch import load_file

from webui.core.workspace import read_json, write_json
from webui.data.tokenize.chat_format import ChatFormat
from webui.models import load
from webui.models.folder import (
    ADAPTER_CONFIG,
    GENERATION_CONFIG,
    PROCESSOR_FILES,
    TEMPLATE,
    Card,
    as_ids,
    copy_tokenizer,
    has_template,
    text_config,
)
from webui.models.locate import Source
from webui.models.merging.files import copy_settings
from webui.models.prompting.system_prompt import write_system
from webui.models.prompting.tokenizer import TILING
from webui.models.stored.tensors import ADAPTER_WEIGHTS
from webui.training.config import TrainSpec
from webui.training.distributed import process_group

_IMAGE_PROCESSOR_FILES = PROCESSOR_FILES[:2]
_ALWAYS_WRITTEN_TILING_SWITCH = TILING[0]
_PLAIN_TOKEN_FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)


class Saver:
    def __init__(
        self, model: Any, source: Source, chat: ChatFormat, spec: TrainSpec, card: Card, special_words: Set[str]
    ) -> None:
        self._special_words = special_words
        self._model = model
        self._source = source
        self._chat = chat
        self._spec = spec
        self._card = card

    def write(self, folder: Path | None, precision: str = "float32") -> None:
        """Saves the model. Every process calls it, as shards must be gathered. Those without a folder write nothing."""
        if self._spec.method == "full":
            tensors = self._gather_tensors(getattr(torch, precision), keep=folder is not None)
            if folder:
                self._write_whole_model(folder, tensors, precision)
        elif folder:
            self._write_adapter(folder)
        if folder:
            self._write_input_format(folder)
            self._write_stop_tokens(folder)
            self._card.save(folder)

    def restore(self, folder: Path) -> None:
        """Loads the weights that `write` saved there back into the model."""
        if self._spec.method != "full":
            set_peft_model_state_dict(self._model, load_file(folder / ADAPTER_WEIGHTS))
            return
        saved = load.load_model(self._source.model_copy(update={"weights": folder}), "float32", placement="cpu")
        for name, parameter in self._model.named_parameters():
            process_group.assign(parameter, saved.get_parameter(name).detach())

    def _gather_tensors(self, dtype: torch.dtype, keep: bool) -> dict[str, torch.Tensor]:
        tensors = {}
        seen = set()
        for name, tensor in self._model.state_dict(keep_vars=True).items():
            if id(tensor) in seen:  # a tied head is written once
                continue
            seen.add(id(tensor))
            values = process_group.full_tensor(tensor)
            if keep:
                tensors[name] = values.to("cpu", dtype if values.is_floating_point() else None)
        return tensors

    def _write_whole_model(self, folder: Path, tensors: dict[str, torch.Tensor], precision: str) -> None:
        self._model.save_pretrained(folder, state_dict=tensors)
        (folder / GENERATION_CONFIG).unlink(missing_ok=True)
        vocab_size = len(self._model.get_input_embeddings().weight)
        base_vocab_size = text_config(self._source.weights).get("vocab_size", vocab_size)
        config_changes = {"vocab_size": vocab_size} if vocab_size != base_vocab_size else {}
        copy_settings(self._source, folder, precision, config_changes)

    def _write_adapter(self, folder: Path) -> None:
        self._model.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # PEFT's blank form, which names this machine's cache
        base = {"base_model_name_or_path": self._source.base, "revision": None}
        write_json(folder / ADAPTER_CONFIG, read_json(folder / ADAPTER_CONFIG) | base)
        copy_tokenizer(self._source.tokenizer, folder)

    def _write_input_format(self, folder: Path) -> None:
        """Writes what training changed in how text and images become tokens."""
        tokenizer = self._chat.tokenizer
        if self._spec.plain_template or not has_template(folder):
            (folder / "chat_template.json").unlink(missing_ok=True)
            (folder / TEMPLATE).write_text(tokenizer.chat_template, "utf-8")
        write_system(folder, self._card.system)
        if new_tokens := self._spec.add_tokens:
            ids = tokenizer.convert_tokens_to_ids(new_tokens)
            _write_new_tokens(folder, dict(zip(ids, new_tokens, strict=True)))
        if self._special_words:
            _make_plain_tokens(folder, self._special_words)
        if self._spec.whole_images:
            for name in _IMAGE_PROCESSOR_FILES:
                _turn_tiling_off(folder / name)

    def _write_stop_tokens(self, folder: Path) -> None:
        source = self._source
        generation = read_json(source.generation_config)
        if self._chat.end_of_turn not in as_ids(generation.get("eos_token_id")):
            # Without this, no engine would stop where the model learned to.
            generation.pop("_from_model_config", None)
            write_json(folder / GENERATION_CONFIG, generation | {"eos_token_id": self._chat.stop_ids})
        elif source.adapter and (source.adapter / GENERATION_CONFIG).exists():
            write_json(folder / GENERATION_CONFIG, generation)


def _turn_tiling_off(file: Path) -> None:
    settings = read_json(file)
    image_settings = settings.get("image_processor", settings)
    if "image_processor_type" not in image_settings:
        return
    for switch in TILING:
        if switch in image_settings or switch == _ALWAYS_WRITTEN_TILING_SWITCH:
            image_settings[switch] = False
    write_json(file, settings)


def _write_new_tokens(folder: Path, tokens: dict[int, str]) -> None:
    """Adds tokens to the tokenizer's files as they are. Saving through transformers would rewrite what engines read."""
    tokenizer = read_json(folder / "tokenizer.json")
    config = read_json(folder / "tokenizer_config.json")
    new_entries = {token_id: {"content": text} | _PLAIN_TOKEN_FLAGS for token_id, text in tokens.items()}
    if tokenizer:
        entries = {token_id: {"id": token_id} | entry for token_id, entry in new_entries.items()}
        entries |= {entry["id"]: entry for entry in tokenizer.get("added_tokens", ())}
        tokenizer["added_tokens"] = [entries[token_id] for token_id in sorted(entries)]
        write_json(folder / "tokenizer.json", tokenizer)
    if "added_tokens_decoder" in config or not tokenizer:
        decoder = {str(token_id): entry for token_id, entry in new_entries.items()}
        config["added_tokens_decoder"] = decoder | config.get("added_tokens_decoder", {})
        write_json(folder / "tokenizer_config.json", config)


def _make_plain_tokens(folder: Path, tokens: Set[str]) -> None:
    """Makes special tokens plain added ones, so that servers leave them in replies. Text is tokenized as before."""
    for name in ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
        settings = read_json(folder / name)
        if not settings:
            continue
        for entry in (*settings.get("added_tokens", ()), *settings.get("added_tokens_decoder", {}).values()):
            if entry["content"] in tokens:
                entry["special"] = False
        for key in ("additional_special_tokens", "extra_special_tokens"):
            if isinstance(settings.get(key), list):
                settings[key] = [entry for entry in settings[key] if _content_of(entry) not in tokens]
        write_json(folder / name, settings)


def _content_of(token: str | dict[str, Any]) -> str:
    return token if isinstance(token, str) else token["content"]
