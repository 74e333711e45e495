"""From last hidden states to logits and losses, without holding the whole vocabulary's logits for every token.

A tensor lives as long as its name. So some large intermediate values here have none.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from typing import Any

import torch
from torch.nn.functional import cross_entropy, softplus
from torch.utils.checkpoint import checkpoint

from webui.forward.matmul import input_gradient, is_plain_linear, linear
from webui.models.backend import backend_of

_MIN_CHUNK_TOKENS = 64

Reduce = Callable[..., torch.Tensor]  # from some tokens' logits, and other tensors about them, to a line for each


def _is_frozen_linear(layer: torch.nn.Module) -> bool:
    return is_plain_linear(layer) and not any(parameter.requires_grad for parameter in layer.parameters())


def _loss_and_hit(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return torch.stack([cross_entropy(logits, targets, reduction="none"), logits.argmax(-1) == targets], -1)


class Head:
    """A model's output layer, with the scale and the soft cap that some families apply to its logits."""

    def __init__(self, model: Any, autocast: Callable[[], AbstractContextManager[Any]] = nullcontext) -> None:
        config = model.config.get_text_config()
        multiplier = getattr(config, "logit_scale", None) or 1
        divisor = getattr(config, "logits_scaling", None) or 1
        self._model = model
        self._autocast = autocast
        self._scale = multiplier / divisor
        self._cap = getattr(config, "final_logit_softcapping", None)
        self._vocabulary_size = config.vocab_size
        self._bfloat16_copy: torch.nn.Linear | None = None
        self._hits: list[torch.Tensor] | None = None

    def keep_bfloat16_copy(self) -> None:
        """Losses with a gradient then multiply in bfloat16, if the layer is frozen."""
        layer = self._model.get_output_embeddings()
        if _is_frozen_linear(layer):
            self._bfloat16_copy = deepcopy(layer).bfloat16()

    def drop_bfloat16_copy(self) -> None:
        self._bfloat16_copy = None

    def logits(self, hidden: torch.Tensor) -> torch.Tensor:
        layer = self._model.get_output_embeddings()
        with self._autocast():  # a head that is trained is held in float32
            products = layer(hidden.to(layer.weight.dtype))
        return self._scaled_and_capped(products)

    def losses(self, hidden: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Returns the cross-entropy of each target token, given the hidden state that predicts it."""
        layer = self._model.get_output_embeddings()
        if self._bfloat16_copy and hidden.requires_grad:
            layer = self._bfloat16_copy
        if _is_frozen_linear(layer):
            return self._losses_in_vocabulary_slices(layer, hidden, targets)
        losses, hits = self.in_token_chunks(_loss_and_hit, hidden, targets).unbind(-1)
        if self._hits is not None:
            self._hits.append(hits.detach().bool())
        return losses

    @contextmanager
    def noting_hits(self, hits: list[torch.Tensor]) -> Iterator[None]:
        """Within it, `losses` adds to the list whether each target was the likeliest token."""
        self._hits = hits
        try:
            yield
        finally:
            self._hits = None

    def _scaled_and_capped(self, products: torch.Tensor) -> torch.Tensor:
        logits = products.float() if self._scale == 1 else products.float() * self._scale
        if self._cap:
            return (logits / self._cap).tanh() * self._cap
        return logits

    def _cap_derivative(self, logits: torch.Tensor) -> torch.Tensor | float:
        """Returns the derivative of the soft cap at the points where it gave these logits."""
        if self._cap:
            return 1 - (logits / self._cap).square()
        return 1.0

    def in_token_chunks(self, reduce: Reduce, hidden: torch.Tensor, *beside: torch.Tensor) -> torch.Tensor:
        """Works with any layer. Each chunk's logits are computed again for the backward pass, rather than kept."""

        def reduce_chunk(chunk_hidden: torch.Tensor, *chunks_beside: torch.Tensor) -> torch.Tensor:
            return reduce(self.logits(chunk_hidden), *chunks_beside)

        size = max(_MIN_CHUNK_TOKENS, backend_of(hidden.device).profile.logits_at_once // self._vocabulary_size)
        chunks = zip(*(tensor.split(size) for tensor in (hidden, *beside)), strict=True)
        return torch.cat([checkpoint(reduce_chunk, *chunk, use_reentrant=False) for chunk in chunks])

    def _losses_in_vocabulary_slices(
        self, layer: torch.nn.Linear, hidden: torch.Tensor, targets: torch.Tensor
    ) -> torch.Tensor:
        """Needs a frozen layer, which it reads once for both the losses and their gradients."""
        profile = backend_of(layer.weight.device).profile
        size = max(_MIN_CHUNK_TOKENS, profile.logits_at_once // profile.vocabulary_slice)
        chunks = zip(hidden.split(size), targets.split(size), strict=True)
        return torch.cat([self._chunk_losses(layer, *chunk, profile.vocabulary_slice) for chunk in chunks])

    def _chunk_losses(
        self, layer: torch.nn.Linear, hidden: torch.Tensor, targets: torch.Tensor, width: int
    ) -> torch.Tensor:
        losses, gradients = self._sweep(
            layer, hidden.detach().to(layer.weight), targets.to(layer.weight.device), width, hidden.requires_grad
        )
        losses = losses.to(hidden.device)
        gradients = gradients.to(hidden.device)
        # The second term is 0. It is there to hand autograd the gradients that were computed by hand.
        return losses + ((hidden - hidden.detach()) * gradients).sum(-1)

    def _sweep(
        self, layer: torch.nn.Linear, hidden: torch.Tensor, targets: torch.Tensor, width: int, with_gradients: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns each target's loss, and the gradient of that loss with respect to its hidden state.

        This is an online softmax over slices of the vocabulary. Its sums leave the target token out, or in 16 bits
        rounding would drown the small gradient of what is already learned.
        """
        target_weights = layer.weight[targets].float()
        target_bias = 0 if layer.bias is None else layer.bias[targets]
        target_logits = self._scaled_and_capped((hidden * target_weights).sum(-1) + target_bias)[:, None]

        running_max = target_logits
        # Over the other tokens: the sum of exp(logit - running_max), and the sum of their weights, each times that.
        exp_sum = torch.zeros_like(target_logits)
        weighted_sum = torch.zeros_like(target_weights)
        for start in range(0, len(layer.weight), width):
            weights = layer.weight[start : start + width]
            bias = None if layer.bias is None else layer.bias[start : start + width]
            logits = self._scaled_and_capped(linear(hidden, weights, bias))
            slopes = self._cap_derivative(logits)

            # Adds minus infinity to a target that lies in this slice. Any other row gets 0 added at the slice's edge.
            columns = targets[:, None] - start
            nearest_columns = columns.clamp(0, len(weights) - 1)
            is_in_slice = nearest_columns == columns
            logits.scatter_add_(
                1, nearest_columns, torch.zeros_like(target_logits).masked_fill_(is_in_slice, -torch.inf)
            )

            previous_max = running_max
            running_max = running_max.maximum(logits.amax(1, keepdim=True))
            rescale = (previous_max - running_max).exp()
            exps = logits.sub_(running_max).exp_()
            exp_sum = exp_sum * rescale + exps.sum(1, keepdim=True)
            if with_gradients:
                weighted_sum.mul_(rescale)
                weighted_sum.add_(input_gradient((exps * slopes if self._cap else exps).to(weights.dtype), weights))

        if self._hits is not None:
            self._hits.append((running_max == target_logits)[:, 0])
        denominator = exp_sum + (target_logits - running_max).exp()  # the softmax's, with the target
        target_slopes = self._cap_derivative(target_logits)
        gradients = (weighted_sum - exp_sum * target_slopes * target_weights) * (self._scale / denominator)
        losses = softplus(exp_sum.log() + running_max - target_logits)[:, 0]
        return losses, gradients
