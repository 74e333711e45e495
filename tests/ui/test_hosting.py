"""Who gets in, and what a hosted page may reach. Every server here listens on loopback."""

import io
import json
import re
import zipfile

import pytest
import yaml
from fastapi.routing import APIWebSocketRoute
from fastapi.testclient import TestClient
from starlette.routing import Mount
from starlette.websockets import WebSocketDisconnect

from tests.browser.driver import APP
from tests.support import EN, SYSTEM, managed, mock_server, tiny_training, tuneproof
from webui.actions import doctor
from webui.core.problems import ProblemError
from webui.data.dataset import SAMPLE
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.verify.spec import VerifySpec
from webui.serve.gateway import Gateway
from webui.system.access import HubOptions
from webui.system.devices import Device
from webui.system.hosting import Hosting
from webui.system.keys import Keys
from webui.ui.confine import confine
from webui.ui.server import create_app

PASSWORD, HERE = "correct horse 电池", "http://127.0.0.1"


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    with managed(tmp_path_factory.mktemp("hosted")) as manager:
        yield manager, create_app(manager, Hosting(password=PASSWORD, is_demo=True))


def routes(app, prefix=""):
    for route in getattr(app, "routes", ()):
        if isinstance(route, Mount):
            yield from routes(route.app, prefix + route.path)
        elif hasattr(route, "original_router"):  # an included router
            yield from routes(route.original_router, prefix + route.include_context.prefix)
        else:
            methods = ["WS"] if isinstance(route, APIWebSocketRoute) else sorted(route.methods)
            yield from ((method, prefix + re.sub(r"{[^}]+}", "x", route.path)) for method in methods)


def test_no_route_answers_without_credentials_but_the_visitors_own(hosted):
    client, walked, open_ = TestClient(hosted[1], HERE, follow_redirects=False), set(routes(hosted[1]._app)), set()
    assert {
        ("POST", "/gradio_api/upload"),
        ("GET", "/zh/gradio_api/file=x"),
        ("GET", "/support.zip"),
        ("POST", "/v1/x"),
    } <= walked
    for method, path in walked:
        if method == "WS":
            with pytest.raises(WebSocketDisconnect), client.websocket_connect(path):
                pass
        elif re.fullmatch(r"/demo(/zh)?/gradio_api/(heartbeat/x|queue/data)", path) or client.request(
            method, path
        ).status_code not in (401, 303):
            open_.add(re.sub("^/demo(/zh)?", "demo", path))
    assert len(walked) > 200 and all(each.startswith("demo/") for each in open_)
    assert not [each for each in open_ if re.search("upload|file|proxy|download|report|rejects|support|run|call", each)]
    assert client.get("/").headers["location"] == "/demo/" and client.get("/health").text == "ok"


def test_a_visitors_page_has_no_handler_or_button_that_changes_anything(hosted, trained):
    client = TestClient(hosted[1], HERE)
    config, fetched = client.get("/demo/config").json(), []
    labels = {str(each["props"].get("value")) for each in config["components"] if each["type"] == "button"}
    assert labels == {"Send", "Stop", "Retry", "Clear"}
    with mock_server(lambda *asked: fetched.append(asked) or (404, {}, b"")) as other:
        file = {"path": f"{other}/a.png", "meta": {"_type": "gradio.FileData"}}
        assert client.post("/demo/gradio_api/queue/join", json={"data": [file], "fn_index": 0}).status_code == 400
    assert not fetched
    looking = TestClient(create_app(trained, Hosting(password=PASSWORD, is_demo=True)), HERE)
    Keys(trained.workspace).require(False)
    for panel in ("jobs", "runs"):
        shown = looking.get(f"/demo/live/{panel}").text
        assert "tuned" in shown and "data-action" not in shown and "download" not in shown


