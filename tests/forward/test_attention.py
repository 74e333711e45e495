"""Grouped-query attention on described cards. Only flash attention takes fewer key heads than query heads."""

import pytest
import torch

from tests import tiny
from tests.cards.emulated import as_on_a_card, plain_flash
from webui.data.tokenize.chat_format import Example
from webui.forward import attention, packed, tree_attention
from webui.forward.passes import Passes
from webui.forward.tree import lay_out
from webui.models import load
from webui.models.backend import Backend, CudaBackend
from webui.models.locate import Source

ROWS = [Example([*range(5, 30)], [*range(5, 30)]), Example([*range(5, 15), 40, 41], [*range(5, 15), 40, 41])]


@pytest.fixture
def key_heads_per_query_head(monkeypatch):
    """Of each call of torch's attention, on a device that is taken for an NVIDIA card of the T4's generation."""
    shares = []
    plain = torch.nn.functional.scaled_dot_product_attention

    def noting(query, key, *others, **settings):
        shares.append(key.shape[-3] / query.shape[-3])
        return plain(query, key, *others, **settings)

    for module in ("torch.nn.functional", "webui.forward.attention", "webui.forward.tree_attention"):
        monkeypatch.setattr(f"{module}.scaled_dot_product_attention", noting)
    monkeypatch.setattr(Backend, "masks_grouped_heads", False)
    return shares


@torch.no_grad()
@pytest.mark.parametrize("as_tree", [False, True])
@pytest.mark.parametrize("family", ["llama", "gemma4"])
def test_without_flash_attention_the_key_heads_are_repeated(tmp_path, request, family, as_tree):
    source = Source(base="m", weights=tiny.make_model(tmp_path, family))

    def losses():
        passes = Passes(load.load_model(source, "float32"))
        if as_tree:
            assert passes.use_tree_if_exact(ROWS, 30) is None
            return passes.row_losses(passes.model, ROWS)
        return passes.row_losses(passes.model, ROWS[:1])  # without padding, so transformers passes no mask

    expected = losses()
    shares = request.getfixturevalue("key_heads_per_query_head")
    torch.testing.assert_close(losses(), expected)
    assert set(shares) == {1}


@pytest.mark.parametrize(("shared", "calls"), [(20, ["flash"]), (1600, [1610, 1600 + 15 * 10])])
def test_rows_attend_to_a_long_shared_prefix_together_and_not_each_to_its_own_copy(monkeypatch, shared, calls):
    seen = []
    monkeypatch.setattr(Backend, "has_flash_attention", lambda backend, dtype: True)
    monkeypatch.setattr(packed, "varlen_attn", lambda query, *_, **__: seen.append("flash") or query)
    monkeypatch.setattr(
        tree_attention, "scaled_dot_product_attention", lambda query, key, *_, **__: seen.append(key.shape[2]) or query
    )
    rows = [[1] * shared + [2 + number] * 11 for number in range(16)]
    tree = lay_out([Example(ids, ids) for ids in rows])
    states = torch.zeros(1, 1, len(tree.ids), 8)
    attention.attend_on(tree_attention.TreeLayout(tree, states.device), states, states, states, None, None)
    assert seen == calls


def test_a_card_does_not_take_cudnns_attention():
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
        assert torch.backends.cuda.cudnn_sdp_enabled()
        CudaBackend(torch.device("cuda")).prepare()
        assert not torch.backends.cuda.cudnn_sdp_enabled()


def proof_of(base):
    return Passes(load.load_model(Source(base="m", weights=base), "float32")).use_tree_if_exact(ROWS, 30)


def test_both_of_a_cards_kernels_pass_the_proof(base, monkeypatch, capsys):
    as_on_a_card(monkeypatch, plain_flash)
    assert proof_of(base) is None
    assert "and gradients by" in capsys.readouterr().out


def test_a_kernel_with_right_values_and_a_wrong_gradient_fails_the_proof(base, monkeypatch):
    as_on_a_card(monkeypatch, lambda query, key, *rest, **options: plain_flash(query, key.detach(), *rest, **options))
    assert proof_of(base).key == "slow_path.gradients"


def test_a_fault_in_the_kernel_for_long_prefixes_fails_the_proof(base, monkeypatch):
    as_on_a_card(monkeypatch, plain_flash)
    monkeypatch.setattr(tree_attention.TreeLayout, "_mask", lambda *_: None)
    assert proof_of(base).key == "slow_path.differs"
