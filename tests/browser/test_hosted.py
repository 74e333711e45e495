"""The page behind real nginx, under a sub-path, with a login and a demo for visitors."""

import os
import re
import shutil
import subprocess

import httpx
import pytest
from playwright.sync_api import expect

from tests import tiny
from tests.browser.driver import APP, fill, open_tab, press, running_ui
from tests.support import free_port, run, unavailable, wait_for
from webui.actions.chats import deployments
from webui.kinds.deploy.spec import DeploySpec
from webui.system.processes import port_answers

PLACES = os.pathsep.join(
    [*(str(APP.parent / ".engines/nginx" / each) for each in ("sbin", "bin")), os.environ["PATH"], "/usr/sbin"]
)
NGINX = """
user %s %s; daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server {
    listen 127.0.0.1:%d;
    location /tune/ {
      proxy_pass http://127.0.0.1:%d/;
      proxy_http_version 1.1;
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme;
      proxy_read_timeout 1h;
      client_max_body_size 0;
    }
  }
}
"""


@pytest.fixture
def proxied(manager, tmp_path):
    nginx = shutil.which("nginx", path=PLACES) or unavailable("nginx is not installed")
    outer, inner = free_port(), free_port()
    (tmp_path / "nginx.conf").write_text(NGINX % (tmp_path.owner(), tmp_path.group(), outer, inner))
    settings = {
        "TUNEPROOF_PASSWORD": "sesame",
        "TUNEPROOF_ROOT_PATH": "/tune",
        "TUNEPROOF_DEMO": "1",
        "TUNEPROOF_API_KEY": "k",
    }
    with (
        running_ui(manager, inner, **settings),
        subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process,
    ):
        try:
            wait_for(lambda: port_answers(outer), 20)
            yield f"http://127.0.0.1:{outer}/tune/"
        finally:
            process.terminate()


def test_a_visitor_chats_and_the_owner_logs_in_and_nothing_comes_from_another_host(
    blank_page, proxied, manager, tmp_path
):
    page, asked = blank_page, []
    rambler = tiny.make_model(tmp_path / "rambler", eos_token_id=tiny.SPARE, pad_token_id=tiny.TEXT_END)
    assert run(manager, DeploySpec(model=str(rambler))).serving
    page.on("request", lambda request: asked.append(request.url))
    page.goto(proxied)
    expect(page.get_by_role("tab")).to_have_text(["Chat", "Models", "Jobs"])
    expect(page.get_by_role("combobox", name="Model", exact=True)).to_have_value("rambler · deployed")
    fill(page.get_by_placeholder("Type a message"), "Hi")
    page.keyboard.press("Enter")
    expect(page.get_by_test_id("bot")).not_to_be_empty()

    page.get_by_role("link", name="Log in").click()
    fill(page.get_by_label("Password"), "sesame")
    page.keyboard.press("Enter")
    tab = page.locator("#train-tab")
    (file := tmp_path / "rows.csv").write_text("question,answer\na,b\n")
    tab.locator("input[type=file]").first.set_input_files(file)
    expect(tab.locator(".tp-example")).to_have_text("a → b")
    open_tab(page, "Deploy")
    expect(page.locator("#deploy-panel [data-endpoint=page] code")).to_have_text(f"{proxied}v1")
    open_tab(page, "Models")
    press(page, "Check someone else's model")
    fill(page.get_by_label("Model or URL"), rambler)
    press(page, "Check it")
    expect(page.locator("#verify-screen [data-code=not_allowed]")).to_be_visible()
    page.get_by_role("link", name="中文").click()
    expect(page.get_by_role("tab", name="训练")).to_be_visible()
    assert [each for each in asked if not re.match(f"{proxied}|data:|blob:", each)] == []

    body = {"model": "rambler", "messages": [{"role": "user", "content": "Hi"}], "stream": True, "max_tokens": 4000}
    body["logit_bias"] = {str(tiny.END): -100}
    with httpx.stream(
        "POST",
        f"{proxied}v1/chat/completions",
        json=body,
        headers={"authorization": "Bearer k"},
        trust_env=False,
        timeout=60,
    ) as reply:
        first = next(reply.iter_raw())
        assert first.startswith(b"data: ") and " 4000 out" not in deployments(manager)[0].log.read_text()
