"""Log-probabilities over the whole vocabulary come a few positions at a time, and only chosen ones are kept.

With a vocabulary of 262,144 tokens each position takes a megabyte, several times over while it is computed. They stay
on the device.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch

from webui.data.tokenize.chat_format import Inputs
from webui.forward.logits import logits_at
from webui.models.backend import to_device

_VALUES_AT_ONCE = 2**24

# A reply's log-probabilities in order. Each slice has a row for each of a few positions.
Slices = Iterable[torch.Tensor]


def positions_at_once(model: Any) -> int:
    return max(1, _VALUES_AT_ONCE // model.config.get_text_config().vocab_size)


@torch.no_grad()
def reply_logprobs(
    model: Any, prompt: list[int], reply: list[int], images: Inputs | None = None
) -> Iterator[torch.Tensor]:
    """Yields a row for each token of the reply, given all that precedes it. Each slice takes a whole forward pass."""
    ids = torch.tensor([prompt + reply[:-1]], device=model.device)
    predicting_positions = torch.arange(len(prompt) - 1, ids.shape[1], device=model.device)
    for positions in predicting_positions.split(positions_at_once(model)):
        yield logits_at(model, ids, positions, images=images)[0].float().log_softmax(-1)


def from_hidden_states(
    to_logits: Callable[[torch.Tensor], torch.Tensor], replies: list[torch.Tensor], at_once: int
) -> list[Slices]:
    """Returns each reply's slices, given its last hidden states. Read them in order.

    Short replies share a matmul, as each one reads the whole output layer.
    """
    parts = torch.cat(replies).split(at_once)

    @lru_cache(maxsize=1)
    @torch.no_grad()
    def of_part(number: int) -> torch.Tensor:
        return to_logits(parts[number]).log_softmax(-1)

    def slices(start: int, end: int) -> Iterator[torch.Tensor]:
        for number in range(start // at_once, math.ceil(end / at_once)):
            offset = number * at_once
            yield of_part(number)[max(0, start - offset) : end - offset]

    bounds = [0, *accumulate(map(len, replies))]
    return [slices(start, end) for start, end in pairwise(bounds)]


def gather_logprobs(slices: Slices, candidates: list[list[int]]) -> torch.Tensor:
    """Returns the log-probabilities of each position's candidate tokens. A negative id counts from the end.

    Only these come to the host.
    """
    wanted = torch.tensor(candidates)
    parts = []
    first = 0
    for rows in slices:
        parts.append(rows.gather(1, to_device(wanted[first : first + len(rows)] % rows.shape[1], rows.device)))
        first += len(rows)
    return torch.cat(parts).cpu()


class ReplyScores(NamedTuple):
    """On the host, with a row for each of a reply's positions."""

    logprobs: torch.Tensor  # of the reply's own tokens
    top_ids: torch.Tensor  # the likeliest tokens
    top_logprobs: torch.Tensor


def along_reply(slices: Slices, reply: list[int], vocabulary_size: int, top: int) -> ReplyScores:
    """Keeps the `top` likeliest tokens of each position. No id from `vocabulary_size` on is among them."""
    parts = []
    first = 0
    for rows in slices:
        tokens = to_device(reply[first : first + len(rows)], rows.device)
        likeliest = rows[:, :vocabulary_size].topk(top)
        parts.append((rows.gather(1, tokens[:, None])[:, 0], likeliest.indices, likeliest.values))
        first += len(rows)
    return ReplyScores(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))
