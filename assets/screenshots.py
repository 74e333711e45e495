"""Make the screenshots from the real app: `python -m assets.screenshots`. It trains the sample, so it takes minutes."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, expect, sync_playwright

from tests.browser.driver import launch_chromium, open_tab, running_ui
from tests.support import managed
from webui import programs
from webui.data.dataset import SAMPLE, glance
from webui.i18n import LANGUAGES, Words
from webui.jobs.admit import FIRST_PORT
from webui.models.catalog import SMALLEST
from webui.serve.client import Client
from webui.specs import DataOptions, DeploySpec, ExportSpec, MergeSpec, TrainSpec
from webui.terminal import follow, follow_pipeline

HERE = Path(__file__).parent


def capture(browser: Browser, url: str, data: Path, language: str) -> None:
    words = Words(language)
    page = browser.new_page(viewport={"width": 1280, "height": 1000}, locale=language)
    page.goto(url)
    expect(page.locator("#train-panel .tp-verdict")).to_be_visible()
    page.screenshot(path=HERE / f"train-{language}.png")
    page.locator("#train-tab input[type=file]").first.set_input_files(data)
    expect(page.locator(".tp-tokens").first).to_be_visible()
    page.screenshot(path=HERE / f"data-{language}.png", clip={"x": 0, "y": 0, "width": 1280, "height": 720})
    if programs.find("llama-server"):
        open_tab(page, words("ui.tab.export"))
        expect(page.locator("[data-table=exports]")).to_be_visible()
        expect(page.locator("#export-tab [role=combobox]").first).not_to_have_value("")
        page.screenshot(path=HERE / f"export-{language}.png", animations="disabled")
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
            served = follow(manager, manager.submit(spec), Words("en"))
        if programs.find("llama-server"):
            export = ExportSpec(model="tickets-merged", format="gguf", quant="all", name="tickets")
            follow_pipeline(manager, manager.submit(export), Words("en"))
        with Client(url=served.state.url, model="tickets") as client:  # something to plot
            for row in glance(DataOptions(data=str(data))).rows[:30]:
                list(client.stream(messages=row.messages[:1]))
        for language in LANGUAGES:
            capture(launch_chromium(playwright), url, data, language)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
