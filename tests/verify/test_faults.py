"""Faults put into a real artefact, and the verdict that each gets."""

import shutil

import pytest
import torch

from tests import tiny
from tests.faults import (
    FAULTS,
    HEALTHY,
    a_tenth_too_little,
    a_tenth_too_much,
    base_weights_put_back,
    edit_weights,
    saved_in_bfloat16,
    two_tensors_swapped,
)
from tests.rows import SAMPLE
from tests.support import codes, copy_models, edit_json, fix_of, reference_file, reference_of, run
from webui.core.verdicts import Check, Report
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.verify.spec import VerifySpec
from webui.models.folder import CARD, read_card
from webui.models.stored.tensors import ADAPTER_WEIGHTS
from webui.verify.allowance import allowed_drift
from webui.verify.judge import judge_drift, judge_kept
from webui.verify.measure import Measures, compare, measure


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_merged_model_fails_with_its_cause_and_a_fix(manager, trained, base, fault):
    folder = copy_models(trained, manager, "tuned", "merged")
    fault(folder, base)
    job = run(manager, VerifySpec(target="merged"))
    assert (job.status, job.state.verdict, read_card(folder).verdict) == ("succeeded", "fail", "fail")
    [found] = job.state.problems
    assert (found.key, fix_of(found).adapter) == (FAULTS[fault], "tuned")


@pytest.mark.parametrize(
    ("fault", "key"), [(base_weights_put_back, "tuning_lost.like_base"), (two_tensors_swapped, "tuning_changed.drift")]
)
def test_without_its_adapter_a_fault_still_shows_in_behaviour(manager, trained, base, fault, key):
    fault(copy_models(trained, manager, "merged"), base)
    report = run(manager, VerifySpec(target="merged")).state.report
    assert (report.verdict, report.tensors, report.problems[0].key) == ("fail", None, key)


@pytest.mark.parametrize("change", HEALTHY)
def test_a_healthy_model_from_elsewhere_passes_and_is_left_alone(manager, trained, base, tmp_path, change):
    source = trained.workspace.models / "merged"
    folder = shutil.copytree(source, tmp_path / "copy", ignore=shutil.ignore_patterns("tuneproof*"))
    change(folder, base)
    report = run(manager, VerifySpec(target=str(folder), adapter=str(source.parent / "tuned"))).state.report
    assert (report.verdict, report.precision, report.tensors) == ("pass", HEALTHY[change], 20)
    assert not list(folder.glob("tuneproof*"))


def test_changed_sampling_defaults_are_a_warning(manager, trained):
    edit_json(copy_models(trained, manager, "merged") / "generation_config.json", do_sample=True, temperature=0.7)
    job = run(manager, VerifySpec(target="merged"))
    assert (job.state.verdict, codes(job)) == ("warn", ["config_mismatch"])


def test_a_base_that_changed_after_training_is_named(manager, trained, tmp_path):
    folder = copy_models(trained, manager, "tuned")
    for file in (reference_file(folder), folder / CARD):
        edit_json(file, base=str(tiny.make_model(tmp_path / "base", seed=1)))
    [found] = run(manager, VerifySpec(target="tuned")).state.problems
    assert found.key == "wrong_base.changed"


def weakened(trained, manager, factor):
    """The adapter at a fraction of its strength, as from another tool."""
    folder = copy_models(trained, manager, "tuned")
    reference_file(folder).unlink()
    edit_weights(folder, lambda t: {k: v * (factor if "lora_B" in k else 1) for k, v in t.items()}, ADAPTER_WEIGHTS)


def test_an_adapter_that_learned_nothing_fails(manager, trained):
    weakened(trained, manager, 0)
    state = run(manager, VerifySpec(target="tuned", data=str(SAMPLE))).state
    assert (state.verdict, state.problems[0].code, state.report.reference) == ("fail", "tuning_lost", "disk")
    assert state.report.replies[0].prompt in SAMPLE.read_text()


def test_a_faithful_copy_of_a_barely_trained_adapter_is_a_warning_about_training(manager, trained):
    weakened(trained, manager, 1e-3)
    job = run(manager, MergeSpec(adapter="tuned", name="m"))
    assert job.state.verdict == "warn" and "barely_trained" in codes(job)


def test_an_update_that_bfloat16_swallows_fails_and_float32_is_offered(manager, trained):
    weakened(trained, manager, 4e-4)
    [found] = run(manager, MergeSpec(adapter="tuned", name="m", dtype="bfloat16")).state.problems
    assert (found.key, fix_of(found).dtype) == ("tuning_lost.rounding", "float32")


@pytest.mark.parametrize("share", [0, 0.5, 1, 2])
def test_tuning_kept_is_the_share_of_the_way_from_base_to_tuned(trained, share):
    reference = reference_of(trained.workspace.models / "tuned")
    scores = [torch.lerp(torch.tensor(p.base), torch.tensor(p.tuned), share).tolist() for p in reference.probes]
    found = measure(compare(reference.probes, scores))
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
        (Measures(signal=0.02, drift=0.018, kept=0.1), "fail", "fail"),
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


@pytest.mark.parametrize("name", ["model.layers.0.mlp.up_proj.weight", "model.norm.weight"])
def test_a_tensor_that_holds_nan_is_named(manager, trained, name):
    def with_nan(tensors):
        tensors[name].flatten()[0] = torch.nan
        return tensors

    edit_weights(copy_models(trained, manager, "tuned", "merged"), with_nan)
    report = run(manager, VerifySpec(target="merged")).state.report
    assert (report.verdict, report.checks["files"].status) == ("fail", "fail")


def test_a_sound_merge_whose_rounding_took_a_little_of_the_update_passes_also_without_its_adapter(manager, trained):
    weakened(trained, manager, 0.004)
    report = run(manager, MergeSpec(adapter="tuned", name="m", dtype="bfloat16")).state.report
    reference = reference_of(manager.workspace.models / "m")
    assert report.checks["drift"].status == "pass" and 0.01 < report.rounded_away < 0.5
    assert report.drift_allowed > allowed_drift(reference, "bfloat16")
    shutil.rmtree(manager.workspace.models / "tuned")
    assert run(manager, VerifySpec(target="m")).state.report.drift_allowed == pytest.approx(report.drift_allowed)


@pytest.mark.parametrize("fault", [a_tenth_too_little, a_tenth_too_much])
def test_a_tenth_of_an_update_that_is_as_small_as_16_bit_rounding_is_still_seen(manager, trained, base, fault):
    weakened(trained, manager, 0.03)
    run(manager, MergeSpec(adapter="tuned", name="m", dtype="float32"))
    fault(manager.workspace.models / "m", base)
    saved_in_bfloat16(manager.workspace.models / "m", base)
    assert run(manager, VerifySpec(target="m")).state.problems[0].key == "tuning_changed.lora_scale"
