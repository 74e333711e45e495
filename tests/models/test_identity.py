"""A model is known by its content."""

import shutil

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from tests.support import edit_json
from webui.models.provenance.identity import files_identity, weights_identity
from webui.models.stored.tensors import fingerprint, layer_name


def test_a_copy_has_the_same_identity_whatever_its_name_card_and_notes(base, tmp_path):
    copy = shutil.copytree(base, tmp_path / "other name")
    (copy / "README.md").write_text("Notes")
    (copy / "tuneproof.json").write_text("{}")
    assert files_identity(copy) == files_identity(base)


def test_a_setting_changes_the_identity_of_the_files_and_not_of_the_weights(base, tmp_path):
    copy = shutil.copytree(base, tmp_path / "copy")
    assert files_identity(copy) == files_identity(base)
    edit_json(copy / "generation_config.json", do_sample=True)
    assert files_identity(copy) != files_identity(base)
    assert weights_identity(copy) == weights_identity(base)


@pytest.mark.parametrize("changed", ["a_large", "b_norm", "c_large"])
def test_a_change_to_any_one_tensor_of_a_large_file_is_seen(tmp_path, changed):
    file = tmp_path / "model.safetensors"
    save_file({"a_large": torch.ones(5_000_001), "b_norm": torch.ones(8), "c_large": torch.ones(5_000_001)}, file)
    before = weights_identity(tmp_path)
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    tensors[changed][-len(tensors[changed]) // 50 :] = 2
    save_file(tensors, file)
    assert weights_identity(tmp_path) != before


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_fingerprint_has_the_values_that_torch_reads(tmp_path, dtype):
    torch.manual_seed(0)
    tensors = {"model.wide": torch.randn(3, 40).to(dtype), "model.narrow": torch.randn(9, 5).to(dtype)}
    save_file(tensors, tmp_path / "model.safetensors")
    with safe_open(tmp_path / "model.safetensors", "pt") as opened:
        expected = {layer_name(name): opened.get_tensor(name)[0, :16].tolist() for name in tensors}
    assert fingerprint(tmp_path) == expected
