"""Make every screenshot by driving the real app: `python -m assets.screenshots`. It trains, so it takes minutes."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from tests.browser.driver import launch_chromium, open_tab, running_ui
from tests.support import managed
from webui.actions.chats import deployments
from webui.cli.terminal import follow_pipeline
from webui.core.i18n import LANGUAGES, Translator
from webui.data.dataset import SAMPLE, read_beginning
from webui.data.options import DataOptions
from webui.export.config import ExportSpec
from webui.jobs.manager import Manager
from webui.kinds.deploy.result import DeployResult
from webui.kinds.gateway.port import FIRST_PORT
from webui.models.catalog import SMALLEST
from webui.models.remote import hub
from webui.serve.client import Client
from webui.system import programs

HERE = Path(__file__).parent
_WIDTH = 1280
_USUAL_HEIGHT = 800
_UI_PORT = 7860  # the default, as the pictures show the address
_LOADING_MILLISECONDS = 5000  # or a page would list the file that the other one uploads
_SETTLING_MILLISECONDS = 1200
_TIMEOUT_MILLISECONDS = 900_000  # long enough to wait for a training
_WITHOUT_PATHS = "[data-snippet=gguf] { display: none; }"  # it has the temporary workspace's
_HIGHLIGHT_STYLE = "outline: 3px solid #e11d48 !important; outline-offset: 3px; border-radius: 8px"

Target = Callable[[Page, Translator], Locator]  # finds something on a page, in that page's language


def button(place: str, label_key: str) -> Target:
    """`place` is a tab, or a screen of the Models tab."""
    selector = f"#{place}-tab, #{place}-screen"
    return lambda page, words: page.locator(selector).get_by_role("button", name=words(label_key), exact=True)


def element(selector: str) -> Target:
    return lambda page, _: page.locator(selector).first


def require_chinese_font(page: Page) -> None:
    """Exits if there is no Chinese font. Without one, Chromium draws every Chinese character as the same empty box."""
    draw = """text => {
        const canvas = document.createElement('canvas');
        canvas.getContext('2d').fillText(text, 0, 20);
        return canvas.toDataURL();
    }"""
    if page.evaluate(draw, "训") == page.evaluate(draw, "练"):
        raise SystemExit("No Chinese font is installed. On Debian or Ubuntu: apt install fonts-noto-cjk")


class View(NamedTuple):
    """The app in one language."""

    page: Page
    words: Translator


class Tour:
    """A page in each language, on one workspace. All are pictured, but only the leading one starts jobs."""

    def __init__(self, browser: Browser, url: str) -> None:
        self._views = []
        for language in LANGUAGES:
            page = browser.new_page(
                viewport={"width": _WIDTH, "height": _USUAL_HEIGHT}, locale=language, reduced_motion="reduce"
            )
            require_chinese_font(page)
            page.goto(url)
            page.wait_for_timeout(_LOADING_MILLISECONDS)
            self._views.append(View(page, Translator(language)))
        self._leader, *self._followers = self._views

    def open(self, tab: str) -> None:
        for page, words in self._views:
            open_tab(page, words(f"ui.tab.{tab}"))

    def upload(self, selector: str, file: Path) -> None:
        for view in self._views:
            view.page.locator(selector).first.set_input_files(file)

    def press_once(self, target: Target) -> None:
        target(self._leader.page, self._leader.words).click()

    def press_everywhere(self, target: Target) -> None:
        for page, words in self._views:
            target(page, words).click()

    def reload_followers(self) -> None:
        for view in self._followers:
            view.page.reload()

    def wait_for(self, selector: str) -> None:
        for view in self._views:
            expect(view.page.locator(selector).first).to_be_visible()

    def wait_for_choice(self, place: str, number: int = 0) -> None:
        """Waits until one of a form's drop-downs has been filled in on the leading page."""
        dropdown = self._leader.page.locator(f"#{place}-tab, #{place}-screen").get_by_role("combobox").nth(number)
        expect(dropdown).not_to_have_value("")

    def screenshot(self, name: str, highlighted: Target, height: int = _USUAL_HEIGHT) -> None:
        """Saves a picture in each language, with an outline around what the reader should press."""
        for page, words in self._views:
            page.set_viewport_size({"width": _WIDTH, "height": height})
            page.evaluate("document.activeElement.blur(); scrollTo(0, 0)")
            page.mouse.move(0, 0)
            page.wait_for_timeout(_SETTLING_MILLISECONDS)
            outlined = highlighted(page, words)
            outlined.evaluate("(node, style) => node.style.cssText += style", _HIGHLIGHT_STYLE)
            page.screenshot(path=HERE / f"{name}-{words.language}.png", animations="disabled", style=_WITHOUT_PATHS)
            outlined.evaluate("node => node.style.removeProperty('outline')")


