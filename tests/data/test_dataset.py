import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import EN
from webui.data import text
from webui.data.dataset import SAMPLE, read_dataset, split
from webui.data.layouts import Conversation
from webui.problems import ProblemError
from webui.specs import DataOptions

SHARED = Path(__file__).parents[3] / "shared" / "data"
PAIR = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "rows.txt"

    def write_and_read(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(DataOptions(data=str(path), **options))

    return write_and_read


def pairs(dataset):
    return [(row.messages[-2]["content"], row.messages[-1]["content"]) for row in dataset.rows]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": PAIR},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "Q"}]}, PAIR[1], PAIR[0]]},
        {"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}], "system": ""},
        {"conversation": [{"human": "Q", "assistant": "A"}]},
        {"instruction": "Q", "input": "", "output": "A"},
        {"instruction": "Q", "input": None, "output": "A", "history": []},
        {"query": "Q", "response": "A"},
        {"prompt": PAIR[:1], "completion": PAIR[1:]},
        {"Answer": "A", "Question": "Q", "category": "x"},
        {"问题": "Q", "答案": "A"},
        {"id": 7, "english": "Q", "french": "A"},
    ],
)
@pytest.mark.parametrize(
    "wrap", [lambda r: json.dumps(r), lambda r: json.dumps([r], indent=2), lambda r: json.dumps({"data": [r]})]
)
def test_every_layout_gives_the_same_conversation(read, row, wrap):
    assert [each.messages for each in read(wrap(row)).rows] == [PAIR]


def test_alpaca_joins_its_input_and_keeps_history_and_system(read):
    row = {"instruction": "Add", "input": "1 2", "output": "3", "system": "S", "history": [["Q", "A"]]}
    assert [each["content"] for each in read(json.dumps(row)).rows[0].messages] == ["S", "Q", "A", "Add\n1 2", "3"]


def test_an_answer_marked_bad_is_not_trained(read):
    rows = read("\n".join(json.dumps({"messages": PAIR, "label": label}) for label in (True, False))).rows
    assert [row.trained_turns() for row in rows] == [[1], []]


@pytest.mark.parametrize(
    "content",
    [
        "question;answer\r\nWhy, then?;No\r\n",
        "sep=;\nquestion;answer\nWhy, then?;No\n",
        'Exported rows,\n\nQUESTION, Answer\n\n"Why, then?" , No\n,\n',
        "question\tanswer\t\nWhy, then?\tNo\t\n",
        ',text,category\n0,"Why, then?",No',
        '"Why, then?",No\n',
        'q,a\n"Why, then?\0",No\n',
        '```json\n[{"q": "Why, then?", "a": "No"}]\n```\n',
    ],
)
def test_files_as_people_save_them(read, content):
    assert pairs(read(content)) == [("Why, then?", "No")]


@pytest.mark.parametrize(
    ("encoding", "question"),
    [
        *((name, "我的包裹在哪里？") for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk")),
        ("big5", "我的包裹在哪裡？請幫我查詢這個訂單的狀態。"),
        ("cp1252", "Où est mon café crème ?"),
    ],
)
def test_encodings(read, encoding, question):
    assert pairs(read(f"question,answer\n{question},ok\n".encode(encoding))) == [(question, "ok")]


def test_answers_stay_as_typed(read):
    typed = ["007", "1.10", "NA", "None", "TRUE", "0"]
    assert [answer for _, answer in pairs(read("q,a\n" + "".join(f"x,{each}\n" for each in typed)))] == typed
    lines = '{"q": "x", "a": 1.10}\n{"q": "x", "a": 0}\n{"q": "x", "a": {"名": [1, true]}}'
    assert [answer for _, answer in pairs(read(lines))] == ["1.10", "0", '{"名": [1, true]}']


cells = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0\x1a\ufeff"), min_size=1)
tables = st.lists(st.tuples(*[cells.map(str.strip).filter(bool)] * 2), min_size=1, max_size=5)


@given(tables, st.sampled_from(",;\t"))
def test_any_text_survives_a_table(read, rows, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("question", "answer"), *rows])
    assert pairs(read(file.getvalue())) == rows


@given(tables)
def test_any_text_survives_json_lines(read, rows):
    assert pairs(read("\n".join(json.dumps({"q": q, "a": a}, ensure_ascii=False) for q, a in rows))) == rows


