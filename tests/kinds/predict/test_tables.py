"""A table is read with its cells as they were, and written again."""

import csv
import datetime
import json
from collections import defaultdict
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape

from webui.core.problems import Problem, ProblemError
from webui.data import dataset
from webui.data.formats.writing import WRITERS, Column
from webui.data.options import DataOptions, TableOptions
from webui.data.report.account import LoadReport
from webui.data.report.rejects import csv_row
from webui.data.task_columns import as_in_training, task_columns
from webui.kinds.predict.table import table_rows


def rows_of(file, options=None):
    return list(table_rows(options or TableOptions(data=str(file)), LoadReport(""), keep=str))


def rewritten(file, format_):
    rows = [row.cells for row in rows_of(file)]
    columns = defaultdict(Column)
    for row in rows:
        for name, cell in row.items():
            columns[name].add(cell)
    output = file.with_name(f"again.{format_}")
    WRITERS[format_](output, columns, rows)
    return output


def sheet_of(file):
    return [[(cell.value, cell.data_type) for cell in row] for row in openpyxl.load_workbook(file).active.iter_rows()]


def csv_of(file):
    with file.open(encoding="utf-8-sig", newline="") as opened:
        return list(csv.reader(opened))


def workbook(file, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file


def test_a_workbooks_cells_keep_their_types_formats_and_places(tmp_path):
    day = datetime.datetime(2026, 3, 1)
    rows = [
        ["id", "text", "share", "day", "note"],
        [7, " 包裹在哪 ", 0.12345, day, "007"],
        [],
        [12, "b", -5, None, "#N/A"],
    ]
    book = openpyxl.load_workbook(workbook(tmp_path / "in.xlsx", [*rows, [13, None, 1, None, True], [], [""]]))
    for line in (2, 4, 5):
        book.active.cell(line, 1).number_format = "000"
    book.active["C2"].number_format = "0%"
    book.save(tmp_path / "in.xlsx")

    sheet = openpyxl.load_workbook(rewritten(tmp_path / "in.xlsx", "xlsx")).active
    assert list(map(list, sheet.values)) == [*rows[:2], [None] * 5, rows[3], [13, None, 1, None, True]]
    assert (sheet["A2"].number_format, sheet["C2"].number_format) == ("000", "0%")
    first = json.loads(rewritten(tmp_path / "in.xlsx", "jsonl").read_text().splitlines()[0])
    assert first == {"id": "007", "text": " 包裹在哪 ", "share": 0.12345, "day": "2026-03-01T00:00:00", "note": "007"}
    assert pq.read_table(rewritten(tmp_path / "in.xlsx", "parquet"))["share"].to_pylist() == [0.12345, None, -5, 1]
    assert [row[0] for row in csv_of(rewritten(tmp_path / "in.xlsx", "csv"))] == ["id", "007", "", "012", "013"]
    reasons = [row.question.key if isinstance(row.question, Problem) else None for row in rows_of(tmp_path / "in.xlsx")]
    assert reasons == [None, "bad_row.blank", None, "bad_row.no_question"]


def test_in_a_spreadsheet_text_stays_text_and_a_number_a_number(tmp_path):
    file = tmp_path / "in.csv"
    file.write_text("id,text,change,card\n007,=1+1,-5,110101199003071234\n12,@all,1.50,1\n")
    assert sheet_of(rewritten(file, "xlsx"))[1:] == [
        [("007", "s"), ("=1+1", "s"), (-5, "n"), ("110101199003071234", "s")],
        [("12", "s"), ("@all", "s"), (1.5, "n"), ("1", "s")],
    ]
    assert csv_of(rewritten(file, "csv"))[1:] == [
        ["007", "'=1+1", "-5", "110101199003071234"],
        ["12", "'@all", "1.50", "1"],
    ]
    assert csv_row([-5, "-1.5e-3", "-5+cmd", "- a"]) == "-5,-1.5e-3,'-5+cmd,'- a\r\n"


def test_no_line_of_a_csv_file_is_lost(tmp_path):
    file = tmp_path / "in.csv"
    file.write_text('id,text\n1,"two\nlines"\n\n2,a,surplus\nid,text\n3,b\n4,"open\n5,c\n\n\n')
    assert csv_of(rewritten(file, "csv")) == [
        ["id", "text", "Unnamed: 2", "unparsed"],
        ["1", "two\nlines", "", ""],
        ["", "", "", ""],
        ["2", "a", "surplus", ""],
        ["id", "text", "", ""],
        ["3", "b", "", ""],
        ["", "", "", '4,"open'],
        ["5", "c", "", ""],
    ]


def test_parquet_keeps_its_schema(tmp_path):
    table = pa.table(
        {
            "text": ["a", None],
            "small": pa.array([1, None], pa.int8()),
            "price": [Decimal("1.10"), None],
            "at": pa.array([1, 2], pa.timestamp("ms", "Asia/Shanghai")),
            "tags": [["x"], []],
            "blob": [b"\xff", b""],
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    assert pq.read_table(rewritten(tmp_path / "in.parquet", "parquet")).equals(pq.read_table(tmp_path / "in.parquet"))
    for format_ in ("csv", "xlsx", "jsonl"):
        assert len(rows_of(rewritten(tmp_path / "in.parquet", format_))) == 2


VALUES = st.text(st.characters(codec="utf-8"), min_size=1, max_size=12) | st.integers(-(10**20), 10**20) | st.booleans()


@settings(max_examples=40)
@given(st.lists(st.fixed_dictionaries({"text": st.just("a question"), "own": VALUES}), min_size=1, max_size=4))
def test_any_json_value_comes_back(tmp_path_factory, rows):
    file = tmp_path_factory.mktemp("table") / "in.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert list(map(json.loads, rewritten(file, "jsonl").read_bytes().splitlines())) == rows
    header, *cells = sheet_of(rewritten(file, "xlsx"))
    own = [row[header.index(("own", "s"))] for row in cells]
    in_sheet = [unescape(value) if kind == "s" else value for value, kind in own]
    assert list(map(str, in_sheet)) == [str(row["own"]) for row in rows]
    assert pq.read_table(rewritten(file, "parquet")).num_rows == len(rows)


def prompts(tmp_path, trained_on, asked, **options):
    (tmp_path / "train.csv").write_text(trained_on)
    (tmp_path / "new.csv").write_text(asked)
    training = DataOptions(data=str(tmp_path / "train.csv"), **options)
    columns = task_columns(training, dataset.read_beginning(training).accounts[0])
    reading, notes = as_in_training(TableOptions(data=str(tmp_path / "new.csv")), columns)
    return [[turn["content"] for turn in row.question.messages[:-1]] for row in rows_of(None, reading)], notes


def test_a_prompt_is_built_as_in_training_whatever_else_the_table_has(tmp_path):
    template = {"prompt_template": "{subject}: {body}", "answer_column": "team"}
    asked = "body,question,subject,system\nb,q,s,SAP\n"
    assert prompts(tmp_path, "subject,body,team\nx,y,z\n", asked, **template) == ([["s: b"]], [])
    assert prompts(tmp_path, "text,label\nx,y\n", "question,context,text,label\nq,c,t,\n") == ([["t"]], [])
    assert prompts(tmp_path, "question,context,answer\nx,y,z\n", "question,context\nq,c\n") == ([["c\n\nq"]], [])


def test_a_column_that_training_used_may_be_renamed_only_if_it_is_the_question(tmp_path):
    asked, [note] = prompts(tmp_path, "text,label\nx,y\n", "id,query\n1,q\n")
    assert (asked, note.key) == ([["q"]], "guessed_reading.renamed")
    with pytest.raises(ProblemError, match='trained with the column "context"'):
        prompts(tmp_path, "question,context,answer\nx,y,z\n", "id,question\n1,q\n")
