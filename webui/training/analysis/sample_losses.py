"""What each row's answer cost just before the model last trained on it.

A step teaches the model its rows by heart, the wrong ones too. The losses from before that step still tell them apart,
and training has computed them anyway.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from webui.data.tokenize.chat_format import IGNORED, Example

if TYPE_CHECKING:
    from torch import Tensor

MAX_ROWS = 20_000
_KEPT_TOKENS = 256  # at the end of each example


class _Visit(NamedTuple):
    step: int
    losses: Tensor


class SampleLosses:
    def __init__(self) -> None:
        self.step: int | None = None  # nothing is noted until it is set
        self._visits: dict[int, _Visit] = {}  # by the hash of the tokens up to the last trained one

    def note(self, examples: Sequence[Example], token_losses: Tensor) -> None:
        if self.step is None:
            return
        start = 0
        for example in examples:
            trained = [position for position, label in enumerate(example.labels) if position and label != IGNORED]
            if trained:
                losses = token_losses.detach()[start : start + len(trained)][-_KEPT_TOKENS:].clone()
                self._visits[hash(tuple(example.ids[: trained[-1] + 1]))] = _Visit(self.step, losses)
            start += len(trained)

    def merge(self, all_gather: Callable[[Any], list[Any]]) -> None:
        """Keeps each example's latest visit in any process."""
        own = {key: _Visit(visit.step, visit.losses.cpu()) for key, visit in self._visits.items()}
        visits = [item for of_process in all_gather(own) for item in of_process.items()]
        self._visits = dict(sorted(visits, key=lambda item: item[1].step))

    def largest(self, ids: list[int], last_tokens: int) -> float:
        """Returns the largest loss among the last tokens of this example, or 0 if it was not noted."""
        visit = self._visits.get(hash(tuple(ids)))
        return float(visit.losses[-last_tokens:].max()) if visit else 0.0
