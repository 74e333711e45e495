"""What a part works with: the models, rows of a chosen length, and a workspace to run jobs in."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchmarks.kit import shapes
from webui.cli import terminal
from webui.cli.selftest.main_job import task_training
from webui.cli.selftest.outcome import PartOutcome, job_evidence
from webui.cli.selftest.rows import filler, write_rows
from webui.cli.selftest.shapes import RandomModel, build
from webui.core.i18n import Translator
from webui.core.spec import Dtype
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.training.config import TrainSpec

ENGLISH = Translator("en")
_REHEARSAL_SHRINK = 32  # how many times shorter a rehearsal's rows and replies are


class Settings(BaseModel):
    """The choices of one run of the kit, which every part gets."""

    device: str
    is_rehearsal: bool
    shape: str  # a key of shapes.REAL
    precision: Dtype
    models_folder: Path  # kept between runs, so that each model is built once


@dataclass(frozen=True)
class RowLengths:
    """In words, each of which is one token. The chat template adds about 15 tokens to a row."""

    question: int
    answer: int
    system: int = 0  # the same in every row


class JobFailed(Exception):
    """A job ended without the result that a part needs from it."""

    def __init__(self, title: str, job: Job) -> None:
        self.outcome = PartOutcome("fail", f"{title}: {job.id} {job.status}.", job_evidence(job, ENGLISH))
        super().__init__(self.outcome.text)


@dataclass(frozen=True)
class Bench:
    settings: Settings
    manager: Manager
    folder: Path  # deleted when the part ends

    def models(self, *shape_names: str) -> list[RandomModel]:
        """Returns these models, after building those that are missing."""
        known = shapes.TINY if self.settings.is_rehearsal else shapes.REAL
        models = [known[name] for name in shape_names]
        build(models, self.settings.models_folder, self.settings.device)
        return models

    @property
    def model(self) -> RandomModel:
        """The one that the run was asked for."""
        return self.models(self.settings.shape)[0]

    def model_folder(self, model: RandomModel) -> Path:
        return self.settings.models_folder / model.name

    def length(self, tokens: int) -> int:
        """Returns a length that suits a card as it is, or shortened for a rehearsal."""
        if self.settings.is_rehearsal:
            return max(2, tokens // _REHEARSAL_SHRINK)
        return tokens

    def task_training(self, **options: Any) -> TrainSpec:
        """Returns the self-test's training, whose task the model learns."""
        settings = self.settings
        options = {"devices": settings.device, "precision": settings.precision} | options
        return task_training(self.manager, self.model, settings.models_folder, **options)

    def filler_training(
        self, model: RandomModel, lengths: RowLengths, *, steps: int, batch_size: int, **options: Any
    ) -> TrainSpec:
        """Returns a training on rows of random words, for measuring. The same arguments give the same rows."""
        chance = random.Random(0)
        system = {"role": "system", "content": filler(self.length(lengths.system), chance)}
        rows = []
        for _ in range(steps * batch_size):
            row = [system] if lengths.system else []
            row.append({"role": "user", "content": filler(self.length(lengths.question), chance)})
            row.append({"role": "assistant", "content": filler(self.length(lengths.answer), chance)})
            rows.append(row)
        name = f"run-{len(self.manager.recent()) + 1}"
        data = write_rows(self.folder / f"{name}.jsonl", rows)
        defaults = {"devices": self.settings.device, "precision": self.settings.precision, "quantize": "none"}
        return TrainSpec(
            model=str(self.model_folder(model)),
            data=str(data),
            name=name,
            max_steps=steps,
            save_steps=steps,
            batch_size=batch_size,
            eval_fraction=0,
            **defaults | options,
        )

    def follow(self, job: Job) -> Job:
        """Returns the job once it has ended or is serving."""
        return terminal.follow(self.manager, job, ENGLISH)

    def train_until(self, title: str, training: TrainSpec, is_far_enough: Callable[[Job], bool]) -> Job:
        """Runs a training only as far as a part needs it, which spares the time of its check."""
        terminal.say(title)
        job = self.manager.submit(training)
        while job.active and not is_far_enough(job):
            time.sleep(0.1)
            job = self.manager.get(job.id)
        job = self.manager.stop(job.id)
        if not is_far_enough(job):
            raise JobFailed(title, job)
        return job

    def measure_training(self, title: str, training: TrainSpec) -> Job:
        """Runs a training until its last step is done and its metrics are known."""
        return self.train_until(title, training, lambda job: "peak_bytes" in job.state.metrics)

    def measurement(self, passed: bool, text: str) -> PartOutcome:
        """Judges a time or a size. A rehearsal only shows it: a tiny model's says nothing about a real one's."""
        if self.settings.is_rehearsal:
            return PartOutcome("not judged", text)
        return PartOutcome.judged(passed, text)
