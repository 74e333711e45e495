"""Split a step's batch into micro-batches, and share them among the processes.

Every process sees the whole batch and takes its share, so that any number of processes learn the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import torch

from webui.core.events import Events
from webui.data.tokenize.chat_format import Example
from webui.forward.passes import Passes
from webui.models.backend import to_device
from webui.training.distributed import process_group

_EXAMPLES_AT_ONCE = 64

Positions = list[int]  # of a micro-batch's rows within their batch
RowLosses = Callable[[Any, Sequence[Example]], torch.Tensor]  # runs a micro-batch through a model
MicroBatchLoss = Callable[[], torch.Tensor]  # runs a forward pass, and returns its part of the step's loss


@dataclass(frozen=True)
class Batch:
    """Some rows: those of a step, or of one of its micro-batches."""

    indices: list[int]  # in the data set, or among the step's replies if the objective samples them
    groups: list[list[Example]]  # each row's examples, which go through the model together

    @property
    def examples(self) -> list[Example]:
        return [example for group in self.groups for example in group]

    def select(self, positions: Positions) -> "Batch":
        indices = [self.indices[position] for position in positions]
        groups = [self.groups[position] for position in positions]
        return Batch(indices, groups)


class Batcher:
    """A set of rows, with the means to run them through the model."""

    def __init__(self, passes: Passes, examples: Sequence[Example], examples_per_row: int = 1) -> None:
        self.passes = passes
        self.examples = examples
        self.examples_per_row = examples_per_row

    def __len__(self) -> int:
        return len(self.examples) // self.examples_per_row

    def on_device(self, values: Any) -> torch.Tensor:
        """Sends values to the model's device. `new_tensor`, or a list as an index, would wait for it."""
        return to_device(values, self.passes.model.device)

    def batch(self, indices: Sequence[int]) -> Batch:
        groups = []
        for index in indices:
            first = index * self.examples_per_row
            groups.append([self.examples[first + offset] for offset in range(self.examples_per_row)])
        return Batch(list(indices), groups)

    def split(self, batch: Batch) -> list[Positions]:
        """Returns this process's micro-batches."""
        return self._own_micro_batches([self._as_one_example(group) for group in batch.groups])

    def example_losses(
        self, examples: Sequence[Example], row_losses: RowLosses | None = None, events: Events | None = None
    ) -> torch.Tensor:
        """Returns each example's summed loss, without gradients. Every process must call it, and gets all.

        By default the loss is the cross-entropy. `events` is told the progress.
        """
        row_losses = row_losses or self.passes.row_losses
        losses = []
        for start in range(0, len(examples), _EXAMPLES_AT_ONCE):
            if events:
                events.progress(start, len(examples))
            end = min(start + _EXAMPLES_AT_ONCE, len(examples))
            with self.passes.evaluating():
                losses.append(self._losses_together([examples[index] for index in range(start, end)], row_losses))
        return torch.cat(losses)

    @torch.no_grad()
    def _losses_together(self, examples: list[Example], row_losses: RowLosses) -> torch.Tensor:
        model = self.passes.model
        losses = torch.zeros(len(examples), device=model.device)
        for positions in self._own_micro_batches(examples):
            if positions:
                micro_batch = [examples[position] for position in positions]
                losses[self.on_device(positions)] = row_losses(model, micro_batch).to(losses)
            else:  # a sharded model needs every process in every forward pass
                row_losses(model, examples[:1])
        return process_group.all_reduce_sum(losses)

    def _as_one_example(self, group: list[Example]) -> Example:
        """Returns one example that costs as many tokens as the group does."""
        first, *others = group
        if not others:
            return first
        ids = list(first.ids)
        for example in others:
            shared_tokens = example.answer_start if self.passes.shares_all_layers else 0
            ids += example.ids[shared_tokens:]
        return Example(ids, ids)

    def _own_micro_batches(self, examples: list[Example]) -> list[Positions]:
        """Returns this process's micro-batches. Every process gets as many, if need be empty ones."""
        ordered = sorted(examples, key=lambda example: example.ids)  # so that rows with one prefix stay together
        micro_batches_by_rank = []
        for rank in range(process_group.size()):
            start = len(ordered) * rank // process_group.size()
            end = len(ordered) * (rank + 1) // process_group.size()
            micro_batches_by_rank.append(self.passes.split(ordered[start:end]))
        rounds = zip_longest(*micro_batches_by_rank, fillvalue=())
        return _positions([by_rank[process_group.rank()] for by_rank in rounds], examples)


def _positions(micro_batches: Sequence[Sequence[Example]], examples: list[Example]) -> list[Positions]:
    position_of = {id(example): position for position, example in enumerate(examples)}
    return [[position_of[id(example)] for example in micro_batch] for micro_batch in micro_batches]
