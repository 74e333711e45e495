"""The files beside a whole model's weights."""

import shutil
from pathlib import Path
from typing import Any

from webui.core.workspace import read_json, write_json
from webui.models.folder import CONFIG, GENERATION_CONFIG, TOKENIZER_FILES, copy_tokenizer, settings_files
from webui.models.locate import Source


def copy_settings(source: Source, folder: Path, dtype: str, changes: dict[str, Any]) -> None:
    """Gives `folder` the source's other files, with a config for unquantized weights of this dtype.

    Files are copied, as saving through transformers would rewrite them.
    """
    for file in settings_files(source.weights):
        if file.name not in TOKENIZER_FILES:  # an adapter may have a tokenizer of its own
            shutil.copyfile(file, folder / file.name)
    copy_tokenizer(source.tokenizer, folder)
    if source.generation_config.exists():
        shutil.copyfile(source.generation_config, folder / GENERATION_CONFIG)

    config = read_json(folder / CONFIG)
    _describe_plain_weights(config, dtype)
    _apply_changes(config, changes)
    if config != read_json(folder / CONFIG):
        write_json(folder / CONFIG, config)


def _describe_plain_weights(config: dict[str, Any], dtype: str) -> None:
    """Engines load in the dtype that the config names, so it must name the new one."""
    nested = [value for key, value in config.items() if key.endswith("_config") and isinstance(value, dict)]
    for part in (config, *nested):
        for key in ("dtype", "torch_dtype"):
            if key in part:
                part[key] = dtype
        part.pop("quantization_config", None)
    if "torch_dtype" not in config:
        config["dtype"] = dtype


def _apply_changes(config: dict[str, Any], changes: dict[str, Any]) -> None:
    """Changes the text model's settings, and their copies at the top of a composite model's config."""
    text_config = config.get("text_config") or config
    text_config.update(changes)
    for key, value in changes.items():
        if key in config or key == "tie_word_embeddings":
            config[key] = value
