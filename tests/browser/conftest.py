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
