import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data.reading import answers, pairs, read_file, refusal
from tests.rows import SAMPLE
from tests.support import EN
from webui.core.problems import ProblemError
from webui.data import dataset, layouts
from webui.data.layouts.assembly import assemble
from webui.data.layouts.layout import Layout
from webui.data.layouts.messages import exchange
from webui.data.layouts.roles import Roles
from webui.data.sources.opening import MixEntry
from webui.data.split import MAX_HELD_OUT_ROWS, held_out_mask, lasting_mask, question_key

SHARED = Path(__file__).parents[3] / "shared" / "data"
PAIR = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]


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
    assert [conversation.messages for conversation in read(wrap(row)).rows] == [PAIR]


def test_a_new_layout_is_one_class_and_one_entry_in_a_list(read, monkeypatch):
    @dataclass(frozen=True)
    class Flashcards(Layout):
        roles: Roles

        @classmethod
        def match(cls, sample, options):
            return cls(Roles.of(sample, options)) if "card" in sample.names else None

        def read(self, row):
            front, back = row.take("card").split("/")
            return assemble(exchange(front, back), row, self.roles)

        def describe(self, rows, words):
            return f"Cards: {rows}."

    monkeypatch.setattr(layouts, "LAYOUTS", [*layouts.LAYOUTS, Flashcards])
    data = read('{"card": "Q/A", "system": "S", "deck": "D"}')
    assert data.rows[0].messages == [{"role": "system", "content": "S"}, *PAIR]
    assert dataset.summary(data.accounts, EN) == ['Cards: 1. System prompts from "system".']
    assert list(data.accounts[0].unused) == ["deck"]


def test_alpaca_joins_its_input_and_keeps_history_and_system(read):
    row = {"instruction": "Add", "input": "1 2", "output": "3", "system": "S", "history": [["Q", "A"]]}
    [conversation] = read(json.dumps(row)).rows
    assert [message["content"] for message in conversation.messages] == ["S", "Q", "A", "Add\n1 2", "3"]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
def test_a_table_as_pandas_writes_it(read, orient):
    frame = pandas.DataFrame({"question": ["Q", "R"], "answer": ["A", "B"]})
    expected = [("Q", "A"), ("R", "B")]
    assert pairs(read(frame.to_json(orient=orient))) == expected
    assert pairs(read(json.dumps(frame.to_dict("list")))) == expected


@pytest.mark.parametrize(
    "content",
    [
        "Once, long ago,\nit rained.\n\n\nThen, at last, it stopped.\n",
        '{"text": "Once, long ago,\\nit rained.", "url": "u"}\n{"text": "Then, at last, it stopped.", "url": "v"}',
        'text\n"Once, long ago,\nit rained."\nThen, at last, it stopped.\n',
    ],
)
def test_raw_text(read, content):
    assert [row.text for row in read(content).rows] == ["Once, long ago,\nit rained.", "Then, at last, it stopped."]


@pytest.mark.parametrize("lines", [["Well, it rained.", "Then, it stopped."], ["下雨了，很大。", "后来，雨停了。"]])
def test_prose_with_one_comma_in_each_line_is_no_table_unless_the_user_says_so(read, lines):
    assert [row.text for row in read("\n\n".join(lines)).rows] == lines
    assert len(pairs(read("\n".join(lines), prompt_column="1", answer_column="2"))) == 2


def test_any_column_can_be_learned_as_raw_text(read):
    content = "title,body\nT,Some words.\n"
    [row] = read(content, raw_text=True, prompt_column="body").rows
    assert row.text == "Some words."
    assert refusal(read, content, raw_text=True).params["columns"] == ["title", "body"]


def test_nulls_that_a_columnar_reader_added_to_tool_calls_are_dropped(read):
    tool = {"name": "f", "parameters": {"properties": {"city": {}, "unit": {}, "other": None}}}
    call = {"function": {"name": "f", "arguments": {"city": "Oslo", "unit": None, "other": None}}}
    [row] = read(json.dumps({"messages": [PAIR[0], {"role": "assistant", "tool_calls": [call]}], "tools": [tool]})).rows
    assert row.messages[1]["tool_calls"][0]["function"]["arguments"] == {"city": "Oslo", "unit": None}
    assert row.tools == [
        {
            "type": "function",
            "function": tool | {"description": "", "parameters": {"properties": {"city": {}, "unit": {}}}},
        }
    ]


def test_a_weight_between_0_and_1_is_not_taken_for_1(read):
    rows = [{"messages": [PAIR[0], PAIR[1] | {"weight": weight}]} for weight in (1, 0, 0.5)]
    data = read("\n".join(map(json.dumps, rows)))
    assert [row.trained_turns() for row in data.rows] == [[1], []]
    assert data.accounts[0].rejects[0].reason == "weight"


def test_the_encoding_is_found_however_late_it_shows_and_can_be_named(read):
    late = "q,a\n" + f"{'x' * 500},y\n" * 6000 + "我的包裹在哪里？,好\n"
    assert pairs(read(late.encode("gbk")))[-1] == ("我的包裹在哪里？", "好")
    assert pairs(read("q,a\nZażółć,ok\n".encode("cp1250"), encoding="windows-1250")) == [("Zażółć", "ok")]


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
        '"Why, then?", No\n',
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
        ("cp949", "제 주문은 언제 배송되나요?"),
        ("cp932", "私の荷物はどこですか？"),
        ("cp1250", "Gdzie jest moja przesyłka? Proszę o odpowiedź."),
        ("cp1250", "Kde je můj balík? Děkuji za odpověď."),
        ("cp1251", "Где моя посылка?"),
        ("cp1254", "Siparişim nerede? Teşekkür ederim."),
        ("utf-32", "我的包裹在哪里？"),
    ],
)
def test_encodings(read, encoding, question):
    assert pairs(read(f"question,answer\n{question},ok\n".encode(encoding))) == [(question, "ok")]


