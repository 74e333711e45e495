"""Make the screenshots from the real app: `python -m assets.screenshots`. It trains the sample, so it takes minutes."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, expect, sync_playwright

from tests.browser.driver import launch_chromium, open_tab, running_ui
from tests.support import managed
from webui.data.dataset import SAMPLE
from webui.i18n import LANGUAGES, Words
from webui.jobs.admit import FIRST_PORT
from webui.models.catalog import SMALLEST
from webui.specs import DeploySpec, MergeSpec, TrainSpec
from webui.terminal import follow

HERE = Path(__file__).parent


def capture(browser: Browser, url: str, data: Path, language: str) -> None:
    words = Words(language)
    page = browser.new_page(viewport={"width": 1280, "height": 1000}, locale=language)
    page.goto(url)
    page.locator("#train-tab input[type=file]").set_input_files(data)
    expect(page.locator(".tp-example")).to_be_visible()
    expect(page.locator("#train-panel .tp-verdict")).to_be_visible()
    page.screenshot(path=HERE / f"train-{language}.png")
    open_tab(page, words("ui.tab.deploy"))
    expect(page.locator("#deploy-panel .tp-endpoint")).to_be_visible()
    expect(page.locator("#deploy-tab [role=combobox]").first).not_to_have_value("")
    page.screenshot(path=HERE / f"deploy-{language}.png", animations="disabled")


def main(scratch: Path) -> None:
    expect.set_options(timeout=60_000)
    data = Path(shutil.copy(SAMPLE, scratch / "tickets.csv"))
    with managed(scratch / "workspace") as manager, running_ui(manager, 7860) as url, sync_playwright() as playwright:
        for spec in (
            TrainSpec(model=SMALLEST, data=str(data), name="tickets"),
            MergeSpec(adapter="tickets", name="tickets-merged"),
            DeploySpec(model="tickets-merged", name="tickets", port=FIRST_PORT),
        ):
            follow(manager, manager.submit(spec), Words("en"))
        for language in LANGUAGES:
            capture(launch_chromium(playwright), url, data, language)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
