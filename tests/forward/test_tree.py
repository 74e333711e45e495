"""The prefix tree must change nothing but the time."""

import threading
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from itertools import product

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model

from tests import tiny
from tests.support import tiny_training
from webui.data.tokenize.chat_format import IGNORED, Example
from webui.forward import tree_attention
from webui.forward.padded import padded_losses
from webui.forward.passes import MicroBatching, Passes
from webui.forward.tree import in_halves, lay_out, micro_batches
from webui.models import load
from webui.models.backend import Backend
from webui.models.device_profile import CARD, CPU
from webui.models.family import families
from webui.models.locate import Source
from webui.training import halves
from webui.training.memory import estimation
from webui.training.model.lora import add_adapter

SLIDING = {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention"]}
FAMILIES = {
    **{name: {} for name in ("llama", "qwen2", "qwen3", "glm4", "gpt2", "mixtral", "cohere", "granite")},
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
    assert made.use_tree_if_exact(ROWS, 100) is None and made.uses_prefix_tree
    if request.param in FUSED:
        made.fuse_if_exact()
        assert made.fused
    return made


@settings(max_examples=12)
@given(batches(), st.sampled_from([30, 10_000]))
def test_loss_and_gradients_equal_the_padded_batchs(sharing, rows, max_tokens):
    model = sharing.model
    sharing.use_micro_batching(MicroBatching(max_tokens=max_tokens))
    plain = padded_losses(model, rows, model.device).sum()
    shared = sum(sharing.summed_loss(model, part) for part in sharing.split(rows))
    torch.testing.assert_close(shared, plain, rtol=1e-5, atol=1e-4)
    assert_nearly_equal(gradients(model, shared), gradients(model, plain))


@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(batches(), batches())
def test_halves_side_by_side_give_the_padded_batchs_loss_and_gradients(two_threads, sharing, first, second):
    model = sharing.model
    sharing.use_micro_batching(MicroBatching(max_tokens=30))
    plain = padded_losses(model, first + second, model.device).sum()
    losses = ([partial(sharing.summed_loss, model, part) for part in sharing.split(half)] for half in (first, second))
    torch.testing.assert_close(halves.backward(model, *losses), plain.detach(), rtol=1e-5, atol=1e-4)
    got = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in trained_parameters(model)]
    assert_nearly_equal(torch.cat([gradient.flatten() for gradient in got]), gradients(model, plain))


@pytest.mark.parametrize("failing", [None, 0, 1])
def test_halves_run_at_once_on_half_of_the_threads_and_give_them_back(two_threads, failing):
    meeting = threading.Barrier(2, timeout=60)
    seen = []

    def half(number):
        meeting.wait()
        seen.append(torch.get_num_threads())
        if number == failing:
            raise MemoryError

    with nullcontext() if failing is None else pytest.raises(MemoryError):
        halves.side_by_side(partial(half, 0), partial(half, 1))
    assert (seen, torch.get_num_threads()) == ([1, 1], 2)


@pytest.mark.parametrize(
    ("changes", "options", "can_split"),
    [
        ({}, {}, True),
        ({}, {"method": "dora"}, False),
        ({}, {"trust_remote_code": True}, False),
        ({"attention_dropout": 0.1}, {}, False),
        ({"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}}, {}, False),
    ],
    ids=str,
)
def test_halves_are_only_for_passes_that_leave_no_trace(two_threads, tmp_path, changes, options, can_split):
    spec = tiny_training("m", "a", lora_rank=4, lora_alpha=8, **options)
    model = load.load_model(Source(base="m", weights=tiny.make_model(tmp_path, **changes)), "float32")
    made = Passes(add_adapter(model, spec))
    before = torch.get_rng_state()
    assert made.use_tree_if_exact(ROWS, 100) is None
    assert halves.can_split(made, spec) == can_split and before.equal(torch.get_rng_state())


def test_chunks_of_logits_and_pieces_of_a_long_run_add_up(tuned, monkeypatch):
    monkeypatch.setattr(Backend, "profile", replace(CPU, logits_at_once=1))
    made = Passes(tuned("llama", seed=1))
    rows = [Example(ids, ids) for ids in ([*range(3, 300)], [*range(3, 120), *range(250, 3, -1)])]
    made.use_tree_if_exact(ROWS, 300)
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


@given(batches(), st.integers(5, 400), st.integers(1, 8))
def test_halves_hold_every_row_once_and_keep_the_limits_together(rows, max_tokens, max_rows):
    if found := in_halves(rows, max_tokens, max_rows):
        assert sorted(id(row) for half in found for part in half for row in part) == sorted(map(id, rows))
        for one, other in product(*found):
            assert len(one + other) <= max_rows and len(lay_out(one).ids + lay_out(other).ids) <= max_tokens


@pytest.mark.parametrize(
    ("shared", "own", "sizes"),
    [
        (5, [20, 40, 20, 40], [65, 65]),
        (5, [60, 20, 20, 20], [65, 65]),
        (100, [20] * 4, None),
        (5, [90, 20], None),
        (5, [300, 300], None),
        (5, [20], None),
    ],
)
def test_a_step_is_halved_only_where_the_halves_are_even_repeat_little_and_fit(shared, own, sizes):
    sequences = [[1] * shared + [2 + number] * (count + 1) for number, count in enumerate(own)]
    rows = [Example(ids, ids) for ids in sequences]
    found = in_halves(rows, 400, 8)
    if sizes is None:
        assert found is None
    else:
        assert [len(lay_out(part).ids) for (part,) in found] == sizes


def test_attention_grows_with_the_rows_and_not_with_their_square():
    def cost(count):
        sequences = [[1] * 20 + [number] * 100 for number in range(2, count + 2)]
        rows = [Example(ids, ids) for ids in sequences]
        return sum(
            block.sees.numel() for block in tree_attention.TreeLayout(lay_out(rows), torch.device("cpu"))._blocks
        )

    assert cost(40) < 11 * cost(4)


def test_a_hybrids_mlps_see_a_shared_token_once_and_its_micro_batches_are_sized_as_padded(tuned):
    made = Passes(tuned("qwen3_5", seed=1))
    made.use_micro_batching(MicroBatching(max_tokens=39))
    assert made.use_tree_if_exact(ROWS, 100) is None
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
    assert (made.use_tree_if_exact(ROWS, 100).key, made.uses_prefix_tree) == (key, False)


def test_a_model_that_ignores_positions_fails_the_proof(tuned):
    model = tuned("llama", seed=2)
    model.get_decoder().register_forward_pre_hook(
        lambda _, given, named: (given, named | {"position_ids": None}), with_kwargs=True
    )
    made = Passes(model)
    assert (made.use_tree_if_exact(ROWS, 100).key, made.uses_prefix_tree) == ("slow_path.differs", False)


def test_the_lean_layer_equals_pefts_own(tuned, tmp_path):
    lean = tuned("llama", seed=3)
    plain = load.load_model(Source(base="m", weights=tiny.make_model(tmp_path, seed=3)), "float32")
    plain = get_peft_model(plain, LoraConfig(task_type="CAUSAL_LM", r=4, lora_alpha=8, target_modules="all-linear"))
    plain.load_state_dict(lean.state_dict())
    assert any(type(layer).__name__ == "_LeanLinear" for layer in lean.modules())
    torch.testing.assert_close(padded_gradients(lean, ROWS), padded_gradients(plain, ROWS), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("free_gigabytes", "longest", "tokens", "checkpointing"),
    [(60, 500, 8400, "off"), (6, 500, 840, "off"), (6, 4096, 8400, "on"), (1, 4096, 4096, "on")],
)
def test_activations_are_computed_again_only_where_the_longest_row_would_not_fit(
    free_gigabytes, longest, tokens, checkpointing
):
    room = estimation.Room(CARD, free_gigabytes * 10**9, 5 * 10**6, layers=30, input_bytes=250_000)
    spec = estimation.size_micro_batches(tiny_training("m", "a"), room, longest)
    assert (spec.pass_tokens, spec.activation_checkpointing) == (pytest.approx(tokens, abs=1), checkpointing)