def test_answers_stay_as_typed(read):
    typed = ["007", "1.10", "NA", "None", "TRUE", "0"]
    assert answers(read("q,a\n" + "".join(f"x,{answer}\n" for answer in typed))) == typed
    lines = '{"q": "x", "a": 1.10}\n{"q": "x", "a": 0}\n{"q": "x", "a": {"名": [1, true]}}'
    assert answers(read(lines)) == ["1.10", "0", '{"名": [1, true]}']


cells = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0\x1a\ufeff"), min_size=1)
filled_cells = cells.map(str.strip).filter(bool)
tables = st.lists(st.tuples(filled_cells, filled_cells), min_size=1, max_size=5)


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
        (
            '{"q":"a","a":1}\n{"q":"b","a":' + "[" * 70 + "]" * 70 + '}\n{"q":"c","a":3}',
            "Line 2 of rows.txt is not valid JSON (nested over 64",
        ),
        ('[{"q":"a","a":1},{"q":"b"},{"q":"c","a":3}]', "Line 1 (#2) of rows.txt has no answer"),
        ("q,a\n你好你好,1\n".encode() + b"\xff,2\nc,3\n", "Line 3 of rows.txt has bytes"),
    ],
    ids=range(10),
)
def test_a_bad_row_is_named_and_the_rest_remain(read, content, message):
    data = read(content)
    assert answers(data) == ["1", "3"]
    assert dataset.warnings(data.accounts)[0].message(EN).startswith(message)


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ("", "no_rows.empty"),
        ("question,answer\n", "no_rows.empty"),
        ("question\nWhy?\n", "unreadable_data.columns"),
        (b"PK\x03\x04...", "unreadable_data.damaged"),
        (b"%PDF-1.7 ...", "unreadable_data.format"),
        (b"PAR1 ...", "unreadable_data.damaged"),
        (b"\xd0\xcf\x11\xe0 ...", "unreadable_data.workbook"),
        (b"\x1f\x8b\x08", "unreadable_data.damaged"),
        ('[{"q": "a", "a": "b"},\n', "unreadable_data.cut"),
        ('[{"q": "a",\n"a": }]', "unreadable_data.json"),
        ("one,two,three\nx,y,z\n", "ambiguous_columns.numbered"),
        ("q,a\na,\nb,\nc,\nd,4\n", "bad_row.many"),
    ],
)
def test_refusals(read, content, key):
    assert refusal(read, content).key == key


def test_the_user_can_settle_what_was_refused(read):
    assert pairs(read("one,two,three\nx,y,z\n", prompt_column="Three", answer_column="one")) == [("z", "x")]
    assert pairs(read("q,a\na,\nb,\nc,\nd,4\n", skip_bad_rows=True)) == [("d", "4")]


@given(st.lists(st.integers(0, 30), min_size=1), st.floats(0, 0.5), st.integers(0, 9))
def test_split_is_seeded_and_keeps_duplicates_together(keys, fraction, seed):
    mask = held_out_mask(keys, fraction, seed).tolist()
    train = {key for key, is_held_out in zip(keys, mask, strict=True) if not is_held_out}
    held_out = {key for key, is_held_out in zip(keys, mask, strict=True) if is_held_out}
    assert train
    assert train.isdisjoint(held_out)
    assert held_out_mask(keys, fraction, seed).tolist() == mask


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_a_growing_file_never_moves_a_trained_row_to_the_held_out_side(seed):
    keys = np.random.default_rng(0).integers(-(2**63), 2**63, 20_000).tolist()
    small, medium, large = (held_out_mask(keys[:count], 0.1, seed) for count in (1000, 3000, 20_000))
    assert 70 < small.sum() < 130 and (small == medium[:1000]).all()
    assert large.sum() == MAX_HELD_OUT_ROWS and (large[:3000] <= medium).all()
    assert (held_out_mask(keys[:3000], 0.1, seed + 1) & medium).sum() < 60


def test_the_split_by_question_never_changes_so_that_a_stopped_job_resumes_on_the_same_rows():
    rows = read_file(SAMPLE).rows
    mask = held_out_mask([question_key(row) for row in rows], 0.1, 42)
    assert [row.line for row, out in zip(rows, mask, strict=True) if out] == [13, 18, 23, 32, 34]


def test_a_job_keeps_its_split_whatever_would_be_chosen_now(tmp_path):
    keys = [question_key(row) for row in read_file(SAMPLE).rows]
    first = lasting_mask(keys, 0.1, 42, tmp_path / "split.json").tolist()
    assert first == held_out_mask(keys, 0.1, 42).tolist() != held_out_mask(keys, 0.5, 1).tolist()
    assert lasting_mask(keys, 0.5, 1, tmp_path / "split.json").tolist() == first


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
    assert len(read_file(SHARED / file).rows) == count


@pytest.mark.parametrize(
    ("written", "parts"),
    [
        ("a.xlsx::May[[Subject->Team #]]#2x", ("a.xlsx", "May", "Subject", "Team #", "2x")),
        ("a.csv[[->去向]]", ("a.csv", "", "", "去向", "")),
        ("a[1].csv#10", ("a[1].csv", "", "", "", "10")),
    ],
)
def test_a_mixed_source_names_its_part_its_columns_and_its_count(written, parts):
    assert MixEntry.parse(written) == parts and MixEntry(*parts).written() == written
