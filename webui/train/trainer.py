"""transformers' Trainer, set up from a resolved spec and reporting through events."""

import json
import math
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch.nn.utils.rnn import pad_sequence
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments, set_seed
from transformers.pytorch_utils import Conv1D

from webui.data.tokens import IGNORED, Example
from webui.events import Events
from webui.models.load import device, logits_at
from webui.problems import error
from webui.specs import TrainSpec
from webui.train.prepare import Prepared

_CURVE_POINTS = 400


def add_adapter(model: Any, spec: TrainSpec) -> Any:
    # Text never reaches a composite model's vision and audio towers, so they get no adapter.
    decoder = set(model.get_decoder().modules()) - {model.get_output_embeddings()}
    layers = {name: each for name, each in model.named_modules() if isinstance(each, torch.nn.Linear | Conv1D)}
    targets = [name for name, layer in layers.items() if layer in decoder]
    if spec.lora_targets:
        wishes = spec.lora_targets.replace(",", " ").replace("，", " ").split() or [spec.lora_targets]
        matches = {wish: [name for name in targets if f".{name}".endswith(f".{wish}")] for wish in wishes}
        if unknown := [wish for wish, names in matches.items() if not names]:
            known = ", ".join(sorted({name.rpartition(".")[2] for name in targets}))
            raise error("invalid_option.targets", value=unknown[0], known=known)
        targets = sorted({name for names in matches.values() for name in names})
    set_seed(spec.seed)
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=spec.lora_rank,
        lora_alpha=spec.lora_alpha,
        lora_dropout=spec.lora_dropout,
        target_modules=targets,
        fan_in_fan_out=isinstance(layers[targets[0]], Conv1D),
    )
    return get_peft_model(model, config)


def collate(examples: list[Example]) -> dict[str, torch.Tensor]:
    def padded(rows: list[list[int]], filler: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=filler)

    # Padding is told by position, never by id: many models pad with their end-of-turn token.
    return {
        "input_ids": padded([each.ids for each in examples], 0),
        "attention_mask": padded([[1] * len(each.ids) for each in examples], 0),
        "labels": padded([each.labels for each in examples], IGNORED),
    }


def summed_loss(model: Any, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    """Cross-entropy, with the vocabulary computed only at positions where some row has a loss."""
    targets = batch["labels"][:, 1:]
    positions = (targets != IGNORED).any(dim=0).nonzero().squeeze(1)
    logits = logits_at(model, batch["input_ids"], positions, batch["attention_mask"])
    return torch.nn.functional.cross_entropy(
        logits.flatten(0, 1).float(), targets[:, positions].flatten(), ignore_index=IGNORED, reduction="sum"
    )


class _Trainer(Trainer):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.model_accepts_loss_kwargs = True  # so that it counts the trained tokens of a whole step

    def _get_num_items_in_batch(self, batch_samples: list[Any], device: Any) -> int:
        return sum(int((batch["labels"][:, 1:] != IGNORED).sum()) for batch in batch_samples)

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        """A bad gradient shows in the loss only one step later. It must not replace the last good checkpoint."""
        if not all(each.isfinite().all() for each in model.parameters() if each.requires_grad):
            raise error("not_finite.loss", step=self.state.global_step)
        super()._save_checkpoint(model, trial)

    def compute_loss(self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = 1) -> Any:
        loss = summed_loss(model, inputs) / num_items_in_batch
        if not math.isfinite(loss.item()):
            raise error("not_finite.loss", step=self.state.global_step + 1)
        return (loss, {}) if return_outputs else loss


class _Reporter(TrainerCallback):
    def __init__(self, events: Events) -> None:
        self._events = events

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._events.progress(state.global_step, state.max_steps)

    on_step_end = on_train_begin

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        for key, curve in (("loss", "train"), ("eval_loss", "held_out")):
            if key in logs:
                self._events.loss(curve, state.global_step, logs[key])


def last_checkpoint(folder: Path) -> Path | None:
    """The newest whole one. The trainer writes its state last, so a kill mid-save leaves none that parses."""
    for checkpoint in sorted(folder.glob("checkpoint-*"), key=lambda each: -int(each.name.rpartition("-")[2])):
        try:
            json.loads((checkpoint / "trainer_state.json").read_bytes())
        except (OSError, ValueError):
            continue
        return checkpoint
    return None


def fit(model: Any, spec: TrainSpec, data: Prepared, checkpoints: Path, events: Events) -> dict[str, float | None]:
    """Train in place, from the last checkpoint if there is one. Returns the metrics."""
    assert spec.gradient_accumulation and spec.max_steps
    on_gpu = device() == "cuda"
    micro_batch = spec.batch_size // spec.gradient_accumulation
    checkpoint = last_checkpoint(checkpoints)
    arguments = TrainingArguments(
        output_dir=str(checkpoints),
        max_steps=spec.max_steps,
        per_device_train_batch_size=micro_batch,
        per_device_eval_batch_size=micro_batch,
        gradient_accumulation_steps=spec.gradient_accumulation,
        learning_rate=spec.learning_rate,
        lr_scheduler_type="constant_with_warmup" if spec.schedule == "constant" else spec.schedule,
        warmup_steps=int(spec.warmup_fraction * spec.max_steps),
        weight_decay=spec.weight_decay,
        max_grad_norm=spec.max_grad_norm,
        bf16=on_gpu and spec.precision == "bfloat16",
        fp16=on_gpu and spec.precision == "float16",
        activation_checkpointing=spec.activation_checkpointing == "on",
        activation_checkpointing_kwargs={"use_reentrant": False},
        eval_strategy="steps" if data.held_out else "no",
        eval_steps=spec.eval_steps,
        eval_on_start=bool(data.held_out) and checkpoint is None,
        prediction_loss_only=True,
        save_steps=spec.save_steps,
        save_total_limit=2,
        logging_steps=math.ceil(spec.max_steps / _CURVE_POINTS),
        logging_nan_inf_filter=False,
        seed=spec.seed,
        data_seed=spec.seed,
        use_cpu=device() == "cpu",
        dataloader_pin_memory=on_gpu,
        label_names=["labels"],
        remove_unused_columns=False,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = _Trainer(
        model=model,
        args=arguments,
        data_collator=collate,
        train_dataset=data.train,
        eval_dataset=data.held_out or None,
        callbacks=[_Reporter(events)],
    )
    trainer.remove_callback(PrinterCallback)
    if checkpoint:
        print(f"Resuming from {checkpoint.name}", flush=True)
    seconds = trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint)).metrics["train_runtime"]
    history = trainer.state.log_history
    eval_loss = next(
        (each["eval_loss"] for each in history if "eval_loss" in each and each["step"] == spec.max_steps), None
    )
    if data.held_out and eval_loss is None:
        eval_loss = trainer.evaluate()["eval_loss"]
    # Without autocast again: the reference must see the model as an engine will run it.
    trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    trainer.accelerator.free_memory()
    return {"eval_loss": eval_loss, "train_seconds": seconds, "steps": spec.max_steps}
