"""What is written to a workspace, and what is left there when writing fails."""

import os

import pytest

from webui.core.i18n import Translator
from webui.core.problems import Problem, ProblemError, problem
from webui.core.workspace import Workspace, write_text


def test_a_problem_is_stored_as_plain_json(tmp_path):
    inner = problem("out_of_memory.kernel")
    stored = problem("some_code.wording", path=tmp_path, count=2, choices=[1, "b"], cause=inner).model_dump(mode="json")
    stored_inner = {"key": "out_of_memory.kernel", "params": {}, "action": None, "detail": "", "warning": False}
    assert stored == {
        "key": "some_code.wording",
        "params": {"path": str(tmp_path), "count": 2, "choices": ["1", "b"], "cause": stored_inner},
        "action": None,
        "detail": "",
        "warning": False,
    }


def test_a_problem_from_another_release_goes_by_its_code():
    assert Problem(key="new_code.any").public(Translator("en")) == {
        "code": "new_code",
        "message": "new_code",
        "fix": "",
    }


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def failing_fsync(descriptor):
        raise OSError("the disk is gone")

    file = tmp_path / "file"
    write_text(file, "old")
    monkeypatch.setattr(os, "fsync", failing_fsync)
    with pytest.raises(OSError, match="the disk is gone"):
        write_text(file, "new")
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_text() == "old"


def test_a_model_keeps_its_place_in_the_list_when_it_is_checked_or_changed(tmp_path):
    workspace = Workspace(tmp_path)
    for day, name in enumerate(["older", "newer"]):
        with workspace.new_model(name, "train-1") as draft:
            for file in (draft / "weights", draft / "tokenizer"):
                file.touch()
                os.utime(file, (day, day + 1))
    write_text(workspace.models / "older" / "tuneproof.json", "{}")
    write_text(workspace.models / "older" / "weights", "changed")
    assert workspace.model_names() == ["newer", "older"]


def test_a_new_model_appears_only_when_whole_and_never_replaces_another(tmp_path):
    workspace = Workspace(tmp_path)
    with workspace.new_model("tuned", "train-1") as draft:
        (draft / "weights").write_text("first")
        assert workspace.model_names() == []
    with pytest.raises(ProblemError, match="is taken"), workspace.new_model("tuned", "train-2") as draft:
        (draft / "weights").write_text("second")
    assert list(workspace.models.iterdir()) == [workspace.models / "tuned"]
    assert (workspace.models / "tuned" / "weights").read_text() == "first"
