import datetime
import gzip
import io
import json
import tracemalloc
from unittest.mock import patch

import openpyxl
import pyarrow
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.cell import range_boundaries
from pyarrow import parquet

from tests.data.reading import answers, archive, pairs, read_file, refusal, told, workbook
from tests.support import EN
from webui.core.problems import ProblemError
from webui.data import dataset, formats, limits
from webui.data.formats import json_rows, read_records
from webui.data.formats.found import Found
from webui.data.options import DataOptions

HEADER = ("question", "answer")
cells = st.text(st.characters(exclude_categories=["Cs", "Cc", "Cn"], exclude_characters="_\ufeff"), min_size=1)
filled_cells = cells.map(str.strip).filter(bool)
tables = st.lists(st.tuples(filled_cells, filled_cells), min_size=1, max_size=5)


def as_parquet(rows, metadata=None):
    file = io.BytesIO()
    parquet.write_table(pyarrow.Table.from_pylist(rows).replace_schema_metadata(metadata), file)
    return file.getvalue()


def as_xlsx(sheets, **options):
    return workbook(io.BytesIO(), sheets, **options).getvalue()


def as_xls(rows, number_formats=(), merges=()):
    book = xlwt.Workbook("utf-8")
    sheet = book.add_sheet("rows")
    for line, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(line, column, value, xlwt.easyxf(num_format_str=dict(number_formats).get(line, "General")))
    for left, top, right, bottom in map(range_boundaries, merges):
        sheet.merged_ranges.append((top - 1, bottom - 1, left - 1, right - 1))
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


WRITERS = {
    "xlsx": lambda rows: as_xlsx({"rows": [HEADER, *rows]}),
    "xls": lambda rows: as_xls([HEADER, *rows]),
    "parquet": lambda rows: as_parquet([dict(zip(HEADER, row, strict=True)) for row in rows]),
    "json": lambda rows: json.dumps([dict(zip(HEADER, row, strict=True)) for row in rows]).encode(),
}


@pytest.mark.parametrize("kind", WRITERS)
@settings(max_examples=25)
@given(tables, st.sampled_from(["plain", "gzip", "zip"]))
def test_any_text_survives_any_format_under_any_name(read, kind, rows, packing):
    content = WRITERS[kind](rows)
    packed = {"gzip": gzip.compress(content), "zip": archive(io.BytesIO(), {"a/rows.csv": content}).getvalue()}
    assert pairs(read(packed.get(packing, content))) == rows


@pytest.mark.parametrize("kind", WRITERS)
@settings(max_examples=40)
@given(st.data())
def test_a_damaged_file_gives_rows_or_a_worded_refusal(read, kind, data):
    content = bytearray(WRITERS[kind]([("Q", "A")] * 3))
    position = data.draw(st.integers(4, 400)) % len(content)
    content[position] ^= data.draw(st.integers(1, 255))
    bytes_cut_off = data.draw(st.sampled_from([0, 0, 30]))
    try:
        assert read(bytes(content[: len(content) - bytes_cut_off])).rows
    except ProblemError as refused:
        assert "rows.txt" in refused.problem.message(EN)


SHOWN = [
    (7, "000", "007"),
    (1.1, "0.00", "1.10"),
    (0.125, "0%", "13%"),
    (1234.5, "#,##0.00", "1,234.50"),
    (0.1 + 0.2, "General", "0.3"),
    (13800138000, "General", "13800138000"),
    (True, "General", "TRUE"),
    ("NA", "General", "NA"),
    (0, "General", "0"),
    (datetime.datetime(2024, 1, 2), "yyyy-mm-dd", "2024-01-02"),
    (datetime.datetime(2024, 1, 2), 'yyyy"年"m"月"d"日"', "2024年1月2日"),
    (datetime.datetime(2024, 1, 2), "d mmm yy", "2 Jan 24"),
    (datetime.time(14, 5), "h:mm AM/PM", "2:05 PM"),
    (1.25, "[h]:mm", "30:00"),
    (1999, "[$€-407]#,##0.00", "€1,999.00"),
    (-3.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "$(3.50)"),
    (2.5, '0.0" m"', "2.5 m"),
    (5550100, "000-0000", "555-0100"),
    (1.5, "# ?/?", "1 1/2"),
    (12345.678, "0.00E+00", "1.23E+04"),
]


