"""What a user would write with the libraries alone: `python -m benchmarks.features.plain NAME ARGUMENT...`.

None of these checks its result. Each imports only what it needs, as that is a part of its time.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.peers import lora_config, training_arguments

BATCH_SIZE = 8
RANK = 8
LEARNING_RATE = 5e-4
REPLY_TOKENS = 64
_REPLIES_AT_ONCE = 32
_TOKENIZED_ROWS = 1000


def _rows(data: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path(data).read_text("utf-8").splitlines()]


def preview(model: str, data: str) -> None:
    """Reads every row, counts the repeated ones, and tokenizes a sample."""
    import pandas as pd
    from transformers import AutoTokenizer

    table = pd.read_json(data, lines=True)
    print(table.astype(str).duplicated().sum())
    sample = table.head(_TOKENIZED_ROWS)
    AutoTokenizer.from_pretrained(model).apply_chat_template(list(sample["prompt"] + sample["completion"]))


def train(objective: str, model: str, data: str, output: str, teacher: str = "") -> None:
    import trl
    from datasets import Dataset

    request = {"batch_size": BATCH_SIZE, "rank": RANK, "learning_rate": LEARNING_RATE, "seed": 42, "on_gpu": False}
    settings = training_arguments(request | {"output": output}) | {"save_strategy": "no"}
    settings["model_init_kwargs"] = {"dtype": "float32"}
    rows = _rows(data)
    parts = {"peft_config": lora_config(request)}
    if objective == "distill":
        from transformers import AutoTokenizer
        from trl.experimental.gkd import GKDConfig, GKDTrainer

        # On the rows' own answers, and with the KL divergence from the teacher, as Tuneproof distils.
        config = GKDConfig(**settings, lmbda=0, beta=0, temperature=1, teacher_model_init_kwargs={"dtype": "float32"})
        conversations = Dataset.from_list([{"messages": row["prompt"] + row["completion"]} for row in rows])
        tokenizer = AutoTokenizer.from_pretrained(model)
        trainer = GKDTrainer(model, teacher, config, train_dataset=conversations, processing_class=tokenizer, **parts)
    else:
        config = getattr(trl, f"{objective.upper()}Config")(**settings)
        trainer_class = getattr(trl, f"{objective.upper()}Trainer")
        trainer = trainer_class(model, args=config, train_dataset=Dataset.from_list(rows), **parts)
    trainer.train()
    trainer.save_model()


def merge(adapter: str, output: str) -> None:
    from peft import AutoPeftModelForCausalLM
    from transformers import AutoTokenizer

    AutoPeftModelForCausalLM.from_pretrained(adapter).merge_and_unload().save_pretrained(output)
    AutoTokenizer.from_pretrained(adapter).save_pretrained(output)


def reply(data: str, count: str, *models: str) -> None:
    """Each model answers the first so many rows. They are sorted by length, so that a batch has little padding."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    prompts = sorted((row["prompt"] for row in _rows(data)[: int(count)]), key=lambda prompt: len(str(prompt)))
    for folder in models:
        tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
        model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
        for start in range(0, len(prompts), _REPLIES_AT_ONCE):
            batch = prompts[start : start + _REPLIES_AT_ONCE]
            inputs = tokenizer.apply_chat_template(batch, add_generation_prompt=True, padding=True, return_tensors="pt")
            model.generate(**inputs, max_new_tokens=REPLY_TOKENS, do_sample=False)


PROGRAMS: dict[str, Callable[..., None]] = {"preview": preview, "train": train, "merge": merge, "reply": reply}

if __name__ == "__main__":
    PROGRAMS[sys.argv[1]](*sys.argv[2:])