def test_the_password_opens_the_page_and_only_a_key_opens_the_api(hosted):
    manager, client = hosted[0], TestClient(hosted[1], HERE, follow_redirects=False)
    assert client.post("/login", data={"password": "wrong"}).status_code == 401 and not client.cookies
    cookie = client.post("/login", data={"password": PASSWORD}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and client.get("/live/jobs").status_code == 200
    forged = {"cookie": "tuneproof_session=9" + client.cookies["tuneproof_session"]}
    assert TestClient(hosted[1], HERE).get("/live/jobs", headers=forged).status_code == 401

    gateway = TestClient(Gateway(manager.workspace).app(), HERE)
    assert [each.get("/v1/models").status_code for each in (client, gateway)] == [401, 401]  # though no key exists
    key = {"authorization": f"Bearer {Keys(manager.workspace).add('a')}"}
    assert [each.get("/v1/models", headers=key).status_code for each in (client, gateway)] == [200, 200]
    assert client.get("/live/jobs", headers={"origin": "https://other.example"}).status_code == 403


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with managed(tmp_path_factory.mktemp("local")) as manager:
        yield [TestClient(each, HERE) for each in (create_app(manager, Hosting()), Gateway(manager.workspace).app())]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "localhost:7860", "origin": "http://localhost:7860"}, 200),
        ({"host": "[::1]:7860"}, 200),
        ({"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}, 200),
        ({"host": "rebound.example"}, 403),
        ({"host": "localhost.example", "sec-fetch-site": "same-origin"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "http://127.0.0.1:9"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors"}, 403),
    ],
    ids=str,
)
def test_other_sites_cannot_drive_the_page_or_the_gateway_on_loopback(local, headers, status):
    assert [each.get("/v1/models", headers=headers).status_code for each in local] == [status] * 2


@pytest.mark.parametrize(
    ("address", "variables", "login", "generated"),
    [
        ("127.0.0.1", {}, False, False),
        ("::1", {"TUNEPROOF_PASSWORD": ""}, False, False),
        ("127.0.0.1", {"TUNEPROOF_PASSWORD": "p"}, True, False),
        ("0.0.0.0", {}, True, True),
        ("127.0.0.1", {"TUNEPROOF_ALLOWED_HOSTS": "tune.example"}, True, True),
    ],
)
def test_a_login_is_needed_wherever_others_can_come(address, variables, login, generated):
    found = Hosting.of(address, variables)
    assert (found.is_hosted, found.is_generated) == (login, generated) and "password" not in repr(found)


def test_a_space_can_be_framed_by_the_hub_and_warns_when_its_files_will_not_last(manager):
    space = {"SPACE_ID": "me/app", "SPACE_HOST": "me-app.hf.space", "TUNEPROOF_PASSWORD": "p"}
    client = TestClient(
        create_app(manager, Hosting.of("0.0.0.0", space)), "https://me-app.hf.space", follow_redirects=False
    )
    answer = client.post("/login", data={"password": "p"}, headers={"origin": "https://me-app.hf.space"})
    assert "SameSite=None; Secure; Partitioned" in answer.headers["set-cookie"]
    assert answer.headers["content-security-policy"].endswith("frame-ancestors 'self' https://huggingface.co")
    on_volume = any(each.is_mount() for each in manager.workspace.root.parents[:-1])
    assert re.findall(r'data-note="(\w+)"', client.get("/live/header").text) == ["ephemeral"] * (not on_volume)
    assert client.get("/live/header", headers={"host": "other.example"}).status_code == 403


def test_the_spaces_front_matter_pins_the_gradio_that_is_required():
    front = yaml.safe_load(APP.with_name("README.md").read_text().split("---\n")[1])
    assert (front["sdk"], front["app_file"], front["app_port"], front["python_version"]) == (
        "gradio",
        "app.py",
        7860,
        "3.11",
    )
    assert f"gradio>={front['sdk_version'].rpartition('.')[0]}," in APP.with_name("requirements.txt").read_text()


def test_a_hosted_page_reaches_only_what_the_owner_allowed(manager, tmp_path, monkeypatch):
    allowed, private = tmp_path / "shared", tmp_path / "private"
    for folder in (allowed, private, manager.workspace.models / "mine"):
        folder.mkdir()
    (allowed / "link").symlink_to(private)
    (private / "rows.csv").touch()
    monkeypatch.chdir(tmp_path)
    hosting = Hosting(password="p", folders=(allowed,), url_hosts=("judge.example",))
    for fine in (
        tiny_training("mine", "a", mix=[f"{allowed}/more.csv#100", "owner/rows"]),
        tiny_training("owner/model", "a", data=str(manager.workspace.datasets / "a/rows.csv")),
        EvalSpec(model="deploy-3", judge_url="https://judge.example/v1"),
        ChatSpec(model=str(manager.workspace.jobs / "train-1/checkpoints/checkpoint-5")),
    ):
        confine(fine, hosting, manager.workspace)
    for refused in (
        *(
            tiny_training("mine", "a", data=each)
            for each in (
                f"{private}/rows.csv",
                "private/rows.csv",
                "private",
                f"{allowed}/link/rows.csv",
                f"{allowed}/../private",
                "~",
                str(manager.workspace.root / "hub-token"),
            )
        ),
        tiny_training("mine", "a", mix=[f"{private}/rows.csv#2x"]),
        tiny_training("mine", "a", eval_data=f"{private}::rows.csv"),
        tiny_training("mine", "a", trust_remote_code=True),
        tiny_training("mine", "a", rendezvous="other.example:1"),
        ChatSpec(model=f" {private}"),
        MergeSpec(adapter="mine", name="a", combine=[f"{private}#0.5"]),
        DeploySpec(model="mine", adapters=[str(private)]),
        DeploySpec(model="mine", engine_flags="--chat-template x"),
        DeploySpec(model="mine", image_hosts=["other.example"]),
        VerifySpec(target="https://other.example/v1"),
        EvalSpec(model="mine", judge_url="https://judge.example.other.example"),
        HubOptions(mirror="https://other.example"),
    ):
        with pytest.raises(ProblemError) as caught:
            confine(refused, hosting, manager.workspace)
        assert caught.value.problem.code == "not_allowed"
        confine(refused, Hosting(), manager.workspace)


def test_the_doctor_gives_a_fix_for_each_fault_and_its_bundle_quotes_nothing(trained, tmp_path):
    with mock_server(lambda *_: (503, {}, b"")) as hub:
        secrets = {"HF_TOKEN": "hf_secret", "HF_ENDPOINT": hub, "TUNEPROOF_LLAMA_CPP": str(tmp_path)}
        done = tuneproof(trained, "doctor", "--bundle", tmp_path / "b.zip", env=secrets)
    assert done.returncode == 0 and "✓ torch: 2." in done.stdout
    assert re.search("! llama.cpp: -\n.*conda install", done.stdout) and re.search(
        "! Model hub: -\n.*mirror", done.stdout
    )
    archive = zipfile.ZipFile(io.BytesIO((tmp_path / "b.zip").read_bytes()))
    assert json.loads(archive.read("jobs.json"))[-1]["options"]["learning_rate"] == 0.01
    text = "".join(archive.read(name).decode() for name in archive.namelist())
    assert not [
        each
        for each in ("hf_secret", SYSTEM[:12], "parcel", "tuned", SAMPLE.name, str(tmp_path.parent))
        if each in text
    ]

    card = Device("cuda:0", "RTX 4090", 24 * 2**30)
    assert doctor.judge_torch({"version": "2.13.0+cpu", "cards": 0}, [card]).tone == "fail"
    assert doctor.judge_driver("580.1", [card], True).fact == "580.1: RTX 4090 (24 GB)"
    assert "nvidia-smi" in doctor.judge_driver(None, [], True).problem.fix(EN)
