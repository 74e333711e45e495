"""The prefix tree must change nothing but the time."""

from dataclasses import replace
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from tests import tiny
from tests.support import tiny_training
from webui.data.tokenize.chat_format import IGNORED, Example
from webui.forward import proving
from webui.forward.micro_batching import MicroBatching
from webui.forward.padded import padded_losses
from webui.forward.passes import Passes
from webui.forward.prefix_tree import tree_attention
from webui.forward.prefix_tree.tree import lay_out, micro_batches
from webui.models import load
from webui.models.backend import Backend
from webui.models.device_profile import CPU
from webui.models.family import families
from webui.models.locate import Source
from webui.training.model.lora import add_adapter

SLIDING = {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention"]}
FAMILIES = {
    **{name: {} for name in ("llama", "qwen2", "qwen3", "glm4", "gpt2", "mixtral", "cohere")},
    "granite": {"attention_multiplier": 0.2, "embedding_multiplier": 3.0, "residual_multiplier": 0.7},
    "granitemoehybrid": tiny.GRANITE,
    **{name: {"sliding_window": 7} for name in ("mistral", "phi3")},
    **dict.fromkeys(("gemma3_text", "gemma4"), SLIDING),
    "qwen3_5": {},
}
FUSED = [f"fused {name}" for name, family in families().items() if family.has_fused_decoder]


@st.composite
def batches(draw):
    """Each row goes on from some beginning of an earlier one. Few tokens, so that rows also meet by chance."""
    rows = []
    piece = st.lists(st.integers(3, 6), min_size=1, max_size=9)
    for _ in range(draw(st.integers(1, 7))):
        stem = draw(st.sampled_from([[], *(row.ids for row in rows)]))
        ids = stem[: draw(st.integers(0, len(stem)))] + draw(piece) + draw(st.sampled_from([[9], [8] * 70]))
        trained = draw(st.sets(st.integers(1, len(ids) - 1), min_size=1))
        rows.append(Example(ids, [id_ if at in trained else IGNORED for at, id_ in enumerate(ids)]))
    return rows


ROWS = [Example(ids, ids) for ids in ([5, 6, 7, 8, 9] * 4, [5, 6, 7, 3, 4] * 4)]


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    @cache
    def make(family, **changes):
        folder = tiny.make_model(tmp_path_factory.mktemp(family), family, **FAMILIES.get(family, {}) | changes)
        model = load.load_model(Source(base="m", weights=folder), "float32")
        model = add_adapter(model, tiny_training("m", "a", lora_rank=4, lora_alpha=8))
        for name, parameter in model.named_parameters():
            if "lora_B" in name or "bias" in name:
                torch.nn.init.normal_(parameter, std=0.05)
            elif "norm" in name:
                parameter.data += 0.2 * torch.randn_like(parameter)
        return model

    return make


def trained_parameters(model):
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def gradients(model, loss):
    found = torch.autograd.grad(loss, trained_parameters(model), materialize_grads=True)
    return torch.cat([gradient.flatten() for gradient in found])


def padded_gradients(model, rows):
    return gradients(model, padded_losses(model, rows, model.device).sum())


def assert_nearly_equal(got, wanted):
    assert (got - wanted).norm() <= 1e-4 * wanted.norm()


@pytest.fixture(scope="module", params=[*FAMILIES, *FUSED])
def sharing(request, tuned):
    made = Passes(tuned(request.param.removeprefix("fused ")))
    assert proving.use_tree_if_exact(made, ROWS, 100) is None and made.uses_prefix_tree
    if request.param in FUSED:
        proving.fuse_if_exact(made)
        assert made.fused
    return made


@settings(max_examples=12)
@given(batches(), st.sampled_from([30, 10_000]))
def test_loss_and_gradients_equal_the_padded_batchs(sharing, rows, max_tokens):
    model = sharing.model
    sharing.micro_batching = MicroBatching(max_tokens=max_tokens)
    plain = padded_losses(model, rows, model.device).sum()
    shared = sum(sharing.summed_loss(model, part) for part in sharing.split(rows))
    torch.testing.assert_close(shared, plain, rtol=1e-5, atol=1e-4)
    assert_nearly_equal(gradients(model, shared), gradients(model, plain))


def test_chunks_of_logits_and_pieces_of_a_long_run_add_up(tuned, monkeypatch):
    monkeypatch.setattr(Backend, "profile", replace(CPU, logits_at_once=1, vocabulary_slice=64))
    made = Passes(tuned("llama", seed=1))
    rows = [Example(ids, ids) for ids in ([*range(3, 300)], [*range(3, 120), *range(250, 3, -1)])]
    proving.use_tree_if_exact(made, ROWS, 300)
    assert made.uses_prefix_tree
    got = gradients(made.model, made.summed_loss(made.model, rows))
    assert_nearly_equal(got, padded_gradients(made.model, rows))


@given(batches())
def test_no_token_is_computed_twice_and_every_trained_one_has_its_place(rows):
    tree = lay_out(rows)
    needed = {
        tuple(row.ids[:end])
        for row in rows
        for at, label in enumerate(row.labels)
        if label != IGNORED
        for end in range(1, at + 1)
    }
    assert len(tree.ids) == len(needed)
    for row, targets in zip(rows, tree.targets, strict=True):
        wanted = [(at - 1, row.ids[at - 1], label) for at, label in enumerate(row.labels) if label != IGNORED]
        assert [(tree.positions[place], tree.ids[place], token) for place, token in targets] == wanted


@given(batches(), st.integers(5, 200), st.integers(1, 8), st.booleans())
def test_passes_hold_every_row_once_within_their_limits(rows, max_tokens, max_rows, shares):
    parts = list(micro_batches(rows, max_tokens, max_rows, shares))
    assert sorted(id(row) for part in parts for row in part) == sorted(map(id, rows))
    for part in parts:
        size = len(lay_out(part).ids) if shares else len(part) * max(len(row.ids) for row in part)
        assert len(part) <= max_rows and (size <= max_tokens or len(part) == 1)


def test_attention_grows_with_the_rows_and_not_with_their_square():
    def cost(count):
        sequences = [[1] * 20 + [number] * 100 for number in range(2, count + 2)]
        rows = [Example(ids, ids) for ids in sequences]
        tree = lay_out(rows)
        heads = torch.zeros(1, 1, len(tree.ids), 8)
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            tree_attention.TreeLayout(tree, heads.device).attend_in_blocks(heads, heads, heads, None, None, 0)
        return counter.get_total_flops()

    assert 0 < cost(40) < 11 * cost(4)


def test_a_pass_without_a_gradient_takes_more_rows_than_a_step_but_no_more_tokens(tuned):
    made = Passes(tuned("llama"))
    assert proving.use_tree_if_exact(made, ROWS, 100) is None
    rows = [Example([1] * 50 + [token, 2], [IGNORED] * 51 + [2]) for token in range(3, 23)]

    def sizes(max_tokens):
        made.micro_batching = MicroBatching(max_tokens, max_rows=4)
        return [len(micro_batch) for micro_batch in made.split(rows)]

    assert sizes(1000) == [4] * 5
    with torch.no_grad():
        assert (sizes(1000), sizes(60)) == ([20], [10, 10])


def test_a_hybrids_mlps_see_a_shared_token_once_and_its_micro_batches_are_sized_as_padded(tuned):
    made = Passes(tuned("qwen3_5", seed=1))
    made.micro_batching = MicroBatching(max_tokens=39)
    assert proving.use_tree_if_exact(made, ROWS, 100) is None
    seen = []
    mlp = made.model.get_decoder().layers[0].mlp
    with mlp.register_forward_pre_hook(lambda _, given: seen.append(given[0].shape[:2].numel())):
        made.summed_loss(made.model, ROWS)
    assert seen == [2 * 19 - 3]
    assert len(made.split(ROWS)) == 2


@pytest.mark.parametrize(
    ("family", "changes", "key"),
    [("lfm2", {"layer_types": ["conv", "full_attention"]}, "slow_path.layers"), ("gemma2", {}, "slow_path.attention")],
)
def test_a_model_that_cannot_share_says_so(tmp_path, family, changes, key):
    made = Passes(load.load_model(Source(base="m", weights=tiny.make_model(tmp_path, family, **changes)), "float32"))
    assert (proving.use_tree_if_exact(made, ROWS, 100).key, made.uses_prefix_tree) == (key, False)


def test_a_model_that_ignores_positions_fails_the_proof(tuned):
    model = tuned("llama", seed=2)
    model.get_decoder().register_forward_pre_hook(
        lambda _, given, named: (given, named | {"position_ids": None}), with_kwargs=True
    )
    made = Passes(model)
    assert (proving.use_tree_if_exact(made, ROWS, 100).key, made.uses_prefix_tree) == ("slow_path.differs", False)
