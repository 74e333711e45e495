"""`tuneproof space`, against a stand-in hub. `.ci/space` runs these again on the packages that a Space installs."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
import yaml
from huggingface_hub import constants

from tests.hub import Hub, serving
from tests.support import free_port, tuneproof
from webui.actions import space
from webui.core.problems import ProblemError


@pytest.fixture
def hub(monkeypatch):
    with serving(Hub({})) as made:
        made.token = "hf_secret"
        monkeypatch.setenv("HF_TOKEN", made.token)
        monkeypatch.setenv("HF_ENDPOINT", made.url)
        monkeypatch.setattr(constants, "ENDPOINT", made.url)
        yield made


def publish(manager, docker=False):
    """Returns the secrets that were shown."""
    shown = {}
    space.publish_space("me/app", manager.workspace, docker=docker, public=False, show_secret=shown.__setitem__)
    return shown


def front_matter(hub):
    return yaml.safe_load(hub.uploaded["README.md"].decode().split("---\n")[1])


@contextmanager
def started(hub, folder, **variables):
    """Starts the uploaded files as a Space does, but on loopback, and yields the process and its address."""
    for name, content in hub.uploaded.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    port = free_port()
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"SPACE_ID": "me/app", "SPACE_HOST": "me-app.hf.space", **hub.secrets, **variables}
    environment |= {"GRADIO_SERVER_NAME": "127.0.0.1", "GRADIO_SERVER_PORT": str(port), "TUNEPROOF_LANG": "en"}
    environment |= {"TUNEPROOF_HOME": str(folder / "workspace"), "HF_HOME": str(folder / "cache")}
    command = [sys.executable, front_matter(hub)["app_file"]]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **output) as process:
        try:
            yield process, f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def test_the_app_starts_from_what_was_uploaded_and_opens_to_the_secrets_that_were_printed(hub, manager, tmp_path):
    said = tuneproof(manager, "space", "me/app").stdout
    printed = dict(re.findall(r"secret (\w+),.*: (\S+)", said))
    assert printed == hub.secrets
    assert "https://me-app.hf.space/v1" in said
    assert hub.private
    assert front_matter(hub)["sdk"] == "gradio"
    assert "requirements.txt" in hub.uploaded
    binary_files = [name for name, content in hub.uploaded.items() if b"\0" in content]
    assert binary_files == []  # the hub refuses those outside its large-file store

    with started(hub, tmp_path / "space") as (process, url), httpx.Client(base_url=url, timeout=60) as client:
        assert any(url in line for line in process.stdout)
        key = {"authorization": f"Bearer {printed['TUNEPROOF_API_KEY']}"}
        assert client.get("/v1/models").status_code == 401
        assert client.get("/v1/models", headers=key).status_code == 200
        login = client.post("/login", data={"password": printed["TUNEPROOF_PASSWORD"]})
        cookie, _, _ = login.headers["set-cookie"].partition(";")
        for page in ("/", "/zh/", "/live/header", "/help/out_of_memory", "/zh/help/out_of_memory"):
            assert client.get(page, headers={"cookie": cookie}).status_code == 200, page


def test_an_update_keeps_the_secrets_and_the_owners_files_and_removes_old_code(hub, manager):
    first = publish(manager)
    hub.uploaded |= {"webui/gone.py": b"", "notes.txt": b""}
    assert publish(manager, docker=True) == {}
    assert hub.secrets == first
    assert "webui/gone.py" not in hub.uploaded
    assert "notes.txt" in hub.uploaded
    assert front_matter(hub)["sdk"] == "docker"
    assert not re.search(r"^RUN .*\./run\.sh", hub.uploaded["Dockerfile"].decode(), re.M)  # it loses its mode


def test_a_space_that_an_earlier_release_uploaded_is_updated(hub, manager):
    hub.private = True
    hub.uploaded = {"app.py": b"", "webui/hosting.py": b""}
    publish(manager)
    assert "webui/hosting.py" not in hub.uploaded
    assert "README.md" in hub.uploaded


@pytest.mark.parametrize(
    ("state", "key"),
    [
        ({"private": False}, "publish_failed.public"),
        ({"private": True, "uploaded": {"app.py": b"theirs"}}, "publish_failed.other_app"),
        ({"private": True, "hardware": "zero-a10g"}, "not_allowed.zero_gpu"),
        ({"token": "hf_other"}, "publish_failed.token"),
        ({"refusal": (402, {"x-error-message": "This needs a paid plan."}, {})}, "publish_failed.refused"),
    ],
)
def test_nothing_is_sent_to_a_space_that_must_not_or_cannot_take_it(hub, manager, state, key):
    vars(hub).update(state)
    with pytest.raises(ProblemError) as caught:
        publish(manager)
    assert caught.value.problem.key == key
    assert not hub.secrets
    assert "README.md" not in hub.uploaded


def test_on_zerogpu_the_app_says_why_it_cannot_run(hub, manager, tmp_path):
    publish(manager)
    zero_gpu = {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": hub.url}
    with started(hub, tmp_path / "space", **zero_gpu) as (process, _):
        said = next(line for line in process.stdout if "Tuneproof" in line)
        assert "Choose a CPU or a dedicated GPU" in said
        assert process.wait() == 1
