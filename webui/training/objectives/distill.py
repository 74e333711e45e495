"""Distillation: at each trained token, the KL divergence from a teacher's distribution to the student's.

The distributions are over the teacher's likeliest tokens, and one more class for all the others.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from webui.data.tokenize.chat_format import Example
from webui.data.tokenize.tokenized import SupervisedRows
from webui.training.objective import Objective
from webui.training.objectives.sft import SftLoss, count_trained_tokens

if TYPE_CHECKING:
    from torch import Tensor

    from webui.core.events import Run
    from webui.training.batching import Batch
    from webui.training.inputs import TrainingInputs


class DistillLoss(SftLoss):
    def before_training(self) -> None:
        from webui.training.distillation import StoredTeacher  # it imports torch

        self._teacher = StoredTeacher(self.setup.run.folder)

    def _divergences(self, model: Any, examples: Sequence[Example]) -> Tensor:
        return self._teacher.divergences(self.batcher.passes, model, examples)

    def summed(self, model: Any, micro_batch: Batch) -> Tensor:
        return self._divergences(model, micro_batch.examples).sum()

    def metrics(self) -> dict[str, float]:
        examples = self.batcher.examples
        return {
            "loss": float(self.batcher.example_losses(examples, self._divergences).sum())
            / count_trained_tokens(examples)
        }

    def ratings(self) -> list[float]:
        examples = list(self.batcher.examples)
        divergences = self.batcher.example_losses(examples, self._divergences).tolist()
        counts = (max(1, count_trained_tokens([example])) for example in examples)
        return [math.exp(-divergence / count) for divergence, count in zip(divergences, counts, strict=True)]


def _store_teacher(inputs: TrainingInputs, run: Run) -> None:
    from webui.training.distillation import store_teacher

    store_teacher(inputs, run)


OBJECTIVE = Objective(
    name="distill",
    order=40,
    learns_from="a teacher's probabilities at each token of the answers",
    row_format=SupervisedRows(),
    loss=DistillLoss,
    needs=("teacher",),
    refuses=("replay", "add_tokens"),
    compute_first=_store_teacher,
)
