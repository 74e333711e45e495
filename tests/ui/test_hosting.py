"""Who gets in. Every server here listens on loopback."""

import html
import os
import re
import socket
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import httpx
import pytest
import yaml
from fastapi.routing import APIWebSocketRoute
from fastapi.testclient import TestClient
from starlette.routing import Mount
from starlette.websockets import WebSocketDisconnect

from tests.browser.driver import APP, running_ui
from tests.rows import SAMPLE
from tests.support import SYSTEM, free_port, managed, mock_server
from webui.serve.gateway.app import Gateway
from webui.system import peers
from webui.system.hosting import Hosting
from webui.system.keys import Keys
from webui.ui.server import create_app
from webui.ui.views.panels import PANELS

PASSWORD = "correct horse 电池"
HERE = "http://127.0.0.1"
# A request for one of these would never end.
VISITORS_STREAMS = r"/demo(/zh)?/gradio_api/heartbeat/x"


@pytest.fixture(scope="module")
def hosted_manager(tmp_path_factory):
    with managed(tmp_path_factory.mktemp("hosted")) as manager:
        yield manager


@pytest.fixture(scope="module")
def hosted_app(hosted_manager):
    return create_app(hosted_manager, Hosting(password=PASSWORD, is_demo=True))


def routes(app, prefix=""):
    """Yields the method and the path of every route, with "x" for each parameter."""
    for route in getattr(app, "routes", ()):
        if isinstance(route, Mount):
            yield from routes(route.app, prefix + route.path)
        elif hasattr(route, "original_router"):  # an included router
            yield from routes(route.original_router, prefix + route.include_context.prefix)
        else:
            path = prefix + re.sub(r"{[^}]+}", "x", route.path)
            methods = ["WS"] if isinstance(route, APIWebSocketRoute) else sorted(route.methods)
            for method in methods:
                yield method, path


def test_no_route_answers_without_credentials_but_the_visitors_own(hosted_app):
    client = TestClient(hosted_app, HERE, follow_redirects=False)
    all_routes = set(routes(hosted_app.app))
    assert len(all_routes) > 200
    assert {
        ("POST", "/gradio_api/upload"),
        ("GET", "/zh/gradio_api/file=x"),
        ("GET", "/support.zip"),
        ("POST", "/v1/x"),
    } <= all_routes

    open_paths = set()
    for method, path in all_routes:
        if method == "WS":
            with pytest.raises(WebSocketDisconnect), client.websocket_connect(path):
                pass
        elif re.fullmatch(VISITORS_STREAMS, path) or client.request(method, path).status_code not in (401, 303):
            open_paths.add(path)
    for path in open_paths:
        assert re.match("/demo(/zh)?/", path)
        assert not re.search("upload|file|proxy|download|report|rejects|support|queue|call", path)
    assert client.get("/").headers["location"] == "/demo/"
    assert client.get("/health").text == "ok"


def test_a_visitors_page_has_only_the_buttons_of_a_chat(hosted_app):
    config = TestClient(hosted_app, HERE).get("/demo/config").json()
    buttons = [component for component in config["components"] if component["type"] == "button"]
    assert {button["props"].get("value") for button in buttons} == {"Send", "Stop", "Retry", "Clear"}


def test_an_event_cannot_make_the_page_download_a_file(hosted_app):
    requested = []

    def answer(method, path, body):
        requested.append(path)
        return 404, {}, b""

    client = TestClient(hosted_app, HERE)
    with mock_server(answer) as url:
        file = {"path": f"{url}/a.png", "meta": {"_type": "gradio.FileData"}}
        assert client.post("/demo/gradio_api/run/predict", json={"data": [file], "fn_index": 0}).status_code == 400
    assert requested == []


def test_a_visitors_lists_have_no_button_that_changes_or_downloads_anything(trained):
    client = TestClient(create_app(trained, Hosting(password=PASSWORD, is_demo=True)), HERE)
    Keys(trained.workspace).require(False)  # other tests share this workspace
    for panel in ("jobs", "models"):
        shown = client.get(f"/demo/live/{panel}").text
        assert "tuned" in shown
        assert "data-action" not in shown
        assert "download" not in shown


def test_a_visitor_sees_no_row_no_setting_and_no_log(trained):
    client = TestClient(create_app(trained, Hosting(password=PASSWORD, is_demo=True)), HERE)
    Keys(trained.workspace).require(False)
    assert "data-show" not in client.get("/demo/live/models", params={"query": SAMPLE.name}).text
    report = trained.get("train-1").state.report
    private = [report.replies[0].prompt, SYSTEM, "train loss", SAMPLE.name, str(trained.workspace.root)]

    def shown(audience):
        asked = {"job": "train-1", "unfolded": "log,settings,check,detail0,pick:tuned,pick:merged"}
        return html.unescape("".join(client.get(f"{audience}/live/{panel}", params=asked).text for panel in PANELS))

    assert 'data-verdict="pass"' in shown("/demo") and not [text for text in private if text in shown("/demo")]
    client.post("/login", data={"password": PASSWORD})
    assert not [text for text in private[1:] if text not in shown("")]


@pytest.mark.parametrize("host", ["127.0.0.1", "::ffff:127.0.0.1"])
@pytest.mark.parametrize("has_tables", [True, False])
def test_a_connection_is_this_accounts_only_while_it_is_open(monkeypatch, tmp_path, host, has_tables):
    if not has_tables:  # as on macOS
        monkeypatch.setattr(peers, "_TABLES", (tmp_path / "none",))
        host = "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = listener.getsockname()
        try:
            connection = socket.create_connection((host, server[1]))
        except OSError:
            pytest.skip("no IPv6")
        with connection:
            accepted, client = listener.accept()
            assert peers.is_own_account(client, server)
        with accepted:
            assert not peers.is_own_account(client, server)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another account")
