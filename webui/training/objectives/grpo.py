"""Group relative policy optimization. `training/grpo/` has its parts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jinja2 import TemplateError

from webui.data.conversation import Conversation
from webui.data.records import BadRow
from webui.data.tokenize.chat_format import IGNORED, ChatFormat, Example
from webui.training.objective import Objective, StepLoss, TrainingSetup, Validation

if TYPE_CHECKING:
    from webui.training.batching import Batcher


class PromptRows:
    """A row gives one example: its prompt, and an end of turn where the replies will be."""

    uses_rejected_answers = False

    def examples(self, row: Conversation, chat: ChatFormat, window: int) -> list[Example]:
        if row.text or row.images:
            raise BadRow("no_text_prompt")
        try:
            prompt = chat.prompt_ids(row.messages[:-1], row.tools)
        except (TemplateError, TypeError) as cause:
            raise BadRow("template", cause=str(cause)[:200]) from cause
        return [Example([*prompt, chat.end_of_turn], [IGNORED] * len(prompt) + [chat.end_of_turn])]

    def is_usable(self, examples: list[Example]) -> bool:
        return bool(examples)


def _loss(batcher: Batcher, setup: TrainingSetup) -> StepLoss:
    from webui.training.grpo.loss import GrpoLoss  # it imports torch

    return GrpoLoss(batcher, setup)


def _validation(batcher: Batcher, setup: TrainingSetup) -> Validation:
    from webui.training.grpo.validation import HeldOutScore

    return HeldOutScore(batcher, setup)


OBJECTIVE = Objective(
    name="grpo",
    order=50,
    learns_from="a reward for its own replies",
    row_format=PromptRows(),
    loss=_loss,
    validation=_validation,
    learning_rate_divisor=9,
    imitates_answers=False,
    samples_replies=True,
    needs=("reward",),
    refuses=("lora_dropout", "raw_text", "add_tokens"),
)
