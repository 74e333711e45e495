"""Real models' chat templates, held to `apply_chat_template` token for token."""

import pytest

from tests import tiny
from webui.data.conversation import Conversation
from webui.data.records import BadRow
from webui.data.tokenize.chat_format import IGNORED, ChatFormat
from webui.data.tokenize.tokenized import Tokenized

# The tokens at which each family's generation_config.json stops, and what its template can write.
FAMILIES = {
    "cohere": ("<|END_OF_TURN_TOKEN|>", ""),
    "deepseekv3": ("<｜end▁of▁sentence｜>", "tools reasoning"),
    "gemma3": ("<end_of_turn>", ""),
    "gemma4": ("<turn|> <|tool_response>", "tools"),
    "glm4moe": ("<|user|> <|observation|>", "tools reasoning"),
    "glm5": ("<|user|> <|observation|>", "tools reasoning"),
    "gptoss": ("<|return|> <|call|>", "tools reasoning"),
    "lfm2": ("<|im_end|>", ""),
    "llama3_1": ("<|eot_id|>", "tools"),
    "mistral": ("<|text_end|>", ""),
    "nemotron_3_nano": ("<|im_end|>", "tools reasoning"),
    "olmo3_instruct": ("<|im_end|> <|text_end|>", "tools"),
    "phi3": ("<|end|>", ""),
    "phi4": ("<|im_end|>", ""),
    "qwen2_5": ("<|im_end|>", "tools"),
    "qwen3": ("<|im_end|>", "tools reasoning"),
    "qwen3_5_think": ("<|im_end|>", "tools reasoning"),
    "smollm2": ("<|im_end|>", ""),
}
# Their prompts open a thinking block that their finished turns lack, so only the prompt can be compared.
REOPENS_THINKING = {"deepseekv3", "glm5", "nemotron_3_nano"}
PROPERTIES = {"city": {"type": "string", "description": "Where"}}
FUNCTION = {"name": "weather", "description": "Look up", "parameters": {"type": "object", "properties": PROPERTIES}}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = {"id": "call12345", "type": "function", "function": {"name": "weather", "arguments": {"city": "Oslo"}}}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def chat_of(family):
    stop_tokens, _ = FAMILIES[family]
    stops = stop_tokens.split()
    tokenizer = tiny.real_template_tokenizer(family)
    tokenizer.add_special_tokens({"extra_special_tokens": stops}, replace_extra_special_tokens=False)
    return ChatFormat(tokenizer, tokenizer.convert_tokens_to_ids(stops))


def can_write(family, feature):
    _, features = FAMILIES[family]
    return feature in features.split()


def for_template(family, message):
    """Returns the message as the family's template takes it when it is called directly."""
    if family == "deepseekv3" and "tool_calls" in message:
        as_text = CALL | {"function": CALL["function"] | {"arguments": '{"city": "Oslo"}'}}
        message = message | {"tool_calls": [as_text]}
    if "reasoning_content" in message:
        message = message | {"thinking": message["reasoning_content"]}
    return message


def labels_after(prompt, examples, stop_ids):
    """Returns the labels that follow the prompt, up to the first stop token, in the example that trains on them."""
    for example in examples:
        labels = example.labels[len(prompt) :]
        if example.ids[: len(prompt)] == prompt and labels and labels[0] != IGNORED:
            end = next(index for index, id_ in enumerate(labels) if id_ in stop_ids)
            return labels[: end + 1]
    pytest.fail("No example trains on an answer to this prompt.")


def learned(family, messages, tools=None):
    """Returns each turn's trained text, after checking it and its prompt against `apply_chat_template`."""
    chat = chat_of(family)
    row = Conversation(messages, tools)
    examples = chat.examples(row)

    def template(turns, **options):
        turns = [for_template(family, message) for message in turns]
        return chat.tokenizer.apply_chat_template(turns, tools=tools, **options)["input_ids"]

    answers = []
    for turn in row.trained_turns():
        served = template(messages[:turn], add_generation_prompt=True)
        finished = template(messages[: turn + 1])
        answer = labels_after(served, examples, chat.stop_ids)
        assert IGNORED not in answer
        if family not in REOPENS_THINKING:
            assert chat.tokenizer.decode(finished).startswith(chat.tokenizer.decode(served + answer[:-1]))
            if finished[: len(served)] == served:  # else a token spans the prompt's end, which a server can't make
                assert finished[len(served) :][: len(answer) - 1] == answer[:-1]
        answers.append(answer)
    trained = [label for example in examples for label in example.labels if label != IGNORED]
    assert len(trained) == sum(map(len, answers))
    return [chat.tokenizer.decode(answer) for answer in answers]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_trained_turn_follows_the_prompt_that_a_server_builds(family):
    turns = [said("system", "Be brief."), said("user", "one?"), said("assistant", "One."), said("user", "two?")]
    turns += [said("assistant", "Two.", weight=0), said("user", "三?"), said("assistant", "三。")]
    first, last = learned(family, turns)
    assert "One." in first
    assert "三。" in last
    assert "?" not in first + last
    assert "Two." not in first + last