def test_another_account_gets_the_login_and_cannot_read_the_workspace(manager):
    def status_for_nobody(headers):
        os.seteuid(65534)
        try:
            connection = HTTPConnection("127.0.0.1", port)
            connection.sock = socket.socket()
        finally:
            os.seteuid(0)
        with closing(connection):
            connection.sock.connect(("127.0.0.1", port))
            connection.request("GET", "/config", headers=headers)
            return connection.getresponse().status

    port = free_port()
    with running_ui(manager, port) as url, httpx.Client(trust_env=False) as owner:
        answer = owner.get(f"{url}/config")
        assert answer.status_code == 200
        _, owners_port = answer.extensions["network_stream"].get_extra_info("client_addr")
        assert status_for_nobody({}) == status_for_nobody({"x-forwarded-for": f"127.0.0.1:{owners_port}"}) == 401
        [upload] = owner.post(f"{url}/gradio_api/upload", files={"files": ("rows.csv", b"q,a")}).json()
    assert Path(upload).is_relative_to(manager.workspace.root)
    assert manager.workspace.root.stat().st_mode & 0o077 == 0


def test_the_password_opens_the_page_and_only_a_key_opens_the_api(hosted_manager, hosted_app):
    client = TestClient(hosted_app, HERE, follow_redirects=False)
    assert client.post("/login", data={"password": "wrong"}).status_code == 401
    assert not client.cookies
    cookie = client.post("/login", data={"password": PASSWORD}).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=Lax" in cookie
    assert client.get("/live/jobs").status_code == 200
    forged = {"cookie": "tuneproof_session=9" + client.cookies["tuneproof_session"]}
    assert TestClient(hosted_app, HERE).get("/live/jobs", headers=forged).status_code == 401

    gateway = TestClient(Gateway(hosted_manager.workspace).app(), HERE)
    for server in (client, gateway):
        assert server.get("/v1/models").status_code == 401  # though no key exists
    key = {"authorization": f"Bearer {Keys(hosted_manager.workspace).add('a')}"}
    for server in (client, gateway):
        assert server.get("/v1/models", headers=key).status_code == 200
    assert client.get("/live/jobs", headers={"origin": "https://other.example"}).status_code == 403


@pytest.fixture(scope="module")
def local_servers(tmp_path_factory):
    """Clients of the page and of the gateway, with no login."""
    with managed(tmp_path_factory.mktemp("local")) as manager:
        apps = [create_app(manager, Hosting()), Gateway(manager.workspace).app()]
        yield [TestClient(app, HERE) for app in apps]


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
def test_other_sites_cannot_drive_the_page_or_the_gateway_on_loopback(local_servers, headers, status):
    for server in local_servers:
        assert server.get("/v1/models", headers=headers).status_code == status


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
    hosting = Hosting.of(address, variables)
    assert hosting.is_hosted == login
    assert hosting.is_generated == generated
    assert "password" not in repr(hosting)


def test_a_space_can_be_framed_by_the_hub_and_warns_when_its_files_will_not_last(manager):
    space = {"SPACE_ID": "me/app", "SPACE_HOST": "me-app.hf.space", "TUNEPROOF_PASSWORD": "p"}
    app = create_app(manager, Hosting.of("0.0.0.0", space))
    client = TestClient(app, "https://me-app.hf.space", follow_redirects=False)
    answer = client.post("/login", data={"password": "p"}, headers={"origin": "https://me-app.hf.space"})
    assert "SameSite=None; Secure; Partitioned" in answer.headers["set-cookie"]
    assert answer.headers["content-security-policy"].endswith("frame-ancestors 'self' https://huggingface.co")
    on_volume = any(folder.is_mount() for folder in manager.workspace.root.parents[:-1])
    notes = re.findall(r'data-note="(\w+)"', client.get("/live/header").text)
    assert notes == ([] if on_volume else ["ephemeral"])
    assert client.get("/live/header", headers={"host": "other.example"}).status_code == 403


def test_the_spaces_front_matter_pins_the_gradio_that_is_required():
    front = yaml.safe_load(APP.with_name("README.md").read_text().split("---\n")[1])
    expected = {"sdk": "gradio", "app_file": "app.py", "app_port": 7860, "python_version": "3.11"}
    assert expected.items() <= front.items()
    minor_version, _, _ = front["sdk_version"].rpartition(".")
    assert f"gradio>={minor_version}," in APP.with_name("requirements.txt").read_text()


def test_another_sites_page_may_call_the_api_with_a_key_and_nothing_else(manager):
    key = {"authorization": f"Bearer {Keys(manager.workspace).add('a')}"}
    origin = {"origin": "https://other.example"}
    asking = origin | {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    page, gateway = (
        TestClient(app, HERE) for app in (create_app(manager, Hosting()), Gateway(manager.workspace).app())
    )
    for server in (page, gateway):
        answers = [
            server.options("/v1/chat/completions", headers=asking),
            server.get("/v1/models", headers=origin | key),
            server.get("/v1/models", headers=origin),
        ]
        assert [answer.status_code for answer in answers] == [200, 200, 401]
        assert all(answer.headers["access-control-allow-origin"] == "*" for answer in answers)
        assert "access-control-allow-credentials" not in answers[0].headers
    assert page.get("/live/jobs", headers=origin | key).status_code == 403
