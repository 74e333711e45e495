"""Reasoning and tool calls, read back from what each family writes, however the text is cut."""

import json

import pytest

from tests.families import rows
from tests.families.build import tokenizer_of
from tests.families.published import FAMILIES, QWEN3, QWEN3_5
from webui.data.conversation import Conversation
from webui.data.tokenize import thinking
from webui.data.tokenize.chat_format import IGNORED, ChatFormat
from webui.models.prompting.tool_template import with_tools
from webui.serve.protocol import call_formats
from webui.serve.protocol.calls import CallReader

OSLO = ("weather", {"city": "Oslo"})
ROME = ("weather", {"city": "Rome"})
SIZES = (1, 3, 1000)


def chat_of(family, template=None):
    tokenizer = tokenizer_of(family, template=template)
    tokenizer.chat_template = with_tools(tokenizer.chat_template)
    return ChatFormat(tokenizer, tokenizer.convert_tokens_to_ids(family.stops))


def in_pieces(text, size):
    return [(text[at : at + size], at + size >= len(text)) for at in range(0, len(text), size)]


def calls_in(text, size, call_format):
    reader = CallReader(call_format, rows.TOOLS)
    heard = [reader.add(piece, last) for piece, last in in_pieces(text, size)]
    functions = [call["function"] for said in heard for call in said.calls]
    calls = [(function["name"], json.loads(function["arguments"])) for function in functions]
    return "".join(said.answer for said in heard).strip(), calls


def taught(chat, messages, tools=None):
    """The prompt of the last turn, and the text that is learned after it, without its stop token."""
    example = chat.examples(Conversation(messages, tools))[-1]
    reply = [label for label in example.labels if label != IGNORED]
    return example.ids[: -len(reply)], chat.tokenizer.decode(reply[:-1])


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("marks", "is_opened", "text"),
    [
        (thinking.THINK, False, "<think>why</think>\n\nA <b>"),
        (thinking.THINK, True, "why</think>A <b>"),
        (thinking.GEMMA, False, "<|channel>thought\nwhy<channel|>A <b>"),
        (thinking.MISTRAL, False, "[THINK]why[/THINK]A <b>"),
        (
            thinking.HARMONY,
            False,
            "<|channel|>analysis<|message|>why<|end|><|start|>assistant<|channel|>final<|message|>A <b>",
        ),
    ],
)
def test_reasoning_is_kept_out_of_the_answer(marks, is_opened, text, size):
    splitter = thinking.ThinkingSplitter(marks, is_opened)
    parts = [splitter.add(piece, last) for piece, last in in_pieces(text, size)]
    assert ["".join(each) for each in zip(*parts, strict=True)] == ["why", "A <b>"]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("marks", "text"), [(thinking.THINK, "<t> A"), (thinking.HARMONY, "<|channel|>final<|message|><t> A")]
)
def test_a_reply_without_reasoning_is_all_answer(marks, text, size):
    splitter = thinking.ThinkingSplitter(marks, opened_by_prompt=False)
    parts = [splitter.add(piece, last) for piece, last in in_pieces(text, size)]
    assert ["".join(each) for each in zip(*parts, strict=True)] == ["", "<t> A"]


@pytest.mark.parametrize("name", FAMILIES)
def test_a_reasoning_row_is_learned_as_it_will_be_read(name):
    family = FAMILIES[name]
    chat = chat_of(family)
    prompt, text = taught(chat, rows.PLAIN_ROWS[0]["messages"])
    reasoning, answer = thinking.ThinkingSplitter(chat.marks, chat.opens_thinking(prompt)).add(text, last=True)
    assert answer.strip() == rows.ANSWER
    assert reasoning.strip() == ("" if family.no_reasoning else rows.REASONING)


@pytest.mark.parametrize(
    "answer",
    [{"content": "Yes", "reasoning_content": "Because"}, {"content": "<think>\nBecause\n</think>\n\nYes"}],
    ids=["field", "inline"],
)
def test_where_the_template_switches_thinking_off_no_stray_mark_is_taught_and_the_loss_is_told(answer):
    chat = chat_of(QWEN3_5)
    messages = [{"role": "user", "content": "Is it?"}, {"role": "assistant"} | answer]
    assert taught(chat, messages)[1] == "Yes"
    assert chat.drops_reasoning(Conversation(messages))
    assert not chat_of(QWEN3).drops_reasoning(Conversation(messages))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if not family.no_tools])
@pytest.mark.parametrize("city", ["Oslo", "\n    Oslo \n"])
def test_a_call_is_read_back_as_it_was_taught(name, size, city):
    chat = chat_of(FAMILIES[name])
    call = rows.CALL | {"function": {"name": "weather", "arguments": {"city": city}}}
    messages = [*rows.about_weather(1), {"role": "assistant", "content": "", "tool_calls": [call]}]
    prompt, text = taught(chat, messages, rows.TOOLS)
    assert "Look up" in chat.tokenizer.decode(prompt)
    _, answer = thinking.ThinkingSplitter(chat.marks, chat.opens_thinking(prompt)).add(text, last=True)
    assert calls_in(answer, size, call_formats.response_template(chat.tokenizer)) == ("", [("weather", {"city": city})])


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("sign", "text", "answer", "calls"),
    [
        (
            "<|channel|>",
            '<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city":"Oslo"}',
            "",
            [OSLO],
        ),
        ("<|start_header_id|>ipython", '<|python_tag|>{"name": "weather", "parameters": {"city": "Oslo"}}', "", [OSLO]),
        ("<|start_header_id|>ipython", '{"city": "Oslo"}', '{"city": "Oslo"}', []),
        ("<|start_header_id|>ipython", "It is cold.", "It is cold.", []),
        (
            "[ARGS]",
            'Wait.[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}[TOOL_CALLS]weather[ARGS]{"city": "Rome"}',
            "Wait.",
            [OSLO, ROME],
        ),
        ("[TOOL_CALLS]", '[TOOL_CALLS][{"name": "weather", "arguments": {"city": "Oslo"}}]', "", [OSLO]),
        ("<|tool_call|>", '<|tool_call|>[{"name": "weather", "arguments": {"city": "Oslo"}}]', "", [OSLO]),
        ("[TOOL_CALLS]", '[TOOL_CALLS][{"name": ', '[TOOL_CALLS][{"name":', []),
    ],
)
def test_calls_are_read_as_the_published_models_write_them(sign, text, answer, calls, size):
    assert calls_in(text, size, call_formats.by_sign(sign)) == (answer, calls)


def test_phis_template_writes_a_conversation_without_tools_as_it_did():
    tokenizer = tokenizer_of(FAMILIES["phi4"])
    messages = rows.PLAIN_ROWS[0]["messages"]
    shipped = tokenizer.apply_chat_template(messages, tokenize=False)
    assert chat_of(FAMILIES["phi4"]).render(messages) == shipped
