import datetime
import gzip
import io
import json
import tracemalloc
from unittest.mock import patch

import pyarrow
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from tests.data.reading import answers, archive, pairs, read_file, refusal, workbook
from tests.support import EN
from webui.core.problems import ProblemError
from webui.data import dataset, formats, limits
from webui.data.formats import json_rows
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


def as_xls(rows, number_formats=()):
    book = xlwt.Workbook("utf-8")
    sheet = book.add_sheet("rows")
    for line, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(line, column, value, xlwt.easyxf(num_format_str=dict(number_formats).get(line, "General")))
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
]


def test_a_workbooks_cells_read_as_excel_shows_them(read):
    rows = [("Exported rows",), (), HEADER, *(("Q", value) for value, _, _ in SHOWN)]
    styles = {line: style for line, (_, style, _) in enumerate(SHOWN, 3)}
    xlsx = as_xlsx({"s": rows}, formats={f"B{line + 1}": style for line, style in styles.items()})
    for content in (xlsx, as_xls(rows, styles)):
        assert answers(read(content)) == [text for _, _, text in SHOWN]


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


def test_a_decompression_bomb_is_refused(read):
    content = b"q,a\n" + b"\n" * 70 * 2**20
    for packed in (gzip.compress(content), archive(io.BytesIO(), {"rows.csv": content}).getvalue()):
        assert refusal(read, packed).key == "too_large.unpacked"


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    assert "limit is 8,192 MB" in refusal(read_file, file.name).message(EN)
