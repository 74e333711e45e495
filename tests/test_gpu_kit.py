"""The GPU kit, rehearsed on the CPU so that no time on a card goes to a typo."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from packaging.requirements import Requirement
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks.kit import shapes, wheels
from benchmarks.kit.bench import Bench, Settings
from benchmarks.kit.parts import PARTS, memory, merges, peers, profile, speed, tests, tree
from tests import warm
from tests.cli.test_selftest import job_with
from tests.gpu.kernels import gradient_errors
from tests.support import those
from webui.core.problems import problem
from webui.core.verdicts import Report

KIT = Path(__file__).parents[1] / "benchmarks" / "gpu.sh"


def kit(folder, *arguments, modules=None):
    """Runs the kit. `modules` gives the source of files that hide the installed libraries of those names."""
    hiding = folder / "modules"
    hiding.mkdir()
    for name, source in (modules or {}).items():
        (hiding / f"{name}.py").write_text(source)
    environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(hiding)}
    return subprocess.run(
        [KIT, folder, *arguments, "--models", folder / "models"], env=environment, capture_output=True, text=True
    )


def results(folder):
    return dict(re.findall(r"^\*\*(\w+): (.+)\*\* after", (folder / "report.md").read_text(), re.M))


@pytest.fixture
def on_a_card(manager, tmp_path):
    settings = Settings(device="cuda:0", is_rehearsal=False, shape="0.6B", precision="bfloat16", models_folder=tmp_path)
    return Bench(settings, manager, tmp_path)


@pytest.mark.slow
def test_the_parts_run_on_the_cpu_and_claim_nothing_that_only_a_card_can_show(tmp_path):
    # Its jobs start warm. The next two tests go through the script, and start its processes for real.
    arguments = [str(tmp_path), "--rehearse", "--max-seconds", "450", "--models", str(tmp_path / "models")]
    done = warm.run_command(arguments, dict(os.environ), module="benchmarks.kit")
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    assert results(tmp_path) == {
        "main": "passed",
        "merges": "passed",
        "tree": "passed",
        "memory": "not judged",
        "nf4": "not judged",
        "speed": "not judged",
        "profile": "not judged",
        "peers": "not judged",
        "tests": "not judged",
    }
    report = (tmp_path / "report.md").read_text()
    assert "It says nothing about a GPU" in report
    assert report.count("8 of 8 answered as taught") == 2
    assert report.count(": estimate ") == 5
    assert report.count("times as fast") == 6
    assert report.count("and must batch its requests") == 2
    assert (report.count("Paths in use"), report.count("fused decoder"), report.count("in NF4, rows that")) == (
        5,
        3,
        1,
    )
    assert {model.name for model in shapes.TINY.values()} == {path.name for path in (tmp_path / "models").iterdir()}
    assert len(re.findall(r"Tuneproof .* ms; TRL .* ms", report)) == 3
    assert report.count(" skipped in ") == 2


def test_all_parts_take_half_an_hour_at_the_most():
    assert sum(part.seconds for part in PARTS.values()) <= 30 * 60


def test_a_failing_part_is_reported_and_the_next_still_runs(tmp_path):
    broken = {name: f"raise SystemExit('{name} is broken')" for name in ("pytest", "torch")}
    done = kit(tmp_path, "tests", "main", "--rehearse", modules=broken)
    assert done.returncode == 1
    assert results(tmp_path) == {"tests": "FAILED", "main": "FAILED"}, done.stdout
    assert "pytest is broken" in (tmp_path / "report.md").read_text()


def test_a_part_that_hangs_is_ended_at_its_limit_and_added_to_the_earlier_report(tmp_path):
    (tmp_path / "report.md").write_text("**tree: passed** after 60 s\n")
    done = kit(tmp_path, "main", "--rehearse", "--max-seconds", "4", modules={"torch": "import signal; signal.pause()"})
    assert done.returncode == 1
    assert results(tmp_path) == {"tree": "passed", "main": "FAILED"}
    assert "Stopped at the limit of 4 s" in done.stdout
    builders = those(psutil.process_iter(), lambda process: "webui.cli.selftest.builder" in process.cmdline())
    assert those(builders, lambda process: str(tmp_path) in process.environ().get("PYTHONPATH", "")) == []


@pytest.mark.parametrize(
    ("arguments", "reason"), [([], "no NVIDIA GPU was found"), (["mian", "--rehearse"], "no part called mian")]
)
def test_the_kit_refuses_a_machine_without_a_card_and_an_unknown_part(tmp_path, arguments, reason):
    done = kit(tmp_path, *arguments)
    assert done.returncode == 2
    assert reason in done.stderr
    assert not (tmp_path / "report.md").exists()


@pytest.mark.parametrize(
    ("shape", "changes", "billions"),
    [("0.6B", {}, 0.6), ("8B", {}, 8.2), ("hybrid", {}, 0.8), ("experts", {"num_hidden_layers": 48}, 30.5)],
)
def test_the_real_shapes_have_as_many_parameters_as_the_published_models(shape, changes, billions):
    config = AutoConfig.for_model(**shapes.REAL[shape].config | changes).get_text_config()
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    assert round(model.num_parameters() / 1e9, 1) == billions


def test_a_fault_counts_as_caught_only_if_its_drift_failed():
    report = Report()
    assert merges.judge_fault("Half", job_with()).status == "fail"
    report.note("smoke", problem("api_error.empty"))
    assert merges.judge_fault("Half", job_with(report=report)).status == "fail"
    report.note("drift", problem("tuning_changed.drift", drift=1.0, allowed=0.4, precision="bfloat16"))
    assert merges.judge_fault("Half", job_with(report=report)).status == "pass"


@pytest.mark.parametrize(
    ("padded_flips", "tree_flips", "status"), [(5, 6, "pass"), (5, 30, "fail"), (500, 500, "fail")]
)
def test_the_tree_fails_where_its_update_is_further_off_than_rounding_explains(padded_flips, tree_flips, status):
    def update(flipped_signs):
        return np.where(np.arange(1000) < flipped_signs, -1.0, 1.0)

    assert tree.judge_updates(update(0), update(padded_flips), update(tree_flips)).status == status


def test_a_training_that_fell_back_to_padded_batches_proves_nothing_of_the_tree():
    assert tree.took_the_tree(job_with(resolved={"padded_batches": True})).status == "fail"


@pytest.mark.parametrize(("estimate", "status"), [(7.9e9, "fail"), (8.1e9, "pass"), (11.9e9, "pass"), (12.1e9, "fail")])
def test_on_a_card_an_estimate_must_be_within_a_fifth_of_the_peak(on_a_card, estimate, status):
    assert memory.judge_estimate(on_a_card, "8B", estimate, 10e9).status == status


@pytest.mark.parametrize(("gain", "status"), [(2.0, "fail"), (8.0, "pass")])
def test_on_a_card_a_batch_must_be_faster(on_a_card, gain, status):
    assert speed.judge_gain(on_a_card, "Batch", gain).status == status


@pytest.mark.parametrize(
    ("peer_seconds", "status"), [({"A": 50, "B": 39}, "fail"), ({"A": 50, "B": 41}, "pass"), ({}, "not judged")]
)
def test_on_a_card_it_is_the_fastest_peer_that_must_be_beaten(on_a_card, peer_seconds, status):
    assert peers.judge_race(on_a_card, peers.LONG_PROMPT, 10, peer_seconds).status == status


def test_a_step_that_waits_for_the_card_fails_and_says_where():
    outcome = profile.judge_waits("Short rows", ["head.py:9"])
    assert (outcome.status, outcome.evidence) == ("fail", "head.py:9")


@pytest.mark.parametrize(
    ("exit_status", "summary", "status"),
    [(0, "13 passed, 4 skipped", "pass"), (0, "17 skipped", "not judged"), (1, "1 failed, 12 passed", "fail")],
)
def test_gpu_tests_that_all_skip_are_no_pass(exit_status, summary, status):
    assert tests.judge_pytest("test_gpu.py", exit_status, f"...\n{summary} in 9s\n").status == status


def test_the_gpu_tests_comparison_of_gradients_runs_on_the_cpu(base):
    errors = gradient_errors(base, "bfloat16", "cpu")
    assert 0 < max(errors["tree"], errors["long rows"]) < 2 * errors["padded"]


def test_the_wheels_hold_the_dependencies_of_dependencies_but_not_torch_or_the_page():
    names = {pin.partition("==")[0] for pin in wheels.pinned_libraries()}
    assert {"transformers", "tokenizers", "pydantic-core", "bitsandbytes"} <= names
    assert [Requirement(text).name for text in wheels.kernel_libraries()] == ["fla-core", "einops", "liger-kernel"]
    assert not names & {"torch", "gradio", "gradio-client"}


def test_bitsandbytes_keeps_only_the_libraries_that_the_machine_can_load(tmp_path):
    wheel = tmp_path / "bitsandbytes.whl"
    kept = ["__init__.py", "libbitsandbytes_cpu.so", "libbitsandbytes_cuda130.so"]
    with zipfile.ZipFile(wheel, "w") as archive:
        for name in [*kept, "libbitsandbytes_cuda126.so", "libbitsandbytes_rocm70.so"]:
            archive.writestr(f"bitsandbytes/{name}", name)
    with pytest.raises(SystemExit, match=r"no build for CUDA 12\.9"):
        wheels.keep_one_cuda_build(wheel, "12.9")
    wheels.keep_one_cuda_build(wheel, "13.0")
    with zipfile.ZipFile(wheel) as archive:
        assert [Path(name).name for name in archive.namelist()] == kept
