"""How a batch is fitted into memory. It needs no torch, so that the memory estimate can decide it too."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple


class Recomputation(NamedTuple):
    """What one pass computes again in place of keeping it. `checkpointing.py` carries it out."""

    layers: int = 0  # the first so many blocks keep only their input
    tile_tokens: int | None = None  # their MLPs take so many tokens at a time
    offloaded: int = 0  # the first so many of those inputs wait in the host's memory


@dataclass(frozen=True)
class MicroBatching:
    max_tokens: int = 1024
    max_rows: int = 2**30  # in a training step
    recomputation: Callable[[int], Recomputation] | None = None  # for a micro-batch of so many tokens

    def recomputation_for(self, tokens: int) -> Recomputation:
        return self.recomputation(tokens) if self.recomputation else Recomputation()
