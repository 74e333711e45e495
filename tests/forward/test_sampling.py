"""Sampling with shared prompts gives the model's own distribution."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from tests import tiny
from webui.data.tokens import Example
from webui.forward.passes import Passes
from webui.forward.sampling import sample

SHARED = list(range(10, 30))
PROMPTS = [[*SHARED, 7, 8, 9], [5, 6], [*SHARED, 40], SHARED, [*SHARED, 40]]
STOP_IDS = range(0, 512, 24)


def passes_of(folder, shares):
    passes = Passes(AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32))
    if shares:
        assert passes.use_tree_if_exact([Example(prompt, prompt) for prompt in PROMPTS], 100) is None
    return passes


@pytest.mark.parametrize(
    ("family", "config", "shares"),
    [
        ("llama", {}, True),
        ("llama", {}, False),
        ("mistral", {"sliding_window": 9}, True),
        ("gemma4", {}, True),
        ("qwen3_5", {}, False),
    ],
)
def test_each_tokens_logprob_is_that_of_a_plain_pass_over_its_reply(tmp_path, family, config, shares):
    folder = tiny.make_model(tmp_path / "m", family, **config)
    torch.manual_seed(0)
    groups = sample(passes_of(folder, shares), PROMPTS, 3, 40, STOP_IDS)
    plain = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for prompt, group in zip(PROMPTS, groups, strict=True):
        for reply in group:
            logprobs = plain(torch.tensor([prompt + reply.ids])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
            assert reply.logprobs == pytest.approx(logprobs[range(len(reply.ids)), reply.ids].tolist(), abs=1e-4)
            assert not set(reply.ids[:-1]) & set(STOP_IDS)
            assert reply.ids[-1] in STOP_IDS or len(reply.ids) == 40
    lengths = [len(reply.ids) for group in groups for reply in group]
    assert len(lengths) == 15 and min(lengths) < 10 and max(lengths) > 32


def test_tokens_are_drawn_as_often_as_the_model_says(base):
    passes = passes_of(base, shares=True)
    passes.model.model.norm.weight.data *= 4  # so that a few tokens are likely
    torch.manual_seed(0)
    [group] = sample(passes, [SHARED], 4000, 1, STOP_IDS)
    shares = torch.tensor([reply.ids[0] for reply in group]).bincount(minlength=512) / len(group)
    probabilities = passes.model(torch.tensor([SHARED])).logits[0, -1].softmax(-1)
    assert probabilities.max() > 0.1 and (shares - probabilities).abs().max() < 0.03
    [[greedy]] = sample(passes, [SHARED], 1, 1, STOP_IDS, greedy=True)
    assert greedy.ids == [int(probabilities.argmax())]
