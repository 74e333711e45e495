import pytest
import torch

from tests.rows import SAMPLE
from tests.support import copy_models, in_this_process, run, tiny_training, tuneproof, weights
from webui.actions import library
from webui.core.problems import ProblemError
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec


def test_adapters_add_up_by_their_weights_and_each_ones_share_is_shown(manager, trained, base, tmp_path):
    copy_models(trained, manager, "tuned")
    data = tmp_path / "rows.csv"
    data.write_text(SAMPLE.read_text().replace("Team: ", "Ask "))
    in_this_process(manager, tiny_training(base, "other", data=str(data), method="rslora", lora_rank=4, max_steps=30))
    job = run(manager, MergeSpec(adapter="tuned", weight=0.9, combine=["other #0.1"], name="both", dtype="float32"))
    assert job.state.verdict == "pass", job.log_tail()
    assert job.result.survived["tuned"] > 0.7 > job.result.survived["other"]

    name = "model.layers.1.mlp.up_proj"
    wanted = weights(base)[f"{name}.weight"].float()
    for adapter, scale in (("tuned", 0.9 * 32 / 16), ("other", 0.1 * 8 / 4**0.5)):
        tensors = weights(manager.workspace.models / adapter)
        a = tensors[f"base_model.model.{name}.lora_A.weight"]
        b = tensors[f"base_model.model.{name}.lora_B.weight"]
        wanted += scale * b @ a
    torch.testing.assert_close(weights(job.state.output)[f"{name}.weight"], wanted)
    assert library.dependents("other", manager) == ["both"]


def test_deleting_warns_of_what_was_made_from_it_and_spares_what_is_in_use(manager, trained):
    copy_models(trained, manager, "tuned", "merged")
    assert [child.name for child in library.lineage("tuned", manager).children] == ["merged"]
    with pytest.raises(ProblemError, match="made from tuned: merged"):
        library.delete("tuned", manager)
    job = manager.submit(DeploySpec(model="merged"))
    with pytest.raises(ProblemError, match=f"in use by {job.id}"):
        library.delete("merged", manager, force=True)
    assert library.delete("tuned", manager, force=True) > 10_000
    assert manager.workspace.model_names() == ["merged"]
    assert tuneproof(manager, "models").stdout.split()[::3][:2] == ["merged", "Passed"]
    refused = tuneproof(manager, "delete", "../models/merged", "--force")
    assert refused.returncode == 2 and "no model or job named ../models/merged" in refused.stderr
