"""Files whose rows need no answers."""

import json

import pytest

from webui.core.problems import ProblemError
from webui.data.dataset import read_beginning
from webui.data.options import PromptOptions

FIRST = "Where is my card, please?"
SECOND = "I was charged twice"


def lines_of(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def user(text):
    return [{"role": "user", "content": text}]


def read(folder, name, content, **options):
    (folder / name).write_text(content, "utf-8")
    rows = read_beginning(PromptOptions(data=str(folder / name), **options)).rows
    return [tuple(message["content"] for message in row.messages) for row in rows]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f'text\n"{FIRST}"\n{SECOND}\n'),
        ("a.csv", f"{FIRST}\n{SECOND}\n"),
        ("a.csv", f'id,Customer message,created_at,channel\n1,"{FIRST}",2024-01-01,web\n2,{SECOND},2024-01-02,app\n'),
        ("a.csv", f'question,label\n"{FIRST}",\n{SECOND},\n'),
        ("a.txt", f"{FIRST}\n{SECOND}\n\n"),
        ("a.txt", f"{FIRST}\n\n{SECOND}"),
        ("a.jsonl", lines_of({"messages": user(FIRST)}, {"messages": user(SECOND)})),
        ("a.jsonl", lines_of({"prompt": user(FIRST), "level": 1}, {"prompt": user(SECOND), "level": 2})),
    ],
)
def test_texts_become_questions_with_an_empty_answer(tmp_path, name, content):
    assert read(tmp_path, name, content) == [(FIRST, ""), (SECOND, "")]


def test_a_file_that_is_partly_answered_loses_no_row(tmp_path):
    assert read(tmp_path, "a.csv", f'question,answer\n"{FIRST}",cards\n{SECOND},\n') == [(FIRST, "cards"), (SECOND, "")]


def test_of_two_columns_of_text_neither_is_guessed(tmp_path):
    content = f"subject,body\nCharge,{SECOND}\nCard,It is lost\n"
    with pytest.raises(ProblemError) as raised:
        read(tmp_path, "a.csv", content)
    assert raised.value.problem.key == "ambiguous_columns.question"
    assert read(tmp_path, "a.csv", content, prompt_template="{subject}: {body}")[0] == (f"Charge: {SECOND}", "")
