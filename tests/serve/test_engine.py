import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wait_for
from tests.tiny import END, make_tokenizer
from webui.models.locate import Source
from webui.serve.engines.builtin import scheduler
from webui.serve.engines.builtin.model import ServedModel
from webui.serve.engines.builtin.text import TextStream
from webui.serve.launch import Launch
from webui.serve.requests import CompletionRequest, ScoreRequest

TOKENIZER = make_tokenizer()
LETTERS = "ab 包🙂\n"


@given(st.text(LETTERS, min_size=1, max_size=60), st.lists(st.text(LETTERS, min_size=1, max_size=3), max_size=1))
def test_streamed_text_is_the_text_up_to_the_stop(text, stops):
    ids, stream, sent = TOKENIZER(text)["input_ids"], TextStream(TOKENIZER, stops, []), ""
    for number, token in enumerate(ids, 1):
        sent += stream.add(token, last=number == len(ids))
        if stream.stopped:
            break
    assert sent == (text.partition(stops[0])[0] if stops else text)


def test_cancelling_ends_generation_at_once_and_no_id_is_beyond_the_tokenizer(base):
    model, steps = ServedModel(Launch(source=Source(base="tiny", weights=base), name="m")), []
    asked = CompletionRequest(model="m", prompt=[5], temperature=2, seed=0, logit_bias={END: -100}, max_tokens=1000)
    generation = model.generation([5], asked, 0)
    generation.emit = lambda step: (steps.append(step), len(steps) == 200 and generation.cancel())
    model.start(generation)
    wait_for(lambda: generation.is_over)
    model.score(ScoreRequest(model="m", prompt_ids=[5], reply_ids=[6], candidates=[[6]])).result()  # it goes on working
    assert len(steps) == 200
    assert max(step.token for step in steps) < len(TOKENIZER) < 512


@pytest.fixture(scope="module")
def batching(base):
    model = ServedModel(Launch(source=Source(base="tiny", weights=base), name="m", batches=True))
    assert model.facts.not_batching is None
    yield model
    model._batcher.stop()


def replies(model, prompts, tokens=40, **sampling):
    """The steps of each, and the order in which they came."""
    order, made = [], []
    for number, prompt in enumerate(prompts):
        asked = CompletionRequest(model="m", prompt=prompt, max_tokens=tokens, logit_bias={END: -100}, **sampling)
        made.append(model.generation(prompt, asked, 0))
        made[-1].emit = lambda step, number=number: order.append((number, step))
        model.start(made[-1])
    wait_for(lambda: len(order) == tokens * len(prompts), 120)
    return [[step for owner, step in order if owner == number] for number in range(len(prompts))], [n for n, _ in order]


PROMPTS = [[*range(10, 90), *range(100, 100 + 3 * number)] for number in range(6)]


@pytest.mark.parametrize(
    "sampling", [{}, {"temperature": 1, "seed": 3, "frequency_penalty": 1}], ids=["greedy", "seeded"]
)
def test_a_reply_is_the_same_alone_and_in_a_batch(base, batching, sampling):
    alone, _ = replies(ServedModel(Launch(source=Source(base="tiny", weights=base), name="m")), PROMPTS, **sampling)
    together, order = replies(batching, PROMPTS, **sampling)
    assert order != sorted(order)
    for one, other in zip(alone, together, strict=True):
        assert [step.token for step in one] == [step.token for step in other]
        assert [step.logprob for step in one] == pytest.approx([step.logprob for step in other], abs=1e-4)


def test_a_shared_prefix_is_computed_once(batching):
    seen, prompt = [], list(range(200, 400))
    with batching._runner.model.get_input_embeddings().register_forward_pre_hook(
        lambda _, given: seen.append(given[0].numel())
    ):
        replies(batching, [[*prompt, 5]], tokens=2)
        first = sum(seen)
        replies(batching, [[*prompt, 6]], tokens=2)
    assert first > 200 and sum(seen) - first < 30


def test_a_reply_that_outgrows_the_batchs_cache_goes_on_alone(batching, monkeypatch):
    [whole], _ = replies(batching, PROMPTS[:1])
    monkeypatch.setattr(batching._batcher, "capacity", 2 * (len(PROMPTS[0]) + 10))
    [continued], _ = replies(batching, PROMPTS[:1])
    assert [step.token for step in continued] == [step.token for step in whole]


def start_reply(model, prompt, tokens, on_step):
    asked = CompletionRequest(model="m", prompt=prompt, max_tokens=tokens, logit_bias={END: -100})
    generation = model.generation(prompt, asked, 0)
    generation.emit = on_step
    model.start(generation)
    return generation


def test_a_long_reply_outside_a_batch_pauses_for_a_new_one_and_goes_on_unchanged(base):
    model = ServedModel(Launch(source=Source(base="tiny", weights=base), name="m"))
    [undisturbed], _ = replies(model, PROMPTS[:1], tokens=600)
    order = []

    def on_long_step(_):
        order.append("long")
        if len(order) == 1:
            start_reply(model, [5], 4, lambda _: order.append("short"))

    long = start_reply(model, PROMPTS[0], 600, on_long_step)
    wait_for(lambda: len(order) == 604, 120)
    assert order[-1] == "long"
    assert long.reply == [step.token for step in undisturbed]


def test_a_short_request_goes_ahead_of_long_prompts_in_the_batch(batching, monkeypatch):
    monkeypatch.setattr(scheduler, "_SLOW_STEP", 0)  # a tiny model's steps are all quick
    order = []
    for first_token in range(10, 14):
        start_reply(batching, [first_token, *[7] * 900], 1, lambda _: order.append("long"))
    start_reply(batching, [5], 8, lambda _: order.append("short"))
    wait_for(lambda: len(order) == 12, 120)
    assert order[-3:] == ["long"] * 3
