"""The engine gives transformers' own replies and log-probabilities, in the batch and outside it."""

from dataclasses import replace
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM

from tests import tiny
from tests.families.build import TINY, empty_model, shrunk
from tests.families.published import FAMILIES
from webui.core.problems import ProblemError
from webui.data.tokenize.chat_format import Example
from webui.forward import proving
from webui.forward.passes import Passes
from webui.generation import fallback
from webui.generation.batch import ContinuousBatch
from webui.generation.engine import GenerationEngine
from webui.generation.pages import Capacity
from webui.generation.request import Request, SamplingParams
from webui.models.backend import Backend
from webui.models.device_profile import CPU

SHARED = list(range(120, 170))
PROMPTS = [[*SHARED, 7, 8, 9], [5, 6], [*SHARED, 140], SHARED, [*SHARED, 140], [200], SHARED[:32]]
STOP_IDS = range(0, 512, 24)
SLIDING = {"sliding_window": 9, "layer_types": ["sliding_attention", "full_attention"]}


def engine_of(model, batches=True):
    passes = Passes(model.eval().requires_grad_(False))
    if batches:
        proving.use_tree_if_exact(passes, [Example(prompt, prompt) for prompt in PROMPTS], 100)
        proving.fuse_if_exact(passes)
    return GenerationEngine(passes, 512)


def loaded(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def published(folder, name):
    """The family's own architecture, with its vision tower if it has one, and a small vocabulary."""
    config = shrunk(FAMILIES[name], TINY | {"vocab_size": 512, "vocab_size_per_layer_input": 512, "sliding_window": 24})
    config.pop("quantization_config", None)
    for part in (config, config.get("text_config", config)):
        part |= {"pad_token_id": 0, "vocab_size": 512}
    torch.manual_seed(0)
    return empty_model(folder, config).float().eval()


@torch.no_grad()
def by_transformers(model, prompt, tokens, **options):
    """Returns the greedy reply, and the log-probabilities of each of its positions."""
    ids = torch.tensor([prompt])
    options |= {"do_sample": False, "eos_token_id": None, "output_logits": True, "return_dict_in_generate": True}
    output = model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), max_new_tokens=tokens, **options)
    return output.sequences[0, len(prompt) :].tolist(), torch.cat(output.logits).log_softmax(-1)


def assert_as_transformers(request, model):
    reply, logprobs = by_transformers(model, request.prompt, request.max_tokens)
    assert request.reply == reply
    assert request.logprobs == pytest.approx(logprobs[range(len(reply)), reply].tolist(), abs=1e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_familys_greedy_replies_and_logprobs_are_transformers(tmp_path, monkeypatch, name):
    monkeypatch.setattr(Backend, "profile", replace(CPU, step_tokens=40))  # so that prompts are read in pieces
    engine = engine_of(published(tmp_path, name))
    requests = [Request(prompt, 12, (), top_logprobs=0) for prompt in PROMPTS]
    engine.complete(requests)
    assert engine.batches == (name != "gpt_oss")
    plain = published(tmp_path, name)
    for request in requests:
        assert_as_transformers(request, plain)


@pytest.mark.parametrize(
    ("family", "config", "batches"),
    [("llama", {}, True), ("llama", {}, False), ("mistral", {"sliding_window": 9}, True), ("qwen3_5", {}, True)],
)
def test_each_sampled_tokens_logprob_is_that_of_a_plain_pass_over_its_reply(tmp_path, family, config, batches):
    folder = tiny.make_model(tmp_path / "m", family, **config)
    requests = [
        Request(prompt, 40, STOP_IDS, sampling=SamplingParams(1), random=Random(seed), top_logprobs=0)
        for seed, prompt in enumerate(3 * PROMPTS)
    ]
    engine = engine_of(loaded(folder), batches)
    engine.complete(requests)
    assert engine.batches == batches
    plain = loaded(folder)
    for request in requests:
        prompt, reply = request.prompt, request.reply
        logprobs = plain(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
        assert request.logprobs == pytest.approx(logprobs[range(len(reply)), reply].tolist(), abs=1e-4)
        assert not set(reply[:-1]) & set(STOP_IDS)
        assert request.has_stopped or len(reply) == 40
    lengths = [len(request.reply) for request in requests]
    assert min(lengths) < 10 and max(lengths) > 32


@pytest.fixture(scope="module", params=[("llama", {}), ("gemma3_text", SLIDING), ("qwen3_5", {})], ids=str)
def engine_and_plain(request, tmp_path_factory):
    family, config = request.param
    folder = tiny.make_model(tmp_path_factory.mktemp(family), family, **config)
    return engine_of(loaded(folder)), loaded(folder)


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.lists(st.integers(3, 4), max_size=5), st.integers(1, 20), st.integers(1, 6)), min_size=1),
    st.sampled_from([8, 100]),
    st.sampled_from([7, 1000]),
    st.sampled_from([1, 3]),
)
def test_replies_are_the_same_whatever_they_share_and_however_small_the_cache(
    engine_and_plain, asked, pages, step_tokens, states
):
    engine, plain = engine_and_plain
    requests = [
        Request([piece for piece in pieces for _ in range(16)] + [10 + tail] * tail, tokens, (), top_logprobs=0)
        for pieces, tail, tokens in asked[:6]
    ]
    capacity = Capacity(pages, pages, states if engine.passes.has_recurrent_layers else 0)
    batch = ContinuousBatch(engine.runner, capacity, step_tokens, fall_back=pytest.fail)
    for request in requests:
        batch.add(request)
        batch.step()
    while batch.step():
        pass
    for request in requests:
        assert_as_transformers(request, plain)


