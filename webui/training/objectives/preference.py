"""What DPO and KTO share.

Their losses are those of TRL's DPOTrainer and KTOTrainer, and a test holds them to these. They are computed here so
that a pair's prompt goes through the model once, and so that they share sharding, images and resuming.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from webui.data.conversation import Conversation, as_context
from webui.data.records import BadRow
from webui.data.tokenize.chat_format import ChatFormat, Example
from webui.training.objective import Loss

if TYPE_CHECKING:
    from torch import Tensor


class PreferenceRows:
    """A row gives an example for its last answer, and then one for its rejected answer, if it has one."""

    uses_rejected_answers = True

    def examples(self, row: Conversation, chat: ChatFormat, window: int) -> list[Example]:
        if row.text:
            raise BadRow("no_pair")
        if row.rejected == row.messages[-1]:
            raise BadRow("same_pair")

        # Earlier answers are context, and are not trained.
        context = as_context(row.messages[:-1])
        answers = [(row.messages[-1], row.is_bad)]
        if row.rejected:
            answers.append((row.rejected, True))

        examples = []
        for answer, is_bad in answers:
            trained_answer = {key: value for key, value in answer.items() if key != "weight"}
            conversation = replace(row, messages=[*context, trained_answer])
            examples.append(replace(chat.examples(conversation)[-1], is_bad=is_bad))
        return examples

    def is_usable(self, examples: list[Example]) -> bool:
        return bool(examples)


class PreferenceLoss(Loss):
    """An answer's reward is how much its log-probability has risen since the start, times beta."""

    def before_training(self) -> None:
        # Scored once, so that no second copy of the model is needed as a reference.
        losses = self._starting_losses(self.batcher.examples)
        self._initial_losses = losses.view(len(self.batcher), self.batcher.examples_per_row)

    def _starting_losses(self, examples: Sequence[Example]) -> Tensor:
        events = self.setup.run.events
        events.phase("scoring_start")
        return self.batcher.example_losses(examples, events=events)

    def rewards(self, indices: Sequence[int], losses: Tensor) -> Tensor:
        """Returns a line for each of these rows, with the reward of each of its examples."""
        initial_losses = self._initial_losses[self.batcher.on_device(indices)]
        current_losses = losses.view(-1, self.batcher.examples_per_row).to(initial_losses.device)
        return self.plan.beta * (initial_losses - current_losses)
