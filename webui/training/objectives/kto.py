"""Kahneman-Tversky optimization: a good answer's reward should lie above a baseline, and a bad one's below it.

The baseline is the mean reward of answers to other prompts, which estimates the KL divergence from the start.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from webui.core.problems import error
from webui.data.tokenize.chat_format import IGNORED, Example
from webui.training.objective import Objective
from webui.training.objectives.preference import PreferenceLoss, PreferenceRows

if TYPE_CHECKING:
    from torch import Tensor

    from webui.training.batching import Batch

_MAX_LOOK_BACK = 8  # examples, in search of one with another prompt


class _MismatchedExamples(Sequence[Example]):
    """Each prompt, with the answer to the nearest other prompt before it."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples = examples

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: int) -> Example:  # type: ignore[override]
        example = self._examples[index]
        prompt = example.ids[: example.answer_start]
        other = example
        for distance in range(1, _MAX_LOOK_BACK + 1):
            earlier = self._examples[(index - distance) % len(self)]
            if earlier.ids[: len(prompt)] != prompt or earlier.image_prompt != example.image_prompt:
                other = earlier
                break
        answer = other.ids[other.answer_start :]
        return replace(example, ids=prompt + answer, labels=[IGNORED] * len(prompt) + answer)


class KtoLoss(PreferenceLoss):
    def before_training(self) -> None:
        super().before_training()
        self._mismatched = _MismatchedExamples(self.batcher.examples)
        self._initial_mismatched_losses = self._starting_losses(self._mismatched)

    def _baseline(self, indices: Sequence[int]) -> Tensor:
        initial_losses = self._initial_mismatched_losses[self.batcher.on_device(indices)]
        current_losses = self.batcher.example_losses([self._mismatched[index] for index in indices])
        return self.plan.beta * (initial_losses - current_losses).mean().clamp(min=0)

    def _losses(self, rewards: Tensor, baseline: Tensor, examples: Sequence[Example]) -> Tensor:
        signs = self.batcher.on_device([-1 if example.is_bad else 1 for example in examples])
        return 1 - (signs * (rewards - baseline)).sigmoid()

    def begin_step(self, batch: Batch) -> float:
        self.step_baseline = self._baseline(batch.indices)
        return super().begin_step(batch)

    def summed(self, model: Any, micro_batch: Batch) -> Tensor:
        losses = self.batcher.passes.row_losses(model, micro_batch.examples)
        rewards = self.rewards(micro_batch.indices, losses)[:, 0]
        return self._losses(rewards, self.step_baseline, micro_batch.examples).sum()

    def ratings(self) -> list[float]:
        """Returns whether each answer is on its side of the baseline. Rewards and losses depend on beta."""
        indices = range(len(self.batcher))
        examples = list(self.batcher.examples)
        rewards = self.rewards(indices, self.batcher.example_losses(examples))[:, 0]
        return (self._losses(rewards, self._baseline(indices), examples) < 0.5).float().tolist()

    def metrics(self) -> dict[str, float]:
        indices = range(len(self.batcher))
        examples = list(self.batcher.examples)
        baseline = self._baseline(indices)
        rewards = self.rewards(indices, self.batcher.example_losses(examples))[:, 0]
        metrics = {"loss": float(self._losses(rewards, baseline, examples).mean())}

        good = [index for index in indices if not examples[index].is_bad]
        bad = [index for index in indices if examples[index].is_bad]
        if good and bad:
            metrics["preference_margin"] = float(rewards[good].mean() - rewards[bad].mean())
        return metrics


def _require_good_and_bad(examples: Sequence[Example], file: str) -> None:
    if len({example.is_bad for example in examples}) < 2:
        raise error("no_rows.one_sided", file=file)


OBJECTIVE = Objective(
    name="kto",
    order=30,
    learns_from="answers marked good or bad",
    row_format=PreferenceRows(),
    loss=KtoLoss,
    learning_rate_divisor=18,
    imitates_answers=False,
    check_examples=_require_good_and_bad,
)
