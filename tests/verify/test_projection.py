"""The update in quantized weights, where rounding is several times as large as the update itself."""

import shutil
import subprocess

import pytest
import torch

from tests import tiny
from tests.faults import (
    WEIGHT_FAULTS,
    edit_weights,
    half_the_lora_scale,
    square_updates_transposed,
    two_updates_in_each_others_layer,
)
from tests.kinds.export.test_gguf import shaken
from tests.kinds.merge.test_merge import make_adapter, merged
from tests.support import EN, copy_models, need, run
from webui.actions import library
from webui.export.config import ExportSpec
from webui.export.gguf_format.writer import write_gguf
from webui.kinds.verify.spec import VerifySpec
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_format
from webui.verify.weights.projection import fit_values, project

SIZES = {"hidden_size": 256, "intermediate_size": 512, "head_dim": 64}  # k-quants need rows of 256 values


def tuned_and_merged(folder, family):
    base = tiny.make_model(folder / "base", family, **SIZES)
    edit_weights(base, shaken)
    torch.manual_seed(0)
    adapter, _ = make_adapter(base, folder / "adapter", strength=0.006)
    return adapter, merged(adapter, folder)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tuned_and_merged(tmp_path_factory.mktemp("projection"), "llama")


def as_gguf(model, folder, quant):
    source = Source(base="merged", weights=model)
    write_gguf(source, load_format(source), folder / "f16.gguf", "m", lambda *_: None)
    file = folder / "model.gguf"
    subprocess.run([need("llama-quantize"), folder / "f16.gguf", file, quant], check=True, capture_output=True)
    return Source(base="gguf", weights=folder, gguf=file)


@pytest.mark.parametrize("quant", ["F16", "Q8_0", "Q5_K_M", "Q4_K_M", "Q4_0", "IQ4_XS", "Q3_K_M", "Q2_K"])
def test_an_honest_file_has_the_whole_update(llama, tmp_path, quant):
    adapter, model = llama
    found = project(as_gguf(model, tmp_path, quant), adapter)
    assert found.problem is None
    assert found.scale == pytest.approx(1, abs=0.01 + 4 * found.standard_error)


@pytest.mark.parametrize("family", ["qwen2", "qwen3", "gemma2", "gemma3_text"])
def test_each_familys_tensors_are_lined_up_with_the_bases(tmp_path, family):
    adapter, model = tuned_and_merged(tmp_path, family)
    found = project(as_gguf(model, tmp_path, "Q4_K_M"), adapter)
    assert found.problem is None and found.is_telling
    assert found.tensors >= 20


@pytest.mark.parametrize("fault", WEIGHT_FAULTS)
def test_a_wrong_merge_is_named_in_four_bits(llama, tmp_path, fault):
    adapter, model = llama
    copy = shutil.copytree(model, tmp_path / "copy")
    fault(copy, adapter.weights)
    # Another update in its place is lost in the rounding, so all that shows is that the right one is missing.
    is_other_update = fault in (square_updates_transposed, two_updates_in_each_others_layer)
    wanted = "weights_mismatch.unmerged" if is_other_update else WEIGHT_FAULTS[fault]
    assert project(as_gguf(copy, tmp_path, "Q4_K_M"), adapter).problem.key == wanted


def test_an_update_that_a_merge_in_bfloat16_partly_rounded_away_is_no_wrong_scale(tmp_path):
    base = tiny.make_model(tmp_path / "base", **SIZES)
    adapter, _ = make_adapter(base, tmp_path / "adapter", strength=0.0003)
    found = project(as_gguf(merged(adapter, tmp_path, "bfloat16"), tmp_path, "F16"), adapter)
    assert found.problem is None
    assert found.scale < 0.9


def test_weights_that_a_quantizer_has_shrunk_have_the_whole_update():
    torch.manual_seed(0)
    base = torch.randn(100_000)
    update = 0.01 * (torch.randn(100_000) + base)
    assert fit_values("w", 0.97 * (base + update), base, update, 1).scale == pytest.approx(1, abs=1e-3)


def test_an_export_is_held_to_its_adapter_even_without_the_model_between_them(manager, trained, base):
    need("llama-server", "llama-quantize")
    half_the_lora_scale(copy_models(trained, manager, "tuned", "merged"), base)
    export = run(manager, ExportSpec(model="merged", format="gguf", quant="q4_k_m", name="half"))
    library.delete("merged", manager, force=True)
    for job in (export, run(manager, VerifySpec(target="half"))):
        assert job.state.verdict == "fail"
        assert "at 0.5 times its size" in job.state.problems[0].message(EN)