def test_a_workbooks_cells_read_as_excel_shows_them(read):
    rows = [("Exported rows",), (), HEADER, *(("Q", value) for value, _, _ in SHOWN)]
    styles = {line: style for line, (_, style, _) in enumerate(SHOWN, 3)}
    xlsx = as_xlsx({"s": rows}, formats={f"B{line + 1}": style for line, style in styles.items()})
    for content in (xlsx, as_xls(rows, styles)):
        assert answers(read(content)) == [text for _, _, text in SHOWN]


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (datetime.datetime(2024, 1, 2), "mm-dd-yy", "2024-01-02"),  # Excel's "Short Date"
        (datetime.datetime(2024, 1, 2), "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2024-01-02"),
        (datetime.datetime(2024, 1, 2), "[$-407]d. mmmm yyyy", "2024-01-02"),
        (123, "[DBNum2][$-804]General", "123"),
    ],
)
def test_a_cell_whose_look_depends_on_the_language_is_reported(read, value, number_format, text):
    data = read(as_xlsx({"s": [HEADER, ("Q", value)]}, formats={"B2": number_format}))
    assert answers(data) == [text]
    assert f"Line 2 is read as {text}." in data.accounts[0].summary(EN)


def test_a_date_from_chinese_excel_is_no_serial_number(read):
    book = openpyxl.load_workbook(io.BytesIO(as_xlsx({"s": [HEADER, ("Q", 45293)]}, formats={"B2": "0.00"})))
    book.active["B2"]._style.numFmtId = 31  # a built-in format that openpyxl has no name for
    book.save(file := io.BytesIO())
    assert answers(read(file.getvalue())) == ["2024年1月2日"]


def test_a_formula_that_was_never_calculated_is_named(read):
    book = openpyxl.Workbook()
    for row in (HEADER, ("Q", "A"), ("R", "=1+1")):
        book.active.append(row)
    book.save(file := io.BytesIO())
    assert told(read(file.getvalue()))["unused_data.formulas"].endswith(": 1. The first is in B3.")


@pytest.mark.parametrize(
    ("rows", "merges", "options", "expected"),
    [
        ([HEADER, ("Q", "A"), ("R", None), ("S", "B")], ["B2:B3"], {}, ["QA", "RA", "SB"]),
        ([HEADER, ("Q", "A"), (None, "B"), (None, None)], ["A2:A4"], {}, ["QA", "QB"]),
        ([("Our list", None), HEADER, ("Part 1", None), ("Q", "A")], ["A1:B1", "A3:B3"], {}, ["QA"]),
        ([(*HEADER, None), ("Q", "A", None)], ["B1:C1", "B2:C2"], {}, ["QA"]),
        ([("q", "en", "fr"), ("Q", "A", None), ("R", None, None)], ["B2:C3"], {"answer_column": "fr"}, ["QA", "RA"]),
        (
            [("question", "answer", None), (None, "en", "fr"), ("Q", "A", "B")],
            ["A1:A2", "B1:C1"],
            {"answer_column": "answer fr"},
            ["QB"],
        ),
    ],
    ids=["answers", "questions", "headings", "wide column", "block", "two header rows"],
)
def test_a_merged_cell_counts_in_every_cell_that_it_covers(read, rows, merges, options, expected):
    for content in (as_xlsx({"s": rows}, merges=merges), as_xls(rows, merges=merges)):
        assert ["".join(pair) for pair in pairs(read(content, **options))] == expected


def test_merged_cells_are_found_wherever_the_blocks_end(read):
    rows = [(f"Q{number}", None if number % 2 else f"A{number}") for number in range(1200)]
    content = as_xlsx({"s": [HEADER, *rows]}, merges=[f"B{line}:B{line + 1}" for line in range(2, 1202, 2)])
    with patch("webui.data.formats.excel.BLOCK_BYTES", 997):
        assert answers(read(content)) == [f"A{number - number % 2}" for number in range(1200)]


def test_a_failed_formula_is_no_answer(read):
    data = read(as_xlsx({"s": [HEADER, ("Q", "A"), ("R", "#N/A")]}))
    assert pairs(data) == [("Q", "A")]
    assert data.accounts[0].rejects[0].line == 3


def test_the_sheet_with_the_table_is_found_and_two_are_asked_about(read):
    one = {"Notes": [("Read me",)], "Rows": [HEADER, ("Q", "A")], "Empty": []}
    assert dataset.summary(read(as_xlsx(one)).accounts, EN)[0].endswith('From the sheet "Rows".')
    two = as_xlsx(one | {"More": [HEADER, ("R", "B")]})
    assert refusal(read, two).params["parts"] == ["Notes", "Rows", "More"]
    assert refusal(read, two, data_part="x").params["parts"] == ["Notes", "Rows", "More"]
    assert pairs(read(two, data_part="More")) == [("R", "B")]


def test_several_sheets_are_read_each_under_its_own_header(read):
    book = as_xlsx({"A": [HEADER, ("Q", "A")], "Left": [HEADER, ("X", "Y")], "乙": [("答案", "问题"), ("B", "R")]})
    data = read(book, data_part="A/乙")
    assert pairs(data) == [("Q", "A"), ("R", "B")] and data.rows[1].file.endswith("[乙]")
    assert pairs(read(b"question,answer\nQ,A\n", data_part="A/B")) == [("Q", "A")]


