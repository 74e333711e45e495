"""Direct preference optimization: the better answer's reward should exceed the worse one's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from webui.data.conversation import Conversation
from webui.data.records import BadRow
from webui.data.tokenize.chat_format import ChatFormat, Example
from webui.training.objective import Objective
from webui.training.objectives.preference import PreferenceLoss, PreferenceRows

if TYPE_CHECKING:
    from torch import Tensor

    from webui.training.batching import Batch


class PairRows(PreferenceRows):
    def examples(self, row: Conversation, chat: ChatFormat, window: int) -> list[Example]:
        if row.rejected is None or row.is_bad:
            raise BadRow("no_pair")
        return super().examples(row, chat, window)

    def is_usable(self, examples: list[Example]) -> bool:
        """Returns whether both answers are left after the cut, and still differ."""
        return len(examples) == 2 and examples[0].ids != examples[1].ids


def _pair_losses(margins: Tensor) -> Tensor:
    """Returns -log(sigmoid(margins)), in a form that does not overflow."""
    return (-margins).logaddexp(margins.new_zeros(()))


class DpoLoss(PreferenceLoss):
    def _margins(self, indices: Sequence[int], losses: Tensor) -> Tensor:
        better, worse = self.rewards(indices, losses).unbind(1)
        return better - worse

    def summed(self, model: Any, micro_batch: Batch) -> Tensor:
        losses = self.batcher.passes.row_losses(model, micro_batch.examples)
        return _pair_losses(self._margins(micro_batch.indices, losses)).sum()

    def _all_margins(self) -> Tensor:
        return self._margins(range(len(self.batcher)), self.batcher.example_losses(self.batcher.examples))

    def ratings(self) -> list[float]:
        """Returns whether each pair is in the right order. Margins and losses depend on beta."""
        return (self._all_margins() > 0).float().tolist()

    def metrics(self) -> dict[str, float]:
        margins = self._all_margins()
        return {
            "loss": float(_pair_losses(margins).mean()),
            "preference_margin": float(margins.mean()),
            "preference_accuracy": float((margins > 0).float().mean()),
        }


OBJECTIVE = Objective(
    name="dpo",
    order=20,
    learns_from="pairs of a better and a worse answer",
    row_format=PairRows(),
    loss=DpoLoss,
    examples_per_row=2,
    learning_rate_divisor=18,
    imitates_answers=False,
)
