"""Losses from slices of the vocabulary must be those from the whole of it."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from webui.forward.head import Head
from webui.forward.logprobs import from_hidden_states
from webui.models.backend import Backend
from webui.models.device_profile import CPU

WIDTH = 16
VOCABULARY = 200


@pytest.fixture(scope="module", autouse=True)
def smallest_slices():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Backend, "profile", replace(CPU, logits_at_once=1, vocabulary_slice=64))
        yield


def head_of(layer, **settings):
    config = SimpleNamespace(vocab_size=VOCABULARY, **settings)
    return Head(
        SimpleNamespace(config=SimpleNamespace(get_text_config=lambda: config), get_output_embeddings=lambda: layer)
    )


@settings(max_examples=60)
@given(
    count=st.integers(1, 150),
    bias=st.booleans(),
    trained=st.booleans(),
    scale=st.sampled_from([1, 0.25]),
    cap=st.sampled_from([None, 3.0]),
    size=st.sampled_from([1, 300]),  # the second gives logits whose exponential overflows
)
def test_losses_and_gradients_equal_the_cross_entropys(count, bias, trained, scale, cap, size):
    torch.manual_seed(count)
    layer = torch.nn.Linear(WIDTH, VOCABULARY, bias).requires_grad_(trained)
    hidden = (size * torch.randn(count, WIDTH)).requires_grad_()
    tokens = torch.randint(VOCABULARY, (count,))
    logits = layer(hidden) * scale
    tokens[::2] = logits.argmax(-1)[::2]
    wanted = cross_entropy((logits / cap).tanh() * cap if cap else logits, tokens, reduction="none")
    head, hits = head_of(layer, logit_scale=scale, final_logit_softcapping=cap), []
    with head.noting_hits(hits):
        got = head.losses(hidden, tokens)
    assert cap or torch.equal(torch.cat(hits), logits.argmax(-1) == tokens)  # a cap makes ties
    torch.testing.assert_close(got, wanted, rtol=1e-5, atol=1e-4)
    weights = torch.randn(count)
    inputs = [hidden, layer.weight] if trained else [hidden]
    got_gradients = torch.autograd.grad(got @ weights, inputs)
    wanted_gradients = torch.autograd.grad(wanted @ weights, inputs)
    for ours, plain in zip(got_gradients, wanted_gradients, strict=True):
        assert (ours - plain).norm() <= 1e-4 * plain.norm() + 1e-6


def test_in_sixteen_bits_a_learned_token_keeps_its_small_gradient():
    torch.manual_seed(0)
    layer = torch.nn.Linear(WIDTH, VOCABULARY, bias=False).requires_grad_(False)
    layer.weight.copy_(torch.nn.functional.normalize(torch.randn(VOCABULARY, WIDTH)).bfloat16())
    tokens = torch.arange(VOCABULARY)
    exact = (30 * layer.weight).bfloat16().double().requires_grad_()
    loss = cross_entropy(exact @ layer.weight.double().T, tokens, reduction="none")
    loss.sum().backward()
    hidden = exact.detach().bfloat16().requires_grad_()
    head_of(layer.bfloat16()).losses(hidden, tokens).sum().backward()
    assert loss.median() < 1e-3
    assert ((hidden.grad - exact.grad).norm(dim=1) / exact.grad.norm(dim=1)).max() < 0.1


@pytest.mark.parametrize("at_once", [1, 4, 100])
def test_replies_that_share_a_product_each_get_their_own_logprobs(at_once):
    replies = [torch.randn(length, 5) for length in (3, 1, 9, 4)]
    calls = []
    all_slices = from_hidden_states(lambda hidden: calls.append(len(hidden)) or hidden, replies, at_once)
    for hidden, slices in zip(replies, all_slices, strict=True):
        torch.testing.assert_close(torch.cat(list(slices)), hidden.log_softmax(-1))
    assert sum(calls) == 17 and max(calls) == min(at_once, 17)
