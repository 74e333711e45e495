"""Every layout gives the conversation that its owner means."""

import json

import pytest

from tests.data import layout_rows as rows
from tests.data.layout_rows import calls, chatgpt_chat, chatgpt_message, chosen_label, label_studio_task, said
from tests.data.reading import answers, lines, pairs, reasons, refusal, told, unused
from tests.support import EN


def without_ids(messages):
    """Some layouts give a call an id, and a result its function's name."""
    kept = [{key: value for key, value in turn.items() if key not in ("tool_call_id", "name")} for turn in messages]
    for turn in kept:
        if "tool_calls" in turn:
            turn["tool_calls"] = calls(*(call["function"] for call in turn["tool_calls"]))
    return kept


@pytest.mark.parametrize("layout", rows.TOOL_ROWS)
def test_parallel_calls_are_one_turn_and_each_result_is_one(read, layout):
    data = read(lines(rows.TOOL_ROWS[layout]))
    [row] = data.rows
    assert without_ids(row.messages) == rows.TOOL_CHAT
    assert row.tools == rows.TOOLS
    assert told(data) == {}


@pytest.mark.parametrize("layout", rows.PAIR_ROWS)
def test_a_preference_pair(read, layout):
    data = read(lines(rows.PAIR_ROWS[layout]))
    [row] = data.rows
    assert row.messages == [*rows.ASKED, rows.BETTER]
    assert row.rejected == rows.WORSE
    assert told(data) == {}


@pytest.mark.parametrize("layout", rows.PLAIN_ROWS)
def test_a_question_comes_with_its_context_and_its_options(read, layout):
    row, question, answer = rows.PLAIN_ROWS[layout]
    data = read(lines(row))
    assert [row.messages for row in data.rows] == [[said("user", question), said("assistant", answer)]]
    assert told(data) == {}


@pytest.mark.parametrize("layout", rows.ALL_ROWS)
def test_what_is_dumped_reads_back_the_same(read, layout):
    [dumped] = [row.as_openai() for row in read(lines(rows.ALL_ROWS[layout])).rows]
    assert [row.as_openai() for row in read(lines(dumped)).rows] == [dumped]


def test_xlams_answers_are_calls_and_its_python_types_a_json_schema(read):
    [row] = read(lines(rows.XLAM_ROW)).rows
    assert row.messages[-1] == said("assistant", "", tool_calls=calls(rows.OSLO, rows.ROME))
    assert row.tools[0]["function"]["parameters"] == {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Where"},
            "days": {"type": "array", "items": {"type": "integer"}},
            "type": {"description": "How (Callable)", "default": "none"},
        },
        "required": ["city"],
    }


def test_hermes_instructions_on_tags_give_way_to_the_models_own_unless_tools_are_turned_off(read):
    system = (
        "You help with travel. The signatures are within <tools> </tools> XML tags. Don't guess.\n"
        f"<tools>\n{rows.TOOLS}\n</tools>\nReturn each call within <tool_call> </tool_call> tags like this:\n"
        "<tool_call>\n{'name': <function-name>, 'arguments': <args-dict>}\n</tool_call>"
    )
    call = f"<tool_call>{json.dumps(rows.OSLO)}</tool_call>"
    turns = [said("system", system), said("user", "Warm?"), said("assistant", call)]
    data = read(lines({"messages": turns}))
    assert data.rows[0].system == "You help with travel. Don't guess."
    assert data.rows[0].tools == rows.TOOLS
    assert list(told(data)) == ["unused_data.tool_tags"]
    assert read(lines({"messages": turns}), tools_column="none").rows[0].messages == turns


def test_a_tagged_call_that_is_broken_is_not_learned_as_text(read):
    broken = [said("user", "Warm?"), said("assistant", '<tool_call>{"name": "weather", </tool_call>')]
    assert reasons(read(lines(rows.TOOL_ROWS["openai"], {"messages": broken, "tools": rows.TOOLS}))) == ["nested"]