@pytest.mark.parametrize("family", FAMILIES)
def test_tool_calls_are_learned_and_results_are_not_or_the_row_is_refused(family):
    turns = [said("user", "Warm?"), said("assistant", "", tool_calls=[CALL])]
    turns += [said("tool", "minus nine", tool_call_id=CALL["id"]), said("assistant", "Cold.")]
    if not can_write(family, "tools"):
        with pytest.raises(BadRow):
            chat_of(family).examples(Conversation(turns, TOOLS))
        return
    call, answer = learned(family, turns, TOOLS)
    assert "weather" in call and "Oslo" in call
    assert "Cold." in answer
    assert "minus nine" not in call + answer


@pytest.mark.parametrize("family", FAMILIES)
def test_reasoning_is_learned_in_every_turn_or_known_to_be_left_out(family):
    turns = [said("user", "one?"), said("assistant", "One.", reasoning_content="Count to one")]
    turns += [said("user", "two?"), said("assistant", "Two.", reasoning_content="Count to two")]
    first, second = learned(family, turns)
    writes = can_write(family, "reasoning")
    assert ("Count to one" in first) == writes
    assert ("Count to two" in second) == writes
    assert chat_of(family).writes_reasoning == writes


def trained_text_and_warnings(family, row):
    chat = chat_of(family)
    tokenized = Tokenized(chat, 4096, "rows")
    examples = tokenized.add(row)
    whole = chat.tokenizer.decode(examples[-1].ids) if isinstance(examples, list) else ""
    labels = [label for example in examples for label in example.labels if label != IGNORED] if whole else []
    return chat.tokenizer.decode(labels), whole, {problem.key for problem in tokenized.warnings()}


@pytest.mark.parametrize("family", FAMILIES)
def test_inline_reasoning_is_learned_once_or_reported(family):
    answer = said("assistant", "One.", reasoning_content="Count to one")
    row = Conversation([said("user", "one?"), answer], thinks_inline=True)
    trained, whole, warnings = trained_text_and_warnings(family, row)
    assert whole.count("</think>") <= 1
    assert ("Count to one" in trained) != ("prompt_mismatch.reasoning" in warnings)
    assert ("Count to one" in trained) == (family != "gemma4")  # which does not think unless it is asked to


@pytest.mark.parametrize("family", FAMILIES)
def test_whatever_a_template_leaves_out_is_reported_and_nothing_else(family):
    second = CALL | {"id": "call67890", "function": {"name": "weather", "arguments": {"city": 'Rome "EUR"\n'}}}
    for calls in ([CALL], [CALL, second]):
        turns = [said("user", "Warm?"), said("assistant", "Let me look.", tool_calls=calls)]
        turns += [said("tool", f"minus {call['id'][-5:]}0", tool_call_id=call["id"]) for call in calls]
        row = Conversation([*turns, said("assistant", "Cold.")], TOOLS)
        trained, whole, warnings = trained_text_and_warnings(family, row)
        if not trained:
            assert warnings & {"bad_row.tools", "bad_row.parallel_calls", "bad_row.template"}
            continue
        assert trained.count("weather") == len(calls)
        missing = {
            "unused_data.template_beside_call": "Let me look." not in trained or "Let me look." not in whole,
            "unused_data.template_results": "minus 123450" not in whole,
            "unused_data.template_tools": "Look up" not in whole,
        }
        assert warnings == {key for key, is_missing in missing.items() if is_missing}


@pytest.mark.parametrize(
    ("family", "turns", "tools", "key"),
    [
        ("llama3_1", [said("assistant", "Let me look.", tool_calls=[CALL])], TOOLS, "unused_data.template_beside_call"),
        ("smollm2", [said("assistant", "No need.")], TOOLS, "unused_data.template_tools"),
        ("deepseekv3", [said("assistant", "Close it with </think> too.")], None, "unused_data.template_text"),
        ("gemma3", [said("assistant", "    return y")], None, "unused_data.template_indent"),
        ("gptoss", [said("assistant", "", tool_calls=[CALL, CALL])], TOOLS, "bad_row.parallel_calls"),
    ],
)
def test_known_omissions_of_real_templates(family, turns, tools, key):
    _, _, warnings = trained_text_and_warnings(family, Conversation([said("user", "Warm?"), *turns], tools))
    assert key in warnings


@pytest.mark.parametrize("family", ["gemma3", "qwen3"])
def test_rows_tokenized_side_by_side_are_as_one_at_a_time(family, monkeypatch):
    monkeypatch.setattr("webui.data.tokenize.tokenized.cores", lambda: 4)
    rows = [
        Conversation([said("user", f"Row {n} " + "word " * (n % 50)), said("assistant", "yes " * (n % 70))], line=n)
        for n in range(300)
    ]
    in_turn, together = (Tokenized(chat_of(family), 100, "rows") for _ in range(2))
    assert list(together.add_each(rows)) == [(row, in_turn.add(row)) for row in rows]
    assert together.warnings() == in_turn.warnings()
    assert 0 < together.left_out < len(rows)
