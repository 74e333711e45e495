"""From last hidden states to logits and losses, without holding the whole vocabulary's logits for every token."""

from typing import Any

import torch
from torch.nn.functional import cross_entropy, linear, softplus
from torch.utils.checkpoint import checkpoint

from webui.models.memory import LOGITS_AT_ONCE

# A slice of the vocabulary: wide enough to multiply at full speed, and on a CPU small enough to stay in its cache.
_SLICE_TOKENS = {"cuda": 2**15, "other": 2**11}


class Head:
    def __init__(self, model: Any) -> None:
        config, self._model = model.config.get_text_config(), model
        self._scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
        self._cap, self._vocabulary = getattr(config, "final_logit_softcapping", None), config.vocab_size

    def _finished(self, products: torch.Tensor) -> torch.Tensor:
        logits = products.float() if self._scale == 1 else products.float() * self._scale
        return (logits / self._cap).tanh() * self._cap if self._cap else logits

    def logits(self, hidden: torch.Tensor) -> torch.Tensor:
        layer = self._model.get_output_embeddings()
        return self._finished(layer(hidden.to(layer.weight.dtype)))

    def losses(self, hidden: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        """The cross-entropy of each token."""
        layer, kind = self._model.get_output_embeddings(), "cuda" if hidden.is_cuda else "other"
        if type(layer) is torch.nn.Linear and not any(each.requires_grad for each in layer.parameters()):
            width = min(_SLICE_TOKENS[kind], max(64, LOGITS_AT_ONCE[kind] // len(tokens)))
            given = hidden.detach().to(layer.weight), tokens.to(layer.weight.device)
            losses, gradients = (
                each.to(hidden.device) for each in self._sweep(layer, *given, width, hidden.requires_grad)
            )
            return losses + ((hidden - hidden.detach()) * gradients).sum(-1)  # adds 0, with that gradient

        def part_losses(states: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
            return cross_entropy(self.logits(states), wanted, reduction="none")

        # Each part's logits are made again for the backward pass, rather than kept.
        size = max(64, LOGITS_AT_ONCE[kind] // self._vocabulary)
        parts = zip(hidden.split(size), tokens.split(size), strict=True)
        return torch.cat([checkpoint(part_losses, *each, use_reentrant=False) for each in parts])

    def _sweep(
        self, layer: torch.nn.Linear, hidden: torch.Tensor, tokens: torch.Tensor, width: int, with_gradients: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each token's loss, and its gradient by the hidden state, in one reading of a frozen layer.

        The softmax is a running one. It leaves the wanted token out, or in 16 bits rounding would drown the small
        gradient of what is already learned.
        """
        wanted = layer.weight[tokens].float()
        own = self._finished((hidden * wanted).sum(-1) + (0 if layer.bias is None else layer.bias[tokens]))[:, None]
        # Of the other tokens: the sum of exp(logit - top), and that of their rows of the layer, weighted so.
        top, mass, pull = own, torch.zeros_like(own), torch.zeros_like(wanted)
        for start in range(0, len(layer.weight), width):
            rows = layer.weight[start : start + width]
            logits = self._finished(
                linear(hidden, rows, None if layer.bias is None else layer.bias[start : start + width])
            )
            slopes, places = self._slopes(logits), tokens[:, None] - start
            nearest = places.clamp(0, len(rows) - 1)
            logits.scatter_add_(1, nearest, torch.zeros_like(own).masked_fill_(nearest == places, -torch.inf))
            earlier, top = top, top.maximum(logits.amax(1, keepdim=True))
            shrink, shares = (earlier - top).exp(), logits.sub_(top).exp_()
            mass = mass * shrink + shares.sum(1, keepdim=True)
            if with_gradients:
                pull.mul_(shrink).add_((shares * slopes if self._cap else shares).to(rows.dtype) @ rows)
        gradients = (pull - mass * self._slopes(own) * wanted) * (self._scale / (mass + (own - top).exp()))
        return softplus(mass.log() + top - own)[:, 0], gradients

    def _slopes(self, logits: torch.Tensor) -> torch.Tensor | float:
        """Of the cap, where it gave these logits."""
        return 1 - (logits / self._cap).square() if self._cap else 1.0
