import threading

from hypothesis import given
from hypothesis import strategies as st

from tests.tiny import END, make_tokenizer
from webui.models.locate import Source
from webui.serve.builtin.model import ServedModel
from webui.serve.builtin.requests import Sampling
from webui.serve.builtin.text import TextStream, ThinkingSplitter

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


@given(
    st.sampled_from(
        [("<think>why</think>\n\nA <b>", False, "why"), ("why</think>A <b>", True, "why"), ("A <b>", False, "")]
    ),
    st.integers(1, 9),
)
def test_thinking_is_kept_out_of_the_answer_however_it_is_cut(case, size):
    text, opened, reasoning = case
    splitter = ThinkingSplitter(opened)
    parts = [splitter.add(text[at : at + size], last=at + size >= len(text)) for at in range(0, len(text), size)]
    assert ["".join(each) for each in zip(*parts, strict=True)] == [reasoning, "A <b>"]


def test_cancelling_ends_generation_at_once_and_no_id_is_beyond_the_tokenizer(base):
    model, steps, cancelled = ServedModel(Source(base="tiny", weights=base)), [], threading.Event()

    def emit(step):
        steps.append(step)
        if len(steps) == 200:
            cancelled.set()

    asked = Sampling(model="m", temperature=2, seed=0, logit_bias={END: -100})
    model.generate([5], asked, max_tokens=1000, top=0, continues_text=False, emit=emit, cancelled=cancelled)
    assert len(steps) == 200
    assert max(step.token for step in steps) < len(TOKENIZER) < 512
