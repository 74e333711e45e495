"""The training loop.

It learns what transformers' Trainer does with the same settings, and writes the same checkpoints. It is written out
because Trainer has no public hooks for a step that is dealt out by tokens, nor for saving a model sharded as ours is.
"""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import count, islice
from statistics import fmean, median
from typing import Any

import torch
from torch.utils.data import DataLoader
from transformers import TrainerState, set_seed
from transformers.trainer_utils import speed_metrics, validate_quantization_for_training

from webui.core.events import Run
from webui.core.log import log
from webui.core.problems import ProblemError, error, warning
from webui.forward.passes import Passes
from webui.models.load import release_memory
from webui.training.analysis.scoring import TaskScore
from webui.training.batching import Batcher
from webui.training.checkpoints import Checkpoints, load_random_state
from webui.training.distributed import process_group
from webui.training.model.saving import Saver
from webui.training.objective import StepLoss, TrainingSetup, Validation, objectives
from webui.training.optimizer import Optimizer
from webui.training.plan import Limits, Plan
from webui.training.race.standings import Heat
from webui.training.reporting import Reporter
from webui.training.result import TrainResult
from webui.training.stopping import SAVING_PHASE, STOP_FILE

_MAX_CURVE_POINTS = 400
_SKIPPED_STEPS = "skipped_steps"
# In float16, a few steps are skipped while the loss scale finds its level. These shares of a run are more than that.
_NOTABLE_SKIPPED_SHARE = 0.1
_MAX_SKIPPED_SHARE = 0.5


def train(
    passes: Passes, setup: TrainingSetup, saver: Saver, score: TaskScore | None = None
) -> dict[str, float | None]:
    """Trains the model in place, from the last checkpoint if there is one, and returns the job's metrics."""
    with _training_loop(passes, setup, saver, score) as loop:
        return loop.run()


def train_to_pause(passes: Passes, setup: TrainingSetup, saver: Saver) -> Heat:
    """Trains a race's candidate up to its pause, saves a checkpoint, and rates it on the held-out rows."""
    with _training_loop(passes, setup, saver, None) as loop:
        return loop.run_to_pause()


@contextmanager
def _training_loop(passes: Passes, setup: TrainingSetup, saver: Saver, score: TaskScore | None) -> Iterator["_Loop"]:
    plan = setup.plan
    data = setup.data
    run = setup.run
    validate_quantization_for_training(passes.model)
    set_seed(plan.seed)
    objective = objectives()[plan.objective.name]
    train_loss = objective.loss(Batcher(passes, data.train, objective.examples_per_row), setup)
    validation = objective.held_out(Batcher(passes, data.held_out, objective.examples_per_row), setup)
    # Autocast ends with this block: the reference that is recorded next must see the model as an engine will run it.
    with closing(train_loss), closing(validation), passes.mixed_precision(plan.precision):
        train_loss.before_training()
        if data.held_out:
            validation.before_training()

        (run.folder / STOP_FILE).unlink(missing_ok=True)
        run.events.phase("training")
        limits = Limits.read(run.folder)
        checkpoints = Checkpoints(run.folder / limits.checkpoints, saver, plan.checkpoints_on_disk)
        yield _Loop(passes.model, plan, limits, train_loss, validation, score, checkpoints, run)
    setup.sample_losses.merge(process_group.all_gather)
    passes.drop_graph()
    release_memory()  # the optimizer's


def _batches(row_count: int, plan: Plan) -> Iterator[list[int]]:
    """Yields the indices of each step's rows, in a new order each epoch, and the same in every process."""
    for epoch in count():
        generator = torch.Generator().manual_seed(plan.seed + epoch)
        order: Any = torch.randperm(row_count, generator=generator).tolist()
        # A DataLoader draws one number from torch's own generator as it starts, so dropout depends on its being used.
        yield from DataLoader(order, plan.batch_size, collate_fn=list)


def _means(steps: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for figures in steps for name in figures)
    return {name: fmean(figures[name] for figures in steps if name in figures) for name in names}


