"""What a model or adapter folder says about itself."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from webui.core.fields import is_hub_id
from webui.core.problems import error
from webui.core.verdicts import Verdict
from webui.core.workspace import FORMAT, read_json, write_json
from webui.data.reply_form import ReplyForm
from webui.models.calibration import Calibration
from webui.models.family import family_of

REFERENCE = "tuneproof-reference.json"
CARD = "tuneproof.json"
CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
GENERATION_CONFIG = "generation_config.json"
ONNX = "model.onnx"
GGUF = "model.gguf"
MODELFILE = "Modelfile"
TEMPLATE = "chat_template.jinja"
TEMPLATE_HOLDERS = ("chat_template.json", "tokenizer_config.json")  # its other places. The first is a processor's.
VOCABULARY_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json", "spiece.model", "tekken.json", "vocab.txt")
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json")
TOKENIZER_FILES = (
    *VOCABULARY_FILES,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    TEMPLATE,
    "chat_template.json",
)
_TOKENIZER_CONFIGS = ("tokenizer_config.json", *PROCESSOR_FILES)
_SETTINGS_PATTERNS = ("*.model", "*.tiktoken", "LICENSE*", "NOTICE*")
_RELATIVE_IMPORT = re.compile(rb"^\s*from\s+\.(\w+)\s+import", re.MULTILINE)
_NEEDED_ELSEWHERE = {
    "system",
    "reply_form",
    "columns",
    "calibration",
    "precision",
    "quantize",
    "other_weights",
    "export",
    "rounded_to",
    "rounded_away",
}
_BASE_CHANGING_INITS = ("pissa", "olora", "corda", "loftq", "lora_ga", "astra")
# What these take out of the base depends on random numbers or on data, and is not saved with the adapter.
_UNREPEATABLE_INITS = ("pissa_niter", "corda", "lora_ga", "astra")
_UNMERGEABLE_OPTIONS = ("layer_replication", "alora_invocation_tokens", "arrow_config")
_CLASSIFYING_TASKS = ("SEQ_CLS", "TOKEN_CLS", "QUESTION_ANS")
_WHOLE_WEIGHTS = ("model*.safetensors*", "pytorch_model.bin", "pytorch_model-*.bin", ONNX)
_TENSOR_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")
_BESIDE_ANY_ADAPTER = (
    ".",
    "adapter_model",
    "training_args",
    "optimizer",
    "scheduler",
    "scaler",
    "rng_state",
    "pytorch_model_fsdp",
)
_RENAMED_LAYER_TYPES = {"attention": "full_attention", "mamba": "linear_attention"}


NF4_WITH_EXPERTS = "nf4_with_experts"  # plain "nf4" leaves a mixture's experts in 16 bits


class Card(BaseModel):
    """Tuneproof's note in a folder that it made. It says what the task is, and has none of the rows."""

    format: int = FORMAT
    job: str | None = None
    base: str | None = None
    base_revision: str | None = None
    adapter: str | None = None  # what a merged model was made from
    adapter_sha256: str | None = None  # its name may be given to another later
    system: str | None = None  # the system prompt that a request without one gets
    reply_form: ReplyForm | None = None  # that an engine holds its replies to
    columns: dict[str, Any] = {}  # how a table's row became a prompt, as in `data/task_columns.py`
    calibration: Calibration | None = None  # as measured after its training
    reference: str | None = None  # its name among the workspace's references
    precision: str | None = None  # of an adapter's training
    quantize: str | None = None  # how an adapter's base was quantized as it was loaded: "nf4" or NF4_WITH_EXPERTS
    started_from: str | None = None  # the adapter that this one continues
    combined: dict[str, float] = {}  # the adapters that went into it, with their weights
    other_weights: bool = False  # merged into the weights that its quantized base was made from
    parent_weights: dict[str, str] = {}  # the identity of each local model that this card names
    verdict: Verdict | None = None
    checked: str | None = None  # the identity of the files that got this verdict
    exported_from: str | None = None
    export: str | None = None  # its format or quantization
    rounded_to: str | None = None  # the precision of the model that it was exported from
    rounded_away: float = 0  # as in its check's report, for when the adapter is no longer here
    figures: dict[str, float | None] = {}  # an export's size, speed and tuning kept

    def for_elsewhere(self) -> "Card":
        """Returns what is needed to load the model as it was made, without any name or path from this machine."""
        kept = self.model_dump(include=_NEEDED_ELSEWHERE)
        if self.base and is_hub_id(self.base):
            kept |= {"base": self.base, "base_revision": self.base_revision}
        return Card(**kept)

    def save(self, folder: Path) -> None:
        write_json(folder / CARD, self.model_dump())


