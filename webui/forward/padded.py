"""Rows as a padded batch, through the model's own forward pass. It is the plain path that the others are held to."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from webui.data.tokenize.chat_format import IGNORED, Example, Inputs
from webui.forward.logits import logits_at, no_positions
from webui.models.backend import to_device


def collate(examples: Sequence[Example]) -> dict[str, torch.Tensor]:
    def padded(rows: list[list[int]], filler: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=filler)

    # Padding is told by position, never by id: many models pad with their end-of-turn token.
    return {
        "input_ids": padded([example.ids for example in examples], 0),
        "attention_mask": padded([[1] * len(example.ids) for example in examples], 0),
        "labels": padded([example.labels for example in examples], IGNORED),
    }


def padded_losses(
    model: Any, rows: Sequence[Example], device: torch.device, images: Inputs | None = None
) -> torch.Tensor:
    """Returns the loss of each trained token, from the model's own logits."""
    logits, targets = padded_logits(model, rows, device, images)
    return cross_entropy(logits, targets, reduction="none")


def padded_logits(
    model: Any, rows: Sequence[Example], device: torch.device, images: Inputs | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the logits that predict each trained token, and those tokens."""
    batch = collate(rows)
    targets = batch["labels"][:, 1:]
    trained_positions = (targets != IGNORED).any(dim=0).nonzero().squeeze(1)
    logits = _logits(model, batch, to_device(trained_positions, device), images)
    trained_logits, trained_targets = _at_trained(logits, targets[:, trained_positions])
    return trained_logits.float(), trained_targets


def padded_hidden(
    model: Any, decoder: Any, rows: Sequence[Example], device: torch.device, images: Inputs | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the last hidden state before each trained token, and those tokens."""
    batch = collate(rows)
    states: list[torch.Tensor] = []

    def keep_states(_decoder: Any, _args: Any, output: Any) -> None:
        states.append(output[0])

    with decoder.register_forward_hook(keep_states):
        _logits(model, batch, no_positions(device), images)
    return _at_trained(states.pop(), batch["labels"][:, 1:])


def _logits(model: Any, batch: dict[str, torch.Tensor], positions: torch.Tensor, images: Inputs | None) -> torch.Tensor:
    ids = to_device(batch["input_ids"], positions.device)
    mask = to_device(batch["attention_mask"], positions.device)
    return logits_at(model, ids, positions, mask, images)


def _at_trained(values: torch.Tensor, targets: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the values and the targets where there is a loss. The targets come on the CPU, so nothing waits."""
    is_trained = targets != IGNORED
    rows, columns = to_device(is_trained.nonzero(), values.device).unbind(1)
    return values[rows, columns], to_device(targets[is_trained], values.device)
