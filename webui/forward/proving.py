"""Turn on each fast path of `Passes`, once it has given the losses and the gradients of `padded_losses`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from webui.core.problems import Problem, warning
from webui.data.tokenize.chat_format import Example
from webui.forward import attention, compiled, recurrent
from webui.forward.fused.decoder import FusedDecoder, can_fuse
from webui.forward.logits import can_skip_logits
from webui.forward.micro_batching import Recomputation
from webui.forward.passes import Passes
from webui.forward.proof import (
    MISFITS,
    MOST_DIFFERENCE,
    Proof,
    answer_alone,
    described,
    log_proof,
    long_prefix_rows,
    proof_rows,
)
from webui.forward.training_graph import TrainingGraph
from webui.models.load import release_memory

_GRAPH_PATIENCE = 2  # micro-batches
_PROOF_TILE_TOKENS = 8


def use_sliced_loss_if_exact(passes: Passes, first_batch: Sequence[Example]) -> Problem | None:
    """Turns the sliced loss on for padded batches, unless it differs from the model's own. Returns why not."""
    # An image's tokens mean nothing without it, so the proof takes the answers.
    rows = proof_rows([answer_alone(row) if row.image_prompt else row for row in first_batch])
    if not can_skip_logits(passes.model):
        return warning("slow_path.logits", cause="logits_to_keep")
    proof = Proof(passes.model, [rows], partial(passes.plain_losses, passes.model))
    try:
        difference = proof.difference(partial(passes.sliced_losses, passes.model))
    except MISFITS as cause:
        return warning("slow_path.logits", cause=described(cause))
    passes.uses_sliced_loss = difference.is_rounding(passes.dtype)
    if passes.uses_sliced_loss:
        return None
    log_proof("sliced", False, difference)
    return warning("slow_path.logits_differ")


def use_tree_if_exact(passes: Passes, first_batch: Sequence[Example], longest: int) -> Problem | None:
    """Turns the prefix tree on, unless it gives other losses than the padded batch. Returns why not."""
    if unsupported_layers := passes.recurrent_layers - {recurrent.LAYER_TYPE}:
        return warning("slow_path.layers", layer=min(unsupported_layers))
    own_attention = attention.implementation_of(passes.model)
    if own_attention not in attention.LIKE_SDPA:
        return warning("slow_path.attention", kind=own_attention)

    passes.model.set_attn_implementation(attention.NAME)
    passes.model.get_decoder().register_forward_hook(_keep_hidden_states, with_kwargs=True)
    recurrent.run_on_rows(passes.model)
    try:
        obstacle = _prove_tree(passes, proof_rows(first_batch), longest)
    except MISFITS as cause:
        obstacle = warning("slow_path.error", cause=described(cause))
    if obstacle:
        passes.model.set_attn_implementation(own_attention)
    passes.uses_prefix_tree = obstacle is None
    passes.uses_sliced_loss = passes.uses_prefix_tree
    return obstacle


def _prove_tree(passes: Passes, rows: list[Example], longest: int) -> Problem | None:
    # With flash attention, a tree is attended to in two parts once its shared prefix is long.
    batches = [rows, long_prefix_rows(rows)] if passes.backend.has_flash_attention(passes.dtype) else [rows]
    passes.proof = Proof(passes.model, batches, partial(passes.plain_losses, passes.model))
    windows_seen: set[int | None] = set()

    def tree_losses(batch: Sequence[Example]) -> torch.Tensor:
        hidden, targets, windows = passes.tree_hidden(passes.model, batch)
        windows_seen.update(windows)
        return passes.head.losses(hidden, targets)

    difference = passes.proof.difference(tree_losses)
    passes.least_window = min(filter(None, windows_seen), default=None)
    # Some models put their window into the mask alone, which the tree's attention never reads.
    window = _sliding_window(passes)
    if window and window < longest and not any(windows_seen):
        return warning("slow_path.layers", layer="sliding_attention")
    reached_attention = bool(windows_seen)
    if difference.losses > MOST_DIFFERENCE[passes.dtype] or not reached_attention:
        return warning("slow_path.differs", difference=difference.losses)
    if not difference.is_rounding(passes.dtype):
        return warning("slow_path.gradients", difference=difference.gradients)
    log_proof("tree", True, difference)
    return None


