"""What a fast path is tried on before it is used, and how far from the plain path it may be."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from webui.core.i18n import Translator
from webui.core.log import log_in_words
from webui.data.tokenize.chat_format import IGNORED, Example
from webui.models.backend import backend_of

# What a model raises when a fast path doesn't suit it.
MISFITS = (RuntimeError, TypeError, ValueError, AttributeError, LookupError)
# The root mean square between the two paths' losses that rounding explains.
MOST_DIFFERENCE = {torch.float32: 2e-3, torch.float16: 0.03, torch.bfloat16: 0.2}
# The same between their gradients, as a share of the plain path's.
MOST_GRADIENT_ERROR = {torch.float32: 0.02, torch.float16: 0.2, torch.bfloat16: 0.5}
_BROKEN_LOSS = 1e4
_B_COLUMN_NORM = 0.1  # the update is then a few percent of a layer's input
_SAMPLED_VALUES = 1024  # of each weight's gradient, so that a proof holds no copy of them all
_NEGLIGIBLE_SHARE = 0.01  # of the whole gradient. The gradient of a key's bias, for one, is all rounding.
_BRANCHES = 8  # behind a long prefix
_PROOF_TOKENS = 16  # on each side of the position where two rows part
_CAUSE_CHARACTERS = 200

TokenLosses = Callable[[Sequence[Example]], torch.Tensor]  # one path through the model


class Difference(NamedTuple):
    losses: float
    gradients: float | None  # None if nothing is trained

    def is_rounding(self, dtype: torch.dtype) -> bool:
        return self.losses <= MOST_DIFFERENCE[dtype] and (self.gradients or 0) <= MOST_GRADIENT_ERROR[dtype]

    def text(self, words: Translator) -> str:
        return words("log.losses_differ" if self.gradients is None else "log.gradients_differ", **self._asdict())


def log_proof(path: str, is_used: bool, outcome: Difference | Exception) -> None:
    def say(words: Translator) -> str:
        reason = outcome.text(words) if isinstance(outcome, Difference) else described(outcome)
        return words("log.used" if is_used else "log.not_used", path=words(f"log.tried.{path}"), reason=reason)

    log_in_words(say)


class Proof:
    """The plain path's losses and gradients on a few micro-batches, to hold other paths to."""

    def __init__(self, model: Any, batches: list[list[Example]], plain: TokenLosses) -> None:
        self._model = model
        self._batches = batches
        self._zero_matrices = [weight for name, weight in model.named_parameters() if _is_new_lora_b(name, weight)]
        self._losses, self._gradients = self._run(plain)

    def difference(self, path: TokenLosses) -> Difference:
        losses, gradients = self._run(path)
        return Difference(rms_difference(losses, self._losses), _gradient_error(gradients, self._gradients))

    def _run(self, path: TokenLosses) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        is_trained = any(weight.requires_grad for weight in self._model.parameters())
        losses = []
        self._model.eval().zero_grad()
        try:
            with _filled_at_random(self._zero_matrices), torch.set_grad_enabled(is_trained):
                for rows in self._batches:
                    losses.append(path(rows))
                    if is_trained:
                        losses[-1].sum().backward()
            return torch.cat(losses).detach().cpu(), _sampled_gradients(self._model)
        finally:
            self._model.zero_grad()


def _is_new_lora_b(name: str, weight: torch.Tensor) -> bool:
    is_whole = type(weight) is torch.nn.Parameter  # and not a shard
    return "lora_B" in name and is_whole and weight.requires_grad and not weight.any()


@contextmanager
def _filled_at_random(zero_matrices: list[torch.Tensor]) -> Iterator[None]:
    """While LoRA's B is zero, so are the update and A's gradient, and a path could get both wrong unseen."""
    for seed, matrix in enumerate(zero_matrices):
        generator = backend_of(matrix.device).generator(seed)
        matrix.data.normal_(std=_B_COLUMN_NORM / len(matrix) ** 0.5, generator=generator)
    try:
        yield
    finally:
        for matrix in zero_matrices:
            matrix.data.zero_()


def _sampled_gradients(model: Any) -> dict[str, torch.Tensor]:
    """Returns some values of each trained weight's gradient. Those of all blocks go together."""
    samples = defaultdict(list)
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            gradient = torch.zeros_like(weight) if weight.grad is None else weight.grad
            values = (gradient.to_local() if hasattr(gradient, "to_local") else gradient).flatten()
            stride = len(values) // _SAMPLED_VALUES | 1  # odd, so that it does not stay in one column
            samples[re.sub(r"\d+", "", name)].append(values[::stride].to(model.device, torch.float32, copy=True))
    return {kind: torch.cat(parts).cpu() for kind, parts in samples.items()}


def _gradient_error(gradients: dict[str, torch.Tensor], plain: dict[str, torch.Tensor]) -> float | None:
    """Returns the largest relative error of any kind of weight, or None if the plain path gives nothing to go by."""
    size = torch.cat(list(plain.values())).norm() if plain else torch.zeros(())
    if not size or not size.isfinite():
        return None
    errors = [
        (gradients[kind] - plain[kind]).norm() / (plain[kind].norm() + _NEGLIGIBLE_SHARE * size) for kind in plain
    ]
    return float(torch.stack(errors).nan_to_num(nan=torch.inf).max())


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


def long_prefix_rows(rows: Sequence[Example]) -> list[Example]:
    """Returns rows that share nearly all of their tokens, as rows under a long system prompt do."""
    tokens = [token for row in rows for token in row.ids]
    prefix = (tokens * _PROOF_TOKENS)[: 2 * _PROOF_TOKENS]
    branches = [[*prefix, number, *tokens[-2:]] for number in range(_BRANCHES)]
    return [Example(ids, [IGNORED] * len(prefix) + ids[len(prefix) :]) for ids in branches]
