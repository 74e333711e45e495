"""A second training on the same rows reads their tokens, and any other computes its own."""

import json
from itertools import count

import pytest

from tests import tiny
from tests.support import edit_json, tiny_training
from webui.core.events import Events, Run, read_state
from webui.data.tokenize import token_cache
from webui.data.tokenize.tokenized import Tokenized
from webui.training.inputs import load_inputs

ROWS = [
    {"prompt": f"Where is parcel {number}?", "chosen": f"包裹 {number}", "rejected": "and on " * number}
    for number in range(1, 30)
] + [{"prompt": "and on " * 99, "chosen": "Too long", "rejected": "No"}]


@pytest.fixture
def prepared(manager, tmp_path, monkeypatch):
    """Returns a function that prepares a training. It gives what came of that, and how many rows were tokenized."""
    monkeypatch.setattr(token_cache, "MIN_BYTES", 0)
    tokenized = []
    whole = Tokenized.whole
    monkeypatch.setattr(Tokenized, "whole", lambda self, row: tokenized.append(row) or whole(self, row))
    model = tiny.make_model(tmp_path / "model")
    numbers = count()

    def prepare(rows=ROWS, **options):
        tokenized.clear()
        file = tmp_path / "rows.jsonl"
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        folder = manager.workspace.jobs / f"train-{next(numbers)}"
        folder.mkdir()
        spec = tiny_training(model, "a", data=str(file), **{"max_length": 64} | options)
        data = load_inputs(spec, Run(manager.workspace, folder, Events(folder, echo=False)), folder).data
        return (list(data.train), list(data.held_out), read_state(folder).problems), len(tokenized)

    return prepare


@pytest.mark.parametrize("objective", ["sft", "dpo"])
def test_the_same_rows_give_the_same_examples_and_warnings_without_being_tokenized(prepared, objective):
    first, first_count = prepared(objective=objective)
    assert first_count == len(ROWS) and first[2]
    assert prepared(objective=objective, learning_rate=0.5) == (first, 0)


@pytest.mark.parametrize(
    "change",
    [
        {"rows": [ROWS[0] | {"chosen": "Lost"}, *ROWS[1:]]},
        {"system": "Be brief."},
        {"plain_template": True},
        {"add_tokens": ["parcel"]},
        {"objective": "dpo"},
        {"max_length": 32},
    ],
    ids=lambda change: next(iter(change)),
)
def test_any_change_that_bears_on_the_tokens_computes_them_again(prepared, change):
    prepared()
    assert prepared(**change)[1] == len(ROWS)


def test_another_tokenizer_under_the_same_name_computes_them_again(prepared, tmp_path):
    first, _ = prepared()
    file = tmp_path / "model" / "tokenizer.json"
    edit_json(file, model=json.loads(file.read_text())["model"] | {"merges": []})
    second, tokenized = prepared(max_length=64)
    assert tokenized == len(ROWS) and second != first


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:999] + b"bad" + data[1002:], lambda data: bytes(8) + data]
)
def test_a_damaged_cache_changes_nothing(prepared, manager, damage):
    first, _ = prepared()
    [file] = (manager.workspace.root / "tokens").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    second, tokenized = prepared()
    assert second == first and tokenized > 0


def test_only_the_latest_files_are_kept(prepared, manager):
    for limit in range(60, 66):
        prepared(max_length=limit)
    assert len(list((manager.workspace.root / "tokens").iterdir())) == 4
