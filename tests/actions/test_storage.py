"""`prune` frees what nothing needs, and nothing else."""

import shutil

import pytest

from tests.models.test_hub import remote  # noqa: F401
from tests.support import managed, run, tiny_training, tuneproof, wait_for
from webui.actions import storage
from webui.kinds.merge.spec import MergeSpec
from webui.models.folder import Card
from webui.models.locate import find, on_disk
from webui.models.remote import hub
from webui.system import access
from webui.system.access import Access, HubOptions


def prune_all(manager):
    return storage.prune([item.key for item in storage.items(manager)], manager)


@pytest.mark.parametrize("source", ["huggingface", "modelscope"])
def test_a_base_goes_only_if_this_workspace_downloaded_it_and_no_model_needs_it(remote, manager, source):  # noqa: F811
    workspace = manager.workspace
    access.remember(workspace, HubOptions(source=source, mirror=remote.url), None)
    weights = find("maker/tiny", workspace, trust_remote_code=False).weights / "model.safetensors"
    size = weights.stat().st_size
    content = weights.resolve()
    (workspace.models / "mine").mkdir()
    Card(base="maker/tiny").save(workspace.models / "mine")
    assert [item.needed_by for item in storage.items(manager)] == [["mine"]] and prune_all(manager) == 0

    shutil.rmtree(workspace.models / "mine")
    assert storage.prune([], manager) == 0
    assert prune_all(manager) == size and not content.exists() and on_disk("maker/tiny", workspace) is None

    hub.fetch("maker/tiny", None, Access.of(workspace))  # as another program would
    find("maker/tiny", workspace, trust_remote_code=False)
    assert prune_all(manager) == 0 and weights.exists()


def test_prune_says_what_it_would_delete_asks_and_keeps_the_checkpoints_that_are_needed(trained, base, tmp_path):
    with managed(shutil.copytree(trained.workspace.root, tmp_path / "workspace")) as manager:
        stopped = manager.submit(tiny_training(base, "stopped", max_steps=10**6))
        wait_for(lambda: stopped.state.phase == "training" and stopped.state.done)
        manager.stop(stopped.id)
        used = run(manager, tiny_training(base, "used", max_steps=10))
        run(manager, MergeSpec(adapter=str(used.folder / "checkpoints/checkpoint-10"), name="early"))

        def with_checkpoints():
            return sorted(folder.parent.name for folder in manager.workspace.jobs.glob("*/checkpoints"))

        declined = tuneproof(manager, "prune", input="n\n")
        assert "tuned (train-1): Not needed" in declined.stdout and "Kept for early" in declined.stdout
        assert with_checkpoints() == ["train-1", stopped.id, used.id]
        assert "Freed" in tuneproof(manager, "prune", "--yes").stdout
        assert with_checkpoints() == [stopped.id, used.id]
        assert (manager.workspace.jobs / "train-1/data.jsonl").exists()
