"""Faults put into a real artefact or server, and the verdict that each gets."""

import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from tests import tiny
from tests.support import EN, codes, copy_models, edit_json, mock_server, openai_like, run
from webui.models.folder import read_card
from webui.specs import DeploySpec, VerifySpec
from webui.verdicts import Check, Report
from webui.verify.checks import judge_drift, judge_kept
from webui.verify.measure import Measures, measure
from webui.verify.reference import read_reference


def edit_weights(folder, change):
    file = folder / "model.safetensors"
    save_file(change({name: each.clone() for name, each in load_file(file).items()}), file)


def base_weights_put_back(folder, base):
    shutil.copy(base / "model.safetensors", folder)


def one_layer_not_merged(folder, base):
    old = {
        name: each.float() for name, each in load_file(base / "model.safetensors").items() if "0.self_attn.o_" in name
    }
    edit_weights(folder, lambda tensors: tensors | old)


def output_head_missing(folder, base):
    edit_json(folder / "config.json", tie_word_embeddings=False)


def rope_base_changed(folder, base):
    edit_json(folder / "config.json", rope_parameters={"rope_type": "default", "rope_theta": 50.0})


def extra_bos(folder, base):
    (folder / "chat_template.jinja").write_text("<|start|>" + tiny.TEMPLATE)


def template_lost(folder, base):
    (folder / "chat_template.jinja").unlink()


def stop_token_lost(folder, base):
    edit_json(folder / "generation_config.json", eos_token_id=tiny.TEXT_END)
    edit_json(folder / "tokenizer_config.json", eos_token="<|text_end|>")


def weights_cut_short(folder, base):
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-100])


def stale_adapter_file(folder, base):
    shutil.copy(folder.parent / "tuned/adapter_config.json", folder)


@pytest.mark.parametrize(
    ("fault", "key"),
    [
        (base_weights_put_back, "tuning_lost.base_weights"),
        (one_layer_not_merged, "tuning_changed.drift"),
        (output_head_missing, "weights_mismatch.missing"),
        (rope_base_changed, "config_mismatch.value"),
        (extra_bos, "prompt_mismatch.tokens"),
        (template_lost, "missing_file.model"),
        (stop_token_lost, "never_stops.stop_set"),
        (weights_cut_short, "damaged_file.weights"),
        (stale_adapter_file, "weights_mismatch.stale"),
    ],
)
def test_a_broken_merged_model_fails_with_its_cause_and_a_fix(manager, trained, base, fault, key):
    fault(folder := copy_models(trained, manager, "tuned", "merged"), base)
    job = run(manager, VerifySpec(target="merged"))
    assert (job.status, job.state.verdict, read_card(folder).verdict) == ("succeeded", "fail", "fail")
    [found] = job.state.problems
    assert (found.key, found.action.adapter) == (key, "tuned")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_healthy_model_passes_resharded_in_another_precision_and_folder(manager, trained, tmp_path, dtype):
    source = trained.workspace.models / "merged"
    folder = shutil.copytree(source, tmp_path / "copy", ignore=shutil.ignore_patterns("*.safetensors", "tuneproof*"))
    AutoModelForCausalLM.from_pretrained(source, dtype=dtype).save_pretrained(folder, max_shard_size="50KB")
    report = run(manager, VerifySpec(target=str(folder), adapter=str(source.parent / "tuned"))).state.report
    assert (report.verdict, report.precision) == ("pass", str(dtype).removeprefix("torch."))
    assert not list(folder.glob("tuneproof*"))


def test_a_model_without_a_reference_serves_but_does_not_pass(manager, base):
    job = run(manager, DeploySpec(model=str(base)))
    assert (job.serving, job.state.verdict, job.state.model) == (True, "warn", "tiny-base")
    assert job.state.report.checks["kept"].status == "skipped" and "not_checked" in codes(job)


@pytest.mark.parametrize(
    ("behaviour", "verdict", "said"),
    [
        ({}, "warn", "Only the smoke chat"),
        ({"status": 500}, "fail", "500: forward()"),
        ({"finish_reason": None}, "fail", "null"),
    ],
)
def test_another_server_gets_the_smoke_chat(manager, behaviour, verdict, said):
    with mock_server(openai_like(**behaviour)) as url:
        job = run(manager, VerifySpec(target=url))
    assert job.state.verdict == verdict and said in job.state.problems[0].message(EN)


@pytest.mark.parametrize("share", [0, 0.5, 1, 2])
def test_tuning_kept_is_the_share_of_the_way_from_base_to_tuned(trained, share):
    reference = read_reference(trained.workspace.models / "tuned")
    scores = [torch.lerp(torch.tensor(p.base), torch.tensor(p.tuned), share).tolist() for p in reference.probes]
    found = measure(reference, scores)
    assert found.kept == pytest.approx(share, abs=1e-5)
    assert found.drift == pytest.approx(abs(1 - share) * found.signal, abs=1e-5)


@pytest.mark.parametrize(
    ("measures", "kept", "drift"),
    [
        (Measures(signal=5, drift=0.001, kept=1), "pass", "pass"),
        (Measures(signal=5, drift=0.05, kept=1), "pass", "warn"),
        (Measures(signal=5, drift=1.6, kept=0.84), "warn", "fail"),
        (Measures(signal=5, drift=5, kept=0), "fail", "fail"),
        (Measures(signal=0.01, drift=0, kept=1), "warn", "pass"),
        (Measures(signal=0, drift=0, kept=None), "fail", "pass"),
    ],
)
def test_judgements(measures, kept, drift):
    assert Check.of(judge_kept(measures, noise=1e-5)).status == kept
    assert Check.of(judge_drift(measures, 0.005, "float32")).status == drift


def test_a_check_that_did_not_run_is_no_pass():
    report = Report()
    report.checks |= {name: Check(status="pass") for name in list(report.checks)[1:]}
    assert report.verdict == "warn"