def read_stored(path: Path) -> dict[str, Any]:
    """Reads one of Tuneproof's own JSON files, and refuses one that a later release wrote."""
    stored = read_json(path)
    if stored.get("format", FORMAT) > FORMAT:
        raise error("newer_format.any", path=path, found=stored["format"], known=FORMAT)
    return stored


def read_card(folder: Path) -> Card:
    return Card.model_validate(read_stored(folder / CARD))


def is_adapter(folder: Path) -> bool:
    """Some tools save the base's config beside an adapter. Only with whole weights is that a whole model."""
    if not (folder / ADAPTER_CONFIG).is_file():
        return False
    return not (folder / CONFIG).is_file() or not any(any(folder.glob(pattern)) for pattern in _WHOLE_WEIGHTS)


def require_loadable(adapter: Path) -> None:
    """Raises if the adapter's config shows that no base can make it the language model that was trained."""
    config = read_json(adapter / ADAPTER_CONFIG)
    if "peft_type" not in config:
        is_mlx = "lora_parameters" in config or "fine_tune_type" in config
        raise error("model_unsupported.mlx" if is_mlx else "model_unsupported.not_peft", adapter=adapter.name)
    if config.get("task_type") in _CLASSIFYING_TASKS:
        raise error("model_unsupported.classifier", adapter=adapter.name, task=config["task_type"])
    start = str(config.get("init_lora_weights"))
    if start.startswith(_UNREPEATABLE_INITS):
        raise error("model_unsupported.start", adapter=adapter.name, start=start)


def require_mergeable(adapter: Path) -> None:
    config = read_json(adapter / ADAPTER_CONFIG)
    if option := next(filter(config.get, _UNMERGEABLE_OPTIONS), None):
        raise error("merge_unsupported.option", option=option)


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).is_file() for name in VOCABULARY_FILES) or any(folder.glob("*.tiktoken"))


def has_processor(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROCESSOR_FILES)


def has_template(folder: Path) -> bool:
    return bool(read_template(folder))


def read_template(folder: Path) -> str:
    """Returns the folder's chat template, or "". Several named templates are joined into one text."""
    if (folder / TEMPLATE).is_file():
        return (folder / TEMPLATE).read_text("utf-8")
    for name in TEMPLATE_HOLDERS:
        template = read_json(folder / name).get("chat_template")
        if not template:
            continue
        if isinstance(template, str):
            return template
        return "\n".join(named.get("template", "") for named in template)
    return ""


def gguf_in(path: Path) -> Path | None:
    """Returns the path if it is a GGUF file, or else the only GGUF file in a folder that has no config."""
    if path.suffix.lower() == ".gguf" and path.is_file():
        return path
    if (path / CONFIG).exists() or not path.is_dir():
        return None
    files = list(path.glob("*.gguf"))
    return files[0] if len(files) == 1 else None


def text_config(folder: Path) -> dict[str, Any]:
    """Returns config.json. In a multimodal model, the language model's settings override the outer ones."""
    config = read_json(folder / CONFIG)
    return config | (config.get("text_config") or {})