def fuse_if_exact(passes: Passes) -> None:
    """Turns the fused decoder on, if the model suits it and it passes the prefix tree's proof."""
    if passes.uses_prefix_tree and passes.is_on_one_device and can_fuse(passes.model):
        passes.fused = FusedDecoder(passes.model)
        release_memory()  # where the weights were before they were joined
        if not _passes_proof(passes, "fused", passes.dtype):
            passes.fused = None


def use_bfloat16_if_close(passes: Passes) -> None:
    """From now on, passes with a gradient multiply in bfloat16, unless that differs by more than its rounding."""
    assert passes.fused
    passes.fused_bfloat16 = passes.fused.in_bfloat16()
    passes.head.keep_bfloat16_copy()
    if not _passes_proof(passes, "bfloat16", torch.bfloat16):
        passes.stop_rounding()


def compile_if_exact(passes: Passes) -> None:
    """Turns compiled blocks on in place of the fused decoder, if they pass the proof. It takes up to a minute."""
    decoder = passes.fused
    passes.fused = None
    blocks = compiled.CompiledBlocks(
        passes.model, passes.backend.has_flash_attention(passes.dtype), passes.least_window
    )
    try:
        passes.summed_loss(passes.model.train(), passes.split(compiled.first_rows())[0]).backward()
        passes.is_compiled = _passes_proof(passes, "compiled", passes.dtype)
    except Exception as cause:  # Triton needs a C compiler, and a card that it knows
        log_proof("compiled", False, cause)
    passes.model.zero_grad()
    if not passes.is_compiled:
        blocks.undo()
        passes.fused = decoder


def use_graph_if_exact(passes: Passes, max_tokens: int) -> None:
    """From now on, passes with a gradient over at most so many tokens are CUDA graphs, if those pass the proof."""
    graph = TrainingGraph(passes.model, passes.decode_padded, passes.has_recurrent_layers, passes.least_window)
    passes.graph = graph
    if not _passes_proof(passes, "graph", passes.dtype, has_run=lambda: graph.max_tokens > 0):
        passes.graph = None
    graph.drop()
    graph.max_tokens = max_tokens
    graph.patience = _GRAPH_PATIENCE


def is_exact(passes: Passes, leanest: Recomputation) -> bool:
    """Returns whether tiles and offloading give what checkpointing alone does. The caller then sets its own way."""

    def losses(recomputation: Recomputation, rows: Sequence[Example]) -> torch.Tensor:
        passes.micro_batching = replace(passes.micro_batching, recomputation=lambda _: recomputation)
        return passes.token_losses(passes.model, rows)

    ids = list(range(3 * _PROOF_TILE_TOKENS))
    in_small_tiles = leanest._replace(tile_tokens=leanest.tile_tokens and _PROOF_TILE_TOKENS)
    proof = Proof(passes.model, [[Example(ids, ids)]], partial(losses, Recomputation(leanest.layers)))
    try:
        difference = proof.difference(partial(losses, in_small_tiles))
    except MISFITS as cause:
        log_proof("lean", False, cause)
        return False
    log_proof("lean", difference.is_rounding(passes.dtype), difference)
    return difference.is_rounding(passes.dtype)


def _passes_proof(passes: Passes, path: str, dtype: torch.dtype, has_run: Callable[[], bool] = lambda: True) -> bool:
    """Compares the path that is now turned on with the plain one, and logs the result. None has dropout."""
    assert passes.proof
    try:
        difference = passes.proof.difference(lambda rows: passes.token_losses(passes.model.train(), rows))
    except MISFITS as cause:
        log_proof(path, False, cause)
        return False
    if not has_run():  # it has said why, and another path has given these values
        return False
    is_close = difference.is_rounding(dtype)
    log_proof(path, is_close, difference)
    return is_close


def _sliding_window(passes: Passes) -> int | None:
    """That of the layers which have one, by the config."""
    layer_types = getattr(passes.model.config.get_text_config(), "layer_types", None)
    if layer_types and "sliding_attention" not in layer_types:
        return None
    return getattr(passes.model.config.get_text_config(), "sliding_window", None)


def _keep_hidden_states(_decoder: Any, _args: Any, kwargs: dict[str, Any], output: Any) -> None:
    """Leaves the decoder's output on the layout of its own pass."""
    if layout := kwargs.get("tree"):
        layout.states[:] = [output[0]]
