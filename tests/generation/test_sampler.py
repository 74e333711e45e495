"""Each sampling parameter does in a batch what transformers, or OpenAI's definition, does for one request."""

from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import (
    MinPLogitsWarper,
    RepetitionPenaltyLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from tests.generation.test_engine import PROMPTS, by_transformers, engine_of, loaded
from webui.generation.request import Request, SamplingParams
from webui.generation.sampler import advance, processed_logits, sampling_probabilities

SIZE = 50
TOKENS = st.integers(0, SIZE - 1)
PARAMS = st.builds(
    SamplingParams,
    temperature=st.sampled_from([0.3, 1.0, 2.0]),
    top_k=st.sampled_from([-1, 0, 1, 7, 500]),
    top_p=st.sampled_from([0.0, 0.3, 0.9, 1.0]),
    min_p=st.sampled_from([0.0, 0.1, 1.0]),
    repetition_penalty=st.sampled_from([1.0, 0.7, 1.5]),
    frequency_penalty=st.sampled_from([0.0, -1.0, 0.5]),
    presence_penalty=st.sampled_from([0.0, 1.0]),
    logit_bias=st.dictionaries(TOKENS, st.sampled_from([-100.0, 3.0]), max_size=2),
)


def expected_probabilities(request, logits):
    params = request.sampling
    logits = logits.clone()
    for token, bias in params.logit_bias.items():
        logits[token] += bias
    ids = torch.tensor([request.prompt + request.reply])
    logits = RepetitionPenaltyLogitsProcessor(params.repetition_penalty)(ids, logits[None])
    for token in set(request.reply):
        logits[0, token] -= request.reply.count(token) * params.frequency_penalty + params.presence_penalty
    warpers = [TemperatureLogitsWarper(params.temperature)]
    warpers += [TopKLogitsWarper(params.top_k)] if params.top_k > 0 else []
    warpers += [TopPLogitsWarper(params.top_p)] if params.top_p < 1 else []
    for warper in (*warpers, MinPLogitsWarper(params.min_p)):
        logits = warper(ids, logits)
    return logits[0].softmax(-1)


@given(st.lists(st.tuples(PARAMS, st.lists(TOKENS, min_size=1), st.lists(TOKENS)), min_size=1), st.integers(0, 99))
def test_each_row_gets_the_distribution_of_its_own_parameters(rows, seed):
    requests = []
    for params, prompt, reply in rows:
        requests.append(Request(prompt, 100, (), sampling=params))
        requests[-1].reply = reply
    logits = 3 * torch.randn(len(rows), SIZE, generator=torch.Generator().manual_seed(seed))
    got = sampling_probabilities([request.sampling for request in requests], processed_logits(requests, logits))
    for request, own_logits, probabilities in zip(requests, logits, got, strict=True):
        torch.testing.assert_close(probabilities, expected_probabilities(request, own_logits))


def test_tokens_are_drawn_as_often_as_their_probabilities_say_and_none_beyond_the_vocabulary():
    logits = torch.tensor([0.5, 0.3, 0.0, 0.15, 0.05, 9.0]).log()
    requests = [Request([0], 1, (), sampling=SamplingParams(1), random=Random(seed)) for seed in range(4000)]
    greedy = Request([0], 1, (), top_logprobs=2)
    assert advance([*requests, greedy], logits.expand(4001, -1), vocabulary_size=5) == []
    shares = torch.tensor([request.reply[0] for request in requests]).bincount() / len(requests)
    assert shares.tolist() == pytest.approx([0.5, 0.3, 0, 0.15, 0.05], abs=0.02) and shares[2] == 0
    assert (greedy.reply, greedy.logprobs) == ([0], [pytest.approx(torch.tensor(0.05).log())])


def test_greedy_replies_with_a_repetition_penalty_are_transformers(base):
    requests = [Request(prompt, 30, (), sampling=SamplingParams(repetition_penalty=1.3)) for prompt in PROMPTS]
    engine_of(loaded(base)).complete(requests)
    plain = loaded(base)
    for request in requests:
        assert request.reply == by_transformers(plain, request.prompt, 30, repetition_penalty=1.3)[0]
