import json
import os
import shlex
import subprocess
import sys
from itertools import chain

import pytest

from tests.rows import SAMPLE
from tests.support import copy_models, edit_json, tiny_training, tuneproof
from webui.training.config import TrainSpec

KEYS = {"job", "status", "pid", "output", "url", "model", "verdict", "tuning_kept", "metrics", "problems"}
BUILD_THE_PAGE = """
import sys

from webui.jobs.manager import Manager
from webui.system.hosting import Hosting
from webui.ui.server import create_app

create_app(Manager(), Hosting())
sys.exit("torch" in sys.modules)
"""


def test_the_processes_that_every_deployment_waits_for_import_neither_torch_nor_a_web_framework():
    script = "import sys, webui.cli, webui.jobs.supervisor, webui.kinds.deploy.worker; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "fastapi"} & set(imported)


@pytest.mark.real_processes
@pytest.mark.slow
def test_one_command_trains_merges_and_deploys_from_any_folder(manager, base, tmp_path):
    (tmp_path / "webui.py").write_text("raise SystemExit('a file of the user was imported')")
    (tmp_path / "my rows.csv").write_bytes(SAMPLE.read_bytes())
    (tmp_path / "job.yaml").write_text("max-steps: 60\nlearning_rate: 1e-2\nname: unused\nsystem: no\n")
    arguments = ["--config", "job.yaml", "--model", base, "--data", "my rows.csv", "--name", "007"]
    done = tuneproof(manager, "train", *arguments, "--deploy", "--json", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert done.returncode == 0 and result.keys() >= KEYS
    assert (result["status"], result["verdict"], result["model"]) == ("running", "pass", "007")
    assert result["url"].endswith("/v1") and result["output"].endswith("007-merged")
    assert result["tuning_kept"] == pytest.approx(1, abs=0.01) and result["metrics"]["train_seconds"] > 0
    assert manager.get("train-1").spec.system == "no"

    reply = tuneproof(manager, "chat", "007-merged", "--prompt", "Where is my parcel?").stdout
    assert reply.startswith("Team: ")
    assert "held_out loss" in tuneproof(manager, "logs", "train-1").stdout
    listed = json.loads(tuneproof(manager, "jobs", "--json").stdout)
    assert [job["kind"] for job in listed] == ["gateway", "deploy", "merge", "train"]
    stopped = json.loads(tuneproof(manager, "stop", result["job"], "--json").stdout)
    assert (stopped["status"], stopped["url"]) == ("stopped", None)
    resumed = json.loads(tuneproof(manager, "resume", result["job"], "--json").stdout)
    assert resumed["url"] == result["url"]


def test_chat_loads_a_model_holds_a_conversation_and_unloads_it(manager, trained):
    copy_models(trained, manager, "tuned")
    done = tuneproof(manager, "chat", "tuned", "--max-tokens", "9", input="Where is my parcel?\nAnd now?\n")
    assert done.returncode == 0 and done.stdout.startswith("Team: ")
    assert manager.recent()[0].log.read_text().count("tokens in") == 2
    assert not manager.active()


def test_a_failed_verdict_exits_1(manager, trained):
    (copy_models(trained, manager, "merged") / "tokenizer.json").unlink()
    done = tuneproof(manager, "verify", "merged", "--json")
    assert done.returncode == 1
    assert [problem["code"] for problem in json.loads(done.stdout)["problems"]] == ["missing_file"]


@pytest.mark.parametrize(
    ("changes", "code", "said"),
    [
        ({"--name": "../x"}, "invalid_option", "--name"),
        ({"--name": ""}, "invalid_option", "--name is needed"),
        ({"--epochs": "nan"}, "invalid_option", "--epochs"),
        ({"--lora-rank": "0"}, "invalid_option", "--lora-rank is 0"),
        ({"--gradient-accumulation": "3"}, "invalid_option", "3 equal parts"),
        ({"--devices": "cuda:7"}, "invalid_option", "cuda:7"),
        ({"--config": "absent.yaml"}, "invalid_option", "absent.yaml"),
        ({"--data": "absent.csv"}, "missing_file", "absent.csv"),
        ({"--model": "/no/such/folder"}, "model_unavailable", "/no/such/folder"),
        ({"--model": "x" * 5000}, "model_unavailable", "xxx"),
    ],
    ids=range(10),
)
def test_bad_input_exits_2_before_anything_runs(manager, base, changes, code, said):
    options = {"--model": base, "--data": SAMPLE, "--name": "a"} | changes
    done = tuneproof(manager, "train", *chain.from_iterable(options.items()), "--json")
    [problem] = json.loads(done.stdout)["problems"]
    assert done.returncode == 2
    assert problem["code"] == code
    assert said in problem["message"]
    assert problem["fix"]
    assert manager.recent() == []


def test_the_command_that_is_shown_is_the_spec_that_runs(manager, base):
    spec = tiny_training(base, "名字", system="--say 'it' $HOME\n\"twice\"", skip_bad_rows=True, eval_fraction=0)
    _program, *arguments = shlex.split(spec.command())
    done = tuneproof(manager, *arguments, "--detach", "--json")
    job = manager.get(json.loads(done.stdout)["job"])
    assert job.spec == spec


def test_help_lists_every_field(manager):
    shown = tuneproof(manager, "train", "--help").stdout
    assert all(f"--{name.replace('_', '-')}" in shown for name in TrainSpec.options())


def test_data_reports_in_the_readers_language_and_dumps_openai_rows(manager):
    done = tuneproof(manager, "data", SAMPLE, "--dump", env={"TUNEPROOF_LANG": "zh", "PYTHONIOENCODING": "ascii"})
    assert "共 64 行" in done.stderr
    first_row = json.loads(done.stdout.splitlines()[0])
    assert first_row["messages"][1] == {"role": "assistant", "content": "Team: billing"}


def test_a_workspace_from_a_later_release_is_left_alone(manager):
    edit_json(manager.workspace.root / "workspace.json", format=99)
    done = tuneproof(manager, "jobs")
    assert done.returncode == 2 and "newer Tuneproof" in done.stderr


def test_the_page_starts_without_torch(manager):
    environment = os.environ | {"TUNEPROOF_HOME": str(manager.workspace.root)}
    assert subprocess.run([sys.executable, "-c", BUILD_THE_PAGE], env=environment).returncode == 0
