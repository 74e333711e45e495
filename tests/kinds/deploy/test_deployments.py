"""Keys, crashes, adapters that share a server, and results that leave."""

import io
import shutil
import subprocess
import sys
import time
import zipfile

import openai
import psutil
import pytest
import yaml
from safetensors.torch import load_file, save_file

from tests.support import EN, SYSTEM, codes, copy_models, edit_json, free_port, is_gone, need, run, tuneproof, wait_for
from webui.actions import pack
from webui.core.problems import ProblemError, error
from webui.export.config import ExportSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.deploy.worker import MAX_RESTARTS
from webui.models.locate import Source
from webui.serve.gateway.metrics import Metrics
from webui.serve.launch import Launch
from webui.serve.running import start_engine
from webui.service.gateway import watched_routes
from webui.system import programs
from webui.system.children import ended_with
from webui.system.processes import port_answers

TURNS = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Where is my parcel?"}]


def ask(url, model, key="unused", **options):
    with openai.OpenAI(base_url=url, api_key=key, **{"max_retries": 0} | options) as client:
        return client.chat.completions.create(model=model, messages=TURNS, max_tokens=12).choices[0].message.content


def test_a_key_is_needed_once_there_is_one_and_is_stored_nowhere(manager, trained, monkeypatch):
    copy_models(trained, manager, "merged")
    monkeypatch.setenv("TUNEPROOF_API_KEY", "from-the-environment")
    url = run(manager, DeploySpec(model="merged")).result.url
    made = tuneproof(manager, "keys", "add", "app").stdout.strip()
    assert ask(url, "merged", made) == ask(url, "merged", "from-the-environment")
    assert tuneproof(manager, "keys", "list").stdout.split() == ["TUNEPROOF_API_KEY", "app"]
    for name in ("app", "TUNEPROOF_API_KEY"):  # the last one too
        tuneproof(manager, "keys", "remove", name)
    for wrong in (made, "from-the-environment", "unused"):
        with pytest.raises(openai.AuthenticationError):
            openai.OpenAI(base_url=url, api_key=wrong).models.list()
        with pytest.raises(openai.AuthenticationError):
            ask(url, "merged", wrong)
    stored = b"".join(each.read_bytes() for each in manager.workspace.root.rglob("*") if each.is_file())
    assert made.encode() not in stored and b"from-the-environment" not in stored


@pytest.mark.slow
def test_a_crashed_server_is_checked_and_back_a_bounded_number_of_times(manager, trained):
    need("llama-server")
    copy_models(trained, manager, "merged")
    run(manager, ExportSpec(model="merged", format="gguf", quant="f16", name="g"))
    job = run(manager, DeploySpec(model="g"))
    for number in range(1, MAX_RESTARTS + 2):
        front, engine = psutil.Process(job.pid).children(recursive=True)
        (front if number == 1 else engine).kill()
        wait_for(lambda number=number: len(job.state.problems) == number)
        assert is_gone(engine)
        if number <= MAX_RESTARTS:
            assert ask(job.result.url, "g", max_retries=8).startswith("Team: ")  # a 503 tells the client to try again
            wait_for(lambda: manager.get(job.id).serving)
            assert "SIGKILL" in job.state.problems[-1].message(EN)
    job = wait_for(lambda: not (found := manager.get(job.id)).active and found)
    assert (job.status, job.state.problems[0].key) == ("failed", "engine_failed.often")
    assert (
        b'tuneproof_up{model="g",served_model="g",version="1"} 0.0' in Metrics().response(watched_routes(manager)).body
    )


def statuses_until(condition, url):
    """Returns the statuses of requests that are sent one after another, until one was sent after the condition held."""
    statuses = set()
    while True:
        is_last = condition()
        try:
            ask(url, "merged")
            statuses.add(200)
        except openai.APIStatusError as failure:
            statuses.add(failure.status_code)
        if is_last:
            return statuses
        time.sleep(0.02)


def test_clients_get_503_while_an_engine_restarts_and_never_files_that_nobody_deployed(manager, trained):
    folder = copy_models(trained, manager, "merged")
    job = run(manager, DeploySpec(model="merged"))
    url = job.result.url
    psutil.Process(job.pid).children()[0].kill()
    assert statuses_until(lambda: job.state.problems and manager.get(job.id).serving, url) == {200, 503}

    edit_json(folder / "generation_config.json", repetition_penalty=1.1)
    psutil.Process(job.pid).children()[0].kill()
    wait_for(lambda: not manager.get(job.id).active)
    assert job.state.problems[0].key == "outdated.restart"


