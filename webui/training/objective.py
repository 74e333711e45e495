"""What a training objective provides. A new one is a file in `objectives/` that defines `OBJECTIVE`.

The page imports those files for their names, so they import torch only for type checking, and use tensors' methods.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from webui.core.plugins import discover
from webui.data.tokenize.chat_format import IGNORED, ChatFormat, Example
from webui.data.tokenize.tokenized import RowFormat
from webui.training.analysis.sample_losses import SampleLosses

if TYPE_CHECKING:
    from torch import Tensor

    from webui.core.events import Run
    from webui.generation.engine import GenerationEngine
    from webui.training.batching import Batch, Batcher
    from webui.training.config import TrainSpec
    from webui.training.inputs import TrainingInputs
    from webui.training.plan import Plan
    from webui.training.rows.prepare import Prepared


History = list[dict[str, float]]  # all that a training has logged, also before a resume


@dataclass(frozen=True)
class Setting:
    """The training that a loss is a part of."""

    plan: Plan
    run: Run
    request: TrainSpec  # the fixes that a problem offers are changes to it
    chat: ChatFormat
    data: Prepared
    engine: GenerationEngine | None = None  # for an objective that samples replies
    surprises: SampleLosses = field(default_factory=SampleLosses)


class Loss(ABC):
    """An objective's loss over one set of rows. A training has one for its training rows and one for those held out.

    Every process calls each method, in the same order.
    """

    def __init__(self, batcher: Batcher, setting: Setting) -> None:
        self.batcher = batcher
        self.setting = setting
        self.plan = setting.plan
        self.is_finished = False  # set it to end the training early, and keep the model

    def after_training(self) -> None:  # noqa: B027
        """Is called once, after the last step."""

    def before_training(self) -> None:  # noqa: B027
        """Computes what the loss needs of the model that training starts from. A resumed run calls it too."""

    def step_batch(self, indices: Sequence[int], step: int) -> Batch:
        """Returns what a step trains on, given its rows and the number of steps before it."""
        return self.batcher.batch(indices)

    def begin_step(self, batch: Batch) -> float:
        """Looks at a step's whole batch, and returns what the sum over its micro-batches is divided by."""
        return len(batch.indices)

    @abstractmethod
    def summed(self, model: Any, micro_batch: Batch) -> Tensor:
        """Runs one micro-batch through `model`, in one forward pass, and returns the sum of its losses."""

    @abstractmethod
    def metrics(self) -> dict[str, float]:
        """Returns the mean "loss" over all the rows, and any other figures that the job is to report."""

    def end_step(self) -> dict[str, float]:
        """Returns the step's point on each curve of the objective's own."""
        return {}

    def review(self, history: History) -> dict[str, float]:
        """Is called after each evaluation and at the end. Returns figures of the whole run, for the job to report."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Ends whatever it has started."""


@dataclass(frozen=True, kw_only=True)
class Objective:
    name: str  # the value of --objective
    order: int  # its place among the choices
    learns_from: str  # a few words for the option's help
    row_format: RowFormat
    loss: Callable[[Batcher, Setting], Loss]

    group_size: int = 1  # how many consecutive examples count as one row, and go through the model together
    learning_rate_divisor: float = 1  # the default learning rate is that of supervised training, divided by this
    imitates_answers: bool = True  # the tuned model's replies should resemble the rows' answers
    # It trains on the model's own replies. Rows then need no answers, and it scores the held-out ones itself.
    samples_replies: bool = False
    needs: tuple[str, ...] = ()  # options that must be given with this objective, and with no other
    refuses: tuple[str, ...] = ()  # options that can't be used with it
    # Called before the model is loaded, also on a resume. What it computes, it keeps in the job's folder.
    compute_first: Callable[[TrainingInputs, Run], None] = lambda inputs, run: None
    # Called with the training examples and the data's file name. Raises a ProblemError if they can teach nothing.
    check_examples: Callable[[Sequence[Example], str], None] = lambda examples, file: None


@cache
def objectives() -> dict[str, Objective]:
    return discover("webui.training.objectives", "OBJECTIVE")


def answer_start(example: Example) -> int:
    """Returns the position of the first trained token."""
    return next(position for position, label in enumerate(example.labels) if label != IGNORED)
