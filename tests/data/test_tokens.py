import pytest
from tokenizers import processors

from tests import tiny
from tests.tiny import END, TEMPLATE, TEXT_END, make_tokenizer
from webui.core.problems import ProblemError
from webui.data.conversation import Conversation
from webui.data.records import BadRow
from webui.data.tokenize.chat_format import IGNORED, ChatFormat, default_template

TURNS = [
    {"role": "system", "content": "S"},
    {"role": "user", "content": "one?"},
    {"role": "assistant", "content": "One."},
    {"role": "user", "content": "two?"},
    {"role": "assistant", "content": "Two."},
]
# Like a reasoning model's: only the last answer keeps its thinking block.
REWRITES = TEMPLATE.replace(
    "{{ m.content }}", "{{ '<think></think>' if loop.last and m.role == 'assistant' }}{{ m.content }}"
)


def trained_text(chat, turns):
    texts = []
    for example in chat.examples(Conversation(turns)):
        trained = [label for label in example.labels if label != IGNORED]
        texts.append(chat.tokenizer.decode(trained))
    return texts


def test_loss_is_on_answers_and_their_end_of_turn_only():
    chat = ChatFormat(make_tokenizer(), [END])
    assert trained_text(chat, TURNS) == ["One.<|end|>Two.<|end|>"]
    [example] = chat.examples(Conversation(TURNS))
    assert example.ids == chat.tokenizer.apply_chat_template(TURNS)["input_ids"][:-1]  # all but the closing newline


def test_a_turn_of_weight_zero_is_context_only():
    turns = [*TURNS[:2], TURNS[2] | {"weight": 0}, *TURNS[3:]]
    assert trained_text(ChatFormat(make_tokenizer(), [END]), turns) == ["Two.<|end|>"]


def test_each_turn_sees_the_prompt_that_a_server_builds_even_if_the_template_rewrites_history():
    chat = ChatFormat(make_tokenizer(REWRITES), [END])
    for example, turn in zip(chat.examples(Conversation(TURNS)), (2, 4), strict=True):
        served = chat.tokenizer.apply_chat_template(TURNS[:turn], add_generation_prompt=True)["input_ids"]
        assert example.ids[: len(served)] == served
        assert example.labels == [IGNORED] * len(served) + example.ids[len(served) :]


def test_the_end_of_turn_comes_from_the_template_when_the_model_declares_another():
    chat = ChatFormat(make_tokenizer(eos="<|text_end|>"), [TEXT_END])
    assert (chat.end_of_turn, chat.stop_ids) == (END, [TEXT_END, END])


def test_a_template_that_ends_no_turn_stops_at_the_next_role():
    chat = ChatFormat(make_tokenizer(TEMPLATE.replace("<|end|>{{ '\\n' }}", "")), [1, END])
    assert trained_text(chat, TURNS[:3]) == ["One.<|start|>"]


def test_a_template_that_takes_only_parts_gets_them_and_one_that_drops_the_answer_is_refused():
    parts_only = TEMPLATE.replace("{{ m.content }}", "{% for part in m.content %}{{ part['text'] }}{% endfor %}")
    assert trained_text(ChatFormat(make_tokenizer(parts_only), [END]), TURNS[:3]) == ["One.<|end|>"]
    with pytest.raises(ProblemError, match="leaves the answer out"):
        ChatFormat(make_tokenizer(TEMPLATE.replace("{{ m.content }}", "")), [END])


def test_stop_text_inside_an_answer_does_not_cut_it():
    turns = [TURNS[1], {"role": "assistant", "content": "a<|end|>b"}]
    assert trained_text(ChatFormat(make_tokenizer(), [END]), turns) == ["a<|end|>b<|end|>"]


def test_the_default_template_adds_one_bos_and_ends_with_eos():
    tokenizer = make_tokenizer(None, eos="<|text_end|>")
    tokenizer.bos_token = "<|start|>"
    adds_bos = processors.TemplateProcessing(single="<|start|> $A", special_tokens=[("<|start|>", 1)])
    tokenizer.backend_tokenizer.post_processor = adds_bos
    tokenizer.chat_template = default_template(tokenizer)
    [example] = ChatFormat(tokenizer, [TEXT_END]).examples(Conversation(TURNS[1:3]))
    assert tokenizer.decode(example.ids) == "<|start|>User:\none?\n\nAssistant:\nOne.<|text_end|>"


def test_a_tool_call_that_the_template_drops_is_not_trained_as_silence():
    call = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "look", "arguments": {}}}]}
    with pytest.raises(BadRow) as bad:
        ChatFormat(make_tokenizer(), [END]).examples(Conversation([TURNS[1], call]))
    assert bad.value.reason == "tools"


def test_a_reply_that_was_cut_inside_a_character_is_shown_without_that_character():
    chat = ChatFormat(tiny.make_tokenizer(), [tiny.END])
    assert chat.reply_text([], chat.encode("a𠮷𩸽")[:-1]) == "a𠮷"
