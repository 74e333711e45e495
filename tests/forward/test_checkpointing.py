"""Recomputing, tiling and offloading must change nothing but the memory."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.forward.test_tree import ROWS, assert_nearly_equal, gradients, padded_gradients
from tests.forward.test_tree import tuned as tuned
from tests.support import tiny_training
from webui.forward import proving
from webui.forward.micro_batching import MicroBatching, Recomputation
from webui.forward.passes import Passes
from webui.models.device_profile import CARD
from webui.training.memory.room import Room, size_micro_batches
from webui.training.model.fast_paths import use_recomputation
from webui.training.settings import with_less_memory

PLAIN = Recomputation()
WAYS = [PLAIN, Recomputation(1), Recomputation(2), Recomputation(2, tile_tokens=7, offloaded=1)]


def room_of(free_gigabytes, host_gigabytes=0):
    return Room(CARD, int(free_gigabytes * 1e9), 5 * 10**6, 30, 250_000, 0.6, int(host_gigabytes * 1e9))


@pytest.mark.parametrize(
    ("family", "path"),
    [
        *((family, "tree") for family in ("llama", "gpt2", "mixtral", "granitemoehybrid", "gemma4", "qwen3_5")),
        ("qwen3", "fused"),
        ("llama", "padded"),
        ("gpt_oss", "padded"),
    ],
)
def test_each_way_gives_the_plain_gradients_and_keeps_less_than_the_one_before(tuned, family, path):
    passes = Passes(tuned(family))
    if path != "padded":
        assert proving.use_tree_if_exact(passes, ROWS, 100) is None
    if path == "fused":
        proving.fuse_if_exact(passes)
        assert passes.fused
    wanted = padded_gradients(passes.model, ROWS)
    saved = []
    for way in WAYS:
        passes.micro_batching = MicroBatching(recomputation=lambda _, way=way: way)
        saved.append(0)

        def note(tensor):
            saved[-1] += 1
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            loss = passes.summed_loss(passes.model, ROWS)
        assert_nearly_equal(gradients(passes.model, loss), wanted)
        with torch.no_grad():
            torch.testing.assert_close(passes.summed_loss(passes.model, ROWS), loss)
    assert saved == sorted(set(saved), reverse=True)
    assert not any("forward" in vars(module) for module in passes.model.modules() if "MLP" in type(module).__name__)


@pytest.mark.parametrize("mixes_tokens", [False, True])
def test_an_mlp_that_mixes_its_tokens_is_not_tiled(tuned, mixes_tokens):
    model = tuned("llama", seed=5 + mixes_tokens)
    mlp = model.get_decoder().layers[0].mlp
    if mixes_tokens:
        mlp.down_proj.register_forward_hook(lambda _, __, output: 30 * output.cumsum(1))
    passes = Passes(model)
    use_recomputation(passes, "partial", replace(room_of(1), layers=2), 20_000)
    assert passes.micro_batching.recomputation_for(20_000) == Recomputation(2, None if mixes_tokens else 4096)


@pytest.mark.parametrize(
    ("free_gigabytes", "longest", "shared", "tokens", "checkpointing"),
    [
        (60, 500, 0, 8400, "off"),
        (6, 500, 0, 840, "off"),
        (6, 4096, 0, 840, "partial"),
        (6, 4096, 2000, 8400, "partial"),
        (1, 4096, 0, 4096, "partial"),
    ],
)
def test_short_rows_recompute_nothing_for_a_long_one_unless_they_would_repeat_their_prefix(
    free_gigabytes, longest, shared, tokens, checkpointing
):
    spec = size_micro_batches(tiny_training("m", "a"), room_of(free_gigabytes), longest, shared)
    assert (spec.pass_tokens, spec.activation_checkpointing) == (pytest.approx(tokens, abs=1), checkpointing)


@given(st.integers(1, 100_000), st.floats(1, 60), st.floats(0, 30))
def test_a_micro_batch_recomputes_no_more_than_it_must_and_offloads_no_more_than_the_host_holds(tokens, free, host):
    room = room_of(free, host)
    way = room.recomputation("partial", tokens)
    assert way == PLAIN or tokens > room.tokens(Recomputation(way.layers - 1))
    assert not way.offloaded or tokens > room.tokens(way._replace(offloaded=way.offloaded - 1))
    assert tokens <= room.tokens(way) or way.layers == room.layers
    assert way.offloaded * tokens * room.input_bytes / room.layers <= room.host_bytes
    assert room.recomputation("off", tokens) == PLAIN and room.recomputation("on", tokens).layers == room.layers


def test_after_partial_checkpointing_runs_out_of_memory_every_layer_is_recomputed():
    asked = tiny_training("m", "a", batch_size=8)
    leaner = with_less_memory(asked, asked.changed(pass_tokens=8000, activation_checkpointing="partial"), 1000)
    assert (leaner.pass_tokens, leaner.activation_checkpointing) == (8000, "on")
