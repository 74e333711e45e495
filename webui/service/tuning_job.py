"""A training, with the merge and the deployment that follow it, as one of OpenAI's fine-tuning jobs."""

import time
from dataclasses import dataclass
from functools import cached_property

from webui.actions.library import checkpoint_steps
from webui.core.events import read_events
from webui.core.i18n import Translator
from webui.core.problems import Problem, problem
from webui.core.verdicts import Report
from webui.core.workspace import read_json
from webui.jobs.job import Job
from webui.serve.protocol.requests import Json
from webui.service.files import file_object
from webui.service.tuning_request import TuningRequest
from webui.training.config import TrainSpec
from webui.training.objective import TOKEN_ACCURACY

REQUEST_FILE = "api-request.json"  # in the training's folder
PAUSED_FILE = "api-paused"  # there too, while the job is paused
JOB_PREFIX = "ftjob-"
RESULTS_PREFIX = "file-results-"
_WORDS = Translator("en")
_LOSS_NAMES = {"train": "train_loss", "held_out": "full_valid_loss"}


def in_full(cause: Problem) -> str:
    return f"{cause.message(_WORDS)} {cause.fix(_WORDS)}".strip()


@dataclass
class TuningJob:
    steps: list[Job]  # the training is the first, and the deployment the last

    @property
    def training(self) -> Job:
        return self.steps[0]

    @property
    def id(self) -> str:
        return JOB_PREFIX + self.training.id

    @cached_property
    def request(self) -> TuningRequest:
        return TuningRequest.model_validate(read_json(self.training.folder / REQUEST_FILE))

    @cached_property
    def _served_at(self) -> int | None:
        """When the model first answered. The job has succeeded from then on, even if the deployment is stopped."""
        events = read_events(self.steps[-1].folder)
        return next((event["at"] for event in events if event.get("phase") == "serving"), None)

    @property
    def unfinished_step(self) -> Job:
        return next((step for step in self.steps[:-1] if not step.went_well), self.steps[-1])

    @cached_property
    def status(self) -> str:
        step = self.unfinished_step
        if self._served_at:
            return "succeeded"
        if step.active:
            return "queued" if self.training.status == "queued" else "running"
        if step.status != "stopped":
            return "failed"
        return "paused" if (self.training.folder / PAUSED_FILE).exists() else "cancelled"

    @property
    def is_over(self) -> bool:
        return self.status not in ("queued", "running", "paused")

    def public(self) -> Json:
        training = self.training
        state = training.state
        spec = training.spec
        assert isinstance(spec, TrainSpec)
        hyperparameters = {
            "n_epochs": int(state.resolved.get("epochs") or spec.epochs or 0) or "auto",
            "batch_size": spec.batch_size,
            "learning_rate_multiplier": spec.learning_rate_factor,
        }
        method = self.request.method_type
        of_method = hyperparameters | {"beta": spec.beta} if method == "dpo" else hyperparameters
        has_succeeded = self.status == "succeeded"
        finished_at = self.is_over and (self._served_at or self.unfinished_step.ended_at)
        is_training = training.active and state.phase == "training"
        return {
            "id": self.id,
            "object": "fine_tuning.job",
            "model": self.request.model,
            "created_at": int((training.folder / REQUEST_FILE).stat().st_mtime),
            "finished_at": int(finished_at) if finished_at else None,
            "estimated_finish": int(time.time() + state.seconds_left) if is_training and state.seconds_left else None,
            "status": self.status,
            "error": self._error(),
            "fine_tuned_model": self.steps[-1].name if has_succeeded else None,
            "organization_id": "tuneproof",
            "training_file": self.request.training_file,
            "validation_file": self.request.validation_file,
            "result_files": [RESULTS_PREFIX + training.id] if has_succeeded else [],
            "hyperparameters": hyperparameters,
            "method": {"type": method, method: {"hyperparameters": of_method}},
            "seed": spec.seed,
            "trained_tokens": None,
            "integrations": [],
            "metadata": self.request.metadata,
        }

    def _error(self) -> Json | None:
        if self.status != "failed":
            return None
        cause = next(iter(self.unfinished_step.state.problems), problem("killed.supervisor"))
        return {"code": cause.code, "message": in_full(cause), "param": None}

    def events(self) -> list[Json]:
        """Returns the events, the newest first. An event keeps its id as more are added."""
        events = []
        for step in self.steps:
            for number, event in enumerate(read_events(step.folder)):
                for part, described in enumerate(_described(event)):
                    events.append(_event(f"{step.id}-{number}-{part}", event["at"], described))
        waiting = self.unfinished_step
        if waiting.waiting:
            described = _problem_event(waiting.waiting)
            events.append(_event(f"{waiting.id}-{waiting.waiting.key}", int(waiting.queued_at), described))
        if self._served_at:
            deployment = self.steps[-1]
            now = "is serving" if deployment.serving else f"is not serving now: {deployment.id} is {deployment.status}"
            message = f"The job has successfully completed. {deployment.name} {now}."
            events.append(_event(f"{self.training.id}-end", self._served_at, {"message": message}))
        return events[::-1]

    def _losses_by_step(self) -> dict[int, dict[str, float]]:
        losses: dict[int, dict[str, float]] = {}
        for curve, points in self.training.state.loss_curves.items():
            for step, loss in points:
                losses.setdefault(step, {})[_LOSS_NAMES[curve]] = loss
        return losses

    def checkpoints(self) -> list[Json]:
        """Returns those that are on the disk, the newest first. Only the one that became the result is served."""
        training = self.training
        losses = self._losses_by_step()
        served_step = training.state.metrics.get("steps") if self.status == "succeeded" else None
        checkpoints = []
        for step in reversed(checkpoint_steps(training)):
            folder = training.folder / "checkpoints" / f"checkpoint-{step}"
            try:
                created_at = int(folder.stat().st_mtime)
            except FileNotFoundError:  # the training has just made room for a newer one
                continue
            checkpoint = {
                "id": f"ftckpt-{training.id}-{step}",
                "object": "fine_tuning.job.checkpoint",
                "created_at": created_at,
                "fine_tuning_job_id": self.id,
                "fine_tuned_model_checkpoint": self.steps[-1].name if step == served_step else str(folder),
                "step_number": step,
                "metrics": {"step": step} | losses.get(step, {}),
            }
            checkpoints.append(checkpoint)
        return checkpoints

    def results_csv(self) -> bytes:
        accuracies = dict(self.training.state.curves.get(TOKEN_ACCURACY, ()))
        lines = ["step,train_loss,train_accuracy,valid_loss"]
        for step, losses in sorted(self._losses_by_step().items()):
            cells = (step, losses.get("train_loss", ""), accuracies.get(step, ""), losses.get("full_valid_loss", ""))
            lines.append(",".join(map(str, cells)))
        return "\n".join([*lines, ""]).encode()

    def results_file(self) -> Json:
        file_id = RESULTS_PREFIX + self.training.id
        created_at = self.training.ended_at or self.training.queued_at
        return file_object(file_id, "step_metrics.csv", len(self.results_csv()), created_at, "fine-tune-results")


def _event(key: str, created_at: int, described: Json) -> Json:
    usual = {"object": "fine_tuning.job.event", "level": "info", "type": "message", "data": {}}
    return {"id": f"ftevent-{key}", "created_at": created_at} | usual | described


def _problem_event(cause: Problem) -> Json:
    return {"level": "warn" if cause.warning else "error", "message": in_full(cause), "data": {"code": cause.code}}


def _described(event: Json) -> list[Json]:
    match event:
        case {"type": "set", "phase": phase}:
            return [{"message": _WORDS(f"ui.phase.{phase}")}]
        case {"type": "point", "curve": "train" | "held_out" as curve, "step": step, "value": loss}:
            message = f"Step {step}: {'training' if curve == 'train' else 'validation'} loss={loss:.4f}"
            return [{"type": "metrics", "message": message, "data": {"step": step, _LOSS_NAMES[curve]: loss}}]
        case {"type": "problem", "problem": cause}:
            return [_problem_event(Problem.model_validate(cause))]
        case {"type": "report", "report": stored}:
            report = Report.model_validate(stored)
            return [*map(_problem_event, report.problems), {"message": f"Verdict: {report.verdict}"}]
    return []
