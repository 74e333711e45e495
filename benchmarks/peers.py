"""Train with another tool, in that tool's own environment: `python peers.py TOOL SETTINGS.json`.

Each gets its fastest settings here: no activation checkpointing, no evaluation, no checkpoints.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

PROCESSES = int(os.environ.get("WORLD_SIZE", "1"))
IGNORED = -100
GRANITE_SYSTEM = "You are a helpful assistant. Please ensure responses are professional, accurate, and safe."

Request = dict[str, Any]  # what to train, as `benchmarks/training.py` writes it into SETTINGS.json


def training_arguments(request: Request) -> dict[str, Any]:
    """Returns the settings that all the tools take, as each builds on transformers' `TrainingArguments`."""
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


def compute_dtype(request: Request) -> str:
    return "bfloat16" if request["on_gpu"] else "float32"


def read_rows(request: Request) -> list[dict[str, Any]]:
    rows = []
    for line in Path(request["data"]).read_text().splitlines():
        row = json.loads(line)
        *prompt, answer = row["messages"]
        tools = {"tools": json.dumps(row["tools"])} if "tools" in row else {}
        rows.append({"prompt": prompt, "completion": [answer], **tools})
    return rows


def lora_config(request: Request) -> Any:
    from peft import LoraConfig

    return LoraConfig(
        task_type="CAUSAL_LM", r=request["rank"], lora_alpha=2 * request["rank"], target_modules="all-linear"
    )


def run_trainer(trainer: Any, request: Request) -> float:
    """Returns the seconds of the steps, less the first `untimed_steps`, in which kernels are compiled."""
    import torch
    from transformers import TrainerCallback

    times = []

    class Clock(TrainerCallback):
        def on_step_end(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
            if state.global_step in (request["untimed_steps"], state.max_steps):
                if request["on_gpu"]:
                    torch.cuda.synchronize()
                times.append(time.monotonic())

    trainer.add_callback(Clock())
    seconds = trainer.train().metrics["train_runtime"]
    trainer.save_model()
    return times[-1] - times[0] if request["untimed_steps"] else seconds


def train_with_peft(request: Request) -> float:
    """Plain transformers: its Trainer, on padded batches."""
    from peft import get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer, DataCollatorForSeq2Seq, Trainer, TrainingArguments

    tokenizer = AutoTokenizer.from_pretrained(request["model"])
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    examples = []
    for row in read_rows(request):
        prompt = tokenizer.apply_chat_template(row["prompt"], add_generation_prompt=True)["input_ids"]
        ids = tokenizer.apply_chat_template(row["prompt"] + row["completion"])["input_ids"]
        examples.append({"input_ids": ids, "labels": [IGNORED] * len(prompt) + ids[len(prompt) :]})
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(request["model"]), lora_config(request))
    arguments = TrainingArguments(**training_arguments(request), save_strategy="no")
    return run_trainer(Trainer(model, arguments, DataCollatorForSeq2Seq(tokenizer), examples), request)


def trl_trainer(request: Request, model: Any, options: dict[str, Any], **parts: Any) -> Any:
    from datasets import Dataset
    from trl import SFTConfig, SFTTrainer

    config = SFTConfig(**training_arguments(request), save_strategy="no", max_length=None, **options)
    return SFTTrainer(model=model, args=config, train_dataset=Dataset.from_list(read_rows(request)), **parts)


def train_with_trl(request: Request, **options: Any) -> float:
    from transformers import BitsAndBytesConfig

    options["model_init_kwargs"] = {"dtype": "auto"}
    if request["in_nf4"]:
        options["model_init_kwargs"]["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=compute_dtype(request),
        )
    return run_trainer(trl_trainer(request, request["model"], options, peft_config=lora_config(request)), request)


