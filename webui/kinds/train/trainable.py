"""The model as it is trained: which weights change, and what they were at the start."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from webui.data.tokens import ChatFormat
from webui.kinds.train import world
from webui.kinds.train.lora import add_adapter
from webui.kinds.train.spec import TrainSpec
from webui.models import load
from webui.models.locate import Source
from webui.models.tokenizer import load_tokenizer


def _add_tokens(model: Any, source: Source, chat: ChatFormat, spec: TrainSpec) -> list[int]:
    """Each begins as the mean of the pieces that it replaces."""
    ids = chat.tokenizer.convert_tokens_to_ids(spec.add_tokens)
    if max(ids) >= len(model.get_input_embeddings().weight):
        model.resize_token_embeddings(max(ids) + 1, mean_resizing=False)
    pieces = load_tokenizer(source)(spec.add_tokens, add_special_tokens=False)["input_ids"]
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        layer.weight.data[ids] = torch.stack([layer.weight.data[each].mean(0) for each in pieces])
    return sorted({*ids})


def load_trainable(source: Source, chat: ChatFormat, spec: TrainSpec, with_experts: bool) -> Any:
    is_full = spec.method == "full"
    placement = {"fsdp": "cpu", "layers": None}.get(spec.sharding or "", world.own_device())
    # Small updates would vanish in 16 bits, so whole weights are kept in float32 and rounded for each product.
    precision = "float32" if is_full else spec.precision or "float32"
    base = source.model_copy(update={"adapter": None})
    model = load.load_model(base, precision, placement=placement, with_adapter=not is_full)
    tokens = _add_tokens(model, source, chat, spec) if spec.add_tokens else []
    if is_full:
        model.requires_grad_(False)
        for part in (model.get_decoder(), model.get_output_embeddings()):
            part.requires_grad_(True)
    elif source.adapter:
        model = load.add_adapter(model, source, trainable=True)
    else:
        model = add_adapter(model, spec, tokens, with_experts)
    if spec.sharding == "fsdp":
        world.shard(model, is_full)
    return model


class Start:
    """The trained weights as they were before training. With them in place, the model is what it started from."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._values = [each.to("cpu", copy=True) for each in self._weights()]

    def _weights(self) -> list[torch.Tensor]:
        return [world.own_part(each) for each in self._model.parameters() if each.requires_grad]

    def _swap(self) -> None:
        for at, weight in enumerate(self._weights()):
            self._values[at], other = weight.to("cpu", copy=True), self._values[at]
            weight.copy_(other)

    def round_to(self, precision: str) -> None:
        """The trained weights, as the products saw them and as they will be saved."""
        for weight in self._weights():
            weight.copy_(weight.to(getattr(torch, precision)))

    @contextmanager
    def restored(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()
