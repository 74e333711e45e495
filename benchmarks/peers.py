"""Train with another tool, in that tool's own environment: `python peers.py TOOL SETTINGS.json`.

Each gets its fastest settings here: no activation checkpointing, no evaluation, no checkpoints.
"""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

PROCESSES = int(os.environ.get("WORLD_SIZE", "1"))

Request = dict[str, Any]  # what to train, as `benchmarks/training.py` writes it into SETTINGS.json


def training_arguments(request: Request) -> dict[str, Any]:
    """Returns the settings that all three tools take, as each builds on transformers' `TrainingArguments`."""
    arguments = {
        "output_dir": request["output"],
        "num_train_epochs": 1,
        "per_device_train_batch_size": request["batch_size"] // PROCESSES,
        "gradient_accumulation_steps": 1,
        "learning_rate": request["learning_rate"],
        "lr_scheduler_type": "constant",
        "weight_decay": 0.0,
        "adam_beta2": 0.999,
        "seed": request["seed"],
        "gradient_checkpointing": False,
        "use_cpu": not request["on_gpu"],
        "bf16": request["on_gpu"],
        "fp16": False,
        "report_to": ["none"],
        "dataloader_num_workers": 0,
    }
    if PROCESSES > 1:
        arguments |= {"ddp_backend": "gloo", "ddp_find_unused_parameters": False}
    return arguments


def train_with_trl(request: Request, padding_free: bool = False) -> float:
    from datasets import Dataset
    from peft import LoraConfig
    from trl import SFTConfig, SFTTrainer

    rows = []
    for line in Path(request["data"]).read_text().splitlines():
        *prompt, answer = json.loads(line)["messages"]
        rows.append({"prompt": prompt, "completion": [answer]})
    config = SFTConfig(
        **training_arguments(request),
        save_strategy="no",
        model_init_kwargs={"dtype": "auto"},
        # `packing` would change which rows make a step. This packs each step's own rows, and so drops the padding.
        padding_free=padding_free,
        max_length=None,
    )
    trainer = SFTTrainer(
        request["model"],
        config,
        train_dataset=Dataset.from_list(rows),
        peft_config=LoraConfig(r=request["rank"], lora_alpha=2 * request["rank"], target_modules="all-linear"),
    )
    seconds = trainer.train().metrics["train_runtime"]
    trainer.save_model()
    return seconds


def train_with_swift(request: Request) -> float:
    from swift import SftArguments, sft_main

    arguments = SftArguments(
        **training_arguments(request),
        lora_rank=request["rank"],
        lora_alpha=2 * request["rank"],
        lora_dropout=0.0,
        model=request["model"],
        model_type="llama",
        template="chatml",
        use_hf=True,
        torch_dtype="bfloat16" if request["on_gpu"] else "float32",
        add_version=False,
        split_dataset_ratio=0,
        dataset=[request["data"]],
    )
    log_history = sft_main(arguments)["log_history"]
    return next(entry["train_runtime"] for entry in log_history if "train_runtime" in entry)


def stub_torchaudio_if_missing() -> None:
    """LLaMA-Factory imports torchaudio even for text, and PyPI's build of it needs CUDA."""
    from importlib.machinery import ModuleSpec
    from importlib.util import find_spec, module_from_spec

    import transformers  # noqa: F401 (before the stub, which it must not find)

    if find_spec("torchaudio") is None:
        sys.modules["torchaudio"] = module_from_spec(ModuleSpec("torchaudio", None))


def register_dataset(name: str, data: Path) -> None:
    """Describes the file in the dataset_info.json beside it, where LLaMA-Factory looks the name up."""
    entry = {
        "file_name": data.name,
        "formatting": "sharegpt",
        "columns": {"messages": "messages"},
        "tags": {
            "role_tag": "role",
            "content_tag": "content",
            "user_tag": "user",
            "assistant_tag": "assistant",
            "system_tag": "system",
        },
    }
    data.with_name("dataset_info.json").write_text(json.dumps({name: entry}))


def train_with_llamafactory(request: Request) -> float:
    stub_torchaudio_if_missing()
    from llamafactory.train.tuner import run_exp

    data = Path(request["data"])
    register_dataset("rows", data)
    own_arguments = {
        "finetuning_type": "lora",
        "lora_rank": request["rank"],
        "lora_alpha": 2 * request["rank"],
        "lora_target": "all",
        "model_name_or_path": request["model"],
        "template": "chatml",
        "dataset": "rows",
        "dataset_dir": str(data.parent),
        "do_train": True,
        "disable_gradient_checkpointing": True,
        "save_strategy": "no",
    }
    run_exp(training_arguments(request) | own_arguments)
    results = json.loads(Path(request["output"], "train_results.json").read_text())
    return results["train_runtime"]


# Each trains an adapter, and returns the seconds that its own trainer reports.
TOOLS: dict[str, Callable[[Request], float]] = {
    "TRL": train_with_trl,
    "TRL, packed": partial(train_with_trl, padding_free=True),
    "ms-swift": train_with_swift,
    "LLaMA-Factory": train_with_llamafactory,
}


def main() -> None:
    tool = sys.argv[1]
    request_file = Path(sys.argv[2])
    process_rank = int(os.environ.get("RANK", "0"))
    if PROCESSES > 1:
        from torch.distributed import init_process_group

        rendezvous = request_file.with_suffix(".meeting").as_uri()
        init_process_group("gloo", rendezvous, world_size=PROCESSES, rank=process_rank)
    train = TOOLS[tool]
    seconds = train(json.loads(request_file.read_text()))
    if process_rank == 0:
        request_file.with_suffix(".seconds").write_text(str(seconds))


if __name__ == "__main__":
    main()
