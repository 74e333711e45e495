"""Real models' chat templates, held to `apply_chat_template` token for token."""

import pytest

from tests import tiny
from webui.data.layouts import Conversation
from webui.data.records import BadRow
from webui.data.tokens import IGNORED, ChatFormat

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
    tokenizer, stops = tiny.real_template_tokenizer(family), FAMILIES[family][0].split()
    tokenizer.add_special_tokens({"extra_special_tokens": stops}, replace_extra_special_tokens=False)
    return ChatFormat(tokenizer, tokenizer.convert_tokens_to_ids(stops))


def learned(family, messages, tools=None):
    """Each turn's trained text, after checking what precedes it and what it is."""
    chat, row, texts = chat_of(family), Conversation(messages, tools), []
    examples = chat.examples(row)

    def template(turns, **options):
        if family == "deepseekv3":
            as_text = CALL | {"function": CALL["function"] | {"arguments": '{"city": "Oslo"}'}}
            turns = [each | {"tool_calls": [as_text]} if "tool_calls" in each else each for each in turns]
        turns = [
            each | {"thinking": each["reasoning_content"]} if "reasoning_content" in each else each for each in turns
        ]
        return chat.tokenizer.apply_chat_template(turns, tools=tools, **options)["input_ids"]

    for turn in row.trained_turns():
        served, finished = template(messages[:turn], add_generation_prompt=True), template(messages[: turn + 1])
        example = next(
            each
            for each in examples
            if each.ids[: len(served)] == served and each.labels[len(served) :][:1] not in ([], [IGNORED])
        )
        answer = [*example.labels[len(served) :], IGNORED]
        answer = answer[: next(at for at, id_ in enumerate(answer) if id_ in chat.stop_ids) + 1]
        assert IGNORED not in answer
        if family not in REOPENS_THINKING:
            assert chat.tokenizer.decode(finished).startswith(chat.tokenizer.decode(served + answer[:-1]))
            if finished[: len(served)] == served:  # else a token spans the prompt's end, which a server can't make
                assert finished[len(served) :][: len(answer) - 1] == answer[:-1]
        texts.append((chat.tokenizer.decode(answer), len(answer)))
    assert sum(label != IGNORED for each in examples for label in each.labels) == sum(count for _, count in texts)
    return [text for text, _ in texts]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_trained_turn_follows_the_prompt_that_a_server_builds(family):
    turns = [said("system", "Be brief."), said("user", "one?"), said("assistant", "One."), said("user", "two?")]
    turns += [said("assistant", "Two.", weight=0), said("user", "三?"), said("assistant", "三。")]
    first, last = learned(family, turns)
    assert "One." in first and "三。" in last and "?" not in first + last and "Two." not in first + last


@pytest.mark.parametrize("family", FAMILIES)
def test_tool_calls_are_learned_and_results_are_not_or_the_row_is_refused(family):
    turns = [said("user", "Warm?"), said("assistant", "", tool_calls=[CALL])]
    turns += [said("tool", "minus nine", tool_call_id=CALL["id"]), said("assistant", "Cold.")]
    if "tools" not in FAMILIES[family][1]:
        with pytest.raises(BadRow):
            chat_of(family).examples(Conversation(turns, TOOLS))
        return
    call, answer = learned(family, turns, TOOLS)
    assert "weather" in call and "Oslo" in call and "Cold." in answer and "minus nine" not in call + answer


@pytest.mark.parametrize("family", FAMILIES)
def test_reasoning_is_learned_in_every_turn_or_known_to_be_left_out(family):
    turns = [said("user", "one?"), said("assistant", "One.", reasoning_content="Count to one")]
    turns += [said("user", "two?"), said("assistant", "Two.", reasoning_content="Count to two")]
    first, second = learned(family, turns)
    writes = "reasoning" in FAMILIES[family][1]
    assert ("Count to one" in first, "Count to two" in second, chat_of(family).writes_reasoning) == (writes,) * 3
