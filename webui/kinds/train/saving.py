"""A result, or a checkpoint, as a folder that loads without Tuneproof."""

from pathlib import Path
from typing import Any

import torch
from peft import set_peft_model_state_dict
from safetensors.torch import load_file

from webui.core.workspace import read_json, write_json
from webui.data.tokens import ChatFormat
from webui.kinds.train import world
from webui.kinds.train.spec import TrainSpec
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
from webui.models.tensors import ADAPTER_WEIGHTS
from webui.models.tokenizer import TILING


class Saver:
    def __init__(self, model: Any, source: Source, chat: ChatFormat, spec: TrainSpec, card: Card) -> None:
        self._model, self._source, self._chat, self._spec, self._card = model, source, chat, spec, card

    def write(self, folder: Path | None, precision: str = "float32") -> None:
        """Every process calls it, as shards must be gathered. Those without a folder write nothing."""
        model, source = self._model, self._source
        if self._spec.method == "full":
            tensors = self._gathered(getattr(torch, precision), keep=folder is not None)
        if folder is None:
            return
        if self._spec.method == "full":
            model.save_pretrained(folder, state_dict=tensors)
            (folder / GENERATION_CONFIG).unlink(missing_ok=True)
            rows = len(model.get_input_embeddings().weight)
            grown = {"vocab_size": rows} if rows != text_config(source.weights).get("vocab_size", rows) else {}
            copy_settings(source, folder, precision, grown)
        else:
            model.save_pretrained(folder, save_embedding_layers=False)
            (folder / "README.md").unlink(missing_ok=True)  # PEFT's blank form, which names this machine's cache
            named = {"base_model_name_or_path": source.base, "revision": None}
            write_json(folder / ADAPTER_CONFIG, read_json(folder / ADAPTER_CONFIG) | named)
            copy_tokenizer(source.tokenizer, folder)
        self._write_format(folder)
        self._card.save(folder)

    def _gathered(self, dtype: torch.dtype, keep: bool) -> dict[str, torch.Tensor]:
        tensors, seen = dict[str, torch.Tensor](), set()
        for name, tensor in self._model.state_dict(keep_vars=True).items():
            if id(tensor) not in seen:  # a tied head is written once
                seen.add(id(tensor))
                values = world.whole(tensor)
                tensors |= {name: values.to("cpu", dtype if values.is_floating_point() else None)} if keep else {}
        return tensors

    def _write_format(self, folder: Path) -> None:
        """What training changed in how text and images become tokens, and in where a reply ends."""
        chat, spec = self._chat, self._spec
        if spec.plain_template or not has_template(folder):
            (folder / "chat_template.json").unlink(missing_ok=True)
            (folder / TEMPLATE).write_text(chat.tokenizer.chat_template, "utf-8")
        if spec.add_tokens:
            _write_tokens(
                folder, dict(zip(chat.tokenizer.convert_tokens_to_ids(spec.add_tokens), spec.add_tokens, strict=True))
            )
        for file in (folder / name for name in PROCESSOR_FILES[:2] if spec.whole_images and (folder / name).exists()):
            settings = read_json(file)
            if "image_processor_type" in (own := settings.get("image_processor", settings)):
                own |= {name: False for name in TILING if name in own or name == TILING[0]}
                write_json(file, settings)
        generation = read_json(self._source.generation_config)
        stop_ids = as_ids(generation.get("eos_token_id"))
        if chat.end_of_turn not in stop_ids:  # or no engine would stop where it learned to
            generation.pop("_from_model_config", None)
            write_json(folder / GENERATION_CONFIG, generation | {"eos_token_id": chat.stop_ids})
        elif self._source.adapter and (self._source.adapter / GENERATION_CONFIG).exists():
            write_json(folder / GENERATION_CONFIG, generation)

    def restore(self, folder: Path) -> None:
        if self._spec.method != "full":
            set_peft_model_state_dict(self._model, load_file(folder / ADAPTER_WEIGHTS))
            return
        saved = load.load_model(self._source.model_copy(update={"weights": folder}), "float32", placement="cpu")
        for name, parameter in self._model.named_parameters():
            world.assign(parameter, saved.get_parameter(name).detach())


def _write_tokens(folder: Path, tokens: dict[int, str]) -> None:
    """Into the files as they are: saving through transformers would rewrite what other engines read."""
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    backend, config = read_json(folder / "tokenizer.json"), read_json(folder / "tokenizer_config.json")
    if backend:
        known = {each["id"]: each for each in backend.get("added_tokens", ())}
        added = {id_: {"id": id_, "content": text} | plain for id_, text in tokens.items()} | known
        write_json(folder / "tokenizer.json", backend | {"added_tokens": [added[id_] for id_ in sorted(added)]})
    if "added_tokens_decoder" in config or not backend:
        listed = {str(id_): {"content": text} | plain for id_, text in tokens.items()}
        write_json(
            folder / "tokenizer_config.json",
            config | {"added_tokens_decoder": listed | config.get("added_tokens_decoder", {})},
        )
