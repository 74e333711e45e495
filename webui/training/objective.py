"""What a training objective provides. A new one is a file in `objectives/` that defines `OBJECTIVE`.

The page imports those files for their names, so they import torch only for type checking, and use tensors' methods.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, cast

from webui.data.tokenize.chat_format import ChatFormat
from webui.training.analysis.sample_losses import SampleLosses
from webui.training.objective_traits import ObjectiveTraits, objective_traits

if TYPE_CHECKING:
    from torch import Tensor

    from webui.core.events import Run
    from webui.data.conversation import Conversation
    from webui.generation.engine import GenerationEngine
    from webui.training.batching import Batch, Batcher, MicroBatchLoss, Positions
    from webui.training.config import TrainSpec
    from webui.training.inputs import TrainingInputs
    from webui.training.plan import Plan
    from webui.training.rows.prepare import Prepared


TOKEN_ACCURACY = "token_accuracy"  # the curve of the share of trained tokens that the model found likeliest
History = list[dict[str, float]]  # all that a training has logged, also before a resume


@dataclass(frozen=True)
class TrainingSetup:
    """The training that a loss is a part of."""

    plan: Plan
    run: Run
    request: TrainSpec  # the fixes that a problem offers are changes to it
    chat: ChatFormat
    data: Prepared
    engine: GenerationEngine | None = None  # for an objective that samples replies
    seen: Container[Conversation] = ()  # the questions that this or an earlier training has learned
    sample_losses: SampleLosses = field(default_factory=SampleLosses)


class StepLoss(ABC):
    """What a training step minimizes. Every process calls each method, in the same order."""

    def __init__(self, batcher: Batcher, setup: TrainingSetup) -> None:
        self.batcher = batcher
        self.setup = setup
        self.plan = setup.plan
        self.is_finished = False  # set it to end the training early, and keep the model

    def after_training(self) -> None:  # noqa: B027
        """Is called once, after the last step."""

    def before_training(self) -> None:  # noqa: B027
        """Computes what the loss needs of the model that training starts from. A resumed run calls it too."""

    def step_batch(self, indices: Sequence[int], step: int) -> Batch:
        """Returns what a step trains on, given its rows and the number of steps before it."""
        return self.batcher.batch(indices)

    def step_losses(self, model: Any, indices: Sequence[int], step: int = 0) -> list[MicroBatchLoss]:
        """Returns the forward passes of this process in a step."""
        batch = self.step_batch(indices, step)
        weight = 1 / self.begin_step(batch)

        def micro_batch_loss(positions: Positions) -> Tensor:
            if not positions:  # this pass only keeps the process in step with the others
                return self.summed(model, batch.select([0])) * 0.0
            return self.summed(model, batch.select(positions)) * weight

        return [partial(micro_batch_loss, positions) for positions in self.batcher.split(batch)]

    def begin_step(self, batch: Batch) -> float:
        """Looks at a step's whole batch, and returns what the sum over its micro-batches is divided by."""
        return len(batch.indices)

    @abstractmethod
    def summed(self, model: Any, micro_batch: Batch) -> Tensor:
        """Runs one micro-batch through `model`, in one forward pass, and returns the sum of its losses."""

    def end_step(self, loss: float) -> dict[str, float]:
        """Returns the step's point on each of the objective's curves."""
        return {"loss": loss}

    def review(self, history: History) -> dict[str, float]:
        """Is called after each evaluation and at the end. Returns figures of the whole run, for the job to report."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Ends whatever it has started."""


class Validation(Protocol):
    """Measures the model on the held-out rows."""

    batcher: Batcher

    def before_training(self) -> None: ...

    def metrics(self) -> dict[str, float]:
        """Returns a "loss" or a "score", by which the best step is kept, and any other figures to report."""

    def ratings(self) -> list[float]:
        """Returns a figure for each row, by whose mean a race ranks its candidates. Higher is better.

        It must mean the same whatever the base and the settings.
        """

    def close(self) -> None: ...


class Loss(StepLoss):
    """A loss that is also its own `Validation`. A training then has one for each of the two sets of rows."""

    @abstractmethod
    def metrics(self) -> dict[str, float]:
        """Returns the mean "loss" over all the rows, and any other figures to report."""

    def ratings(self) -> list[float]:
        return [-self.metrics()["loss"]]


@dataclass(frozen=True, kw_only=True)
class Objective(ObjectiveTraits):
    loss: Callable[[Batcher, TrainingSetup], StepLoss]
    validation: Callable[[Batcher, TrainingSetup], Validation] | None = None  # by default `loss`, if that is a `Loss`
    # Called before the model is loaded, also on a resume. What it computes, it keeps in the job's folder.
    compute_first: Callable[[TrainingInputs, Run], None] = lambda inputs, run: None

    def held_out(self, batcher: Batcher, setup: TrainingSetup) -> Validation:
        return self.validation(batcher, setup) if self.validation else cast("Loss", self.loss(batcher, setup))


def objectives() -> dict[str, Objective]:
    return cast("dict[str, Objective]", objective_traits())
