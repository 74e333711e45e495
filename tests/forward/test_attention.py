"""Grouped-query attention on described cards. Only flash attention takes fewer key heads than query heads."""

import pytest
import torch

from tests import tiny
from tests.cards.emulated import as_on_a_card
from webui.data.tokenize.chat_format import Example
from webui.forward import proving
from webui.forward.passes import Passes
from webui.forward.prefix_tree import flash
from webui.forward.prefix_tree.tree import lay_out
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

    for module in ("torch.nn.functional", "webui.forward.attention", "webui.forward.prefix_tree.tree_attention"):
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
            assert proving.use_tree_if_exact(passes, ROWS, 30) is None
            return passes.row_losses(passes.model, ROWS)
        return passes.row_losses(passes.model, ROWS[:1])  # without padding, so transformers passes no mask

    expected = losses()
    shares = request.getfixturevalue("key_heads_per_query_head")
    torch.testing.assert_close(losses(), expected)
    assert set(shares) == {1}


@pytest.mark.parametrize(
    ("prompts", "shared", "window", "copies"),
    [(1, 5, None, 15 * 5), (1, 1600, None, 1600), (2, 1600, 2000, 2 * 1600), (1, 1600, 1000, 15 * 1600)],
)
def test_rows_attend_to_a_long_shared_prefix_together_unless_a_window_cuts_it(prompts, shared, window, copies):
    rows = [[prompt] * shared + [2 + number] * 11 for prompt in range(prompts) for number in range(16)]
    assert flash.Parts.of(lay_out([Example(ids, ids) for ids in rows]), window).copies == copies


def test_a_card_does_not_take_cudnns_attention():
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
        assert torch.backends.cuda.cudnn_sdp_enabled()
        CudaBackend(torch.device("cuda")).prepare()
        assert not torch.backends.cuda.cudnn_sdp_enabled()


def proof_of(base):
    return proving.use_tree_if_exact(Passes(load.load_model(Source(base="m", weights=base), "float32")), ROWS, 30)


def test_flash_attention_passes_the_proof(base, monkeypatch, capsys):
    as_on_a_card(monkeypatch)
    assert proof_of(base) is None
    assert "and gradients by" in capsys.readouterr().out


def test_a_kernel_with_right_values_and_a_wrong_gradient_fails_the_proof(base, monkeypatch):
    as_on_a_card(monkeypatch)
    right = flash._attention
    monkeypatch.setattr(flash, "_attention", lambda query, key, *rest: right(query, key.detach(), *rest))
    assert proof_of(base).key == "slow_path.gradients"


def test_a_fault_in_the_attention_to_a_long_prefix_fails_the_proof(base, monkeypatch):
    as_on_a_card(monkeypatch)
    monkeypatch.setattr(flash, "_WHOLE", (2, 2))
    assert proof_of(base).key == "slow_path.differs"
