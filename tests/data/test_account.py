"""Every field of a row is used in a role that the report names, or is reported as unused."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.layout_rows import ALL_ROWS, said
from tests.data.reading import folder, lines, read_file, told, unused
from tests.support import EN, tuneproof
from webui.core.i18n import Translator
from webui.core.problems import ProblemError
from webui.data import dataset
from webui.data.options import DataOptions
from webui.data.report.survey import survey

MARKER = "Zq7"
JUNK = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "x", "user", "text", "[", "[]", "{}", '[{"name": 1}]']),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "role", "a"]), inner),
    max_leaves=4,
)


def places(value, path=()):
    """Yields the path of every value in a row, and of the row itself."""
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def changed(row, path, change):
    holder = {"row": json.loads(json.dumps(row))}  # unlike deepcopy, this parts objects that the row has twice
    *steps, last = ("row", *path)
    parent = holder
    for step in steps:
        parent = parent[step]
    parent[last] = change(parent[last])
    return holder["row"]


def marked_rows(row):
    """Yields the row with a marker in one place: in a text, in place of any other value, or in a field of its own."""

    def marks(value):
        if isinstance(value, dict):
            return [value | {"extra": MARKER}, value | {"extra": {"inner": [MARKER]}}]
        if isinstance(value, list):
            return [[*value, MARKER], [*value, {"type": MARKER}]]
        return [f"{value} {MARKER}", f"{MARKER} {value}"] if isinstance(value, str) else [MARKER]

    for path in places(row):
        original = row
        for step in path:
            original = original[step]
        for mark in marks(original):
            yield path, changed(row, path, lambda _, mark=mark: copy.deepcopy(mark))


def all_that_is_shown(read, content):
    """Returns the rendered rows and the report. A row that is left out is quoted, and a refusal trains nothing."""
    try:
        data = read(content)
    except ProblemError:
        return MARKER
    rendered = [json.dumps(row.as_openai()) for row in data.rows]
    rejected = [reject.row for reject in data.accounts[0].rejects]
    return " ".join([*rendered, *rejected, *dataset.summary(data.accounts, EN), *told(data).values()])


@pytest.mark.parametrize("layout", ALL_ROWS)
def test_a_marker_in_any_field_appears_in_the_rendered_row_or_in_the_report(read, layout, monkeypatch):
    monkeypatch.setattr("webui.data.report.notes._EXCERPT_CHARACTERS", 10_000)
    row = ALL_ROWS[layout]
    # The clean rows settle the layout, so that the marked one can't get off with a refusal of the whole file.
    lost = [
        path for path, marked in marked_rows(row) if MARKER not in all_that_is_shown(read, lines(marked, row, row, row))
    ]
    assert lost == []


@settings(max_examples=600)
@given(st.sampled_from(list(ALL_ROWS.values())), st.data(), JUNK, st.booleans())
def test_any_value_in_any_field_gives_rows_or_a_worded_refusal(read, row, data, junk, is_alone):
    damaged = changed(row, data.draw(st.sampled_from(list(places(row)))), lambda _: junk)
    try:
        result = read(lines(damaged) if is_alone else lines(row, row, damaged))
    except ProblemError as refused:
        assert "rows.txt" in refused.problem.message(EN)
        return
    assert all(isinstance(text, str) for conversation in result.rows for text in conversation.texts)
    for words in (EN, Translator("zh")):
        assert dataset.summary(result.accounts, words)
        assert all(problem.message(words) != problem.code for problem in dataset.warnings(result.accounts))


def test_a_field_is_reported_however_late_and_rare_it_is(read):
    rows = [{"question": "Q", "answer": "A"}] * 1500
    data = read(lines(*rows, rows[0] | {"note": "wrong!", "system": "Be brief."}))
    assert told(data)["unused_data.fields"] == 'Not used from rows.txt: "note" (wrong!).'
    assert data.rows[-1].system == "Be brief."
    assert 'System prompts from "system".' in data.accounts[0].summary(EN)


def test_turns_after_the_last_answer_and_a_second_system_prompt_are_reported(read):
    turns = [said("system", "Mine."), said("user", "Q"), said("assistant", "A"), said("user", "Thanks")]
    data = read(lines({"messages": turns, "system": "Theirs."}))
    assert "Thanks" in told(data)["unused_data.trailing"]
    assert unused(data) == ["system"]


def test_ids_are_named_without_a_warning(read):
    data = read(",id,question,answer,created_at\n0,7,Q,A,noon\n")
    assert told(data) == {}
    assert data.accounts[0].summary(EN).endswith('Not used: "Unnamed: 0" (0), "id" (7), "created_at" (noon).')


def test_columns_that_a_dataset_info_entry_leaves_out_are_reported(tmp_path):
    entry = {"set": {"file_name": "p.json", "columns": {"prompt": "x", "response": "z"}}}
    files = {"dataset_info.json": json.dumps(entry), "p.json": lines({"x": "Q", "z": "A", "system": "S"})}
    assert unused(read_file(folder(tmp_path, files))) == ["system"]


def test_a_folder_tells_the_layout_of_every_file(tmp_path):
    files = {"a.csv": "q,a\nQ,A\n", "b.jsonl": lines(ALL_ROWS["openai"]), "c.csv": "q,a\nR,B\n"}
    summary = read_file(folder(tmp_path, files), data_part="*").accounts[0].summary(EN)
    assert "Conversations: 1," in summary
    assert "Rows: 2." in summary


def test_rows_with_ever_new_keys_do_not_grow_the_account(read):
    data = read(lines(*({"q": "Q", "a": "A", f"key{number}": "x"} for number in range(2000))))
    assert len(unused(data)) < 600
    assert sum(note.count for note in data.accounts[0].unused.values()) == 2000


@pytest.fixture
def long_file(tmp_path):
    """Its one repeat, conflict and unused value all stand after the rows that `read_beginning` reads."""
    count = dataset.BEGINNING_ROWS + 50
    path = tmp_path / "long.csv"
    path.write_text("q,a,note\n" + "".join(f"Q{number},A,\n" for number in range(count)) + "Q0,A,\nQ1,B,late\n")
    return path


def test_a_survey_of_the_beginning_says_so_in_every_finding(long_file):
    options = DataOptions(data=str(long_file))
    findings = survey(dataset.read_beginning(options), options).findings(EN)
    assert findings[0].text == "In the first 20,001 rows: No row is repeated."
    assert all(finding.text.startswith("In the first") for finding in findings)


def test_the_command_counts_over_the_whole_file(manager, long_file):
    done = tuneproof(manager, "data", long_file, "--json")
    report = json.loads(done.stdout)
    assert report["metrics"].items() >= {"rows": 20_052, "duplicates": 1, "conflicts": 1}.items()
    assert report["sources"] == [
        {"file": "long.csv", "rows": 20_052, "roles": {"q": "question", "a": "answer"}, "unused": {"note": 1}}
    ]
    assert [problem["code"] for problem in report["problems"]] == ["unused_data"]
    assert "No row is repeated" not in done.stderr
    assert "See lines 2 and 20052 of long.csv." in done.stderr
