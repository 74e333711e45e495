"""`import tuneproof`, as a program or a notebook uses it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import tuneproof
from tests import support
from tests.rows import SAMPLE
from tests.support import weights
from tests.test_guides import PLAIN_MODEL
from tests.training.test_scores import tickets

ROOT = Path(__file__).parents[2]
QUICK = {"learning_rate": 0.01, "max_steps": 40, "devices": "cpu"}
MOST_LINES = 10


@pytest.fixture(autouse=True)
def workspace(manager, monkeypatch):
    monkeypatch.setenv("TUNEPROOF_HOME", str(manager.workspace.root))
    monkeypatch.setenv("TUNEPROOF_LANG", "en")


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed_wheel(folder):
    source = folder / "source"
    for name in ("webui", "tuneproof"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "requirements.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = ("-m", "pip", "--disable-pip-version-check")
    python(*pip, "wheel", "--no-index", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, source)
    python(*pip, "install", "--no-index", "--no-deps", "--target", folder / "site", *folder.glob("*.whl"))
    shutil.rmtree(source)
    return folder / "site"


def test_the_readmes_program_runs_from_an_installed_wheel_without_importing_torch(base, tmp_path):
    site = installed_wheel(tmp_path)
    [program] = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.M | re.S)
    assert program in (ROOT / "README.zh-CN.md").read_text("utf-8")
    assert len(program.splitlines()) <= MOST_LINES
    shutil.copy(SAMPLE, tmp_path / "tickets.csv")
    on_tiny_model = program.replace(PLAIN_MODEL, str(base)).replace('name="tickets")', f'name="tickets", **{QUICK})', 1)
    afterwards = "import sys; print('torch' in sys.modules, tuneproof.__file__, sys.modules['webui'].__file__)"
    environment = os.environ | {"PYTHONPATH": str(site)}
    *_, reply, facts = python("-c", on_tiny_model + afterwards, cwd=tmp_path, env=environment).splitlines()
    assert reply.startswith("Team: ")
    assert facts.split() == ["False", f"{site}/tuneproof/__init__.py", f"{site}/webui/__init__.py"]
    assert (site / "tuneproof/py.typed").exists()
    version = python(site / "bin/tuneproof", "--version", cwd=tmp_path, env=environment)
    assert tuneproof.__version__ in version and (site / f"tuneproof-{tuneproof.__version__}.dist-info").exists()


def test_importing_it_leaves_the_programs_collector_alone():
    python("-c", "import gc; before = gc.get_threshold(); import tuneproof; assert gc.get_threshold() == before")


def test_rows_a_data_frame_and_a_jobs_spec_all_train_the_same_model(manager, base, capsys):
    rows = [{"question": f"{question} 工单", "answer": answer} for question, answer in tickets(80)]
    from_rows = tuneproof.train(base, iter(rows), "rows", **QUICK).wait()
    assert f"[{from_rows.id}]" in capsys.readouterr().err
    from_frame = tuneproof.train(base, pd.DataFrame(rows), "frame", **QUICK).wait(progress=False)
    spec_file = manager.get(from_rows.id).folder / "spec.json"
    repeated = support.tuneproof(manager, "train", "--config", spec_file, "--name", "again", "--json")
    for other in (from_frame.output, json.loads(repeated.stdout)["output"]):
        torch.testing.assert_close(weights(other), weights(from_rows.output), rtol=0, atol=0)

    scored = tuneproof.evaluate(from_rows, data=rows[:20], metric="exact_match").wait()
    assert (scored.metrics["rows"], scored.metrics["base_score"], scored.metrics["score"]) == (20, 0, 1)
    assert (tuneproof.job("frame").id, from_frame.verdict) == (from_frame.id, "pass")
    assert "Passed" in repr(from_frame)


def test_a_job_outlasts_a_wait_and_can_be_stopped_and_resumed(base):
    job = tuneproof.train(base, SAMPLE, "long", **QUICK | {"max_steps": 100_000})
    with pytest.raises(TimeoutError):
        job.wait(timeout=0.1)
    job.stop()
    with pytest.raises(tuneproof.TuneproofError) as stopped:
        job.wait()
    assert (stopped.value.job, job.status) == (job, "stopped")
    assert job.resume().status in ("queued", "running")


@pytest.mark.parametrize(
    ("data", "settings", "named"),
    [
        (SAMPLE, {"epoch": 3}, "epoch"),
        (SAMPLE, {"epochs": -1}, "epochs"),
        ([{"question": "a", "answer": "b"}, "c"], {}, "2"),
        ([{"question": object()}], {}, "object"),
        ("missing.csv", {}, "missing.csv"),
    ],
)
def test_bad_input_raises_at_once_and_names_its_place(manager, base, data, settings, named):
    with pytest.raises(tuneproof.TuneproofError, match=named) as refused:
        tuneproof.train(base, data, "a", **settings)
    assert refused.value.code and not manager.recent()


def test_a_failed_check_raises_with_its_code(manager, trained):
    (support.copy_models(trained, manager, "merged") / "tokenizer.json").unlink()
    with pytest.raises(tuneproof.TuneproofError) as failed:
        tuneproof.verify("merged").wait()
    assert (failed.value.job.verdict, failed.value.code) == ("fail", failed.value.job.problems[0]["code"])
