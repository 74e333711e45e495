"""transformers' Trainer, set up from a resolved spec and reporting through events."""

import json
import math
import os
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader, RandomSampler
from transformers import EarlyStoppingCallback, PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from webui.core.events import Events
from webui.core.problems import error, warning
from webui.core.workspace import flush
from webui.forward.passes import Passes
from webui.kinds.train import halves, objectives, world
from webui.kinds.train.prepare import Prepared
from webui.kinds.train.saving import Saver
from webui.kinds.train.spec import TrainSpec
from webui.models.load import device

_CURVE_POINTS = 400


class _Trainer(Trainer):
    """Its batch is the numbers of a whole step's rows, in every process. The objective deals them out."""

    def __init__(
        self, train: objectives.Supervised, held_out: objectives.Supervised, saver: Saver, **arguments: Any
    ) -> None:
        super().__init__(train_dataset=range(len(train)), eval_dataset=range(len(held_out)), **arguments)
        self._train, self._held_out, self._saver = train, held_out, saver
        # Trainer then wraps nothing, and averages the gradients of whatever is not sharded.
        self.is_distributed_loading_by_transformers = any(map(world.is_sharded, self.model.parameters()))
        self._has_shards = any(each.requires_grad and world.is_sharded(each) for each in self.model.parameters())

    def get_train_dataloader(self) -> Any:
        rows, arguments = self.train_dataset, self.args
        loader = DataLoader(
            rows,
            arguments.per_device_train_batch_size,
            sampler=RandomSampler(rows),
            collate_fn=lambda each: {"rows": each},
        )
        return prepare_data_loader(
            loader, num_processes=1, process_index=0, use_seedable_sampler=True, data_seed=arguments.data_seed
        )

    def _require_finite(self, is_finite: Any, step: int) -> None:
        if not all(world.from_all(bool(is_finite))):
            raise error("not_finite.loss", step=step)

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        if not model.training:
            model.train()
        shares = self._train.step(inputs["rows"])
        if len(shares) == 2:
            total = halves.backward(model, *([partial(part.loss, model) for part in each] for each in shares))
        else:
            total = self._in_turn(model, *shares)
        self._require_finite(total.isfinite(), self.state.global_step + 1)
        return total

    def _in_turn(self, model: Any, parts: list[objectives.Pass]) -> torch.Tensor:
        total = torch.zeros((), device=self.args.device)
        for part in parts:
            self.accelerator.sync_gradients = part is parts[-1]
            with nullcontext() if part is parts[-1] else self.accelerator.no_sync(model):
                loss = part.loss(model) * world.size()  # the processes' gradients are averaged, and their sum is meant
                self.accelerator.backward(loss)
            total += loss.detach().to(total.device)
        return total

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        metrics = {f"eval_{name}": value for name, value in self._held_out.metrics().items()}
        self._require_finite(math.isfinite(metrics["eval_loss"]), self.state.global_step + 1)
        self.log(dict(metrics))
        self.control: Any = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        """A bad gradient shows in the loss only one step later. It must not replace the last good checkpoint."""
        trained = (world.own_part(each) for each in model.parameters() if each.requires_grad)
        self._require_finite(all(each.isfinite().all() for each in trained), self.state.global_step)
        super()._save_checkpoint(model, trial)

    def save_model(self, output_dir: str, _internal_call: bool = False) -> None:
        Path(output_dir).mkdir(parents=True, exist_ok=True)
        self._saver.write(Path(output_dir) if world.leads_machine() else None)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        self._saver.restore(Path(resume_from_checkpoint))

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        if not self._has_shards:
            return super()._save_optimizer_and_scheduler(output_dir)
        states = [self.optimizer.state_dict(), self.lr_scheduler.state_dict()]
        return torch.save(states, Path(output_dir) / f"optimizer-{world.rank()}.pt")

    def _load_optimizer_and_scheduler(self, checkpoint: str) -> None:
        if not self._has_shards:
            return super()._load_optimizer_and_scheduler(checkpoint)
        optimizer, schedule = torch.load(Path(checkpoint) / f"optimizer-{world.rank()}.pt", weights_only=True)
        self.optimizer.load_state_dict(optimizer)
        return self.lr_scheduler.load_state_dict(schedule)

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        flush(Path(output_dir))
        world.from_all(None)  # the state that marks a checkpoint as whole comes next


class _Reporter(TrainerCallback):
    def __init__(self, events: Events) -> None:
        self._events = events

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._events.progress(state.global_step, state.max_steps)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._events.progress(state.global_step, state.max_steps)
        control.should_evaluate |= state.global_step == state.max_steps and args.eval_strategy != "no"

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        for key, curve in (("loss", "train"), ("eval_loss", "held_out")):
            if key in logs:
                self._events.loss(curve, state.global_step, logs[key])


