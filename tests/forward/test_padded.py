"""Padded batches, for models that can't take a prefix tree."""

import pytest
import torch

from tests import tiny
from tests.support import tiny_training
from webui.data.tokenize.chat_format import IGNORED, Example
from webui.forward import proving
from webui.forward.passes import Passes
from webui.models import load
from webui.models.locate import Source
from webui.training.model.lora import add_adapter

VOCABULARY = 50_000
ROWS = [
    Example([*range(5, 405)], [IGNORED] * 10 + [*range(15, 405)]),
    Example([*range(9, 30)], [IGNORED] * 5 + [*range(14, 30)]),
]


def loss_and_gradients(passes):
    """Also returns the size of the largest tensor that the backward pass is left with."""
    sizes = []

    def note(tensor):
        if tensor.shape[-1:] == (VOCABULARY,) and tensor.grad_fn and tensor.shape[0] != 64:  # not the head's weights
            sizes.append(tensor.numel())
        return tensor

    passes.model.zero_grad()
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        loss = passes.summed_loss(passes.model, ROWS)
    loss.backward()
    gradients = [weight.grad.clone() for weight in passes.model.parameters() if weight.requires_grad]
    return loss.detach(), gradients, max(sizes, default=0)


@pytest.mark.parametrize("family", ["qwen3_5", "gemma4"])
def test_the_sliced_loss_equals_the_models_own_and_keeps_no_logits(tmp_path, family):
    source = Source(base="m", weights=tiny.make_model(tmp_path, family, vocab_size=VOCABULARY))
    model = add_adapter(load.load_model(source, "float32"), tiny_training("m", "a", lora_rank=4, lora_alpha=4))
    passes = Passes(model)
    *whole, whole_logits = loss_and_gradients(passes)
    assert proving.use_sliced_loss_if_exact(passes, ROWS) is None
    *sliced, sliced_logits = loss_and_gradients(passes)
    torch.testing.assert_close(sliced, whole, atol=1e-3, rtol=1e-3)
    assert whole_logits >= 400 * VOCABULARY
    assert sliced_logits == 0


def test_a_model_that_changes_its_logits_in_a_way_of_its_own_keeps_them_whole(base):
    model = load.load_model(Source(base="m", weights=base), "float32")

    def sharpen(module, inputs, output):
        output.logits = 3 * output.logits

    model.register_forward_hook(sharpen)
    passes = Passes(model)
    assert proving.use_sliced_loss_if_exact(passes, ROWS).key == "slow_path.logits_differ"
    assert not passes.uses_sliced_loss


def test_a_prefix_tree_that_gives_nan_is_not_used(base):
    model = load.load_model(Source(base="m", weights=base), "float32")

    def spoil_in_a_tree(module, inputs, named, output):
        if named.get("tree"):
            output[0].fill_(torch.nan)

    model.get_decoder().register_forward_hook(spoil_in_a_tree, with_kwargs=True)
    assert proving.use_tree_if_exact(Passes(model), ROWS, 400).key == "slow_path.differs"
