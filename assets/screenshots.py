"""Make every screenshot by driving the real app: `python -m assets.screenshots`. It trains, so it takes minutes."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from tests.browser.driver import launch_chromium, open_tab, running_ui
from tests.support import managed
from webui.actions.chats import deployments
from webui.cli.terminal import follow_pipeline
from webui.core.i18n import LANGUAGES, Words
from webui.data.dataset import SAMPLE, glance
from webui.data.options import DataOptions
from webui.jobs.manager import Manager
from webui.kinds.deploy.admission import FIRST_PORT
from webui.kinds.export.spec import ExportSpec
from webui.models import hub
from webui.models.catalog import SMALLEST
from webui.serve.client import Client
from webui.system import programs

HERE = Path(__file__).parent
_MARK = "outline: 3px solid #e11d48 !important; outline-offset: 3px; border-radius: 8px"
Find = Callable[[Page, Words], Locator]


def button(tab: str, key: str) -> Find:
    return lambda page, words: page.locator(f"#{tab}-tab").get_by_role("button", name=words(key), exact=True)


def element(selector: str) -> Find:
    return lambda page, _: page.locator(selector).first


def require_chinese_font(page: Page) -> None:
    """Without one, Chromium draws every Chinese character as the same empty box."""
    draw = """text => {
        const canvas = document.createElement('canvas');
        canvas.getContext('2d').fillText(text, 0, 20);
        return canvas.toDataURL();
    }"""
    if page.evaluate(draw, "训") == page.evaluate(draw, "练"):
        raise SystemExit("No Chinese font is installed. On Debian or Ubuntu: apt install fonts-noto-cjk")


class Tour:
    """A page in each language, on one workspace. Both are pictured, and the first one starts the jobs."""

    def __init__(self, browser: Browser, url: str) -> None:
        size = {"width": 1280, "height": 800}
        self.pages = [(browser.new_page(viewport=size, locale=each), Words(each)) for each in LANGUAGES]
        for page, _ in self.pages:
            require_chinese_font(page)
            page.goto(url)

    def open(self, tab: str) -> None:
        for page, words in self.pages:
            open_tab(page, words(f"ui.tab.{tab}"))

    def press(self, find: Find, everywhere: bool = False) -> None:
        for page, words in self.pages[: None if everywhere else 1]:
            find(page, words).click()

    def wait(self, selector: str) -> None:
        for page, _ in self.pages:
            expect(page.locator(selector).first).to_be_visible()

    def shoot(self, name: str, marked: Find | None = None, height: int = 800) -> None:
        for page, words in self.pages:
            page.set_viewport_size({"width": 1280, "height": height})
            page.evaluate("document.activeElement.blur(); scrollTo(0, 0)")
            page.mouse.move(0, 0)
            page.wait_for_timeout(1200)
            if marked:
                marked(page, words).evaluate("(each, style) => each.style.cssText += style", _MARK)
            page.screenshot(path=HERE / f"{name}-{words.language}.png", animations="disabled")
            if marked:
                marked(page, words).evaluate("each => each.style.removeProperty('outline')")


def to_endpoint(tour: Tour, manager: Manager, data: Path) -> None:
    for page, _ in tour.pages:
        page.locator("#train-tab input[type=file]").first.set_input_files(data)
    tour.wait("[data-fit]")
    tour.shoot("data", start := button("train", "ui.form.train"), 720)
    tour.press(start)
    tour.pages[1][0].reload()
    tour.wait("#train-panel [data-verdict=pass]")
    tour.wait("#train-panel [data-action=merge]")
    tour.shoot("train", next_ := button("train", "ui.job.to_merge"), 960)
    tour.press(next_, everywhere=True)
    tour.shoot("merge", start := button("merge", "ui.form.merge"), 440)
    tour.press(start)
    tour.wait("#merge-panel [data-action=deploy]")
    tour.shoot("merged", next_ := button("merge", "ui.job.to_deploy"), 680)
    tour.press(next_, everywhere=True)
    expect(tour.pages[0][0].locator("#deploy-tab [role=combobox]").first).not_to_have_value("")
    tour.press(button("deploy", "ui.form.deploy"))
    tour.wait("#deploy-panel .tp-endpoint")
    served = deployments(manager)[0].result
    with Client(url=served.url, model=served.model) as client:  # something to plot
        for row in glance(DataOptions(data=str(data))).rows[:20]:
            list(client.stream(messages=row.messages[:1]))
    tour.shoot("deploy", element("[data-endpoint=url] button"), 960)


def beyond(tour: Tour, manager: Manager) -> None:
    tour.open("eval")
    expect(tour.pages[0][0].locator("#eval-tab [role=combobox]").first).not_to_have_value("")
    tour.press(start := button("eval", "ui.form.evaluate"))
    tour.wait("[data-table=scores]")
    tour.shoot("eval", start)
    tour.open("runs")
    tour.press(element("[data-list=runs] [role=checkbox]"), everywhere=True)
    tour.shoot("runs", element("[data-list=runs] [role=checkbox]"), 880)
    manager.stop(deployments(manager)[0].id)
    if programs.find("llama-server"):
        export = ExportSpec(model="tickets-merged", format="gguf", quant="all", name="tickets")
        follow_pipeline(manager, manager.submit(export), Words("en"))
        tour.open("export")
        tour.wait("[data-table=exports]")
        tour.shoot("export", button("export", "ui.form.export"), 588)


def broken_and_fixed(tour: Tour, manager: Manager) -> None:
    shutil.copyfile(
        hub.fetch(SMALLEST) / "model.safetensors", manager.workspace.models / "tickets-merged/model.safetensors"
    )
    tour.open("merge")
    tour.press(button("merge", "ui.job.recheck"), everywhere=True)
    tour.wait("#merge-panel [data-status=succeeded] [data-verdict=fail]")
    tour.shoot("broken", fix := element("#merge-panel [data-action^=fix]"))
    tour.press(fix)
    tour.pages[1][0].reload()
    tour.open("merge")
    tour.wait("#merge-panel [data-action=deploy]")
    tour.shoot("fixed", button("merge", "ui.job.to_deploy"), 680)


if __name__ == "__main__":
    expect.set_options(timeout=900_000)
    with (
        tempfile.TemporaryDirectory() as folder,
        managed(Path(folder, "workspace")) as manager,
        running_ui(manager, 7860) as url,
        sync_playwright() as playwright,
    ):
        manager.workspace.remember("port", FIRST_PORT)
        tour = Tour(launch_chromium(playwright), url)
        to_endpoint(tour, manager, Path(shutil.copy(SAMPLE, Path(folder, "tickets.csv"))))
        beyond(tour, manager)
        broken_and_fixed(tour, manager)