@pytest.mark.slow
def test_a_frozen_engine_is_ended_with_its_requests_and_started_again(manager, trained):
    copy_models(trained, manager, "merged")
    job = run(manager, DeploySpec(model="merged"))
    psutil.Process(job.pid).children()[0].suspend()
    assert statuses_until(lambda: job.state.problems and manager.get(job.id).serving, job.result.url) == {200, 503}
    assert "no progress" in job.state.problems[0].message(EN)


def test_a_500_from_a_server_that_is_dying_gives_way_to_the_cause_of_its_death(base):
    before = set(psutil.Process().children())
    with pytest.raises(ProblemError) as raised, start_engine(Launch(source=Source(base="b", weights=base), name="b")):
        (server,) = set(psutil.Process().children()) - before
        server.kill()
        raise error("api_error.status", status=500, cause="Internal Server Error")
    assert "SIGKILL" in raised.value.problem.message(EN)


def test_a_base_and_its_adapters_share_a_server_and_one_that_answers_like_the_base_is_caught(manager, trained, base):
    folder = copy_models(trained, manager, "tuned")
    job = run(manager, DeploySpec(model=str(base), name="plain", adapters=["tuned"]))
    assert [ask(job.result.url, name).startswith("Team: ") for name in ("tuned", "plain", "tuned")] == [
        True,
        False,
        True,
    ]

    file = shutil.copytree(folder, folder.with_name("hollow")) / "adapter_model.safetensors"
    save_file({name: each * 0 for name, each in load_file(file).items()}, file)
    broken = run(manager, DeploySpec(model="tuned", adapters=["hollow"]))
    assert (broken.status, codes(broken)[0]) == ("failed", "tuning_lost")
    assert {name: each.verdict for name, each in broken.result.also_checked.items()} == {
        "tuned": "pass",
        "hollow": "fail",
    }
    assert ask(job.result.url, "tuned").startswith("Team: ")


def test_a_packed_folder_serves_without_tuneproof(manager, trained, tmp_path):
    program = need("llama-server")
    copy_models(trained, manager, "merged")
    run(manager, ExportSpec(model="merged", format="gguf", name="模型"))
    folder = tmp_path / "a folder"
    assert tuneproof(manager, "pack", "模型", folder).returncode == 0
    assert tuneproof(manager, "pack", "模型", folder).returncode == 2
    shutil.rmtree(manager.workspace.models)
    command = [folder / "serve.sh", "--port", str(port := free_port())]
    with ended_with(subprocess.Popen(command, env=programs.foreign_environment(program), process_group=0)):
        assert ask(f"http://127.0.0.1:{port}/v1", "模型", max_retries=8).startswith("Team: ")
    service = yaml.safe_load((folder / "compose.yaml").read_text())["services"]["model"]
    assert (service["command"][:2], service["volumes"]) == (["--model", "/model/model.gguf"], ["./model:/model:ro"])
    assert f'SYSTEM """{SYSTEM}"""' in (folder / "model/Modelfile").read_text()


@pytest.mark.parametrize(("name", "served_as"), [("merged", "model"), ("tuned", "merged")])
def test_a_pack_that_is_made_without_a_gpu_serves_without_one(trained, tmp_path, monkeypatch, name, served_as):
    monkeypatch.setattr(pack, "driver_version", lambda: None)
    pack.write_folder(pack.contents(name, trained.workspace, EN), tmp_path / "pack")
    command = [tmp_path / "pack/serve.sh", "--port", str(port := free_port())]
    with ended_with(subprocess.Popen(command, env=programs.foreign_environment(sys.executable), process_group=0)):
        wait_for(lambda: port_answers(port))
        assert ask(f"http://127.0.0.1:{port}/v1", served_as).startswith("Team: ")


def test_an_adapters_download_has_its_base_and_no_data_or_path_of_this_machine(trained, monkeypatch):
    monkeypatch.setattr(pack, "driver_version", lambda: "580")
    archive = zipfile.ZipFile(io.BytesIO(b"".join(pack.as_zip(pack.contents("tuned", trained.workspace, EN), "t"))))
    assert archive.testzip() is None and not [name for name in archive.namelist() if "reference" in name]
    assert (
        archive.read("t/model/adapter_model.safetensors")
        == (trained.workspace.models / "tuned/adapter_model.safetensors").read_bytes()
    )
    script = archive.read("t/serve.sh").decode()
    assert (
        "vllm serve base " in script
        and "--lora-modules tuned=model" in script
        and "t/base/config.json" in archive.namelist()
    )
    everything = b"".join(archive.read(name) for name in archive.namelist())
    assert str(trained.workspace.root.parent).encode() not in everything