def layer_types(config: dict[str, Any]) -> list[str]:
    """Returns each layer's type under transformers' present name for it. The list is empty if all are alike."""
    return [_RENAMED_LAYER_TYPES.get(name, name) for name in config.get("layer_types") or ()]


def layers_without_kv_cache(config: dict[str, Any]) -> set[str]:
    """Returns the model's types of layer whose state is not a KV cache, such as recurrent ones."""
    return set(layer_types(config)) - {"full_attention", "sliding_attention"}


def overflows_float16(folder: Path) -> bool:
    """Tells whether the model is of a family whose activations exceed the range of float16."""
    return family_of(text_config(folder).get("model_type", "")).overflows_float16


def trained_tokens(adapter: Path) -> list[int]:
    """Returns the ids of the tokens whose embeddings an adapter replaces."""
    indices = read_json(adapter / ADAPTER_CONFIG).get("trainable_token_indices") or []
    if isinstance(indices, dict):  # a list for each layer
        return sorted(set().union(*indices.values()))
    return sorted(set(indices))


def changes_base(config: dict[str, Any]) -> bool:
    """Tells from its config whether loading an adapter rewrites its base's weights, as PiSSA's does."""
    return str(config.get("init_lora_weights")).startswith(_BASE_CHANGING_INITS)


def weights_beside(adapter: Path) -> list[str]:
    """Returns the files of weights in an adapter's folder that are neither the adapter nor a trainer's state."""
    names = (file.name for file in adapter.iterdir() if file.suffix in _TENSOR_SUFFIXES)
    return sorted(name for name in names if not name.startswith(_BESIDE_ANY_ADAPTER))


def tunes_experts(adapter: Path) -> bool:
    return bool(read_json(adapter / ADAPTER_CONFIG).get("target_parameters"))


def as_ids(value: int | list[int] | None) -> list[int]:
    """Returns a setting such as `eos_token_id` as a list."""
    if value is None:
        return []
    if isinstance(value, int):
        return [value]
    return list(value)


def code_modules(config: Path) -> list[str]:
    """Returns the modules that a config names as the model's own code. One from elsewhere is `owner/repo--module`."""
    auto_map = read_json(config).get("auto_map") or {}
    modules = []
    for classes in auto_map.values() if isinstance(auto_map, dict) else [auto_map]:
        named = classes if isinstance(classes, list) else [classes]  # a tokenizer's slow class and its fast one
        modules += [name.rpartition(".")[0] for name in named if name and "." in name]  # Phi-4-mini has a hub id
    return modules


def code_files(folder: Path, configs: Iterable[str] = (CONFIG, *_TOKENIZER_CONFIGS)) -> set[Path]:
    """Returns the Python files that these configs name as the model's own code, with those that they import."""
    modules = [module.rpartition("--")[2] for name in configs for module in code_modules(folder / name)]
    files = set()
    while modules:
        file = folder / f"{modules.pop()}.py"
        if file not in files and file.parent == folder and file.is_file():
            files.add(file)
            modules += [module.decode() for module in _RELATIVE_IMPORT.findall(file.read_bytes())]
    return files


def settings_files(folder: Path) -> set[Path]:
    """Returns what a model needs beside its weights, and its licence. The folder's other files may be private."""
    files = {folder / name for name in (CONFIG, GENERATION_CONFIG, *TOKENIZER_FILES, *PROCESSOR_FILES)}
    files.update(file for pattern in _SETTINGS_PATTERNS for file in folder.glob(pattern))
    return {file for file in files if file.is_file()} | code_files(folder)


def copy_tokenizer(source: Path, target: Path) -> None:
    """Copies the tokenizer and the processor byte for byte. transformers would rewrite what other engines read."""
    files = [source / name for name in (*TOKENIZER_FILES, *PROCESSOR_FILES)]
    for file in (*files, *source.glob("*.tiktoken"), *code_files(source, _TOKENIZER_CONFIGS)):
        if file.is_file():
            shutil.copyfile(file, target / file.name)
