"""The built-in engine's batch must change nothing but the time."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model

from tests import tiny
from tests.serve.asking import PROMPTS, replies, start_reply
from tests.support import wait_for
from webui.models import load
from webui.models.locate import Source
from webui.serve.engines.builtin import scheduler
from webui.serve.engines.builtin.model import ServedModel
from webui.serve.engines.builtin.pages import PAGE_TOKENS, Pages, Request
from webui.serve.launch import Launch

NAMES = ["m", "a", "b", "a", "m", "b"]
SLIDING = {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention"]}


def launch_of(folder, family="llama", config=None, **second_adapter):
    """A base that is served as m, with the adapters a and b."""
    base = Source(base="tiny", weights=tiny.make_model(folder / "base", family, **config or {}))
    adapters = {}
    for name, options in {"a": {"r": 4}, "b": {"r": 2, "target_modules": ["o_proj"]} | second_adapter}.items():
        lora = LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, **{"target_modules": "all-linear"} | options)
        get_peft_model(load.load_model(base, "float32"), lora).save_pretrained(folder / name)
        adapters[name] = base.model_copy(update={"adapter": folder / name})
    return Launch(source=base, name="m", adapters=adapters)


def batched(launch):
    model = ServedModel(launch.model_copy(update={"batches": True}))
    assert model.facts.not_batching is None
    return model


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    return launch_of(tmp_path_factory.mktemp("served"))


@pytest.fixture
def batching(launch):
    return batched(launch)


@contextmanager
def tokens_of_each_pass(model):
    seen = []
    embedding = model._runner.model.get_input_embeddings()
    with embedding.register_forward_pre_hook(lambda _, given: seen.append(given[0].numel())):
        yield seen


def assert_same_replies(got, wanted):
    for one, other in zip(got, wanted, strict=True):
        assert [step.token for step in one] == [step.token for step in other]
        assert [step.logprob for step in one] == pytest.approx([step.logprob for step in other], abs=1e-4)


@pytest.mark.parametrize(
    ("family", "config", "adapter", "is_fused"),
    [
        ("llama", {}, {}, True),
        ("mistral", {"sliding_window": 7}, {}, True),
        ("llama", {}, {"use_dora": True}, False),
        ("llama", {}, {"target_modules": ["o_proj", "embed_tokens"]}, False),
        ("gemma3_text", SLIDING, {}, False),
        ("mixtral", {}, {}, False),
    ],
    ids=str,
)
def test_a_reply_is_the_same_alone_and_among_those_of_other_adapters(tmp_path, family, config, adapter, is_fused):
    launch = launch_of(tmp_path, family, config, **adapter)
    model = batched(launch)
    assert bool(model._batcher.runner.passes.fused) == is_fused
    sampling = {"tokens": 20, "names": NAMES, "temperature": 1, "seed": 3, "frequency_penalty": 1}
    together, order = replies(model, PROMPTS, **sampling)
    assert order != sorted(order)
    assert_same_replies(together, replies(ServedModel(launch), PROMPTS, **sampling)[0])


def test_requests_for_different_adapters_share_each_pass(batching):
    with tokens_of_each_pass(batching) as seen:
        replies(batching, [[5], [5], [5]], tokens=200, names=["m", "a", "b"])
    assert max(seen) == 3


def test_a_prefix_is_computed_once_for_each_adapter_however_many_requests_follow(launch, batching):
    prompt = list(range(200, 400))
    counts = []
    for name, last in [("a", 5), ("a", 6), ("b", 6), ("a", 7)]:
        with tokens_of_each_pass(batching) as seen:
            got, _ = replies(batching, [[*prompt, last]], tokens=2, names=[name])
        counts.append(sum(seen))
        assert_same_replies(got, replies(ServedModel(launch), [[*prompt, last]], tokens=2, names=[name])[0])
    assert counts == [202, 10, 202, 10]


def test_replies_that_outgrow_the_cache_together_are_unchanged_and_it_shrinks_again(launch, batching):
    batching._batcher.scheduler.cache_tokens = 4 * PAGE_TOKENS
    got, _ = replies(batching, PROMPTS, names=NAMES)
    assert_same_replies(got, replies(ServedModel(launch), PROMPTS, names=NAMES)[0])
    wait_for(lambda: batching._batcher._pages.count == 0, 60)


def test_the_replies_of_a_step_that_fails_go_on_alone(batching, monkeypatch):
    whole, _ = replies(batching, PROMPTS[:2])

    def run_out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr(batching._batcher.runner, "run", run_out_of_memory)
    assert_same_replies(replies(batching, PROMPTS[:2])[0], whole)


def test_a_long_request_does_not_change_the_rotary_frequencies_of_a_short_one(tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [9.0] * 8}
    launch = launch_of(tmp_path, "phi3", {"rope_parameters": rope, "original_max_position_embeddings": 64})
    prompts = [PROMPTS[0], [5, 6, 7]]
    assert_same_replies(replies(batched(launch), prompts)[0], replies(ServedModel(launch), prompts)[0])


def test_a_batch_that_computes_something_else_is_not_used(launch, monkeypatch):
    monkeypatch.setattr("webui.serve.engines.builtin.steps.Segment", lambda tokens, adapter: (tokens, {}))
    assert ServedModel(launch.model_copy(update={"batches": True})).facts.not_batching == "continuous batching"


def test_a_short_request_goes_ahead_of_long_prompts(batching, monkeypatch):
    monkeypatch.setattr(scheduler, "_SLOW_STEP", 0)  # a tiny model's steps are all quick
    order = []

    def start_all():
        for first_token in range(10, 14):
            start_reply(batching, [first_token, *[7] * 900], 1, lambda _: order.append("long"))
        start_reply(batching, [5], 8, lambda _: order.append("short"))

    batching._thread.submit(start_all)
    wait_for(lambda: len(order) == 12, 120)
    assert order[-4:] == ["long"] * 4


@given(
    st.lists(
        st.tuples(
            st.sampled_from("ab"), st.lists(st.integers(0, 1), max_size=6), st.integers(1, 20), st.integers(1, 40)
        ),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from([32, 64, 1000]),
    st.sampled_from([5, 96]),
    st.randoms(use_true_random=False),
)
def test_every_request_ends_and_reads_only_what_its_own_tokens_wrote(asked, cache_tokens, step_tokens, chance):
    """Each slot of this cache holds the model and all the tokens that its keys and values would depend on."""
    waiting = []
    for model, pieces, tail, reply_tokens in asked:
        prompt = [token for token in pieces for _ in range(12)] + [2] * tail
        waiting.append(Request(SimpleNamespace(model=model, prompt=prompt, reply=[], max_tokens=reply_tokens)))
    steps = scheduler.Scheduler(cache_tokens, step_tokens)
    pages = Pages()
    slots = {}
    running = []

    def slot_and_content(request, position):
        page, offset = divmod(position, PAGE_TOKENS)
        return (request.pages[page].index, offset), (request.generation.model, request.tokens(0, position + 1))

    for _ in range(5000):
        if waiting and (not running or chance.random() < 0.3):
            running.append(waiting.pop())
        if not running:
            return
        chunks = steps.next_step(running, pages)
        assert chunks and sum(chunk.size for chunk in chunks) <= step_tokens
        for request, start, end in chunks:
            slots.update(slot_and_content(request, position) for position in range(start, end))
        for request, _, end in chunks:
            assert dict(slot_and_content(request, position) for position in range(end)).items() <= slots.items()
        for request, _, end in chunks:
            pages.note_cached(request, end)
            if end == request.length:
                request.generation.reply.append(chance.randrange(2))
            if len(request.generation.reply) == request.generation.max_tokens:
                pages.release(request)
                running.remove(request)
        steps.note_step(chance.choice([0.01, 1]))
    raise AssertionError("Some request never ended.")
