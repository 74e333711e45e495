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
venv=$(dirname "$0")/..
case "$*" in
  *importlib.metadata*) cat "$venv/torch"; exit;;
  *uninstall*" torch "*) rm "$venv/torch";;
  *uninstall*) rm -f "$venv/torchvision";;
  *vllm==*) exit 1;;
  *Python.h*) [ -z "$NO_COMPILER" ]; exit;;
  *recurrent_trial*) [ -z "$WRONG_KERNELS" ]; exit;;
  *--index-url*) [ -z "$NO_PYTORCH_INDEX" ]; exit;;
  *" torchvision torch=="*) echo pypi > "$venv/torchvision"; rm "$venv/numpy";;
  *--no-deps*) exit 1;;
  *"-c import "*transformers* | *"import torchvision") ! grep -qs pypi "$venv/torchvision"; exit;;
  *"[gptq]"*) rm "$venv/numpy"; kill -TERM "$PPID";;
esac
[ "$2" != venv ] || { mkdir -p "$3/bin"; for name in python pip tuneproof; do cp "$0" "$3/bin/$name"; done; }
"""


@pytest.fixture
def run_script(tmp_path):
    (clone := tmp_path / "my clone").mkdir()
    for name in ("run.sh", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, clone)

    def run(*arguments, driver=None, capability="8.9", status=0, **variables):
        """Returns the calls that it made, or if it is expected to fail, what it said."""
        answers = f'*driver*) echo {driver};; *compute*) printf "%s\\n" {capability};;'
        gpu = f'case "$1" in {answers} esac' if driver else "exit 9"
        for name, text in (("python3", STAND_IN), ("nvidia-smi", f"#!/bin/sh\n{gpu}\n"), ("apt-get", STAND_IN)):
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        (calls := tmp_path / "calls").write_text("")
        environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CALLS": str(calls), **variables}
        done = subprocess.run([clone / "run.sh", *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else calls.read_text()

    return run


@pytest.fixture
def venv(run_script, tmp_path):
    """An environment that is set up, with a build of torch that is not PyPI's."""
    run_script()
    folder = tmp_path / "my clone/.venv"
    (folder / "torch").write_text("2.13.0+cu126")
    (folder / "numpy").write_text("as it was")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have one build")
@pytest.mark.parametrize(
    ("machine", "build"),
    [
        ({}, "cpu"),
        ({"driver": "590.1.2"}, None),
        ({"driver": "550.54"}, "cu126"),
        ({"driver": "580.1", "capability": "7.0"}, "cu126"),
        ({"driver": "570.86", "capability": "12.0"}, "cu129"),
        ({"driver": "570.86", "capability": "10.0 9.0"}, "cu129"),
        ({"driver": "580.1", "capability": "12.0"}, None),
    ],
)
def test_the_torch_build_fits_the_machine(run_script, machine, build):
    calls = run_script(**machine)
    assert f"/whl/{build} --no-deps torch==" in calls if build else "/whl/" not in calls
    assert calls.endswith("tuneproof ui\n")


@pytest.mark.skipif(sys.platform != "linux", reason="vLLM's package is for Linux")
def test_vllm_is_tried_once_on_a_gpu_in_its_own_environment_and_its_failure_stops_nothing(run_script, tmp_path):
    assert "vllm==" not in run_script()
    calls = run_script(driver="590.1")
    assert "-m venv " + str(tmp_path / "my clone/.venv-vllm") in calls and " vllm==" in calls
    assert calls.endswith("tuneproof ui\n") and not (tmp_path / "my clone/.venv-vllm").exists()
    assert run_script(driver="590.1") == "tuneproof ui\n"


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux")
def test_what_needs_a_compiler_waits_for_one_and_says_how_to_get_it(run_script):
    calls = run_script(driver="590.1", NO_COMPILER="1")
    assert "vllm==" not in calls and "[fla]" not in calls and calls.endswith("tuneproof ui\n")
    assert ("apt-get install -y -qq gcc" in calls) == (os.geteuid() == 0)
    assert "sudo apt-get install gcc" in run_script("install", "vllm", NO_COMPILER="1", status=1)
    calls = run_script(driver="590.1")
    assert "vllm==" in calls and "[fla]" in calls


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux")
def test_flash_linear_attention_is_for_cards_from_ampere_on_and_must_pass_its_trial(run_script, venv):
    assert "[fla]" not in run_script(driver="590.1", capability="7.5")
    assert "was undone" in run_script("install", "fla", WRONG_KERNELS="1", status=1)


def test_a_second_start_installs_nothing_until_the_requirements_change(run_script, tmp_path):
    assert "--editable" in run_script()
    assert run_script("jobs", "--json") == "tuneproof jobs --json\n"
    (tmp_path / "my clone/requirements.txt").write_text("torch\n")
    assert "--editable" in run_script()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have one build")
def test_a_build_that_the_driver_cannot_run_never_stands_in_for_the_right_one(run_script, tmp_path):
    said = run_script(driver="570.86", capability="12.0", NO_PYTORCH_INDEX="1", status=1)
    assert "Update the driver" in said and "--editable" not in (tmp_path / "calls").read_text()
    assert run_script(NO_PYTORCH_INDEX="1").endswith("tuneproof ui\n")  # any build runs on a CPU


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have one build")
def test_an_update_replaces_a_torch_that_has_no_kernels_for_the_card(run_script, venv):
    (venv / ".installed").unlink()
    assert "--no-deps torch==" not in run_script(driver="570.86", capability="9.0")
    (venv / ".installed").unlink()
    assert "/whl/cu129 --no-deps torch==" in run_script(driver="570.86", capability="12.0")


def test_torchvision_is_of_torchs_build_and_replaces_one_that_is_not(run_script, venv):
    (venv / "torchvision").write_text("pypi")
    assert "/whl/cu126 torchvision torch==2.13.0+cu126" in run_script("install", "vision")
    assert not (venv / "torchvision").exists() and list(venv.parent.glob(".venv*")) == [venv]


@pytest.mark.parametrize("extra", [pytest.param("vision", id="breaks loading"), pytest.param("gptq", id="is stopped")])
def test_an_install_that_goes_wrong_undoes_itself(run_script, venv, extra):
    before = contents(venv.parent)
    assert "was undone" in run_script("install", extra, NO_PYTORCH_INDEX="1", status=1)
    assert contents(venv.parent) == before