def test_a_result_follows_its_call_wherever_it_stands_among_the_parts(read):
    call = {"type": "tool_use", "name": "weather", "input": {"city": "Oslo"}}
    result = {"type": "tool_result", "content": "cold"}
    text = {"type": "text", "text": "Hm."}
    within_answer = [said("user", "Q"), said("assistant", [call, result, text])]
    after_text = [said("user", "Q"), said("assistant", [call]), said("user", [text, result]), said("assistant", "A")]
    first, second = read(lines({"messages": within_answer}, {"messages": after_text})).rows
    assert [turn["role"] for turn in first.messages] == ["user", "assistant", "tool", "assistant"]
    assert [turn["role"] for turn in second.messages] == ["user", "assistant", "tool", "user", "assistant"]


@pytest.mark.parametrize(
    "mark", [{"weight": 0}, {"loss_weight": 0.0}, {"loss": False}, {"train": False}, {"loss_mask": 0}, {"masked": True}]
)
def test_each_way_to_mark_a_turn_as_not_trained(read, mark):
    turns = [said("user", "Q"), said("assistant", "A") | mark, said("user", "R"), said("assistant", "B")]
    data = read(lines({"messages": turns}))
    assert data.rows[0].trained_turns() == [3]
    assert told(data) == {}


@pytest.mark.parametrize(
    "content",
    [
        "<think>\nWhy.\n</think>\n\nA",
        " <think>Why.</think>A",
        "Why.\n</think>\n\nA",
        [{"type": "thinking", "thinking": "Why."}, {"type": "text", "text": "A"}],
        [{"type": "reasoning", "value": "Why."}, {"type": "text", "value": "A"}],
        [{"reasoningContent": {"reasoningText": {"text": "Why."}}}, {"text": "A"}],
        [{"text": "Why.", "thought": True}, {"text": "A"}],
    ],
)
def test_reasoning_is_told_from_the_answer(read, content):
    for row in ({"messages": [said("user", "Q"), said("assistant", content)]}, {"question": "Q", "answer": content}):
        assert read(lines(row)).rows[0].messages[-1] == said("assistant", "A", reasoning_content="Why.")


@pytest.mark.parametrize(
    "answer", ["Close it with </think> too.", "Write <think>x</think> first.", "<think> opens it."]
)
def test_an_answer_about_think_tags_stays_whole(read, answer):
    assert answers(read(lines({"question": "Q", "answer": answer}))) == [answer]


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        ({"type": "document", "source": {"data": "x"}}, "part"),
        ({"type": "search_result", "content": "x"}, "part"),
        ({"video": {"format": "mp4"}}, "media"),
        ({"inlineData": {"mimeType": "application/pdf", "data": "x"}}, "part"),
        ({"type": "tool_use", "name": "weather", "input": {}}, "misplaced"),
    ],
)
def test_a_question_with_a_part_that_cannot_be_read_is_not_trained_without_it(read, part, reason):
    turns = [said("user", [{"type": "text", "text": "Q"}, part]), said("assistant", "A")]
    assert reasons(read(lines(rows.TOOL_ROWS["openai"], {"messages": turns}))) == [reason]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"type": "image_url", "value": "data:image/png;base64,AAAA"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        {"image": {"format": "png", "source": {"bytes": "AAAA"}}},
        {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
    ],
)
def test_each_vendors_image_part(read, part):
    data = read(lines({"messages": [said("user", [part, {"text": "Q"}]), said("assistant", "A")]}))
    assert pairs(data) == [("<image>Q", "A")]
    assert data.rows[0].images == ["data:image/png;base64,AAAA"]
    assert told(data) == {}


@pytest.mark.parametrize(
    "answer", [[{"type": "PERSON", "text": "Ada"}], [{"text": "Ada", "start": 0}], {"role": "cook", "content": "soup"}]
)
def test_an_answer_in_json_is_not_taken_for_parts_or_a_message_and_the_report_says_so(read, answer):
    data = read(lines({"question": "Q", "answer": answer}))
    assert answers(data) == [json.dumps(answer)]
    assert "learned as JSON text: 1" in data.accounts[0].summary(EN)
    in_a_message = read(lines({"messages": [said("user", "Q"), said("assistant", answer)]}))
    assert list(told(in_a_message)) == ["guessed_reading.json"]


def test_a_worse_answer_to_another_question_is_not_paired(read):
    data = read(lines({"chosen": [*rows.ASKED, rows.BETTER], "rejected": [said("user", "Where?"), rows.WORSE]}))
    assert data.rows[0].rejected is None
    assert "Where?" in told(data)["unused_data.other_prompt"]


