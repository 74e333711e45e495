"""Where a training's losses go: the job's events, its checkpoints' history, and TensorBoard or Weights & Biases."""

import os
import sys
from pathlib import Path
from typing import Any

from transformers import TrainerControl, TrainerState, TrainingArguments
from transformers.integrations import get_reporting_integration_callbacks

from webui.core.events import Events
from webui.models import load
from webui.training.distributed import process_group
from webui.training.objective import TOKEN_ACCURACY
from webui.training.plan import Plan

_CURVES = {"loss": "train", "eval_loss": "held_out"}


class Reporter:
    """The outside services are reached through transformers' callbacks, so their charts have the usual names."""

    def __init__(self, events: Events, plan: Plan, state: TrainerState, model: Any, checkpoints_folder: Path) -> None:
        self._events = events
        self._plan = plan
        self._state = state
        self._model = model
        state.is_world_process_zero = process_group.rank() == 0  # the callbacks report from this process alone
        state.is_local_process_zero = process_group.leads_machine()

        self._callbacks = []
        if plan.report_to != "none":
            os.environ["TENSORBOARD_LOGGING_DIR"] = str(checkpoints_folder.with_name("tensorboard"))
            os.environ.setdefault("WANDB_PROJECT", "tuneproof")
            self._arguments = _as_training_arguments(plan, checkpoints_folder)
            self._callbacks = [callback() for callback in get_reporting_integration_callbacks([plan.report_to])]

    def begin(self) -> None:
        for callback in self._callbacks:
            callback.on_train_begin(self._arguments, self._state, TrainerControl(), model=self._model)
        self._events.progress(self._state.global_step, self._plan.max_steps)

    def log(self, values: dict[str, float]) -> None:
        step = self._state.global_step
        values = values | {"epoch": self._state.epoch}
        self._state.log_history.append(values | {"step": step})
        for callback in self._callbacks:
            callback.on_log(self._arguments, self._state, TrainerControl(), model=self._model, logs=values)
        for name, curve in _CURVES.items():
            if name in values:
                self._events.loss(curve, step, values[name])

    def log_step(self, figures: dict[str, float], of_optimizer: dict[str, float]) -> None:
        """`figures` has a point for each of the objective's curves."""
        self.log(figures | of_optimizer)
        own = {name: value for name, value in figures.items() if name not in _CURVES}
        for name, value in own.items():
            self._events.point(name, self._state.global_step, value)
        if own.keys() - {TOKEN_ACCURACY}:  # which is not worth a line for each step
            listed = ", ".join(f"{name} {value:.3g}" for name, value in own.items())
            self._events.log(lambda words: words("log.step", step=self._state.global_step, figures=listed))

    def saved(self) -> None:
        for callback in self._callbacks:
            callback.on_save(self._arguments, self._state, TrainerControl(), model=self._model)

    def end(self) -> None:
        for callback in self._callbacks:
            callback.on_train_end(self._arguments, self._state, TrainerControl(), model=self._model)
        if self._plan.report_to == "wandb":
            sys.modules["wandb"].finish()  # it would do so at exit, which a worker skips


def _as_training_arguments(plan: Plan, checkpoints_folder: Path) -> TrainingArguments:
    """Returns the plan in the form that the callbacks record as the run's configuration. Nothing is trained by it."""
    on_gpu = load.device() == "cuda"
    return TrainingArguments(
        output_dir=str(checkpoints_folder),
        run_name=plan.name,
        max_steps=plan.max_steps,
        per_device_train_batch_size=plan.batch_size,
        learning_rate=plan.learning_rate,
        lr_scheduler_type="constant_with_warmup" if plan.schedule == "constant" else plan.schedule,
        warmup_steps=plan.warmup_steps,
        weight_decay=plan.weight_decay,
        max_grad_norm=plan.max_grad_norm,
        bf16=on_gpu and plan.precision == "bfloat16",
        fp16=on_gpu and plan.precision == "float16",
        activation_checkpointing=plan.resolved.activation_checkpointing != "off",
        eval_steps=plan.eval_steps,
        save_steps=plan.save_steps,
        save_total_limit=plan.checkpoints_on_disk,
        seed=plan.seed,
        data_seed=plan.seed,
        use_cpu=load.device() == "cpu",
        report_to=plan.report_to,
    )
