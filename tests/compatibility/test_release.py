"""What each release stored still opens, and what the latest one documented still works.

`record_release.py` made the files that these tests read.
"""

import json
import tarfile
from pathlib import Path

import openai
import pytest
import typer.main

from tests.rows import SAMPLE
from tests.support import EN, SYSTEM, managed, run, settle, tuneproof
from webui.cli.app import app
from webui.core.i18n import Translator
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.predict.spec import PredictSpec
from webui.models.folder import ADAPTER_CONFIG, REFERENCE
from webui.system.hosting import Hosting
from webui.ui.views import documents
from webui.ui.views.panels import Panels

HERE = Path(__file__).parent
RECORDED_ROOT = "/tmp/tuneproof-release"
COMMITS = ("37aab0d", "0be2100")
LATEST = json.loads((HERE / f"{COMMITS[-1]}.json").read_text())


@pytest.fixture(params=COMMITS)
def commit(request):
    return request.param


@pytest.fixture
def release(commit, tmp_path):
    return json.loads((HERE / f"{commit}.json").read_text().replace(RECORDED_ROOT, str(tmp_path)))


@pytest.fixture
def old(commit, tmp_path):
    """The manager of the recorded workspace."""
    with tarfile.open(HERE / f"{commit}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for file in [*tmp_path.rglob("*.json"), *tmp_path.rglob("*.jsonl")]:
        if file.name not in (REFERENCE, ADAPTER_CONFIG):  # a change to these is a change to the model
            file.write_text(file.read_text().replace(RECORDED_ROOT, str(tmp_path)))
    with managed(tmp_path / "workspace") as manager:
        yield manager


def without_wording(job):
    return job | {"problems": [problem["code"] for problem in job["problems"]]}


def test_its_jobs_are_listed_with_the_same_json(old, release):
    listed = {job["job"]: job for job in json.loads(tuneproof(old, "jobs", "--json").stdout)}
    recorded = release["jobs"]
    assert [job["kind"] for job in recorded] == ["train", "eval", "merge", "train"]
    for job in recorded:
        assert without_wording(listed[job["job"]]).items() >= without_wording(job).items()


@pytest.mark.parametrize("language", ["en", "zh"])
def test_its_jobs_are_shown_on_the_page_and_its_evaluation_keeps_its_rows(old, language):
    panels = Panels(old, Translator(language), Hosting(), may_act=True)
    cards = {job.id: panels.render("jobs", job.id, {"settings", "log"}, "http://page") for job in old.recent()}
    assert 'data-verdict="pass"' in cards["merge-2"] and 'data-table="scores"' in cards["eval-3"]
    for name in old.workspace.model_names():
        assert f'data-model="{name}"' in panels.render("models", name, {f"pick:{name}", "checkpoints"}, "http://page")
    assert "train-1" in panels.render("storage", "", set(), "http://page")
    rows = documents.report(old.get("eval-3"), old, EN, "csv").count("Team: ")
    assert "Integrity check" in documents.report(old.get("merge-2"), old, EN, "html")
    assert rows >= old.get("eval-3").state.metrics["rows"] > 0


def test_its_queued_job_runs_and_its_stopped_training_ends_as_it_would_have(old, release):
    [queued] = old.recover()
    resumed = old.resume("train-4")
    assert (queued.name, settle(old, queued).state.verdict) == ("queued", "pass")
    resumed = settle(old, resumed)
    assert resumed.status == "succeeded" and "Resuming from checkpoint-" in resumed.log.read_text(), resumed.log_tail()
    assert resumed.state.metrics["eval_loss"] == pytest.approx(release["uninterrupted_loss"], rel=1e-4)


def test_its_model_passes_against_its_reference_and_answers_only_to_its_key(old, release):
    job = run(old, DeploySpec(model="merged"))
    assert (job.state.verdict, job.result.system) == ("pass", SYSTEM)
    assert [model.id for model in openai.OpenAI(base_url=job.result.url, api_key=release["key"]).models.list()] == [
        "merged"
    ]
    with pytest.raises(openai.AuthenticationError):
        openai.OpenAI(base_url=job.result.url, api_key="other").models.list()


@pytest.mark.parametrize("name", LATEST["commands"])
def test_a_command_keeps_its_arguments_its_flags_and_their_choices(name):
    command = typer.main.get_command(app)
    for word in name.split():
        command = command.commands[word]
    recorded = LATEST["commands"][name]
    offered = {param.opts[0]: param for param in command.params}
    for flag, choices in recorded.items():
        assert set((choices or "").split("|")) <= set((offered[flag].metavar or "").split("|")), flag
    arguments = [word for word in recorded if not word.startswith("-")]
    assert [word for word in offered if not word.startswith("-")][: len(arguments)] == arguments
    required = [flag for flag, param in offered.items() if param.required or "[required]" in (param.help or "")]
    assert set(required) <= set(recorded)


def test_every_problem_that_it_could_store_is_still_worded(release):
    assert len(release["problems"]) > 200
    assert [key for key in release["problems"] if not EN.has(f"{key}.message")] == []


def test_a_cache_of_tokenized_rows_does_not_outlive_them(tmp_path):
    (tmp_path / "tokens").mkdir()
    (tmp_path / "tokens/0123.tokens").write_bytes(b"rows")
    with managed(tmp_path):
        assert not (tmp_path / "tokens").exists()


def test_its_model_runs_over_a_table(old):
    job = run(old, PredictSpec(model="merged", data=str(SAMPLE)))
    assert job.went_well and job.state.metrics["answered"], job.log_tail()
