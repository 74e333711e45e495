"""The decoder of Llama and its close relatives, over frozen weights, in as few operations as torch allows.

It takes one sequence of tokens, whose attention a layout computes. It reads the model's own weights and adapters, and
`Passes` compares it with the model's own forward pass before it is used.
"""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from webui.forward.attention import attend_on
from webui.forward.checkpointing import in_tiles, run_block
from webui.forward.fused.kernels import rms_norm, rotate, swiglu
from webui.forward.fused.projection import AdapterSpan, Projection, RoundedProjection, Update, can_join, joined_updates
from webui.forward.micro_batching import Recomputation
from webui.forward.prefix_tree.tree_attention import Attending
from webui.models.family import family_of
from webui.models.size.sizes import loaded_sizes

Adapter = dict[Projection, Update]


class Segment(NamedTuple):
    """Consecutive tokens that go through one adapter. An empty one is the base."""

    tokens: slice
    adapter: Adapter


class _Pass(NamedTuple):
    """What all blocks of one forward pass share."""

    layout: Attending
    segments: Sequence[Segment]
    cos: Tensor
    sin: Tensor
    tile_tokens: int | None

    def project(self, projection: Projection, inputs: Tensor) -> Tensor:
        return projection(inputs, [AdapterSpan(tokens, adapter.get(projection)) for tokens, adapter in self.segments])


def can_fuse(model: Any) -> bool:
    """Returns whether the model has the layers that are written out here."""
    config = model.config
    decoder = model.get_decoder()
    is_transformers_own = type(decoder).__module__.startswith("transformers.")
    if not family_of(config.model_type).has_fused_decoder or not is_transformers_own or config.hidden_act != "silu":
        return False
    if decoder.rotary_emb is None or loaded_sizes(model).experts:
        return False
    parts = [decoder.norm]
    for layer in decoder.layers:
        if layer.self_attn is None:  # a hybrid's recurrent layer
            return False
        parts += [layer.input_layernorm, layer.post_attention_layernorm, *layer.self_attn.children()]
        parts += _mlp_projections(layer)
    return all(can_join(part) or _is_frozen_norm(part) for part in parts)


def _mlp_projections(layer: Any) -> list[Any]:
    """Returns the gate and up projections, which may be one layer already, and then the down projection."""
    if hasattr(layer, "shared_mlp"):
        return [layer.shared_mlp.input_linear, layer.shared_mlp.output_linear]
    return [layer.mlp.gate_proj, layer.mlp.up_proj, layer.mlp.down_proj]


def _is_frozen_norm(layer: Any) -> bool:
    """Goes by the class, as PEFT wraps a norm that an adapter replaces."""
    return type(layer).__name__.endswith("RMSNorm") and not layer.weight.requires_grad