def train(tour: Tour) -> None:
    start = button("train", "ui.form.train")
    to_predict = button("train", "ui.job.to_predict")
    tour.press_everywhere(button("train", "ui.starter.tickets"))
    tour.wait_for("[data-fit]")
    tour.screenshot("data", start, height=880)
    tour.press_once(start)
    tour.reload_followers()
    tour.wait_for("#train-panel [data-verdict=pass]")
    tour.wait_for("#train-panel [data-action=merge]")
    tour.screenshot("train", to_predict, height=880)
    tour.press_everywhere(to_predict)


def predict(tour: Tour) -> None:
    tour.upload("#predict-tab input[type=file]", HERE.parent / "docs/examples/tickets-test.csv")
    tour.wait_for_choice("predict", 1)
    tour.press_once(button("predict", "ui.form.predict"))
    tour.wait_for("#predict-panel a[download]")
    tour.screenshot("predict", element("#predict-panel a[download]"), height=680)


def merge(tour: Tour) -> None:
    start = button("merge", "ui.form.merge")
    to_deploy = button("merge", "ui.job.to_deploy")
    tour.open("merge")
    tour.screenshot("merge", start, height=440)
    tour.press_once(start)
    tour.wait_for("#merge-panel [data-action=deploy]")
    tour.screenshot("merged", to_deploy, height=680)
    tour.press_everywhere(to_deploy)


def send_requests(manager: Manager) -> None:
    """Asks the deployment some of the data's questions, so that its traffic chart has something to show."""
    served = DeployResult.of(deployments(manager)[0].state)
    assert served.url
    with Client(url=served.url, model=served.model) as client:
        for row in read_beginning(DataOptions(data=str(SAMPLE))).rows[:20]:
            list(client.pieces(messages=row.messages[:1]))


def deploy(tour: Tour, manager: Manager) -> None:
    tour.wait_for_choice("deploy")
    tour.press_once(button("deploy", "ui.form.deploy"))
    tour.wait_for("#deploy-panel .tp-endpoint")
    send_requests(manager)
    tour.screenshot("deploy", element("[data-endpoint=url] button"), height=960)


def evaluate(tour: Tour) -> None:
    start = button("eval", "ui.form.evaluate")
    tour.open("models")
    tour.press_everywhere(button("list", "ui.job.to_eval"))
    tour.wait_for_choice("eval")
    tour.press_once(start)
    tour.wait_for("[data-table=scores]")
    tour.screenshot("eval", start)
    tour.press_everywhere(element("[data-open=list]"))


def show_models(tour: Tour) -> None:
    tour.press_everywhere(element("[data-list=models] [data-show=tickets]"))
    tour.screenshot("models", button("list", "ui.job.to_eval"))


def export(tour: Tour, manager: Manager) -> None:
    spec = ExportSpec(model="tickets-merged", format="gguf", quant="all", name="tickets")
    follow_pipeline(manager, manager.submit(spec), Translator("en"))
    tour.press_everywhere(element("[data-list=models] [data-show=tickets-merged]"))
    tour.press_everywhere(button("list", "ui.job.to_export"))
    tour.wait_for("[data-table=exports]")
    tour.screenshot("export", button("export", "ui.form.export"), height=960)


def break_and_fix(tour: Tour, manager: Manager) -> None:
    """Overwrites the merged weights with the base's, and pictures the failed check and its repair."""
    base_weights = hub.fetch(SMALLEST) / "model.safetensors"
    shutil.copyfile(base_weights, manager.workspace.models / "tickets-merged/model.safetensors")
    fix = element("#merge-panel [data-action^=fix]")
    tour.open("merge")
    tour.press_everywhere(button("merge", "ui.job.recheck"))
    tour.wait_for("#merge-panel [data-status=succeeded] [data-verdict=fail]")
    tour.screenshot("broken", fix)
    tour.press_once(fix)
    tour.reload_followers()
    tour.open("merge")
    tour.wait_for("#merge-panel [data-action=deploy]")
    tour.screenshot("fixed", button("merge", "ui.job.to_deploy"), height=680)


def main() -> None:
    expect.set_options(timeout=_TIMEOUT_MILLISECONDS)
    with (
        tempfile.TemporaryDirectory() as folder,
        managed(Path(folder, "workspace")) as manager,
        running_ui(manager, _UI_PORT) as url,
        sync_playwright() as playwright,
    ):
        manager.workspace.remember("port", FIRST_PORT)  # the gateway's default, in place of a random free port
        tour = Tour(launch_chromium(playwright), url)
        train(tour)
        predict(tour)
        merge(tour)
        deploy(tour, manager)
        evaluate(tour)
        show_models(tour)
        manager.stop(deployments(manager)[0].id)
        if programs.find("llama-server"):
            export(tour, manager)
        break_and_fix(tour, manager)


if __name__ == "__main__":
    main()