def test_chatgpts_export_follows_the_branch_that_is_shown(read):
    thoughts = {"content_type": "thoughts", "thoughts": [{"content": "Check."}]}
    messages = [
        chatgpt_message("system", ""),
        chatgpt_message("user", "When?"),
        chatgpt_message("assistant", "A first try."),
        chatgpt_message("assistant", content=thoughts),
        chatgpt_message("assistant", "search(hours)", recipient="web"),
        chatgpt_message("tool", "9:00"),
        chatgpt_message("assistant", "At nine."),
        chatgpt_message("assistant", "A later try."),
    ]
    data = read(json.dumps([chatgpt_chat(messages, current=6, parents={3: 1, 7: 1})]))
    assert data.rows[0].messages == [said("user", "When?"), said("assistant", "At nine.", reasoning_content="Check.")]
    assert "A first try." in told(data)["unused_data.branches"]
    assert "search(hours)" in told(data)["unused_data.workings"]


def test_a_chatgpt_chat_with_a_cycle_or_an_attachment_is_left_out(read):
    good, _, _ = rows.PLAIN_ROWS["chatgpt"]
    exchange = [chatgpt_message("user", "Q"), chatgpt_message("assistant", "A")]
    with_image = [chatgpt_message("user", {"content_type": "image_asset_pointer"}, "Q"), exchange[1]]
    data = read(lines(good, chatgpt_chat(exchange, 1, parents={0: 1}), chatgpt_chat(with_image, 1)))
    assert reasons(data) == ["nested", "attachment"]


def test_label_studio_takes_the_ground_truth_and_no_skipped_annotation(read):
    disputed = label_studio_task({"body": "Q", "source": "mail"}, [chosen_label("a")], [chosen_label("b")])
    disputed["annotations"][1]["ground_truth"] = True
    skipped = label_studio_task({"body": "R"}, [chosen_label("c")])
    skipped["annotations"][0]["was_cancelled"] = True
    data = read(json.dumps([disputed, skipped, label_studio_task({"body": "S"})]))
    assert pairs(data) == [("Q", "b")]
    assert reasons(data) == ["unlabelled", "unlabelled"]
    assert "data.source" in unused(data)
    assert "unused_data.other_answers" in told(data)


def test_label_studio_gives_json_for_several_controls_and_for_spans(read):
    span = {"start": 0, "end": 3, "text": "Ada", "labels": ["PERSON"]}
    entity = {"from_name": "names", "to_name": "body", "type": "labels", "value": span}
    tasks = [label_studio_task({"body": "Ada?"}, results) for results in ([chosen_label("a"), entity], [entity])]
    assert list(map(json.loads, answers(read(json.dumps(tasks))))) == [
        {"topic": "a", "names": [span]},
        {"topic": None, "names": [span]},
    ]


def test_label_studio_asks_which_of_two_texts_is_the_question(read):
    tasks = json.dumps([label_studio_task({"left": "L", "right": "R"}, [chosen_label("same")])])
    assert "data.left" in refusal(read, tasks).params["columns"]
    assert pairs(read(tasks, prompt_template="{data.left} = {data.right}?")) == [("L = R?", "same")]


def test_squad_gives_a_row_for_each_question_and_tells_what_it_leaves(read):
    questions = [
        {"question": "When?", "answers": [{"text": "nine"}, {"text": "at nine"}]},
        {"question": "Why?", "answers": [], "is_impossible": True},
        {"question": "What?", "answers": [{"text": "a shop"}]},
    ]
    data = read(json.dumps({"version": "2", "data": [{"paragraphs": [{"context": "C", "qas": questions}]}]}))
    assert pairs(data) == [("C\n\nWhen?", "nine"), ("C\n\nWhat?", "a shop")]
    assert reasons(data) == ["no_answer"]
    assert "at nine" in told(data)["unused_data.other_answers"]


@pytest.mark.parametrize(
    ("numbers", "options", "letters", "is_guess"),
    [
        ([0, 2], {}, "AC", False),
        ([1, 3], {}, "AC", False),
        ([1, 2], {}, "BC", True),
        ([1, 2], {"first_choice": "1"}, "AB", False),
    ],
)
def test_an_options_number_counts_from_where_the_answers_show(read, numbers, options, letters, is_guess):
    data = read(lines(*({"question": "Q", "choices": ["x", "y", "z"], "answer": at} for at in numbers)), **options)
    assert "".join(answer[0] for answer in answers(data)) == letters
    assert ("guessed_reading.first_choice" in told(data)) == is_guess


