"""Spreadsheets as people keep them: their headers, their columns' roles, and rows built from several columns."""

import json

import pytest

from tests.data.layout_rows import said
from tests.data.reading import answers, lines, pairs, read_file, refusal, told, unused, workbook
from tests.support import EN

PRICES = "Product,Price ($),Price (€),price\nTea,10,9,8\n"


@pytest.mark.parametrize(("column", "answer"), [("Price ($)", "10"), ("price (€)", "9"), ("price", "8")])
def test_the_column_that_is_picked_is_the_one_that_is_trained(read, column, answer):
    data = read(PRICES, prompt_column="Product", answer_column=column)
    assert pairs(data) == [("Tea", answer)]
    assert len(unused(data)) == 2


def test_a_name_with_other_signs_or_another_case_is_another_column(read):
    assert refusal(read, "Product,Price ($)\nTea,10\n", answer_column="Price (£)").key == "ambiguous_columns.absent"
    rows = lines({"q": "Q", "A": "upper", "a": "lower"}, {"q": "R", "A": "only upper"})
    assert answers(read(rows, answer_column="a")) == ["lower"]
    assert answers(read(lines({"q": "Q", "answer": "A"}, {"q": "R", "Answer": "B"}))) == ["A", "B"]


@pytest.mark.parametrize("column", ["System", "Tools", "History", "Image", "Context", "Rejected", "Options", "id"])
def test_a_column_with_a_roles_name_can_be_the_answer(read, column):
    [row] = read(f"Question,{column}\nQ,A\n", answer_column=column).rows
    assert row.as_openai() == {"messages": [said("user", "Q"), said("assistant", "A")]}


@pytest.mark.parametrize("role", ["system", "context", "reasoning", "rejected"])
def test_a_column_that_only_happens_to_have_a_roles_name_is_pointed_out_and_can_be_turned_off(read, role):
    content = f"Question,Answer,{role.title()}\nQ,A,SAP\n"
    assert f"--{role}-column none" in read(content).accounts[0].warnings(None)[0].fix(EN)
    data = read(content, **{f"{role}_column": "None"})
    assert "SAP" not in json.dumps(data.rows[0].as_openai())
    assert unused(data) == [role.title()]


@pytest.mark.parametrize("column", ["Tools", "Functions", "History", "Label"])
def test_a_column_without_its_roles_kind_of_content_is_unused(read, column):
    data = read(f"Question,Answer,{column}\nQ,A,0\nR,B,a saw\n")
    assert [row.trained_turns() for row in data.rows] == [[1], [1]]
    assert unused(data) == [column]


@pytest.mark.parametrize(
    ("role", "cell", "rendered"),
    [
        ("system", "Be brief.", '"role": "system", "content": "Be brief."'),
        ("context", "It rains.", r"It rains.\n\nQ"),
        ("choices", '["x", "y"]', r"Q\nA. x\nB. y"),
        ("reasoning", "Because.", '"reasoning_content": "Because."'),
        ("history", '[["R", "B"]]', '"content": "B"'),
        ("tools", '[{"name": "weather"}]', '"name": "weather"'),
        ("images", "data:image/png;base64,AAAA", '"url": "data:image/png;base64,AAAA"'),
        ("rejected", "Worse.", '"rejected": {"role": "assistant", "content": "Worse."}'),
        ("rating", "FALSE", '"label": false'),
    ],
)
def test_any_column_can_be_given_any_role_and_the_report_names_it(read, role, cell, rendered):
    data = read(f"question\tanswer\tmine\nQ\tA\t{cell}\n", **{f"{role}_column": "mine"})
    assert rendered in json.dumps(data.rows[0].as_openai())
    assert data.accounts[0].roles["mine"] == role
    assert 'from "mine".' in data.accounts[0].summary(EN)
    assert told(data) == {}


