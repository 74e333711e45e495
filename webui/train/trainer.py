"""transformers' Trainer, set up from a resolved spec and reporting through events."""

import json
import math
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from webui.data.tokens import IGNORED, Example
from webui.events import Events
from webui.models.load import device
from webui.models.passes import Passes, collate
from webui.problems import error
from webui.specs import TrainSpec
from webui.train.prepare import Prepared

_CURVE_POINTS = 400


def _rows(batch: dict[str, torch.Tensor]) -> list[Example]:
    lengths, ids, labels = (
        batch["attention_mask"].sum(1).tolist(),
        batch["input_ids"].tolist(),
        batch["labels"].tolist(),
    )
    return [Example(*row).cut(length) for length, *row in zip(lengths, ids, labels, strict=True)]


class _Trainer(Trainer):
    """Its batch is a whole step. That is split here, where rows that begin alike can be kept together."""

    def __init__(self, passes: Passes, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._passes = passes

    def _get_num_items_in_batch(self, batch_samples: list[Any], device: Any) -> int:
        """The trained tokens of the step, in all processes."""
        own = sum((batch["labels"][:, 1:] != IGNORED).sum() for batch in batch_samples)
        return int(self.accelerator.reduce(torch.as_tensor(own, device=self.args.device), "sum"))

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = 1) -> torch.Tensor:
        if not model.training:
            model.train()
        parts, total = self._passes.split(_rows(inputs)), torch.zeros((), device=self.args.device)
        for part in parts:
            with nullcontext() if part is parts[-1] else self.accelerator.no_sync(model):
                # The processes' gradients are averaged, and their sum is meant.
                loss = self._passes.summed_loss(model, part) * self.accelerator.num_processes / num_items_in_batch
                self.accelerator.backward(loss)
            total += loss.detach()
        if not total.isfinite():
            raise error("not_finite.loss", step=self.state.global_step + 1)
        return total

    @torch.no_grad()
    def prediction_step(self, model: Any, inputs: Any, *_: Any, **__: Any) -> tuple[torch.Tensor, None, None]:
        total = torch.stack([self._passes.summed_loss(model, part) for part in self._passes.split(_rows(inputs))]).sum()
        if not total.isfinite():
            raise error("not_finite.loss", step=self.state.global_step + 1)
        return total / (inputs["labels"][:, 1:] != IGNORED).sum(), None, None

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        """A bad gradient shows in the loss only one step later. It must not replace the last good checkpoint."""
        if not all(each.isfinite().all() for each in model.parameters() if each.requires_grad):
            raise error("not_finite.loss", step=self.state.global_step)
        super()._save_checkpoint(model, trial)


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


def fit(passes: Passes, spec: TrainSpec, data: Prepared, checkpoints: Path, events: Events) -> dict[str, float | None]:
    """Train in place, from the last checkpoint if there is one. Returns the metrics."""
    assert spec.max_steps
    model, on_gpu = passes.model, device() == "cuda"
    own_rows = spec.batch_size // int(os.environ.get("WORLD_SIZE", 1))
    checkpoint = last_checkpoint(checkpoints)
    arguments = TrainingArguments(
        output_dir=str(checkpoints),
        max_steps=spec.max_steps,
        per_device_train_batch_size=own_rows,
        per_device_eval_batch_size=own_rows,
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
        dataloader_pin_memory=False,
        ddp_find_unused_parameters=False,
        label_names=["labels"],
        remove_unused_columns=False,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = _Trainer(
        passes,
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
