"""oneDNN's products must be torch's own, on whichever processor the tests run."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from webui.forward import matmul
from webui.models.backend import Backend

INPUTS = 512
OUTPUTS = 520

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this build of torch lacks oneDNN")


@pytest.fixture(scope="module", autouse=True)
def as_on_amd():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Backend, "has_faster_onednn", True)
        yield


def layers(bias=True, trained=False):
    """Returns a plain layer, and the same as Tuneproof runs it."""
    torch.manual_seed(0)
    plain, fast = (torch.nn.Linear(INPUTS, OUTPUTS, bias).requires_grad_(trained) for _ in range(2))
    fast.load_state_dict(plain.state_dict())
    matmul.use_where_faster(fast)
    return plain, fast


def values_and_gradients(layer, inputs):
    inputs = inputs.clone().requires_grad_()
    outputs = layer(inputs)
    wanted = [inputs, *(parameter for parameter in layer.parameters() if parameter.requires_grad)]
    return outputs, *torch.autograd.grad(outputs.square().sum(), wanted)


@settings(max_examples=30)
@given(shape=st.lists(st.integers(0, 5), max_size=3), bias=st.booleans(), trained=st.booleans(), strided=st.booleans())
def test_values_and_gradients_are_the_plain_layers(shape, bias, trained, strided):
    plain, fast = layers(bias, trained)
    inputs = torch.randn(*shape, 2 * INPUTS)[..., ::2] if strided else torch.randn(*shape, INPUTS)
    torch.testing.assert_close(values_and_gradients(fast, inputs), values_and_gradients(plain, inputs))
    with torch.no_grad():
        torch.testing.assert_close(fast(inputs), plain(inputs))


def test_a_frozen_layer_runs_on_onednn_and_keeps_no_copy_of_its_input():
    _, fast = layers()
    saved = []
    keeping = torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda kept: kept)
    with keeping, torch.profiler.profile() as profile:
        fast(torch.randn(3, INPUTS, requires_grad=True)).sum().backward()
    assert {"aten::mkldnn_linear", "aten::mkldnn_linear_backward_input"} <= {event.name for event in profile.events()}
    assert [tensor.shape for tensor in saved] == [fast.weight.shape]


def test_a_slice_of_the_vocabulary_gives_the_plain_products():
    weight = torch.randn(3 * OUTPUTS, INPUTS)[OUTPUTS:-OUTPUTS] / INPUTS**0.5
    hidden = torch.randn(7, INPUTS)
    logits = matmul.linear(hidden, weight)
    torch.testing.assert_close(logits, hidden @ weight.T)
    torch.testing.assert_close(matmul.input_gradient(logits, weight), logits @ weight)


def test_small_layers_and_those_in_16_bits_are_left_alone():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(INPUTS, OUTPUTS, dtype=torch.bfloat16))
    matmul.use_where_faster(model)
    assert {type(layer) for layer in model} == {torch.nn.Linear}


@pytest.mark.parametrize("tokens", range(1, 6))
def test_a_few_tokens_give_the_plain_products_in_a_tensor_of_their_own(tokens):
    plain, fast = layers()
    inputs = torch.randn(tokens, INPUTS)
    torch.testing.assert_close(fast(inputs), plain(inputs))
    assert fast(inputs).is_contiguous()


def test_weights_that_bfloat16_would_change_stay_in_float32(monkeypatch):
    monkeypatch.setattr(Backend, "has_faster_bfloat16", True)
    weight = torch.randn(OUTPUTS, INPUTS)
    exact = weight.bfloat16().float()
    assert matmul.are_faster_in_bfloat16([exact])
    assert not matmul.are_faster_in_bfloat16([exact, weight])
    assert not matmul.are_faster_in_bfloat16([exact[:8]])