def test_a_spreadsheet_becomes_an_extraction_task(read):
    content = 'Subject,Mail body,Order no.,City\nLate,"Where is {City}?",007,\n'
    template = r'{subject}\n{{ Mail body }}\nReply as {"a": {"b": 1}}'
    data = read(content, prompt_template=template, answer_fields=["Order no.", "City"])
    assert pairs(data) == [('Late\nWhere is {City}?\nReply as {"a": {"b": 1}}', '{"Order no.": "007", "City": null}')]
    assert template in data.accounts[0].summary(EN)
    assert '{"Order no.": "{Order no.}", "City": "{City}"}' in data.accounts[0].summary(EN)
    assert told(data) == {}


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"prompt_template": "{q} {nope}"}, "ambiguous_columns.absent"),
        ({"prompt_template": "{q.__class__}"}, "ambiguous_columns.absent"),
        ({"prompt_template": "No column"}, "ambiguous_columns.template"),
        ({"prompt_template": "{q}", "prompt_column": "q"}, "invalid_option.two_questions"),
        ({"answer_fields": ["a"], "answer_column": "a"}, "invalid_option.two_answers"),
        ({"system_column": "nope"}, "ambiguous_columns.absent"),
    ],
)
def test_a_choice_of_columns_that_cannot_be_meant_is_refused(read, options, key):
    assert refusal(read, "q,a\nQ,A\n", **options).key == key


@pytest.mark.parametrize(
    "content",
    [
        "Reply text,Customer\nA,Q\n",
        "Ticket ID,Agent response,User message\n1,A,Q\n",
        "客服答复,客户咨询\nA,Q\n",
        "English,French\nQ,A\n",
    ],
)
def test_a_guess_of_the_columns_is_told_with_the_first_row(read, content):
    data = read(content)
    assert pairs(data) == [("Q", "A")]
    assert told(data)["guessed_reading.columns"].endswith("Q | A")


@pytest.mark.parametrize(
    "content",
    [
        "left,right\nIt is on its way.,Where is it?\n",
        "question,answer,response\nQ,A,B\n",
        "text,category,Agent reply\nQ,billing,A\n",
        "question,context\nQ,C\n",
    ],
)
def test_two_plausible_readings_are_asked_about(read, content):
    assert refusal(read, content).key == "ambiguous_columns.ask"


@pytest.mark.parametrize(
    "rows",
    [
        [("France", "Paris"), ("Spain", "Madrid"), ("New Zealand", "Wellington")],
        [("cat", "chat"), ("dog", "chien")],
        [("苹果", "apple"), ("香蕉", "banana")],
        [("hello", "greeting"), ("where is my parcel now", "delivery"), ("hi", "greeting")],
        [("Is it a cat?", "never"), ("Say the first letter", "a"), ("Hi", "text")],
        [("1+1", "2"), ("2+2", "4")],
    ],
)
def test_a_file_without_a_header_keeps_its_first_row_and_says_so(read, rows):
    content = "".join(f"{question},{answer}\n" for question, answer in rows)
    data = read(content)
    assert pairs(data) == rows
    assert "guessed_reading.no_header" in told(data)
    assert pairs(read(content, header="yes")) == rows[1:]


@pytest.mark.parametrize(
    "header", ["Country,Capital", "land,seat", "src_lang,tgt_lang", "FROM,TO", "原文,译文", "Question,Whatever"]
)
def test_a_header_is_told_by_its_words_or_its_look(read, header):
    content = f"{header}\nFrance,Paris\nSpain,Madrid\n"
    assert answers(read(content)) == ["Paris", "Madrid"]
    assert len(read(content, header="no").rows) == 3


def test_naming_a_column_makes_its_row_the_header(read):
    content = "Which land is it?,What is its seat?\nFrance,Paris\n"
    assert pairs(read(content, prompt_column="Which land is it?")) == [("France", "Paris")]


