"""OpenAI's files and fine-tuning jobs, through its own client, which checks every reply against its types."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import openai
import pytest
from fastapi.testclient import TestClient
from safetensors.torch import load_file, save_file

from tests import support
from tests.browser.driver import running_ui
from tests.rows import SAMPLE
from tests.support import free_port, run, wait_for
from webui.data.limits import MAX_FILE_BYTES
from webui.kinds.api.kind import ApiSpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.system.hosting import Hosting
from webui.system.keys import Keys
from webui.ui.server import create_app
from webui.ui.views.panels import Panels

# The client marks its fine-tuning calls as deprecated, because OpenAI's own service is closing.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

QUESTION = "Where is my parcel?"
GUIDE_SCRIPT = Path(__file__).with_name("guide_script.py")


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def sample_pairs():
    with SAMPLE.open(encoding="utf-8-sig", newline="") as opened:
        return list(csv.reader(opened))[1:]


def chats(pairs):
    return as_lines(
        {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}
        for question, answer in pairs
    )


def preferences(pairs):
    return as_lines(
        {
            "input": {"messages": [{"role": "user", "content": question}]},
            "preferred_output": [{"role": "assistant", "content": answer}],
            "non_preferred_output": [{"role": "assistant", "content": "No idea."}],
        }
        for question, answer in pairs
    )


def strict_client(url, key, **options):
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, _strict_response_validation=True, **options)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with support.managed(tmp_path_factory.mktemp("tuning")) as manager:
        yield manager


@pytest.fixture(scope="module")
def gateway_url(site):
    return run(site, ApiSpec()).result.url


@pytest.fixture(scope="module")
def client(site, gateway_url):
    with strict_client(gateway_url, Keys(site.workspace).add("trainer", may_train=True)) as made:
        yield made


def upload(client, content, name="rows.jsonl"):
    return client.files.create(file=(name, content), purpose="fine-tune")


def finished(client, job):
    def once_over():
        now = client.fine_tuning.jobs.retrieve(job.id)
        return now.status not in ("queued", "running") and now

    return wait_for(once_over)


@pytest.mark.slow
def test_a_script_from_openais_guide_goes_from_upload_to_chat_on_the_pages_port(manager, base, tmp_path):
    file = tmp_path / "tickets.jsonl"
    file.write_bytes(chats(sample_pairs()))
    key = support.tuneproof(manager, "keys", "add", "script", "--train").stdout.strip()
    with running_ui(manager, free_port()) as url:
        environment = os.environ | {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": key}
        command = [sys.executable, GUIDE_SCRIPT, base, file, QUESTION]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first_half = done.stdout[: len(done.stdout) // 2]
    assert first_half.startswith("Team: ") and done.stdout == first_half * 2
    jobs = {job.spec.kind: job for job in manager.recent()}
    assert [jobs[kind].state.verdict for kind in ("train", "merge", "deploy")] == ["pass"] * 3
    assert jobs["train"].state.metrics["train_rows"] == len(sample_pairs())


def test_files_are_kept_byte_for_byte_listed_in_pages_and_deleted(client, site):
    contents = {"../../工单.jsonl": b"\xef\xbb\xbf{}\r\n", "no suffix": b"", "a.csv": b"q,a\n"}
    files = [upload(client, content, name) for name, content in contents.items()]
    assert [(file.filename, client.files.content(file.id).content) for file in files] == list(contents.items())
    assert [file.bytes for file in files] == [len(content) for content in contents.values()]
    assert client.files.retrieve(files[0].id) == files[0]
    assert all(path.is_relative_to(site.workspace.datasets) for path in site.workspace.root.rglob("*工单*"))

    first_page = client.files.list(limit=2)
    assert (first_page.data, first_page.has_more) == (files[:0:-1], True)
    assert list(first_page)[:3] == files[::-1]
    assert list(client.files.list(limit=1, order="asc"))[-3:] == files

    assert client.files.delete(files[0].id).deleted
    for gone in (files[0].id, "file-..", "file-results-train-99"):
        with pytest.raises(openai.NotFoundError):
            client.files.content(gone)
    assert not list(site.workspace.root.rglob("*工单*"))


def test_a_job_takes_its_settings_and_reports_its_events_checkpoints_and_results(client, site, base):
    pairs = sample_pairs()
    training_file = upload(client, chats(pairs[:48]))
    validation_file = upload(client, chats(pairs[48:]))
    settings = {"n_epochs": 10, "batch_size": 12, "learning_rate_multiplier": 20}
    job = client.fine_tuning.jobs.create(
        model=str(base),
        training_file=training_file.id,
        validation_file=validation_file.id,
        hyperparameters=settings,
        suffix="my tickets",
        seed=7,
        metadata={"team": "support"},
    )
    assert (job.fine_tuned_model, job.finished_at, job.result_files) == (None, None, [])
    with pytest.raises(openai.BadRequestError, match="in use"):
        client.files.delete(training_file.id)

    job = finished(client, job)
    training = site.get(job.id.removeprefix("ftjob-"))
    assert (job.status, job.error, job.seed) == ("succeeded", None, 7), training.log_tail()
    assert job.method.supervised.hyperparameters.model_dump() == settings
    assert job.fine_tuned_model.startswith("ft-my-tickets-")
    figures = [training.state.metrics[name] for name in ("steps", "train_rows", "held_out_rows")]
    assert (training.spec.seed, figures) == (7, [40, 48, len(pairs) - 48])
    assert client.responses.create(model=job.fine_tuned_model, input=QUESTION).output_text.startswith("Team: ")

    events = list(client.fine_tuning.jobs.list_events(job.id, limit=7))
    assert len({event.id for event in events}) == len(events) and "completed" in events[0].message
    losses = [(event.data["step"], event.data["train_loss"]) for event in events if "train_loss" in event.data]
    assert losses[::-1] == [tuple(point) for point in training.state.curves["train"]]
    checkpoint = client.fine_tuning.jobs.checkpoints.list(job.id).data[0]
    assert (checkpoint.step_number, checkpoint.fine_tuned_model_checkpoint) == (40, job.fine_tuned_model)
    results = client.files.content(job.result_files[0]).text
    assert client.files.retrieve(job.result_files[0]).bytes == len(results)
    assert float(list(csv.DictReader(results.splitlines()))[-1]["valid_loss"]) == checkpoint.metrics.full_valid_loss
    accuracies = [float(row["train_accuracy"]) for row in csv.DictReader(results.splitlines()) if row["train_loss"]]
    assert accuracies[0] < 0.5 < accuracies[-1] <= 1
    assert [each.id for each in client.fine_tuning.jobs.list(metadata={"team": "support"})] == [job.id]

    site.stop(site.store.pipeline(training)[-1].id)
    assert client.fine_tuning.jobs.retrieve(job.id) == job
    assert "is not serving now" in client.fine_tuning.jobs.list_events(job.id).data[0].message
    with pytest.raises(openai.BadRequestError, match="is over"):
        client.fine_tuning.jobs.cancel(job.id)


@pytest.mark.slow
def test_a_deleted_file_leaves_no_row_in_the_workspace_and_its_model_goes_on_serving(client, site, base):
    rows = chats((f"Zebra {question}", answer) for question, answer in sample_pairs())
    file = upload(client, rows + b'\n{"messages": [{"role": "user", "content": "Zebra, unanswered"}]}')
    job = client.fine_tuning.jobs.create(model=str(base), training_file=file.id, hyperparameters={"n_epochs": 1})
    with pytest.raises(openai.BadRequestError, match="is in use"):
        client.files.delete(file.id)
    job = finished(client, job)
    training = site.get(job.id.removeprefix("ftjob-"))
    assert run(site, EvalSpec(model=training.name, data=training.spec.data, limit=2)).went_well

    def holders():
        files = (path for path in site.workspace.root.rglob("*") if path.is_file())
        return {path.relative_to(site.workspace.root).parts[0] for path in files if b"Zebra" in path.read_bytes()}

    assert holders() == {"datasets", "jobs", "references"} and site.get(training.id).state.report.replies
    assert client.files.delete(file.id).deleted
    assert holders() == set() and not site.get(training.id).state.report.replies
    assert client.fine_tuning.jobs.retrieve(job.id) == job
    assert client.chat.completions.create(
        model=job.fine_tuned_model, messages=[{"role": "user", "content": "Hi"}], max_tokens=2
    )
    for listed in site.recent():
        Panels(site, support.EN, Hosting(), may_act=True).render("jobs", listed.id, {"log", "settings"}, "")
    site.stop(site.store.pipeline(training)[-1].id)


@pytest.mark.slow
def test_a_dpo_job_trains_on_openais_layout_of_preferences(client, site, base):
    method = {"type": "dpo", "dpo": {"hyperparameters": {"beta": 0.3, "n_epochs": 2, "learning_rate_multiplier": 50}}}
    file = upload(client, preferences(sample_pairs()))
    job = finished(client, client.fine_tuning.jobs.create(model=str(base), training_file=file.id, method=method))
    training, _merge, deployment = site.store.pipeline(site.get(job.id.removeprefix("ftjob-")))
    assert (job.status, job.method.dpo.hyperparameters.beta) == ("succeeded", 0.3), job.error
    assert (training.spec.objective, training.spec.beta) == ("dpo", 0.3)
    assert training.state.curves["train"][-1][1] < 0.5  # from ln 2
    assert client.models.retrieve(job.fine_tuned_model).id == deployment.name
    site.stop(deployment.id)


def test_cancelled_jobs_stop_with_their_later_steps_and_are_listed_in_pages(client, site, base):
    file = upload(client, chats(sample_pairs()))
    settings = {"model": str(base), "training_file": file.id, "hyperparameters": {"n_epochs": 500}}
    jobs = [client.fine_tuning.jobs.create(**settings) for _ in range(3)]
    for job in reversed(jobs):
        cancelled = client.fine_tuning.jobs.cancel(job.id)
        assert (cancelled.status, cancelled.fine_tuned_model) == ("cancelled", None)
    assert {job.spec.kind for job in site.active()} <= {"api", "gateway"}
    assert [job.id for job in client.fine_tuning.jobs.list(limit=2)][:3] == [job.id for job in reversed(jobs)]


@pytest.mark.slow
def test_a_paused_job_goes_on_and_its_model_can_be_deleted(client, site, base):
    jobs = client.copy(_extra_kwargs={"_strict_response_validation": False}).fine_tuning.jobs  # its types lack "paused"
    file = upload(client, chats(sample_pairs()))
    job = jobs.create(model=str(base), training_file=file.id, hyperparameters={"n_epochs": 1})
    paused = jobs.pause(job.id)
    assert (paused.status, paused.finished_at) == ("paused", None)
    assert {each.spec.kind for each in site.active()} <= {"api", "gateway"}
    job = finished(client, jobs.resume(job.id))
    assert job.status == "succeeded", job.error
    with pytest.raises(openai.BadRequestError, match="not paused"):
        jobs.resume(job.id)

    models = set(site.workspace.models.iterdir())
    assert client.models.delete(job.fine_tuned_model).deleted
    assert len(models - set(site.workspace.models.iterdir())) == 2
    assert job.fine_tuned_model not in [model.id for model in client.models.list()]
    for name in (job.fine_tuned_model, "other"):
        with pytest.raises(openai.NotFoundError):
            client.models.delete(name)


def test_a_bad_row_is_named_in_a_warning_with_its_line(client, base):
    file = upload(client, chats(sample_pairs()) + b'{"messages": [\n' + chats(sample_pairs()))
    job = client.fine_tuning.jobs.create(model=str(base), training_file=file.id)

    def warnings():
        return [event for event in client.fine_tuning.jobs.list_events(job.id) if event.level == "warn"]

    first = wait_for(warnings)[-1]
    client.fine_tuning.jobs.cancel(job.id)
    assert first.data == {"code": "bad_row"}
    assert f"line {len(sample_pairs()) + 1}" in first.message.lower()


def test_a_job_that_fails_says_why_and_has_no_model(client, base, tmp_path):
    damaged = shutil.copytree(base, tmp_path / "damaged")
    weights = load_file(damaged / "model.safetensors")
    save_file({name: weight * float("nan") for name, weight in weights.items()}, damaged / "model.safetensors")
    file = upload(client, chats(sample_pairs()))
    job = finished(client, client.fine_tuning.jobs.create(model=str(damaged), training_file=file.id))
    assert (job.status, job.fine_tuned_model, job.error.code) == ("failed", None, "not_finite"), job.error


@pytest.mark.parametrize(
    ("options", "status", "named"),
    [
        ({"training_file": "file-000000000000"}, 404, "training_file"),
        ({"validation_file": "/etc/passwd"}, 404, "validation_file"),
        ({"method": {"type": "reinforcement"}}, 400, "reinforcement"),
        ({"method": {"type": "supervised", "dpo": {}}}, 400, "method.dpo"),
        ({"hyperparameters": {"n_epochs": 0}}, 400, "n_epochs"),
        ({"hyperparameters": {"warmup": 1}}, 400, "warmup"),
        ({"integrations": [{"type": "wandb"}]}, 400, "integrations"),
        ({"extra_body": {"trust_remote_code": True}}, 400, "trust_remote_code"),
        ({"model": "gpt-4.1-nano-2025-04-14"}, 400, "gpt-4.1-nano"),
    ],
)
def test_what_cannot_be_trained_is_refused_by_name_and_queues_nothing(client, site, base, options, status, named):
    file = upload(client, chats(sample_pairs()))
    before = len(site.recent())
    with pytest.raises(openai.APIStatusError) as refused:
        client.fine_tuning.jobs.create(**{"model": str(base), "training_file": file.id} | options)
    assert refused.value.status_code == status
    assert named in json.dumps(refused.value.body) and len(site.recent()) == before


def test_other_purposes_larger_files_and_other_routes_are_refused(client, monkeypatch, site):
    with pytest.raises(openai.BadRequestError, match="only the purpose fine-tune"):
        client.files.create(file=("a.jsonl", b"{}"), purpose="batch")
    with pytest.raises(openai.NotFoundError, match="does not support POST /v1/embeddings"):
        client.embeddings.create(model="a", input="b")
    page = TestClient(create_app(site, Hosting()), "http://127.0.0.1")
    headers = {"authorization": f"Bearer {client.api_key}", "content-length": str(MAX_FILE_BYTES + 1)}
    assert page.post("/v1/files", headers=headers).status_code == 413


def test_only_a_key_with_the_right_may_train(client, site, gateway_url):
    file = upload(client, b"{}")
    chat_only = strict_client(gateway_url, Keys(site.workspace).add("app"))
    assert chat_only.models.list().object == "list"
    for call in (
        lambda: upload(chat_only, b"{}"),
        lambda: chat_only.files.content(file.id),
        lambda: chat_only.files.delete(file.id),
        lambda: chat_only.fine_tuning.jobs.list(),
        lambda: chat_only.models.delete("a"),
        lambda: chat_only.fine_tuning.jobs.create(model="a", training_file=file.id),
    ):
        with pytest.raises(openai.PermissionDeniedError, match="--train"):
            call()
    with pytest.raises(openai.AuthenticationError):
        strict_client(gateway_url, "wrong").files.list()


def test_a_workspace_without_keys_lets_nobody_train(manager):
    page = TestClient(create_app(manager, Hosting()), "http://127.0.0.1")
    assert [page.get(path).status_code for path in ("/v1/models", "/v1/files")] == [200, 403]


def test_a_hosted_pages_limits_on_paths_hold_on_both_ports(manager, base):
    key = Keys(manager.workspace).add("trainer", may_train=True)
    gateway_url = run(manager, ApiSpec()).result.url  # before the page, so it never saw the password
    with running_ui(manager, free_port(), TUNEPROOF_PASSWORD="correct horse battery") as page_url:
        for url in (f"{page_url}/v1", gateway_url):
            client = strict_client(url, key)
            file = upload(client, chats(sample_pairs()))
            with pytest.raises(openai.BadRequestError) as refused:
                client.fine_tuning.jobs.create(model=str(base), training_file=file.id)
            assert refused.value.code == "not_allowed"
