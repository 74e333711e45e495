"""The forward pass of one step of the batch."""

import math
from collections.abc import Sequence
from itertools import accumulate, groupby

import torch

from webui.forward import products
from webui.forward.fused import Adapter, Segment
from webui.forward.passes import Passes
from webui.serve.engines.builtin.paged_attention import PagedStep, Pool, group_key
from webui.serve.engines.builtin.pages import Request
from webui.serve.engines.builtin.runners import TorchRunner
from webui.serve.engines.builtin.scheduler import Chunk

Logits = dict[Request, torch.Tensor]  # of the next token, for the requests that have read all of their tokens


def _model_of(chunk: Chunk) -> str:
    return chunk.request.generation.model


class StepRunner:
    """The fused decoder takes all adapters in one pass. The model's own layers take a pass for each."""

    def __init__(self, runner: TorchRunner, passes: Passes) -> None:
        model = passes.model
        self.passes = passes
        self.device = model.device
        self.max_length = _length_with_fixed_rotation(model.config.get_text_config())
        self._runner = runner
        self._adapters: dict[str, Adapter] = {}  # by the name that requests ask for

        has_plain_embedding = type(model.get_input_embeddings()) is torch.nn.Embedding
        if has_plain_embedding and products.is_plain_linear(model.get_output_embeddings()):  # no adapter changes them
            passes.fuse_if_exact()
        if passes.fused:
            self._adapters = {name: passes.fused.adapter(peft_name) for name, peft_name in runner.peft_names.items()}

    def run(self, chunks: Sequence[Chunk], pool: Pool) -> Logits:
        ordered = sorted(chunks, key=lambda chunk: (_model_of(chunk), group_key(chunk)))
        by_model = {name: list(group) for name, group in groupby(ordered, _model_of)}
        if self.passes.fused:
            return self._pass(ordered, pool, self._segments(by_model))
        logits: Logits = {}
        for name, model_chunks in by_model.items():
            with self._runner.activated(name):
                logits |= self._pass(model_chunks, pool)
        return logits

    def _segments(self, by_model: dict[str, list[Chunk]]) -> list[Segment]:
        segments = []
        start = 0
        for name, chunks in by_model.items():
            end = start + sum(chunk.size for chunk in chunks)
            segments.append(Segment(slice(start, end), self._adapters.get(name, {})))
            start = end
        return segments

    def _pass(self, chunks: list[Chunk], pool: Pool, segments: Sequence[Segment] = ()) -> Logits:
        ids = [token for chunk in chunks for token in chunk.request.tokens(chunk.start, chunk.end)]
        positions = [position for chunk in chunks for position in range(chunk.start, chunk.end)]
        ends = accumulate(chunk.size for chunk in chunks)
        last_places = {chunk.request: end - 1 for chunk, end in zip(chunks, ends, strict=True) if chunk.gives_token}
        layout = PagedStep(chunks, pool, self.device)
        hidden = self.passes.hidden_states(self.passes.model, ids, positions, layout, [*last_places.values()], segments)
        return dict(zip(last_places, self.passes.head.logits(hidden).cpu(), strict=True))


def _length_with_fixed_rotation(config: object) -> float:
    """Some models change their rotary frequencies once a pass is longer than this, which would spoil the others'."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return rope["original_max_position_embeddings"]
    return math.inf
