"""Train with another tool, in that tool's own environment: `python peers.py TOOL SETTINGS.json`.

Each gets its fastest settings here: no activation checkpointing, no evaluation, no checkpoints.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

PROCESSES = int(os.environ.get("WORLD_SIZE", "1"))


def shared(asked: dict[str, Any]) -> dict[str, Any]:
    return {
        "output_dir": asked["output"],
        "num_train_epochs": 1,
        "per_device_train_batch_size": asked["batch_size"] // PROCESSES,
        "gradient_accumulation_steps": 1,
        "learning_rate": asked["learning_rate"],
        "lr_scheduler_type": "constant",
        "weight_decay": 0.0,
        "adam_beta2": 0.999,
        "seed": asked["seed"],
        "gradient_checkpointing": False,
        "use_cpu": not asked["on_gpu"],
        "bf16": asked["on_gpu"],
        "fp16": False,
        "report_to": ["none"],
        "dataloader_num_workers": 0,
    } | ({"ddp_backend": "gloo", "ddp_find_unused_parameters": False} if PROCESSES > 1 else {})


def trl(asked: dict[str, Any], packing: bool = False) -> float:
    from datasets import Dataset
    from peft import LoraConfig
    from trl import SFTConfig, SFTTrainer

    rows = [json.loads(line)["messages"] for line in Path(asked["data"]).read_text().splitlines()]
    settings = shared(asked) | {"save_strategy": "no", "model_init_kwargs": {"dtype": "auto"}}
    # `packing` would change which rows make a step. This packs each step's own rows, and so drops the padding.
    trainer = SFTTrainer(
        asked["model"],
        SFTConfig(**settings, padding_free=packing, max_length=None),
        train_dataset=Dataset.from_list([{"prompt": each[:-1], "completion": each[-1:]} for each in rows]),
        peft_config=LoraConfig(r=asked["rank"], lora_alpha=2 * asked["rank"], target_modules="all-linear"),
    )
    seconds = trainer.train().metrics["train_runtime"]
    trainer.save_model()
    return seconds


def swift(asked: dict[str, Any]) -> float:
    from swift import SftArguments, sft_main

    lora = {"lora_rank": asked["rank"], "lora_alpha": 2 * asked["rank"], "lora_dropout": 0.0}
    model = {"model": asked["model"], "model_type": "llama", "template": "chatml", "use_hf": True}
    own = {"torch_dtype": "bfloat16" if asked["on_gpu"] else "float32", "add_version": False, "split_dataset_ratio": 0}
    result = sft_main(SftArguments(**shared(asked), **lora, **model, **own, dataset=[asked["data"]]))
    return next(each["train_runtime"] for each in result["log_history"] if "train_runtime" in each)


def llamafactory(asked: dict[str, Any]) -> float:
    from importlib.machinery import ModuleSpec
    from importlib.util import find_spec, module_from_spec

    import transformers  # noqa: F401 (before the stand-in, which it must not find)

    if find_spec("torchaudio") is None:  # it imports that for sound, and PyPI's build needs CUDA
        sys.modules["torchaudio"] = module_from_spec(ModuleSpec("torchaudio", None))
    from llamafactory.train.tuner import run_exp

    data = Path(asked["data"])
    tags = {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"}
    entry = {"file_name": data.name, "formatting": "sharegpt", "columns": {"messages": "messages"}}
    data.with_name("dataset_info.json").write_text(
        json.dumps({"rows": entry | {"tags": tags | {"system_tag": "system"}}})
    )
    lora = {
        "finetuning_type": "lora",
        "lora_rank": asked["rank"],
        "lora_alpha": 2 * asked["rank"],
        "lora_target": "all",
    }
    own = {
        "model_name_or_path": asked["model"],
        "template": "chatml",
        "dataset": "rows",
        "dataset_dir": str(data.parent),
    }
    run_exp(
        shared(asked) | lora | own | {"do_train": True, "disable_gradient_checkpointing": True, "save_strategy": "no"}
    )
    return json.loads((Path(asked["output"]) / "train_results.json").read_text())["train_runtime"]


TOOLS = {"TRL": trl, "TRL, packed": lambda asked: trl(asked, True), "ms-swift": swift, "LLaMA-Factory": llamafactory}

if __name__ == "__main__":
    request = Path(sys.argv[2])
    rank = int(os.environ.get("RANK", "0"))
    if PROCESSES > 1:
        from torch.distributed import init_process_group

        init_process_group("gloo", request.with_suffix(".meeting").as_uri(), world_size=PROCESSES, rank=rank)
    seconds = TOOLS[sys.argv[1]](json.loads(request.read_text()))
    if rank == 0:
        request.with_suffix(".seconds").write_text(str(seconds))