def test_an_answer_that_is_the_text_of_a_numeric_option_stays(read):
    assert answers(read(lines({"question": "1+1?", "choices": ["2", "3", "4"], "answer": 2}))) == ["2"]


@pytest.mark.parametrize(
    "text",
    [
        "Human: Q\nAssistant: A\nHuman: R\nAssistant: B\n\nHuman: S\nAssistant: C\n",
        "Human: Q\n\nAssistant: A\n\nHuman: R\n\nAssistant: B\n\n\nHuman: S\n\nAssistant: C\n",
        "User: Q\nAssistant: A\nUser: R\nAssistant: B\n\n---\n\nUser: S\nAssistant: C\n",
        lines({"text": "### Human: Q### Assistant: A### Human: R### Assistant: B"}, {"text": "Human: S\nAI: C"}),
    ],
)
def test_transcripts_are_conversations_unless_raw_text_is_asked_for(read, text):
    assert [[turn["content"] for turn in row.messages] for row in read(text).rows] == [list("QARB"), list("SC")]
    assert all(row.text for row in read(text, raw_text=True).rows)


@pytest.mark.parametrize("extra", [{"items": [{"sku": 1}]}, {"examples": []}, {"data": [{"q": "R", "a": "B"}]}])
def test_a_row_with_a_list_in_it_is_no_wrapper_of_rows(read, extra):
    assert pairs(read(lines({"question": "Q", "answer": "A"} | extra))) == [("Q", "A")]


def test_rows_of_parallel_lists_are_no_table_of_columns(read):
    tagged = lines(*[{"tokens": ["Ada", "runs"], "tags": ["NAME", "O"]}] * 2)
    assert refusal(read, tagged).code == "ambiguous_columns"


@pytest.mark.parametrize(
    ("row", "question", "answer"),
    [
        ({"ask": {"body": "Q"}, "got": {"choices": [{"text": "A"}]}}, "ask.body", "got.choices.0.text"),
        ({"question": "Q", "result": {"text": "A", "score": 1}}, "question", "result.text"),
        ({"messages": [{"who": "me", "said": "Q"}], "final": "A"}, "messages.0.said", "final"),
        ({"messages": 4, "topic": "Q", "outcome": "A"}, "topic", "outcome"),
    ],
)
def test_an_unknown_layout_gets_its_keys_listed_and_any_of_them_can_be_picked(read, row, question, answer):
    refused = refusal(read, lines(*[row] * 5))
    assert refused.code == "ambiguous_columns"
    assert {question, answer} <= set(refused.params["columns"])
    assert pairs(read(lines(row), prompt_column=question, answer_column=answer)) == [("Q", "A")]


def test_the_answers_within_a_prompt_are_not_learned(read):
    prompt = [said("user", "1+1?"), said("assistant", "900"), said("user", "Wrong.")]
    [row] = read(lines({"prompt": prompt, "completion": [said("assistant", "2")]})).rows
    assert row.trained_turns() == [3]


def test_an_answer_that_is_to_be_learned_only_in_part_is_left_out_and_named(read):
    asked = [said("user", "1+1?")]
    call = said("tool_call", '{"name": "add", "arguments": {}}')
    good = {"prompt": asked, "completion": [said("assistant", "2")]}
    data = read(
        lines(
            good,
            good | {"prompt": [*asked, said("assistant", "The sum is")]},
            good | {"completion": [said("assistant", "Wait.", loss=False), call | {"loss": True}]},
            good,
        )
    )
    assert (len(data.rows), reasons(data)) == (2, ["prefill", "mixed_loss"])


def test_a_worse_answer_that_is_set_after_a_tools_result_is_told(read):
    call = said("tool_call", '{"name": "add", "arguments": {}}')
    messages = [said("user", "1+1?"), call, said("tool_response", "2"), said("assistant", "2")]
    assert "guessed_reading.after_tools" in told(read(lines({"messages": messages, "rejected_response": "3"})))
