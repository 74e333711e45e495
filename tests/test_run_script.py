"""run.sh's decisions, with a stand-in for Python that writes down how it was called."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
STAND_IN = """#!/bin/sh
echo "$(basename "$0") $*" >> "$CALLS"
case "$*" in *show* | *torch==*+* | *vllm==*) exit 1;; esac
[ "$2" != venv ] || { mkdir -p "$3/bin"; for name in python pip tuneproof; do cp "$0" "$3/bin/$name"; done; }
"""


@pytest.fixture
def run_script(tmp_path):
    (clone := tmp_path / "my clone").mkdir()
    for name in ("run.sh", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, clone)

    def run(*arguments, driver=None, capability="8.9"):
        gpu = f'case "$1" in *driver*) echo {driver};; *compute*) echo {capability};; esac' if driver else "exit 9"
        for name, text in (("python3", STAND_IN), ("nvidia-smi", f"#!/bin/sh\n{gpu}\n")):
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        (calls := tmp_path / "calls").write_text("")
        environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CALLS": str(calls)}
        subprocess.run([clone / "run.sh", *arguments], env=environment, check=True)
        return calls.read_text()

    return run


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have one build")
@pytest.mark.parametrize(
    ("machine", "build"),
    [
        ({}, "cpu"),
        ({"driver": "590.1.2"}, None),
        ({"driver": "550.54"}, "cu126"),
        ({"driver": "580.1", "capability": "7.0"}, "cu126"),
    ],
)
def test_the_torch_build_fits_the_machine(run_script, machine, build):
    calls = run_script(**machine)
    assert f"/whl/{build} torch==" in calls if build else "/whl/" not in calls
    assert calls.endswith("tuneproof ui\n")


@pytest.mark.skipif(sys.platform != "linux", reason="vLLM's package is for Linux")
def test_vllm_is_tried_once_on_a_gpu_in_its_own_environment_and_its_failure_stops_nothing(run_script, tmp_path):
    assert "vllm==" not in run_script()
    calls = run_script(driver="590.1")
    assert "-m venv " + str(tmp_path / "my clone/.venv-vllm") in calls and " vllm==" in calls
    assert calls.endswith("tuneproof ui\n") and not (tmp_path / "my clone/.venv-vllm").exists()
    assert run_script(driver="590.1") == "tuneproof ui\n"


def test_a_second_start_installs_nothing_until_the_requirements_change(run_script, tmp_path):
    assert "--editable" in run_script()
    assert run_script("jobs", "--json") == "tuneproof jobs --json\n"
    (tmp_path / "my clone/requirements.txt").write_text("torch\n")
    assert "--editable" in run_script()
