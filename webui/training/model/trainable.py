"""The model as it is trained: which weights change, and what they were at the start."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from webui.data.tokenize.chat_format import ChatFormat
from webui.models import load
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_tokenizer
from webui.training.distributed import process_group
from webui.training.model.lora import add_adapter
from webui.training.plan import Plan


def load_trainable(source: Source, chat: ChatFormat, plan: Plan, with_experts: bool) -> Any:
    # Small updates would vanish in 16 bits, so whole weights are kept in float32 and rounded for each matmul.
    precision = "float32" if plan.is_full else plan.precision
    base = source.model_copy(update={"adapter": None})
    model = load.load_model(base, precision, placement=_placement(plan), with_adapter=not plan.is_full)
    new_token_ids = _add_tokens(model, source, chat, plan.resolved.add_tokens)
    if plan.is_full:
        model.requires_grad_(False)
        model.get_decoder().requires_grad_(True)
        model.get_output_embeddings().requires_grad_(True)
    elif source.adapter:
        model = load.add_adapter(model, source, trainable=True)
    else:
        model = add_adapter(model, plan.resolved, new_token_ids, with_experts)
    if plan.sharding == "fsdp":
        process_group.shard(model, plan.is_full)
    return model


def _placement(plan: Plan) -> str | None:
    if plan.sharding == "fsdp":
        return "cpu"  # only its shards go to the GPU
    if plan.sharding == "layers":
        return None  # the loader spreads it over the GPUs
    return process_group.own_device()


def _add_tokens(model: Any, source: Source, chat: ChatFormat, tokens: list[str]) -> list[int]:
    """Gives each new token the mean embedding of the pieces that it replaces, and returns the tokens' ids."""
    if not tokens:
        return []
    ids = chat.tokenizer.convert_tokens_to_ids(tokens)
    if max(ids) >= len(model.get_input_embeddings().weight):
        model.resize_token_embeddings(max(ids) + 1, mean_resizing=False)
    pieces_by_token = load_tokenizer(source)(tokens, add_special_tokens=False)["input_ids"]
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        embeddings = layer.weight.data
        embeddings[ids] = torch.stack([embeddings[pieces].mean(0) for pieces in pieces_by_token])
    return sorted(set(ids))


def round_trained_weights(model: Any, precision: str) -> None:
    """Rounds the trained weights to what the matmuls saw, and what will be saved."""
    for weight in process_group.trained_weights(model):
        weight.copy_(weight.to(getattr(torch, precision)))


class InitialWeights:
    """A copy of the trained weights from before training. With them in place, the model is what it started from."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._stored = [weight.to("cpu", copy=True) for weight in process_group.trained_weights(model)]

    def restore(self) -> None:
        for weight, stored in zip(process_group.trained_weights(self._model), self._stored, strict=True):
            weight.copy_(stored)

    @contextmanager
    def restored(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for index, weight in enumerate(process_group.trained_weights(self._model)):
            current = weight.to("cpu", copy=True)
            weight.copy_(self._stored[index])
            self._stored[index] = current