def test_a_group_of_replies_reads_its_prompt_once(engine_and_plain):
    engine, _ = engine_and_plain
    assert engine.batches
    seen = []
    embedding = engine.passes.model.get_input_embeddings()
    with embedding.register_forward_pre_hook(lambda _, given: seen.append(given[0].numel())):
        engine.complete([Request(list(range(100, 270)), 2, ()) for _ in range(8)])
    assert seen == [170, 8]


def test_a_long_prompt_outside_the_batch_is_read_in_pieces(tmp_path):
    engine = engine_of(published(tmp_path, "gpt_oss"))
    request = Request([3 + number % 400 for number in range(1200)], 3, (), top_logprobs=0)
    seen = []
    embedding = engine.passes.model.get_input_embeddings()
    with embedding.register_forward_pre_hook(lambda _, given: seen.append(given[0].numel())):
        fallback.generate(engine.runner, [request])
    assert max(seen) == 512
    assert_as_transformers(request, published(tmp_path, "gpt_oss"))


def test_the_cache_is_as_large_as_the_free_memory_allows(base):
    engine = engine_of(loaded(base))
    token_bytes = 2 * 2 * 2 * 16 * 4  # keys and values, layers, heads, their size, and float32
    for tokens in (4096, 64_000):
        free_bytes = CPU.step_bytes + int(tokens * token_bytes / CPU.cache_share)
        assert engine.capacity(10**9, free_bytes=free_bytes).tokens == tokens
    assert engine.capacity(3200, free_bytes=2**34).tokens == 3200


def test_layers_that_share_their_keys_take_no_cache_of_their_own(tmp_path):
    engine = engine_of(published(tmp_path, "gemma4"))
    token_bytes = 2 * 2 * (16 + 32) * 4  # of the two layers that have keys of their own
    assert engine.capacity(10**9, free_bytes=CPU.step_bytes + int(8000 * token_bytes / CPU.cache_share)).tokens == 8000


def test_a_reply_that_overflows_fails_alone_beside_those_that_share_its_prompt(base):
    model = loaded(base)
    model.get_input_embeddings().register_forward_hook(
        lambda _, given, output: output.masked_fill(given[0][..., None] == 9, torch.nan)
    )
    broken, sound = (Request([*SHARED, last], 4, (), top_logprobs=0) for last in (9, 8))
    with pytest.raises(ProblemError, match="not a number"):
        engine_of(model).complete([broken, sound])
    assert_as_transformers(sound, loaded(base))