@pytest.mark.parametrize("form", ["{}\n{}\n", "[{},\n{}]", '{{"data": [{}, {}]}}'])
@pytest.mark.parametrize(
    ("row", "key"),
    [
        ('{"question": "Q", "answer": "A", "answer": "B"}', "answer"),
        ('{"question": "Q", "answer": {"team": "a", "team": "b"}}', "team"),
    ],
)
def test_a_row_with_a_repeated_key_is_left_out_and_named(read, form, row, key):
    data = read(form.format(row, '{"question": "R", "answer": "C", "answer": "C"}').encode(), skip_bad_rows=True)
    assert pairs(data) == [("R", "C")]
    assert f'two values for "{key}"' in " ".join(each.message(EN) for each in dataset.warnings(data.accounts))


def test_parquet_gives_label_names_and_no_padding(read):
    features = {"info": {"features": {"label": {"names": ["lost", "late"], "_type": "ClassLabel"}}}}
    labelled = as_parquet(
        [{"text": "Q", "label": 1}, {"text": "R", "label": -1}], {"huggingface": json.dumps(features)}
    )
    assert pairs(read(labelled)) == [("Q", "late")]
    assert pairs(read(as_parquet([{"q": "Q", "a": 1.5}, {"q": "R", "a": float("nan")}]))) == [("Q", "1.5")]
    given = [{"city": "Oslo"}, {"day": 3}]
    calls = [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": args}}]} for args in given]
    rows = read(as_parquet([{"messages": [{"role": "user", "content": "Q"}, call]} for call in calls])).rows
    assert [row.messages[1]["tool_calls"][0]["function"]["arguments"] for row in rows] == given


@given(tables, st.sampled_from(["lines", "array", "indented", "wrapped"]), st.integers(1, 300))
def test_json_reads_the_same_wherever_its_pieces_end(rows, shape, size):
    objects = [dict(zip(HEADER, row, strict=True)) for row in rows if len(json.dumps(row)) < 80] * 20
    text = {
        "lines": "\n".join(map(json.dumps, objects)),
        "array": json.dumps(objects),
        "indented": json.dumps(objects, indent=1),
        "wrapped": json.dumps({"version": {"major": 1}, "data": objects}),
    }[shape]
    with patch.object(json_rows, "MAX_ROW_CHARACTERS", 150):
        records = json_rows.read((text[at : at + size] for at in range(0, len(text), size)), "f")
        assert [record.value for record in records] == objects


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_a_table_reads_the_same_wherever_its_blocks_end(read, encoding):
    rows = [(f"我的包裹\n在哪里{number}？", "好") for number in range(50)]
    content = ("q,a\r\n" + "".join(f'"{q}",{a}\n' for q, a in rows).replace("\n", "\r\n")).encode(encoding)
    for size in range(200, 240):
        with patch.object(formats, "BLOCK_BYTES", size):
            assert pairs(read(content)) == rows


@pytest.mark.parametrize(
    ("head", "row", "tail"),
    [("q,a\n", "{},A\n", ""), ("", '{{"q":"{}","a":"A"}}\n', ""), ('{"data":[', '{{"q":"{}","a":"A"}},', "]}")],
    ids=["csv", "jsonl", "json"],
)
def test_rows_stream_and_a_glance_reads_only_the_beginning(tmp_path, head, row, tail):
    path = tmp_path / "rows"
    with path.open("w") as file:
        file.writelines([head, *[row.format("x" * 50_000)] * 2400, tail])
    tracemalloc.start()
    count = sum(1 for _ in dataset.stream(DataOptions(data=str(path)), []))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 2400
    assert peak < path.stat().st_size / 2
    data = read_file(path)
    assert len(data.rows) < 500
    assert not data.is_whole


@pytest.mark.parametrize("shape", ["q,a\n{},A\n", '{{"q":"{}","a":"A"}}\n', '[{{"q":"{}","a":"A"}}]'], ids=range(3))
@pytest.mark.parametrize("times", [1, 3])
def test_a_row_past_the_limit_is_refused(read, shape, times):
    assert refusal(read, shape.format("x" * (times * limits.MAX_ROW_CHARACTERS + 1))).key == "too_large.row"


def test_a_large_gzip_bomb_is_refused_before_its_first_row():
    packed = gzip.compress(b"q,a\n" + b"Q,A\n" * 2**20) + 599 * gzip.compress(b"Q,A\n" * 2**18)
    records = read_records(io.BytesIO(packed), len(packed), "rows.csv.gz", DataOptions(data="rows"), Found())
    with pytest.raises(ProblemError, match="unpack"):
        next(records)


def test_a_decompression_bomb_is_refused(read):
    content = b"q,a\n" + b"\n" * 70 * 2**20
    for packed in (gzip.compress(content), archive(io.BytesIO(), {"rows.csv": content}).getvalue()):
        assert refusal(read, packed).key == "too_large.unpacked"


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    assert "limit is 8,192 MB" in refusal(read_file, file.name).message(EN)