def last_checkpoint(folder: Path) -> Path | None:
    """The newest that is whole on every machine. The trainer writes its state last, so half of one doesn't parse."""
    steps = set()
    for checkpoint in folder.glob("checkpoint-*"):
        try:
            json.loads((checkpoint / "trainer_state.json").read_bytes())
        except (OSError, ValueError):
            continue
        steps.add(int(checkpoint.name.rpartition("-")[2]))
    everywhere = set.intersection(*world.from_all(steps))
    return folder / f"checkpoint-{max(everywhere)}" if everywhere else None


def _arguments(spec: TrainSpec, checkpoints: Path, has_held_out: bool, resumes: bool) -> TrainingArguments:
    assert spec.max_steps
    on_gpu = device() == "cuda"
    return TrainingArguments(
        output_dir=str(checkpoints),
        run_name=spec.name,
        max_steps=spec.max_steps,
        per_device_train_batch_size=spec.batch_size,
        learning_rate=spec.learning_rate,
        lr_scheduler_type="constant_with_warmup" if spec.schedule == "constant" else spec.schedule,
        warmup_steps=int(spec.warmup_fraction * spec.max_steps),
        weight_decay=spec.weight_decay,
        max_grad_norm=spec.max_grad_norm,
        bf16=on_gpu and spec.precision == "bfloat16",
        fp16=on_gpu and spec.precision == "float16",
        activation_checkpointing=spec.activation_checkpointing == "on",
        activation_checkpointing_kwargs={"use_reentrant": False},
        eval_strategy="steps" if has_held_out else "no",
        eval_steps=spec.eval_steps,
        eval_on_start=has_held_out and not resumes,
        metric_for_best_model="loss" if spec.keep_best and has_held_out else None,
        save_steps=spec.save_steps,
        save_total_limit=spec.keep_checkpoints + spec.keep_best,
        save_on_each_node=True,  # machines need share no disk
        restore_callback_states_from_checkpoint=bool(spec.patience),
        logging_steps=math.ceil(spec.max_steps / _CURVE_POINTS),
        logging_nan_inf_filter=False,
        seed=spec.seed,
        data_seed=spec.seed,
        use_cpu=device() == "cpu",
        ddp_find_unused_parameters=False,
        ddp_broadcast_buffers=False,
        label_names=["labels"],
        report_to=spec.report_to,
        disable_tqdm=True,
    )


def fit(
    passes: Passes, spec: TrainSpec, data: Prepared, saver: Saver, checkpoints: Path, events: Events
) -> dict[str, float | None]:
    """Train in place, from the last checkpoint if there is one. Returns the metrics."""
    os.environ |= {"TENSORBOARD_LOGGING_DIR": str(checkpoints.with_name("tensorboard"))}
    os.environ.setdefault("WANDB_PROJECT", "tuneproof")
    checkpoint = last_checkpoint(checkpoints)
    train, held_out = (objectives.make(spec.objective, passes, each, spec.beta) for each in (data.train, data.held_out))
    stopping = [EarlyStoppingCallback(spec.patience)] if spec.patience and data.held_out else []
    arguments = _arguments(spec, checkpoints, bool(data.held_out), checkpoint is not None)
    arguments._n_gpu = min(1, arguments.n_gpu)  # or one process that sees several cards would use DataParallel
    trainer = _Trainer(
        train, held_out, saver, model=passes.model, args=arguments, callbacks=[_Reporter(events), *stopping]
    )
    trainer.remove_callback(PrinterCallback)
    with trainer.accelerator.autocast():
        for each in filter(len, (train, held_out)):
            each.note_start()
    events.phase("training")
    if checkpoint:
        print(f"Resuming from {checkpoint.name}", flush=True)
    seconds = trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint)).metrics["train_runtime"]
    state = trainer.state
    step = state.best_global_step if state.best_model_checkpoint else state.global_step
    if step != state.global_step:
        saver.restore(Path(state.best_model_checkpoint))
    if step != spec.max_steps:
        events.problem(warning("kept_best.any", step=step, last=state.global_step, planned=spec.max_steps))
    found = next((each for each in state.log_history if "eval_loss" in each and each["step"] == step), None)
    found = found or (trainer.evaluate() if data.held_out else {})
    if spec.report_to == "wandb":
        sys.modules["wandb"].finish()  # it would do so at exit, which a worker skips
    # Without autocast again: the reference must see the model as an engine will run it.
    trainer.accelerator.unwrap_model(passes.model, keep_fp32_wrapper=False)
    trainer.accelerator.free_memory()
    trainer.optimizer = trainer.callback_handler.optimizer = None
    preferences = {name.removeprefix("eval_"): each for name, each in found.items() if "preference" in name}
    counts = {"steps": step, "train_rows": len(train), "held_out_rows": len(held_out)}
    return {"eval_loss": found.get("eval_loss"), "train_seconds": seconds} | counts | preferences