def _require_finite(is_finite: bool, step: int) -> None:
    if not all(process_group.all_gather(is_finite)):
        raise error("not_finite.loss", step=step)


class _Loop:
    def __init__(
        self,
        model: Any,
        plan: Plan,
        limits: Limits,
        train_loss: StepLoss,
        validation: Validation,
        score: TaskScore | None,
        checkpoints: Checkpoints,
        run: Run,
    ) -> None:
        self._model = model
        self._plan = plan
        self._limits = limits
        self._is_out_of_time = False
        self._train_loss = train_loss
        self._validation = validation
        self._has_held_out = len(validation.batcher) > 0
        self._score = score
        self._score_step: int | None = None  # at which this process last scored
        self._checkpoints = checkpoints
        self._events = run.events
        self._stop_file = run.folder / STOP_FILE
        self._steps_per_epoch = math.ceil(len(train_loss.batcher) / plan.batch_size)

        process_group.reshard(model)
        self._optimizer = Optimizer(model, plan)
        self._resumed_from = checkpoints.latest()
        if self._resumed_from:
            log("resuming", checkpoint=self._resumed_from.name)
            self._state = checkpoints.load(self._resumed_from, self._optimizer)
        else:
            self._state = TrainerState(
                max_steps=plan.max_steps,
                num_train_epochs=math.ceil(plan.max_steps / self._steps_per_epoch),
                train_batch_size=plan.batch_size,
                logging_steps=math.ceil(plan.max_steps / _MAX_CURVE_POINTS),
                eval_steps=plan.eval_steps,
                save_steps=plan.save_steps,
            )
        self._skipped_steps = max((entry.get(_SKIPPED_STEPS, 0) for entry in self._state.log_history), default=0)
        self._parallel = process_group.DataParallel(model)
        self._reporter = Reporter(run.events, plan, self._state, model, checkpoints.folder)

    def run(self) -> dict[str, float | None]:
        plan = self._plan
        state = self._state
        first_step = state.global_step
        started_at = time.time()
        batches = self._begin()
        if self._has_held_out and not self._resumed_from:
            self._evaluate(with_task_score=True)

        total_loss = 0.0
        unlogged: list[dict[str, float]] = []
        while state.global_step < plan.max_steps and not self._ends_early():
            learning_rate = self._optimizer.learning_rate
            loss, gradient_norm = self._step(next(batches))
            self._events.progress(state.global_step, plan.max_steps)

            total_loss += loss
            unlogged.append(self._train_loss.end_step(loss))
            if state.global_step % state.logging_steps == 0:
                self._reporter.log_step(_means(unlogged), {"grad_norm": gradient_norm, "learning_rate": learning_rate})
                unlogged.clear()

            self._is_out_of_time = self._is_past_deadline()
            is_last_step = state.global_step == plan.max_steps or self._train_loss.is_finished or self._is_out_of_time
            if self._has_held_out and (is_last_step or state.global_step % plan.eval_steps == 0):
                run_seconds = (time.time() - started_at) * plan.max_steps / (state.global_step - first_step)
                has_time = self._score is not None and self._score.has_time(run_seconds)
                self._evaluate(with_task_score=is_last_step or plan.keeps_best_score or has_time)
                self._note_if_best()
            if is_last_step or state.global_step % plan.save_steps == 0:
                self._save_checkpoint()
            if not is_last_step and any(process_group.all_gather(self._stop_file.exists())):
                self._save_before_stop()

        steps = state.global_step - first_step
        summary = speed_metrics("train", started_at, num_samples=steps * plan.batch_size, num_steps=steps)
        self._reporter.log(summary | {"train_loss": total_loss / max(steps, 1)})
        metrics = self._finish(summary["train_runtime"])
        self._reporter.end()
        return metrics

    def run_to_pause(self) -> Heat:
        assert self._limits.pause_step
        batches = self._begin()
        step_seconds = []
        while self._state.global_step < self._limits.pause_step and not self._train_loss.is_finished:
            began = time.monotonic()
            loss, _ = self._step(next(batches))
            self._train_loss.end_step(loss)
            step_seconds.append(time.monotonic() - began)
            step = self._state.global_step
            if step == self._limits.pause_step or step % self._plan.save_steps == 0:
                self._save_checkpoint()
        ratings = self._validation.ratings()
        _require_finite(all(map(math.isfinite, ratings)), self._state.global_step)
        return Heat(ratings=ratings, step_seconds=median(step_seconds or [0]), steps_seconds=sum(step_seconds))

    def _begin(self) -> Iterator[list[int]]:
        """Returns the batches that are still to be learned."""
        self._model.train()
        self._model.zero_grad()
        self._reporter.begin()
        batches = _batches(len(self._train_loss.batcher), self._plan)
        if self._resumed_from:
            for _ in islice(batches, self._state.global_step):
                pass
            load_random_state(self._resumed_from)
        return batches

    def _step(self, indices: list[int]) -> tuple[float, float]:
        """Returns the loss and the gradient's norm. They are read only once all of the step is queued on the device."""
        loss_on_device = self._compute_gradients(indices)
        gradient_norm = self._optimizer.step()
        loss = float(loss_on_device)
        if not math.isfinite(loss):  # in every process, as they all have the sum
            raise error("not_finite.loss", step=self._state.global_step + 1)
        if self._optimizer.scaler.is_enabled() and not math.isfinite(gradient_norm):
            self._note_skipped_step()
        is_revisit = self._state.global_step >= self._steps_per_epoch
        self._train_loss.setup.sample_losses.end_step(self._state.global_step, is_revisit)
        self._state.global_step += 1
        self._state.epoch = self._state.global_step / self._steps_per_epoch
        return loss, float(gradient_norm)

    def _note_skipped_step(self) -> None:
        """Counts a step whose gradients overflowed float16, and raises once a lower loss scale can't be the cure."""
        self._skipped_steps += 1
        step = self._state.global_step + 1
        scale = self._optimizer.scaler.get_scale()
        self._reporter.log({_SKIPPED_STEPS: self._skipped_steps})
        self._events.log(lambda words: words("log.step_skipped", step=step, scale=scale))
        if scale < 1:
            raise self._too_many_skips(step)

    def _too_many_skips(self, steps: int) -> ProblemError:
        in_float32 = self._train_loss.setup.request.changed(precision="float32")
        return error("not_finite.gradients", count=self._skipped_steps, steps=steps, action=in_float32)

    def _compute_gradients(self, indices: list[int]) -> torch.Tensor:
        """Sets the gradients of one step's loss, and returns that loss."""
        micro_batch_losses = self._train_loss.step_losses(self._parallel.model, indices, self._state.global_step)
        total = torch.zeros((), device=self._model.device)
        for micro_batch_loss in micro_batch_losses:
            is_last = micro_batch_loss is micro_batch_losses[-1]
            with nullcontext() if is_last else self._parallel.no_sync():
                loss = micro_batch_loss()
                # The processes' gradients are averaged, and their sum is meant.
                self._optimizer.backward(loss * process_group.size())
            total += loss.detach().to(total.device)
        self._parallel.finish_gradients()
        return process_group.all_reduce_sum(total)

    def _evaluate(self, with_task_score: bool) -> dict[str, float]:
        metrics = {f"eval_{name}": value for name, value in self._validation.metrics().items()}
        _require_finite(math.isfinite(metrics.get("eval_loss", 0)), self._state.global_step + 1)
        if with_task_score:
            metrics |= self._scores()
        self._reporter.log(metrics)
        self._train_loss.review(self._state.log_history)
        if self._score and with_task_score:
            curve = [
                (step, entry["eval_score"]) for step, entry in self._evaluations().items() if "eval_score" in entry
            ]
            self._events.result(TrainResult(metric=self._score.scorer.name, score_curve=curve))
        return metrics

    def _scores(self) -> dict[str, float]:
        self._score_step = self._state.global_step
        scores = self._score.metrics(is_tuned=self._score_step > 0) if self._score else {}
        return {f"eval_{name}": value for name, value in scores.items()}

    def _evaluations(self) -> dict[int, dict[str, float]]:
        """Returns the held-out metrics by step, also those from before a resume."""
        return {entry["step"]: entry for entry in self._state.log_history if entry.keys() & {"eval_loss", "eval_score"}}

    def _note_if_best(self) -> None:
        state = self._state
        evaluations = self._evaluations()

        def badness(step: int) -> tuple[float, float]:
            score = evaluations[step].get("eval_score", 0) if self._plan.keeps_best_score else 0
            return -score, evaluations[step].get("eval_loss", 0)

        best_step = state.best_global_step
        if self._plan.keep_best and (best_step is None or badness(state.global_step) < badness(best_step)):
            state.best_metric = evaluations[state.global_step].get("eval_loss")
            state.best_global_step = state.global_step

    def _ends_early(self) -> bool:
        return self._train_loss.is_finished or self._is_out_of_time or self._is_out_of_patience()

    def _is_past_deadline(self) -> bool:
        deadline = self._limits.deadline
        return deadline is not None and any(process_group.all_gather(time.time() > deadline))

    def _is_out_of_patience(self) -> bool:
        best_step = self._state.best_global_step
        if not self._plan.patience or best_step is None:
            return False
        evaluations_since_best = sum(step > best_step for step in self._evaluations())
        return evaluations_since_best >= self._plan.patience

    def _save_checkpoint(self) -> None:
        # A bad gradient shows in the loss only one step later. Its weights must not replace the last good checkpoint.
        weights = process_group.trained_weights(self._model)
        _require_finite(all(weight.isfinite().all() for weight in weights), self._state.global_step)
        self._checkpoints.save(self._state, self._optimizer)
        self._reporter.saved()

    def _save_before_stop(self) -> None:
        self._events.phase(SAVING_PHASE)
        if self._state.global_step % self._plan.save_steps:
            self._save_checkpoint()
        self._stop_file.unlink(missing_ok=True)
        self._events.phase("stopping")

    def _finish(self, seconds: float) -> dict[str, float | None]:
        """Goes back to the best step, if that is to be kept, and returns the metrics of the step that is kept."""
        last_step = self._state.global_step
        if self._skipped_steps > _MAX_SKIPPED_SHARE * last_step:
            raise self._too_many_skips(last_step)
        if self._skipped_steps > _NOTABLE_SKIPPED_SHARE * last_step:
            self._events.problem(warning("not_finite.skipped", count=self._skipped_steps, steps=last_step))
        if self._is_out_of_time and last_step < self._plan.max_steps:
            self._events.problem(warning("out_of_time.stopped", last=last_step, planned=self._plan.max_steps))
        kept_step = self._checkpoints.restore_best(self._state)
        if self._plan.keep_best and kept_step != self._plan.max_steps:
            self._events.problem(warning("kept_best.any", step=kept_step, last=last_step, planned=self._plan.max_steps))

        evaluation = {}
        if self._has_held_out:
            evaluation = self._evaluations().get(kept_step) or self._evaluate(with_task_score=True)
        if self._score and kept_step != self._score_step:
            evaluation = evaluation | self._scores()
        metrics = {
            "eval_loss": evaluation.get("eval_loss"),
            "train_seconds": seconds,
            "steps": kept_step,
            "train_rows": len(self._train_loss.batcher),
            "held_out_rows": len(self._validation.batcher),
        }
        if self._optimizer.scaler.is_enabled():
            metrics[_SKIPPED_STEPS] = self._skipped_steps
        for name, value in evaluation.items():
            if name.startswith("eval_") and name != "eval_loss":  # the objective's own figures
                metrics[name.removeprefix("eval_")] = value
        if "score" in metrics:
            metrics["base_score"] = self._evaluations().get(0, {}).get("eval_score")
            metrics["score_seconds"] = self._score.seconds if self._score else None
        self._train_loss.after_training()
        return metrics | self._train_loss.review(self._state.log_history)
