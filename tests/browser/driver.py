"""The real UI in a process of its own, and real Chromium in front of it."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support import wait_for
from webui.system.processes import port_is_free

APP = Path(__file__).parents[2] / "app.py"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def launch_chromium(playwright):
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    path = os.environ.get("TUNEPROOF_CHROMIUM") or next(found, None)
    return playwright.chromium.launch(executable_path=path, args=_QUIET)


@contextmanager
def running_ui(manager, port, **variables):
    settings = variables | {
        "TUNEPROOF_HOME": str(manager.workspace.root),
        "GRADIO_SERVER_PORT": str(port),
        "GRADIO_SERVER_NAME": "127.0.0.1",
    }
    with subprocess.Popen(
        [sys.executable, APP], env=os.environ | settings, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert str(port) in process.stdout.readline()
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
    wait_for(lambda: port_is_free(port))


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def fill(box, text):
    box.fill(str(text))


def type_into(scope, label, text):
    box = scope.get_by_role("combobox", name=label, exact=True)
    fill(box, text)
    box.press("Enter")


def unfold(scope, *titles):
    for title in titles:
        scope.locator("button.label-wrap:not(.open)", has_text=title).click()


def choose(scope, label, option):
    scope.get_by_role("combobox", name=label, exact=True).click()
    scope.get_by_role("option", name=option).last.click()


def drop(page, file):
    page.locator("#train-tab .tp-upload input[type=file]").set_input_files(file)


def upload(scope, button, file):
    with scope.page.expect_file_chooser() as chooser:
        press(scope, button)
    chooser.value.set_files(file)


def open_model(page, name):
    """Returns its card on the Models tab."""
    open_tab(page, "Models")
    page.locator(".tp-screens").wait_for()
    if (back := page.get_by_role("button", name="All models")).is_visible():
        back.click()
    page.locator(f"[data-list=models] [data-show='{name}']").click()
    (card := page.locator(f"[data-model='{name}']")).wait_for()
    return card


def slow_down(page, milliseconds):
    """Delays every answer of the server, as a slow link or a busy machine does."""
    link = {"offline": False, "latency": milliseconds, "downloadThroughput": -1, "uploadThroughput": -1}
    page.context.new_cdp_session(page).send("Network.emulateNetworkConditions", link)
