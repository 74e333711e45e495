"""Adapters as other tools save them."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.kinds.merge.test_merge import assert_same_model, make_adapter
from tests.support import EN, edit_json, fix_of, run
from webui.core.problems import ProblemError
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec
from webui.models.folder import is_adapter


@pytest.fixture
def adapter(base, tmp_path):
    """A PEFT folder, and the model that it is."""
    source, tuned = make_adapter(base, tmp_path / "adapter", task_type="CAUSAL_LM")
    return source.adapter, tuned


def merging(folder):
    return MergeSpec(adapter=str(folder), name="m", dtype="float32")


def refusal(manager, spec):
    with pytest.raises(ProblemError) as refused:
        manager.submit(spec)
    return refused.value.problem


def test_an_adapter_with_its_bases_config_beside_it_is_merged(manager, base, adapter):
    folder, tuned = adapter
    shutil.copy(base / "config.json", folder)
    assert run(manager, merging(folder)).state.report.checks["kept"].status == "pass"
    assert_same_model(manager.workspace.models / "m", tuned, base)
    shutil.copy(base / "model.safetensors", folder)
    assert not is_adapter(folder)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"task_type": "SEQ_CLS"}, "classifier"),
        ({"task_type": "TOKEN_CLS"}, "classifier"),
        ({"init_lora_weights": "pissa_niter_4"}, "can't be rebuilt"),
        ({"init_lora_weights": "corda"}, "can't be rebuilt"),
    ],
    ids=str,
)
def test_an_adapter_that_is_no_language_model_on_any_base_is_refused_at_once(manager, adapter, changes, cause):
    folder, _ = adapter
    edit_json(folder / "adapter_config.json", **changes)
    for spec in (merging(folder), DeploySpec(model=str(folder))):
        assert cause in refusal(manager, spec).message(EN)


def test_an_mlx_adapter_is_called_so(manager, base, tmp_path):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"model": str(base), "lora_parameters": {"rank": 8}}))
    assert "MLX" in refusal(manager, merging(tmp_path)).message(EN)


def test_repeated_layers_are_named_as_what_stops_the_merge(manager, adapter):
    folder, _ = adapter
    edit_json(folder / "adapter_config.json", layer_replication=[[0, 2], [1, 2]])
    assert "layer_replication" in refusal(manager, merging(folder)).message(EN)


def test_an_adapter_that_names_no_base_is_merged_into_one_that_is_given(manager, base, adapter):
    folder, tuned = adapter
    edit_json(folder / "adapter_config.json", base_model_name_or_path=None)
    assert run(manager, merging(folder)).state.problems[0].key == "model_unavailable.no_base"
    assert run(manager, merging(folder).changed(base=str(base))).status == "succeeded"
    assert_same_model(manager.workspace.models / "m", tuned, base)


def pickle_into(folder, **more):
    weights = folder / "adapter_model.safetensors"
    torch.save(load_file(weights) | more, folder / "adapter_model.bin")
    weights.unlink()


def test_a_pickled_adapter_is_converted_on_the_users_say(manager, base, adapter):
    folder, tuned = adapter
    pickle_into(folder)
    job = run(manager, fix_of(refusal(manager, merging(folder))))
    assert job.state.report.checks["kept"].status == "pass", job.log_tail()
    assert_same_model(manager.workspace.models / "m", tuned, base)
    assert is_adapter(manager.workspace.models / "m-adapter") and not list(folder.glob("*.safetensors"))


def test_a_pickle_that_holds_code_is_not_run(manager, adapter, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    folder, _ = adapter
    pickle_into(folder, extra=Touch())
    job = run(manager, merging(folder).changed(read_pickle=True))
    assert job.state.problems[0].key == "damaged_file.pickle"
    assert not (tmp_path / "ran").exists() and not manager.workspace.model_names()
