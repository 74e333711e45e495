"""The forward pass of one step, for requests that may each ask for another adapter."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import accumulate, groupby
from weakref import WeakKeyDictionary

import torch

from webui.forward.fused.decoder import Adapter, Segment
from webui.forward.passes import Passes
from webui.generation.decode_graphs import DecodeGraphs, DecodeStep
from webui.generation.kv_cache import KvCache
from webui.generation.paged_attention import PagedStep, pass_order
from webui.generation.request import Request
from webui.generation.scheduler import Chunk
from webui.models.backend import to_device


def _model_of(chunk: Chunk) -> str:
    return chunk.table.request.model


class ModelRunner:
    """The fused decoder takes all adapters in one pass. The model's own layers take a pass for each."""

    def __init__(self, passes: Passes, vocabulary_size: int, peft_names: Mapping[str, str]) -> None:
        """`peft_names` has the adapters by the name that requests ask for. Without any, the model answers as it is."""
        self.passes = passes
        self.model = passes.model
        # Padded embeddings have rows that are no token, and some tokenizers have tokens that the model lacks.
        self.vocabulary_size = min(vocabulary_size, len(self.model.get_input_embeddings().weight))
        self._peft_names = peft_names
        self._fused_adapters: dict[str, Adapter] = {}
        self.is_flash_proved = False
        self.graph_patience: int | None = None  # see `DecodeGraphs`. With None, no step is a CUDA graph.
        self.graphs = WeakKeyDictionary[KvCache, DecodeGraphs]()

    @property
    def uses_flash_attention(self) -> bool:
        """A model whose whole weights are trained is in 16 bits only under autocast."""
        return self.is_flash_proved and self.passes.backend.has_flash_attention(self.passes.dtype)

    @contextmanager
    def activated(self, name: str) -> Iterator[None]:
        """Makes the model answer as `name`. One adapter is active at a time: quantized layers can't mix them."""
        peft_name = self._peft_names.get(name)
        if peft_name:
            if self.model.active_adapter != peft_name:
                self.model.set_adapter(peft_name, inference_mode=True)
            yield
        elif self._peft_names:  # the base is asked for, beside its adapters
            with self.model.disable_adapter():
                yield
        else:
            yield

    def forget_weights(self) -> None:
        """Drops its copies of the adapters, which a training step makes stale."""
        self._fused_adapters.clear()
        self.graphs.clear()

    def run(self, chunks: Sequence[Chunk], cache: KvCache) -> tuple[list[Request], torch.Tensor]:
        """Returns the requests that have read all of their tokens, and the logits of each one's next."""
        ordered = sorted(chunks, key=lambda chunk: (_model_of(chunk), pass_order(chunk)))
        by_model = {name: list(group) for name, group in groupby(ordered, _model_of)}
        requests = [chunk.table.request for chunk in ordered if chunk.gives_token]
        if len(by_model) == 1 and (hidden := self._from_graph(ordered, cache)) is not None:
            # The fused decoder's adapters share one head, and switching between them takes milliseconds.
            with nullcontext() if self.passes.fused else self.activated(_model_of(ordered[0])):
                return requests, self.passes.head.logits(hidden)
        if self.passes.fused:
            return requests, self._logits(ordered, cache, self._segments(by_model))
        parts = []
        for name, model_chunks in by_model.items():
            with self.activated(name):
                parts.append(self._logits(model_chunks, cache))
        return requests, parts[0] if len(parts) == 1 else torch.cat(parts)

    def _from_graph(self, chunks: list[Chunk], cache: KvCache) -> torch.Tensor | None:
        if self.graph_patience is None or not self.uses_flash_attention:
            return None
        if not all(chunk.gives_token for chunk in chunks):
            return None
        name = _model_of(chunks[0])

        def decode(step: DecodeStep) -> torch.Tensor:
            segments = [Segment(slice(None), self._fused_adapter(name))] if self.passes.fused else []
            with self.activated(name):
                return self.passes.hidden_states(self.model, step.ids, step.positions, step, segments=segments)

        if cache not in self.graphs:
            self.graphs[cache] = DecodeGraphs(self.model.device, self.graph_patience)
        return self.graphs[cache].hidden_states(chunks, cache, decode)

    def _fused_adapter(self, name: str) -> Adapter:
        if name not in self._fused_adapters:
            with self.activated(name):
                self._fused_adapters[name] = self.passes.active_adapter()
        return self._fused_adapters[name]

    def _segments(self, by_model: dict[str, list[Chunk]]) -> list[Segment]:
        segments = []
        start = 0
        for name, chunks in by_model.items():
            end = start + sum(chunk.size for chunk in chunks)
            segments.append(Segment(slice(start, end), self._fused_adapter(name)))
            start = end
        return segments

    def _logits(self, chunks: list[Chunk], cache: KvCache, segments: Sequence[Segment] = ()) -> torch.Tensor:
        ids = [token for chunk in chunks for token in chunk.table.request.tokens(chunk.start, chunk.end)]
        positions = [position for chunk in chunks for position in range(chunk.start, chunk.end)]
        ends = accumulate(chunk.size for chunk in chunks)
        last_places = [end - 1 for chunk, end in zip(chunks, ends, strict=True) if chunk.gives_token]
        flash_device = self.model.device if self.uses_flash_attention else None
        layout = PagedStep(chunks, cache, self.passes.backend.profile.gathered_keys, flash_device)
        id_tensor, position_tensor = to_device([ids, positions], self.model.device)
        places = to_device(last_places, self.model.device, torch.long)
        hidden = self.passes.hidden_states(self.model, id_tensor, position_tensor, layout, places, segments)
        return self.passes.head.logits(hidden)