def train_with_unsloth(request: Request) -> float:
    from unsloth import FastLanguageModel  # first, as it changes the other libraries

    model, tokenizer = FastLanguageModel.from_pretrained(request["model"], max_seq_length=4096, load_in_4bit=False)
    model = FastLanguageModel.get_peft_model(
        model, r=request["rank"], lora_alpha=2 * request["rank"], use_gradient_checkpointing=False
    )
    # The kit's rows have one length, so they need no padding. Packing them would need a further library.
    return run_trainer(trl_trainer(request, model, {"padding_free": False}, processing_class=tokenizer), request)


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
        torch_dtype=compute_dtype(request),
        **({"quant_method": "bnb", "quant_bits": 4} if request["in_nf4"] else {}),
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
    adapter = {"lora_rank": request["rank"], "lora_alpha": 2 * request["rank"]}
    return run_llamafactory(request, training_arguments(request) | adapter, "chatml")


def run_llamafactory(request: Request, arguments: dict[str, Any], template: str) -> float:
    stub_torchaudio_if_missing()
    from llamafactory.train.tuner import run_exp

    data = Path(request["data"])
    register_dataset("rows", data)
    own_arguments = {
        "finetuning_type": "lora",
        "lora_target": "all",
        "model_name_or_path": request["model"],
        "template": template,
        "dataset": "rows",
        "dataset_dir": str(data.parent),
        "do_train": True,
        "disable_gradient_checkpointing": True,
        "save_strategy": "no",
    }
    run_exp(arguments | own_arguments)
    results = json.loads(Path(request["output"], "train_results.json").read_text())
    return results["train_runtime"]


def machine_arguments(request: Request) -> dict[str, Any]:
    """Returns the settings that leave a tool's recipe as it is. It multiplies in bfloat16 wherever Tuneproof would."""
    import torch

    common = training_arguments(request)
    names = ("output_dir", "seed", "gradient_checkpointing", "use_cpu", "report_to", "dataloader_num_workers")
    has_bfloat16 = request["on_gpu"] or torch.cpu._is_avx512_bf16_supported()
    return {name: common[name] for name in names} | {"bf16": has_bfloat16, "save_strategy": "no"}


def train_with_trl_defaults(request: Request) -> float:
    """As `trl sft --use_peft` does."""
    from datasets import Dataset
    from trl import ModelConfig, SFTConfig, SFTTrainer, get_peft_config

    config = SFTConfig(**machine_arguments(request), model_init_kwargs={"dtype": "auto"})
    rows = Dataset.from_list(read_rows(request), on_mixed_types="use_json")
    # These are PEFT's choice for a Llama. For Granite it has none, and stops.
    adapter = get_peft_config(ModelConfig(use_peft=True, lora_target_modules=["q_proj", "v_proj"]))
    return run_trainer(SFTTrainer(request["model"], config, train_dataset=rows, peft_config=adapter), request)


def train_with_llamafactory_defaults(request: Request) -> float:
    """As its page does. That accumulates 8 batches of 2 rows, for which one batch of 16 is faster here."""
    model_type = json.loads(Path(request["model"], "config.json").read_text())["model_type"]
    recipe: dict[str, Any] = {"learning_rate": 5e-5, "num_train_epochs": 3, "per_device_train_batch_size": 16}
    template = {"llama": "smollm2", "granitemoehybrid": "granite4"}[model_type]
    if template == "granite4":  # its own has another system prompt than the model's, with which every adapter is scored
        recipe["default_system"] = GRANITE_SYSTEM
    return run_llamafactory(request, machine_arguments(request) | recipe | {"lr_scheduler_type": "cosine"}, template)


# Each trains an adapter, and returns the seconds that its own trainer reports.
TOOLS: dict[str, Callable[[Request], float]] = {
    "PEFT": train_with_peft,
    "TRL": train_with_trl,
    # `packing` would change which rows make a step. This packs each step's own rows, and so drops the padding.
    "TRL, packed": partial(train_with_trl, padding_free=True),
    "TRL, Liger": partial(train_with_trl, use_liger_kernel=True),
    "Unsloth": train_with_unsloth,
    "ms-swift": train_with_swift,
    "LLaMA-Factory": train_with_llamafactory,
    "TRL, its defaults": train_with_trl_defaults,
    "LLaMA-Factory, its defaults": train_with_llamafactory_defaults,
}


def run_llamafactory_command() -> None:
    stub_torchaudio_if_missing()
    from llamafactory.cli import main as command

    del sys.argv[0]
    command()


def main() -> None:
    tool = sys.argv[1]
    if tool == "llamafactory-cli":
        run_llamafactory_command()
        return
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
