"""What a model or adapter folder says about itself."""

import shutil
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from webui.core.problems import error
from webui.core.verdicts import Verdict
from webui.core.workspace import FORMAT, read_json, write_json

REFERENCE = "tuneproof-reference.json"
CARD = "tuneproof.json"
CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
GENERATION_CONFIG = "generation_config.json"
ONNX, GGUF, MODELFILE = "model.onnx", "model.gguf", "Modelfile"
TEMPLATE = "chat_template.jinja"
VOCABULARY_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json", "spiece.model", "tekken.json", "vocab.txt")
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json")
TOKENIZER_FILES = (
    *VOCABULARY_FILES,
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt"),
    *(TEMPLATE, "chat_template.json"),
)


class Card(BaseModel):
    """Tuneproof's note in a folder that it made. It quotes no data but the system prompt."""

    format: int = FORMAT
    job: str | None = None
    base: str | None = None
    base_revision: str | None = None
    adapter: str | None = None  # what a merged model was made from
    adapter_sha256: str | None = None  # its name may be given to another later
    system: str | None = None  # the commonest system prompt in training
    precision: str | None = None  # of an adapter's training
    quantize: str | None = None  # how an adapter's base was quantised as it was loaded
    started_from: str | None = None  # the adapter that this one continues
    combined: dict[str, float] = {}  # the adapters that went into it, with their weights
    other_weights: bool = False  # merged into the weights that its quantised base was made from
    verdict: Verdict | None = None
    exported_from: str | None = None
    export: str | None = None  # its format or quantisation
    rounded_to: str | None = None  # the precision of the model that it was exported from
    figures: dict[str, float | None] = {}  # an export's size, speed and tuning kept

    def save(self, folder: Path) -> None:
        write_json(folder / CARD, self.model_dump())


def read_stored(path: Path) -> dict[str, Any]:
    """One of Tuneproof's own JSON files, unless a later release wrote it."""
    stored = read_json(path)
    if stored.get("format", FORMAT) > FORMAT:
        raise error("newer_format.any", path=path, found=stored["format"], known=FORMAT)
    return stored


def read_card(folder: Path) -> Card:
    return Card.model_validate(read_stored(folder / CARD))


def is_adapter(folder: Path) -> bool:
    return (folder / ADAPTER_CONFIG).is_file() and not (folder / CONFIG).is_file()


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).is_file() for name in VOCABULARY_FILES) or any(folder.glob("*.tiktoken"))


def has_processor(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROCESSOR_FILES)


def has_template(folder: Path) -> bool:
    return bool(read_template(folder))


def read_template(folder: Path) -> str:
    if (folder / TEMPLATE).is_file():
        return (folder / TEMPLATE).read_text("utf-8")
    files = ("chat_template.json", "tokenizer_config.json")  # the first is a processor's
    found: Any = next(filter(None, (read_json(folder / each).get("chat_template") for each in files)), "")
    return found if isinstance(found, str) else "\n".join(each.get("template", "") for each in found)


def gguf_in(path: Path) -> Path | None:
    """The file itself, or a folder's only one."""
    if path.suffix.lower() == ".gguf" and path.is_file():
        return path
    found = [] if (path / CONFIG).exists() or not path.is_dir() else list(path.glob("*.gguf"))
    return found[0] if len(found) == 1 else None


def text_config(folder: Path) -> dict[str, Any]:
    """config.json, with the language model's part of a composite model on top."""
    config = read_json(folder / CONFIG)
    return config | (config.get("text_config") or {})


def odd_layers(config: dict[str, Any]) -> set[str]:
    """The kinds of layer that keep another state than keys and values, such as recurrent ones."""
    return {*(config.get("layer_types") or ())} - {"full_attention", "sliding_attention"}


def overflows_float16(folder: Path) -> bool:
    """These families' activations exceed float16."""
    return text_config(folder).get("model_type", "").startswith(("gemma2", "gemma3", "gemma4", "glm4", "gpt_oss"))


def trained_tokens(adapter: Path) -> list[int]:
    """The tokens whose embeddings an adapter replaces."""
    listed = read_json(adapter / ADAPTER_CONFIG).get("trainable_token_indices") or []
    return sorted({id_ for ids in (listed.values() if isinstance(listed, dict) else [listed]) for id_ in ids})


def tunes_experts(adapter: Path) -> bool:
    return bool(read_json(adapter / ADAPTER_CONFIG).get("target_parameters"))


def as_ids(value: int | list[int] | None) -> list[int]:
    return [] if value is None else [value] if isinstance(value, int) else list(value)


def copy_tokenizer(source: Path, target: Path) -> None:
    """Byte for byte: saving through transformers would rewrite what other engines read."""
    own_code = [*source.glob("tokenization_*.py"), *source.glob("*processing_*.py"), *source.glob("*.tiktoken")]
    for file in [*(source / name for name in (*TOKENIZER_FILES, *PROCESSOR_FILES)), *own_code]:
        if file.is_file():
            shutil.copyfile(file, target / file.name)
