"""Supervised fine-tuning: the mean cross-entropy of the trained tokens."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from webui.data.scorers.registry import suggest
from webui.data.tokenize.chat_format import IGNORED, Example
from webui.data.tokenize.tokenized import SupervisedRows
from webui.training.objective import TOKEN_ACCURACY, Loss, Objective

if TYPE_CHECKING:
    from torch import Tensor

    from webui.training.batching import Batch


def count_trained_tokens(examples: Iterable[Example]) -> int:
    # Nothing comes before an example's first token, so it is never predicted.
    return sum(label != IGNORED for example in examples for label in example.labels[1:])


class SftLoss(Loss):
    def begin_step(self, batch: Batch) -> float:
        self._hits: list[Tensor] = []
        return count_trained_tokens(batch.examples)

    def summed(self, model: Any, micro_batch: Batch) -> Tensor:
        with self.batcher.passes.head.noting_hits(self._hits):
            losses = self.batcher.passes.token_losses(model, micro_batch.examples)
        self.setup.sample_losses.note(micro_batch.examples, losses)
        return losses.sum()

    def end_step(self, loss: float) -> dict[str, float]:
        if not self._hits:  # the model computes its own logits
            return {"loss": loss}
        accuracy = sum(hits.sum() for hits in self._hits) / max(1, sum(map(len, self._hits)))
        return {"loss": loss, TOKEN_ACCURACY: float(accuracy)}

    def metrics(self) -> dict[str, float]:
        examples = self.batcher.examples
        total_loss = float(self.batcher.example_losses(examples).sum())
        return {"loss": total_loss / count_trained_tokens(examples)}

    def ratings(self) -> list[float]:
        """Returns the probability of each answer, or of its average character where it could be put in other words.

        Unlike the loss, this does not depend on the tokenizer, and one confident mistake can't outweigh many rows.
        """
        examples = list(self.batcher.examples)
        losses = self.batcher.example_losses(examples).tolist()
        rows = [row for row in self.setup.data.held_out_rows if row.messages]
        if rows and suggest(rows).has_one_right_wording:
            return [math.exp(-loss) for loss in losses]
        decode = self.setup.chat.tokenizer.decode
        answers = ([label for label in example.labels if label != IGNORED] for example in examples)
        lengths = (len(decode(answer, skip_special_tokens=True)) for answer in answers)
        return [math.exp(-loss / max(1, length)) for loss, length in zip(losses, lengths, strict=True)]


OBJECTIVE = Objective(name="sft", order=10, learns_from="answers", row_format=SupervisedRows(), loss=SftLoss)
