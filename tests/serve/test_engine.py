import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.serve.asking import PROMPTS, replies, start_reply
from tests.support import wait_for
from tests.tiny import END, make_tokenizer, sentence_piece_tokenizer
from webui.models.locate import Source
from webui.serve.engines.builtin.model import ServedModel
from webui.serve.engines.builtin.text import TextStream, token_bytes
from webui.serve.launch import Launch
from webui.serve.protocol.requests import CompletionRequest, ScoreRequest

TOKENIZER = make_tokenizer()
TOKENIZERS = {"byte-level": TOKENIZER, "byte fallback": sentence_piece_tokenizer()}
LETTERS = "ab 包裹é🙂\n"
TEXTS = st.lists(st.text(LETTERS, min_size=1, max_size=8) | st.text("包裹é🙂", min_size=12), min_size=1).map("".join)


def ids_of(tokenizer, text):
    return tokenizer(text, add_special_tokens=False)["input_ids"]


@pytest.mark.parametrize("kind", TOKENIZERS)
@given(st.text(LETTERS), TEXTS, st.lists(st.text(LETTERS, min_size=1, max_size=3), max_size=1))
def test_streamed_text_is_the_tokenizers_own_up_to_the_stop(kind, prompt, text, stops):
    tokenizer = TOKENIZERS[kind]
    ids, stream, sent = ids_of(tokenizer, text), TextStream(tokenizer, stops, ids_of(tokenizer, prompt)[-5:]), ""
    assert tokenizer.decode(ids) == text
    for number, token in enumerate(ids, 1):
        sent += stream.add(token, last=number == len(ids))
        if stream.stopped:
            break
    assert sent == (text.partition(stops[0])[0] if stops else text)


@pytest.mark.parametrize("kind", TOKENIZERS)
@given(TEXTS)
def test_the_tokens_bytes_join_to_the_text(kind, text):
    tokenizer = TOKENIZERS[kind]
    assert b"".join(token_bytes(tokenizer, token) for token in ids_of(tokenizer, text)) == text.encode()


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


def test_the_choices_of_neighbouring_seeds_are_not_the_same(base):
    model = ServedModel(Launch(source=Source(base="tiny", weights=base), name="m"))

    def reply(seed, choice):
        asked = CompletionRequest(model="m", prompt=[5], temperature=1, seed=seed, logit_bias={END: -100})
        generation = model.generation([5], asked, choice)
        model.start(generation)
        wait_for(lambda: generation.is_over)
        return tuple(generation.reply)

    assert len({reply(seed, choice) for seed in (1, 2) for choice in (0, 1)}) == 4
    assert reply(1, 1) == reply(1, 1)
