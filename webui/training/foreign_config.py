"""LLaMA-Factory's and axolotl's YAML as the options of a training. All values are text, as those of flags are."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from webui.core.fields import as_name
from webui.core.problems import error

# Keys that mean what one of our options means, by their tool.
_IN_BOTH = {
    **{name: name for name in ("learning_rate", "weight_decay", "max_grad_norm", "seed")},
    "warmup_ratio": "warmup_fraction",
}
_IN_LLAMA_FACTORY = {
    "model_name_or_path": "model",
    "cutoff_len": "max_length",
    "num_train_epochs": "epochs",
    "pref_beta": "beta",
    "default_system": "system",
    "load_best_model_at_end": "keep_best",
}
_IN_AXOLOTL = {"base_model": "model", "sequence_len": "max_length", "num_epochs": "epochs", "rl_beta": "beta"}
_SCHEDULES = {"cosine": "cosine", "linear": "linear", "constant": "constant", "constant_with_warmup": "constant"}


@dataclass
class ForeignConfig:
    """What another tool's file asks for. Each key is removed from `unread` as it is taken."""

    tool: str
    unread: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)  # of rows, each as SOURCE[::PART]

    def take(self, key: str, is_usable: Callable[[str], bool] = bool) -> str | None:
        value = self.unread.get(key)
        return self.unread.pop(key) if isinstance(value, str) and is_usable(value) else None

    def take_as(self, option: str, key: str, is_usable: Callable[[str], bool] = bool) -> None:
        if value := self.take(key, is_usable):
            self.options[option] = value

    def take_switch(self, key: str) -> bool:
        return (self.take(key) or "").lower() in ("true", "yes")

    def take_choice(self, key: str, choices: dict[str, dict[str, Any]], default: str) -> None:
        """Refuses any other value: with it, the file asks for another kind of training."""
        value = self.take(key) or default
        if value not in choices:
            raise error("invalid_option.foreign_value", tool=self.tool, key=key, value=value, known=list(choices))
        self.options |= choices[value]


def translate(values: dict[str, Any]) -> ForeignConfig | None:
    """Returns None for a file of Tuneproof's own. Nothing in another tool's file is a reason to run remote code."""
    given = {key: value for key, value in values.items() if value}
    if "model_name_or_path" in given:
        config = ForeignConfig("LLaMA-Factory", given)
        _from_llama_factory(config)
    elif "base_model" in given:
        config = ForeignConfig("axolotl", given)
        _from_axolotl(config)
    else:
        return None
    return config


def _from_llama_factory(config: ForeignConfig) -> None:
    _take_common(config, _IN_LLAMA_FACTORY, "per_device_train_batch_size", "lr_scheduler_type", "val_size")
    stages: dict[str, dict[str, Any]] = {name: {"objective": name} for name in ("sft", "dpo", "kto")}
    config.take_choice("stage", stages | {"pt": {"raw_text": "true"}}, default="sft")
    config.take_choice("pref_loss", {"sigmoid": {}}, default="sigmoid")
    config.take_choice("finetuning_type", {"lora": {}, "full": {"method": "full"}}, default="lora")
    if config.take("quantization_bit", lambda bits: bits == "4"):
        config.options["quantize"] = "nf4"
    config.take_as("report_to", "report_to", lambda service: service in ("none", "tensorboard", "wandb"))
    if config.take("lora_target", lambda targets: targets == "all") is None:
        config.take_as("lora_targets", "lora_target")
    _take_adapter(config, "adapter_name_or_path", rank="lora_rank", variant_prefix="use_")

    registry = PurePosixPath(config.take("dataset_dir") or "data", "dataset_info.json")
    config.sources = [f"{registry}::{name.strip()}" for name in (config.take("dataset") or "").split(",") if name]
    if held_out := config.take("eval_dataset", lambda names: "," not in names):
        config.options["eval_data"] = f"{registry}::{held_out}"


def _from_axolotl(config: ForeignConfig) -> None:
    _take_common(config, _IN_AXOLOTL, "micro_batch_size", "lr_scheduler", "val_set_size")
    config.take_choice("rl", {name: {"objective": name} for name in ("sft", "dpo", "kto")}, default="sft")
    adapters: dict[str, dict[str, Any]] = {"lora": {}, "qlora": {"quantize": "nf4"}, "none": {"method": "full"}}
    config.take_choice("adapter", adapters, default="none")
    if config.take_switch("load_in_4bit"):
        config.options["quantize"] = "nf4"
    targets = config.unread.pop("lora_target_modules", None)
    if targets and not config.take_switch("lora_target_linear"):
        config.options["lora_targets"] = ",".join(_texts(targets))
    config.take("lora_target_linear")
    _take_adapter(config, "lora_model_dir", rank="lora_r", variant_prefix="peft_use_")

    config.sources = _take_datasets(config, "datasets")
    if len(config.unread.get("test_datasets", ())) == 1:
        config.options["eval_data"] = next(iter(_take_datasets(config, "test_datasets")), None)


def _texts(value: Any) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def _take_datasets(config: ForeignConfig, key: str) -> list[str]:
    """A dataset's `type` is left unread, as the layout of its rows is told from the rows."""
    if not isinstance(config.unread.get(key), list):
        return []
    sources = []
    for place, entry in enumerate(config.unread.pop(key)):
        settings = dict(entry) if isinstance(entry, dict) else {"path": entry}
        paths = _texts(settings.pop("path", None))
        parts = _texts(settings.pop("data_files", None))
        sources += [f"{path}::{part}" for path in paths for part in parts] or paths
        config.unread |= {f"{key}[{place}].{name}": value for name, value in settings.items()}
    return sources


def _take_common(config: ForeignConfig, names: dict[str, str], micro_batch: str, schedule: str, held_out: str) -> None:
    for key, option in (_IN_BOTH | names).items():
        config.take_as(option, key)
    for key in ("max_steps", "save_steps", "eval_steps"):  # a fraction or -1 means something else
        config.take_as(key, key, lambda steps: steps.isdecimal() and int(steps) > 0)
    config.take_as("eval_fraction", held_out, lambda share: share.startswith(("0", ".")))
    if name := config.take(schedule, _SCHEDULES.__contains__):
        config.options["schedule"] = _SCHEDULES[name]
    if folder := config.take("output_dir"):
        config.options["name"] = as_name(PurePosixPath(folder).name)
    rows, steps = (config.take(key, str.isdecimal) for key in (micro_batch, "gradient_accumulation_steps"))
    if rows:
        config.options["batch_size"] = str(int(rows) * int(steps or 1))


def _take_adapter(config: ForeignConfig, earlier: str, rank: str, variant_prefix: str) -> None:
    """An earlier adapter is trained on as it is, so it brings its own settings."""
    if adapter := config.take(earlier):
        config.options["model"] = adapter
    if adapter or config.options.get("method") == "full":
        config.options.pop("lora_targets", None)
        return
    for key, option in {rank: "lora_rank", "lora_alpha": "lora_alpha", "lora_dropout": "lora_dropout"}.items():
        config.take_as(option, key)
    if isinstance(config.options.get("lora_rank"), int):
        config.options.setdefault("lora_alpha", 2 * config.options["lora_rank"])  # as LLaMA-Factory does
    for method in ("rslora", "dora"):
        if config.take_switch(variant_prefix + method):
            config.options["method"] = method
