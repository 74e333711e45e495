import shutil

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.browser.driver import launch_chromium, running_ui
from tests.support import free_port, unavailable

expect.set_options(timeout=120_000)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        try:
            yield launch_chromium(playwright)
        except Error as failure:
            unavailable(f"Chromium did not start: {failure}")


@pytest.fixture
def blank_page(browser):
    # With no GPU, drawing a spinner takes much of a core from the job that it waits for.
    screen = {"viewport": {"width": 1280, "height": 800}, "reduced_motion": "reduce"}
    with browser.new_context(**screen, locale="en-US") as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(120_000)
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "js_on_load" in message.text and errors.append(message.text))
        yield page
        assert not errors


@pytest.fixture
def url(manager):
    with running_ui(manager, free_port()) as address:
        yield address


@pytest.fixture
def page(blank_page, url):
    blank_page.goto(url)
    return blank_page


@pytest.fixture
def with_models(trained, manager):
    """Gives the workspace the adapter `tuned` and the model `merged`, with the jobs that made them."""
    port = manager.workspace.setting("port")
    shutil.copytree(trained.workspace.root, manager.workspace.root, dirs_exist_ok=True)
    manager.workspace.remember("port", port)