class _DecoderLayer:
    def __init__(self, layer: Any, config: Any, dtype: torch.dtype) -> None:
        attention = layer.self_attn
        *gate_and_up, down = _mlp_projections(layer)
        self.projections = [
            Projection(dtype, attention.q_proj, attention.k_proj, attention.v_proj),
            Projection(dtype, attention.o_proj),
            Projection(dtype, *gate_and_up),
            Projection(dtype, down),
        ]
        self._residual_multiplier = getattr(layer, "residual_multiplier", 1)
        self._attention_norm = layer.input_layernorm.weight
        self._mlp_norm = layer.post_attention_layernorm.weight
        self._epsilon = config.rms_norm_eps
        self._heads = config.num_attention_heads
        self._key_heads = config.num_key_value_heads
        self._head_size = attention.head_dim
        self._scale = attention.scaling
        window_owner = config if family_of(config.model_type).slides_in_every_layer else attention
        self._window = getattr(window_owner, "sliding_window", None)
        self._head_norms = (attention.q_norm.weight, attention.k_norm.weight) if hasattr(attention, "q_norm") else ()

    def __call__(self, hidden: Tensor, this_pass: _Pass, places: Tensor | None = None) -> Tensor:
        """With `places`, only those tokens go on after the attention."""
        qkv_proj, o_proj, _, _ = self.projections
        heads = this_pass.project(qkv_proj, rms_norm(hidden, self._attention_norm, self._epsilon))
        attended = self._attend(heads, this_pass)
        if places is not None:
            hidden = hidden.index_select(0, places)
            attended = attended.index_select(0, places)
        hidden = hidden.add(this_pass.project(o_proj, attended), alpha=self._residual_multiplier)
        return in_tiles(partial(self._mlp, this_pass), this_pass.tile_tokens, hidden)

    def _mlp(self, this_pass: _Pass, hidden: Tensor) -> Tensor:
        _, _, gate_up_proj, down_proj = self.projections
        gate_and_up = this_pass.project(gate_up_proj, rms_norm(hidden, self._mlp_norm, self._epsilon))
        return hidden.add(this_pass.project(down_proj, swiglu(gate_and_up)), alpha=self._residual_multiplier)

    def _attend(self, heads: Tensor, this_pass: _Pass) -> Tensor:
        tokens = len(heads)
        heads = heads.view(1, tokens, -1, self._head_size)
        query, key, value = heads.split([self._heads, self._key_heads, self._key_heads], 2)
        if self._head_norms:
            query_norm, key_norm = self._head_norms
            query = rms_norm(query, query_norm, self._epsilon)
            key = rms_norm(key, key_norm, self._epsilon)
        query = rotate(query, this_pass.cos, this_pass.sin).transpose(1, 2)
        key = rotate(key, this_pass.cos, this_pass.sin).transpose(1, 2)
        attended = attend_on(this_pass.layout, query, key, value.transpose(1, 2), self._window, self._scale)
        return attended.reshape(tokens, -1)

    def in_bfloat16(self) -> "_DecoderLayer":
        block = copy(self)
        block.projections = [RoundedProjection(projection) for projection in self.projections]
        return block


class FusedDecoder:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._decoder = model.get_decoder()
        self._blocks = [_DecoderLayer(layer, model.config, model.dtype) for layer in self._decoder.layers]
        self.dtype = model.dtype  # of the matmuls

    @property
    def projections(self) -> list[Projection]:
        return [projection for block in self._blocks for projection in block.projections]

    @property
    def weights(self) -> list[Tensor]:
        """Those of the blocks' matmuls, in their order."""
        return [weight.detach() for projection in self.projections for weight in projection.weights]

    def in_bfloat16(self) -> "FusedDecoder":
        """Returns a decoder over a copy of the weights in bfloat16. The residual stream keeps its dtype."""
        decoder = copy(self)
        decoder._blocks = [block.in_bfloat16() for block in self._blocks]
        decoder.dtype = torch.bfloat16
        return decoder

    def adapter(self, name: str | None) -> Adapter:
        """Returns the matrices of PEFT's adapter of this name, as they are now. None is the base."""
        return joined_updates(self.projections, name) if name else {}

    def __call__(
        self,
        ids: Tensor,
        positions: Tensor,
        layout: Attending,
        segments: Sequence[Segment],
        places: Tensor | None,
        recomputation: Recomputation,
    ) -> Tensor:
        """Returns the last hidden state of the tokens at `places`, or else of all."""
        hidden = self._decoder.embed_tokens(ids)
        if hasattr(self._decoder, "embedding_multiplier"):
            hidden = hidden * self._decoder.embedding_multiplier
        cos, sin = self._decoder.rotary_emb(hidden, positions[None])
        cos = cos.to(self.dtype)[:, :, None]
        sin, _ = sin.to(self.dtype)[:, :, None].chunk(2, -1)  # its halves are the same
        this_pass = _Pass(layout, segments, cos, sin, recomputation.tile_tokens)

        trims_last_block = len(segments) == 1  # leaving tokens out would move the borders between segments
        for index, block in enumerate(self._blocks):
            kept = places if trims_last_block and block is self._blocks[-1] else None
            hidden = run_block(partial(block, this_pass=this_pass, places=kept), hidden, index, recomputation)
        if places is not None and not trims_last_block:
            hidden = hidden.index_select(0, places)
        return rms_norm(hidden, self._decoder.norm.weight, self._model.config.rms_norm_eps)