def test_lines_above_the_header_are_reported(read):
    summary = read("Tickets of May\nBy,Support\nquestion,answer\nQ,A\n").accounts[0].summary(EN)
    assert "Lines above the table, which are not used: 2 (Tickets of May)." in summary


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "ticket\nWhere is it?\nReset it\n"),
        ("a.csv", 'Subject\nWhere is it?\n"Reset it"\n'),
        ("a.csv", "Where is it?\nReset it\n"),
        ("a.txt", "question\nWhere is it?\nReset it\n"),
        ("a.jsonl", lines({"id": 1, "body": "Where is it?"}, {"id": 2, "body": "Reset it"})),
        ("a.json", '["Where is it?", "Reset it"]'),
    ],
)
def test_one_text_in_each_row_is_refused_for_its_lack_of_answers_and_can_be_raw_text(tmp_path, name, content):
    path = tmp_path / name
    path.write_text(content)
    refused = refusal(read_file, path)
    assert "no answers" in refused.message(EN)
    assert "tuneproof generate" in refused.fix(EN)
    assert [row.text for row in read_file(path, raw_text=True).rows] == ["Where is it?", "Reset it"]


def test_commas_in_a_single_column_are_text(read):
    assert [row.text for row in read("ticket\nHi, help\nWell, no\n", raw_text=True).rows] == ["Hi, help", "Well, no"]


@pytest.mark.parametrize("content", ['[["Q?", "A"], ["R?", "B"]]', '["Q?", "A"]\n["R?", "B"]\n'])
def test_json_lists_of_cells_are_a_table_without_a_header(read, content):
    assert pairs(read(content)) == [("Q?", "A"), ("R?", "B")]


@pytest.mark.parametrize(
    ("encoding", "answer"),
    [
        ("gbk", "客户姓名和地址"),
        ("big5", "客戶姓名和地址"),
        ("cp949", "안녕하세요 고객님"),
        ("cp1251", "вопрос и ответ"),
    ],
)
def test_a_few_foreign_cells_amid_english_are_read_in_their_encoding(read, encoding, answer):
    answers = [answer if number % 10 == 0 else "It is on the way" for number in range(40)]
    lines = [f"Where is my order number {number}?,{text}\n" for number, text in enumerate(answers)]
    data = read(f"question,answer\n{''.join(lines)}".encode(encoding))
    assert [row.messages[-1]["content"] for row in data.rows] == answers


def test_no_sheet_is_dropped_unnamed(tmp_path):
    example = [["question", "answer"], ["Hi", "Hello"]]
    tickets = [["What they wrote", "Where it went"], *([f"Ticket {number}", "billing"] for number in range(9))]
    both = workbook(tmp_path / "both.xlsx", {"Example": example, "Tickets": tickets})
    assert refusal(read_file, both).params["parts"] == ["Example", "Tickets"]
    with_notes = workbook(tmp_path / "notes.xlsx", {"Read me": [["Fill in the next sheet."]], "Rows": example})
    assert "Read me" in told(read_file(with_notes))["unused_data.sheets"]


def test_a_column_of_links_to_pictures_is_left_unused_and_named(read):
    data = read("question,answer,image\nWhat is it?,A cat,https://x.example/a.png\n")
    assert [(row.messages[-1]["content"], row.images) for row in data.rows] == [("A cat", [])]
    assert '"image"' in " ".join(told(data).values())


@pytest.mark.parametrize(
    ("chosen", "rejected", "parts"),
    [
        ("The crate holds pears.", "The crate holds peas.", ["The crate holds", "pears.", "peas."]),
        ("箱子里有梨。", "箱子里没有东西。", ["箱子里", "有梨。", "没有东西。"]),
    ],
)
def test_pairs_without_a_prompt_take_their_shared_beginning_for_it(read, chosen, rejected, parts):
    [row] = read(json.dumps([{"chosen": chosen, "rejected": rejected}])).rows
    assert [turn["content"] for turn in (*row.messages, row.rejected)] == parts