@given(st.binary() | st.text('{}[]",:\n qa1').map(str.encode))
def test_any_bytes_give_rows_or_a_worded_refusal(read, content):
    try:
        assert read(content).rows
    except ProblemError as refused:
        assert "rows.txt" in refused.problem.message(EN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('q,reply\n"two\nlines",1\nb,\nc,3\n', 'Line 4 of rows.txt has no answer (column "reply" is empty).'),
        ('q,a\na,1\n"b,2\nc,3\n', "Line 3 of rows.txt opens a quote"),
        ("q,a\na,1\nb,b,2\nc,3\n", "Line 3 of rows.txt has 3 cells"),
        ('{"q":"a","a":1}\n{"q":"b",\n{"q":"c","a":3}', "Line 2 of rows.txt is not valid JSON"),
        ('{"q":"a","a":1}\n{"q":"b","a":null}\n{"q":"c","a":3}', "Line 2 of rows.txt has no answer"),
        ('{"q":"a","a":1}\n{"q":"\\ud83d","a":2}\n{"q":"c","a":3}', "Line 2 of rows.txt has half"),
        ('{"q":"a","a":1}\n{"q":' + "[" * 100_000 + '\n{"q":"c","a":3}', "Line 2 of rows.txt is not valid JSON"),
    ],
    ids=range(7),
)
def test_a_bad_row_is_named_and_the_rest_remain(read, content, message):
    dataset = read(content)
    assert [answer for _, answer in pairs(dataset)] == ["1", "3"]
    assert dataset.warnings()[0].message(EN).startswith(message)


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ("", "no_rows.empty"),
        ("question,answer\n", "no_rows.empty"),
        ("just words\nmore words\n", "unreadable_data.columns"),
        (b"PK\x03\x04...", "unreadable_data.format"),
        ('[{"q": "a", "a": "b"},\n', "unreadable_data.cut"),
        ('[{"q": "a",\n"a": }]', "unreadable_data.json"),
        ("q,a\n你好你好,好\n".encode() + b"\xff,b\n", "unreadable_data.encoding"),
        ("one,two,three\nx,y,z\n", "ambiguous_columns.ask"),
        ("q,a\na,\nb,\nc,\nd,4\n", "bad_row.many"),
    ],
)
def test_refusals(read, content, key):
    with pytest.raises(ProblemError) as refused:
        read(content)
    assert refused.value.problem.key == key


def test_the_user_can_settle_what_was_refused(read):
    assert pairs(read("one,two,three\nx,y,z\n", prompt_column="Three", answer_column="one")) == [("z", "x")]
    assert pairs(read("q,a\na,\nb,\nc,\nd,4\n", skip_bad_rows=True)) == [("d", "4")]


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(text.MAX_FILE_BYTES + 1)
    with pytest.raises(ProblemError, match="limit is 512 MB"):
        read_dataset(DataOptions(data=file.name))


@given(st.lists(st.integers(0, 30), min_size=1), st.floats(0, 0.5), st.integers(0, 9))
def test_split_is_seeded_loses_nothing_and_keeps_duplicates_together(questions, fraction, seed):
    rows = [Conversation([{"role": "user", "content": str(each)}, PAIR[1]]) for each in questions]
    train, held_out = split(rows, fraction, seed)
    assert train and len(train) + len(held_out) == len(rows)
    assert not any(row in train for row in held_out)
    assert split(rows, fraction, seed) == (train, held_out)


def test_the_sample_reads_whole():
    rows = read_dataset(DataOptions(data=str(SAMPLE))).rows
    assert [len(part) for part in split(rows, 0.1, 42)] == [58, 6]


@pytest.mark.skipif(not SHARED.is_dir(), reason="the public data sets are not beside this checkout")
@pytest.mark.parametrize(
    ("file", "count"),
    [("banking77/train.csv", 10_003), ("banking77/test.csv", 3080), ("gsm8k/train.jsonl", 1000)]
    + [
        (f"formats/{name}_demo.json", 60)
        for name in ("alpaca_en", "alpaca_zh", "glaive_toolcall_en", "dpo_en", "kto_en")
    ],
)
def test_public_files_load_without_options(file, count):
    assert len(read_dataset(DataOptions(data=str(SHARED / file))).rows) == count
