import csv
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from tests.rows import SAMPLE
from tests.support import run, tiny_training, tuneproof
from webui.core.events import Events, read_state
from webui.data.snapshot import snapshot
from webui.data.tokenize.chat_format import IGNORED, ChatFormat
from webui.models.locate import Source
from webui.training.config import PreviewOptions
from webui.training.rows.prepare import prepare
from webui.training.rows.preview import make_preview

CHAT = ChatFormat(tiny.make_tokenizer(), [tiny.END])


@pytest.fixture(autouse=True)
def own_workspace(manager, monkeypatch):
    monkeypatch.setenv("TUNEPROOF_HOME", str(manager.workspace.root))


def test_the_preview_shows_the_very_tokens_that_training_gets(base, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text(f"q,a\n包裹?,在路上\nSay <|end|>,No\nLong,{'and on ' * 40}\n")
    spec = tiny_training(base, "a", data=str(file), system="S", max_length=48, eval_fraction=0)
    options = PreviewOptions(**spec.model_dump(include=set(PreviewOptions.options())))
    shown = make_preview(options, Source(base="tiny", weights=base), tmp_path)
    events = Events(tmp_path)
    train = prepare(spec, *snapshot(spec, tmp_path, events), CHAT, 48, tmp_path, events).train
    assert [row.why for row in shown.rows] == ["first", "special", "longest"]
    for row, example in zip(shown.rows, train, strict=True):
        kept = [span for span in row.sequences[0] if not span.cut]
        assert "".join(span.text for span in kept) == CHAT.tokenizer.decode(example.ids)
        trained = [label for label in example.labels if label != IGNORED]
        assert "".join(span.text for span in kept if span.trained) == CHAT.tokenizer.decode(trained)
        assert row.trained == len(trained)
    assert [span.text for span in shown.rows[2].sequences[0] if span.cut][-1] == "<|end|>"
    assert [problem.code for problem in shown.problems] == ["row_too_long", "special_token"]
    assert sum(shown.bars) == 3
    assert shown.longest <= shown.suggested < shown.longest + 64


@given(st.text("ab 包\n", min_size=1, max_size=80), st.integers(2, 20))
def test_raw_text_trains_every_token_once_however_long_it_is(text, limit):
    examples = CHAT.passages(text, limit)
    assert [label for example in examples for label in example.labels[1:]] == [*CHAT.encode(text)[1:], tiny.END]
    for example in examples:
        assert len(example.ids) <= limit
        assert example.labels[1:] == example.ids[1:]


def test_raw_text_trains_and_is_checked(manager, base, tmp_path):
    file = tmp_path / "notes.txt"
    file.write_text("".join(f"On day {n} the parcel was late again.\n\n" for n in range(40)))
    job = run(manager, tiny_training(base, "a", data=str(file), max_steps=30))
    assert job.went_well
    losses = [loss for _, loss in job.state.curves["held_out"]]
    assert losses[-1] < losses[0] / 2
    assert job.state.report.tuning_kept == pytest.approx(1, abs=0.01)


def test_held_out_rows_may_have_a_file_of_their_own_and_probes_come_from_every_source(manager, base, tmp_path):
    known = SAMPLE.read_text().splitlines()[1].upper()
    file = tmp_path / "held.csv"
    file.write_text(f"question,answer\n{known}\nNew?,Team: a\nOther?,Team: b\n")  # the first is a training row
    spec = tiny_training(base, "a", eval_data=str(file), identity_name="Ada")
    events = Events(tmp_path)
    data = prepare(spec, *snapshot(spec, tmp_path, events), CHAT, 512, tmp_path, events)
    assert (len(data.train), len(data.held_out)) == (164, 2)
    assert Counter(row.file for row in data.probe_rows[:6]) == {"held.csv": 2, "sample.csv": 2, "identity": 2}
    assert [problem.params for problem in read_state(tmp_path).problems] == [{"count": 1, "total": 3}]


def test_the_command_marks_what_is_learned_and_saves_rejects_that_stay_text(manager, base, tmp_path):
    file = tmp_path / "=rows.jsonl"
    file.write_text('{"q": "Q\\u001b[2J", "a": "A"}\n=cmd()\n{"q": "R", "a": "B"}\n')
    done = tuneproof(manager, "data", file, "--model", base, "--rejects", tmp_path / "out.csv", "--json")
    assert "Q\\x1b[2J<|end|>\n<|start|>assistant\n⟦A<|end|>⟧" in done.stderr
    assert json.loads(done.stdout)["metrics"].items() >= {"rows": 2, "left_out": 1, "suggested_max_length": 64}.items()
    [_, (name, line, _, row)] = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert (name, line, row) == ("'=rows.jsonl", "2", "'=cmd()")
    assert tuneproof(manager, "data", file, "--rejects", file).returncode == 2
    assert "cmd" in file.read_text()
