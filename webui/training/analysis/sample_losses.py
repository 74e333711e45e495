"""What each example's last answer cost just before the model last trained on it.

A step teaches the model its rows by heart, the wrong ones too. The losses from before that step still tell them apart,
and training has computed them anyway.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from webui.data.tokenize.chat_format import IGNORED, Example

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

MAX_ROWS = 20_000
_KEPT_TOKENS = 256


class Visit(NamedTuple):
    """One step's losses on one answer."""

    step: int  # the number of steps before it
    is_revisit: bool  # in the first epoch, every early row surprises
    mean: float
    last_losses: NDArray[Any]  # of the tokens at its end


class SampleLosses:
    def __init__(self) -> None:
        self._of_step: list[tuple[Sequence[Example], Tensor]] = []
        self._visits: dict[int, Visit] = {}  # by the hash of the example's tokens

    def note(self, examples: Sequence[Example], token_losses: Tensor) -> None:
        """Takes a micro-batch's losses, and leaves them on the device until the step has ended."""
        self._of_step.append((examples, token_losses.detach()))

    def end_step(self, step: int, is_revisit: bool) -> None:
        for examples, token_losses in self._of_step:
            losses = token_losses.float().cpu().numpy()
            end = 0
            for example in examples:
                labels = example.labels[1:]
                end += len(labels) - labels.count(IGNORED)
                answer_tokens = [*reversed(labels), IGNORED].index(IGNORED)
                key = hash(tuple(example.ids))
                if answer_tokens and (key in self._visits or len(self._visits) < MAX_ROWS):
                    of_answer = losses[end - answer_tokens : end]
                    last_losses = of_answer[-_KEPT_TOKENS:].copy()
                    self._visits[key] = Visit(step, is_revisit, float(of_answer.mean()), last_losses)
        self._of_step.clear()

    def merge(self, all_gather: Callable[[Any], list[Any]]) -> None:
        """Keeps each example's latest visit in any process."""
        visits = [item for of_process in all_gather(self._visits) for item in of_process.items()]
        self._visits = dict(sorted(visits, key=lambda item: item[1].step))

    def last_visit(self, ids: list[int]) -> Visit | None:
        return self._visits.get(hash(tuple(ids)))
