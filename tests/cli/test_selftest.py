import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.support import EN, mock_server, openai_like
from webui.cli.selftest.command import best_device, model_for
from webui.cli.selftest.main_job import ask
from webui.cli.selftest.outcome import job_outcome
from webui.cli.selftest.shapes import QWEN3_SMALL, QWEN3_TINY
from webui.core.events import State
from webui.core.problems import warning
from webui.core.verdicts import CHECKS, Report
from webui.system.devices import Device

GB = 2**30
SELF_TEST = ["-m", "webui", "doctor", "--self-test"]


def self_test(tmp_path, **variables):
    """Returns how it ended, after checking that it left nothing behind."""
    home = tmp_path / "home"
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    environment = os.environ | {"TUNEPROOF_HOME": str(home), "TMPDIR": str(temporary)} | variables
    done = subprocess.run([sys.executable, *SELF_TEST], env=environment, capture_output=True, text=True)
    assert not home.exists()
    assert list(temporary.glob("tuneproof*")) == []
    return done


def job_with(**state):
    return SimpleNamespace(state=State(**state), status="succeeded", went_well=True, log_tail=lambda _: "")


@pytest.mark.slow
def test_the_self_test_passes_in_chinese_without_the_hub_or_the_users_workspace(tmp_path):
    requests = []

    def hub(method, path, body):
        requests.append(path)
        return 404, {}, b""

    with mock_server(hub) as url:
        done = self_test(tmp_path, TUNEPROOF_LANG="zh", HF_ENDPOINT=url, TUNEPROOF_API_KEY="the-users-key")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("✓") == 4
    assert "自检通过" in done.stdout
    assert requests == []


def test_the_self_test_fails_with_the_cause_where_torch_is_broken(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('libcudart is missing')")
    search_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    done = self_test(tmp_path, TUNEPROOF_LANG="en", PYTHONPATH=search_path)
    assert done.returncode == 1
    assert "✓" not in done.stdout
    assert "libcudart is missing" in done.stdout
    assert "The self-test failed" in done.stdout


def test_a_job_passes_only_if_every_check_of_it_passed():
    report = Report()
    for name in CHECKS:
        report.note(name, None)
    assert job_outcome("Merge", job_with(report=report), EN).status == "pass"
    report.note("kept", warning("barely_trained.any", signal=0.01))
    assert job_outcome("Merge", job_with(report=report), EN).status == "fail"
    assert job_outcome("Merge", job_with(), EN).status == "fail"


def test_an_endpoint_that_gives_one_answer_to_every_question_fails():
    with mock_server(openai_like(text="Team: billing")) as url:
        outcome = ask(job_with(result_data={"url": url, "model": "tuned", "engine": "builtin"}), "key", EN)
    assert outcome.status == "fail"
    assert "2 of 8" in outcome.text


@pytest.mark.parametrize(
    ("accelerators", "device", "model"),
    [
        ([], "cpu", QWEN3_TINY),
        ([Device("mps", "Apple GPU", 64 * GB)], "mps", QWEN3_TINY),
        ([Device("cuda:0", "busy", 24 * GB, 20 * GB)], "cuda:0", QWEN3_TINY),
        ([Device("cuda:0", "busy", 80 * GB, 70 * GB), Device("cuda:1", "free", 24 * GB)], "cuda:1", QWEN3_SMALL),
    ],
)
def test_the_freest_device_is_tested_with_a_model_that_leaves_room(accelerators, device, model):
    chosen = best_device([*accelerators, Device("cpu", "CPU", 512 * GB)])
    assert (chosen.id, model_for(chosen)) == (device, model)
