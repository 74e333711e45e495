"""What a fast path is tried on before it is used, and how far from the plain path it may be."""

from collections.abc import Sequence

import torch

from webui.data.tokens import IGNORED, Example

# What a model raises when a fast path doesn't suit it.
MISFITS = (RuntimeError, TypeError, ValueError, AttributeError, LookupError)
# The root mean square between the two paths' losses that rounding explains.
MOST_DIFFERENCE = {torch.float32: 2e-3, torch.float16: 0.03, torch.bfloat16: 0.2}
_BROKEN_LOSS = 1e4
_PROOF_TOKENS = 16  # on each side of the position where two rows part
_CAUSE_CHARACTERS = 200


def rms_difference(losses: torch.Tensor, plain: torch.Tensor) -> float:
    """A loss that is not finite counts as a huge one. So two paths agree where both break, and differ if one does."""
    losses, plain = (values.nan_to_num(nan=_BROKEN_LOSS, posinf=_BROKEN_LOSS) for values in (losses, plain))
    return float((losses - plain).square().mean().sqrt())


def described(cause: Exception) -> str:
    return f"{type(cause).__name__}: {cause}"[:_CAUSE_CHARACTERS]


def answer_alone(row: Example) -> Example:
    ids = [label for label in row.labels if label != IGNORED]
    return Example(ids, ids)


def _fork_position(first: list[int], other: list[int]) -> int:
    """Returns where two rows first differ, or the middle of the first if they never do."""
    for position, (one_id, other_id) in enumerate(zip(first, other, strict=False)):
        if one_id != other_id:
            return position
    return len(first) // 2


def proof_rows(rows: Sequence[Example]) -> list[Example]:
    """Returns short pieces of these rows, every token trained, that share, branch and start apart as whole rows do."""
    first = rows[0].ids
    last = rows[-1].ids
    fork = _fork_position(first, last)
    start = max(0, fork - _PROOF_TOKENS)
    trunk = first[start : fork + _PROOF_TOKENS]
    apart = last[-_PROOF_TOKENS:]
    branch = first[start:fork] + apart[::-1]
    return [Example(ids, [IGNORED, *ids[1:]]) for ids in (trunk, branch, apart) if len(ids) > 1]
