"""The page without a mouse, and as axe-core sees it."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.driver import drop, open_model, press
from tests.rows import SAMPLE
from tests.support import run
from tests.training.test_scores import tickets, write
from webui.kinds.deploy.spec import DeploySpec


def reach(page, control):
    """Presses Tab until the control has the focus."""
    expect(control).to_be_enabled()
    for _ in range(150):
        if control.evaluate("control => control === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"The keyboard never reaches {control}")


@pytest.mark.slow
def test_the_keyboard_alone_leads_from_a_file_to_predictions_and_an_endpoint(page, base, tmp_path):
    def enter(tab, name, role="button"):
        reach(page, page.locator(f"#{tab}-tab").get_by_role(role, name=name).first)
        page.keyboard.press("Enter")

    def give_file(tab, button, file):
        with page.expect_file_chooser() as chooser:
            enter(tab, button)
        chooser.value.set_files(file)

    give_file("train", "upload", write(tmp_path / "tickets.json", tickets(80)))
    expect(page.locator(".tp-dataset")).to_be_visible()
    reach(page, page.get_by_role("combobox", name="Base model"))
    page.keyboard.press("Control+a")
    page.keyboard.type(str(base))
    page.keyboard.press("Enter")
    enter("train", "Start training")
    enter("train", "Merge it")
    expect(page.locator("#merge-tab").get_by_label("Name", exact=True)).to_have_value("tickets-merged")
    enter("merge", "Merge and check")
    enter("merge", "Deploy it")
    enter("deploy", "Deploy and check")
    expect(page.locator("#deploy-panel [data-endpoint=url]")).to_be_visible()

    reach(page, page.get_by_role("tab", name="Predict"))
    page.keyboard.press("Enter")
    give_file("predict", "Upload a file", write(tmp_path / "new.json", tickets(5)))
    expect(page.get_by_label("Table", exact=True)).to_have_value(re.compile("new.json"))
    enter("predict", "Run it over the table")
    with page.expect_download() as download:
        enter("predict", "Download", role="link")
    assert download.value.path().read_text().count("Ticket") == 5


def test_axe_finds_no_serious_violation_on_any_tab(with_models, page, manager):
    run(manager, DeploySpec(model="merged"))
    page.set_viewport_size({"width": 1280, "height": 5000})  # or axe measures a label against the button above it
    found = set()

    def examine(place):
        page.wait_for_timeout(1200)
        while (closed := page.locator("button.label-wrap:not(.open):visible")).count():
            closed.first.click()
        page.wait_for_timeout(400)
        for violation in Axe().run(page).response["violations"]:
            if violation["impact"] in ("serious", "critical"):
                found.update(
                    (place, violation["id"], node["html"][:150], node["failureSummary"][-150:])
                    for node in violation["nodes"]
                )

    drop(page, SAMPLE)
    expect(page.locator(".tp-dataset")).to_be_visible()
    for tab in page.get_by_role("tab").all():
        tab.click()
        examine(tab.inner_text())
    for action in ("Evaluate it", "Export it", "Publish it"):
        press(open_model(page, "merged"), action)
        examine(action)
    for screen in ("Check someone else's model", "Disk space"):
        press(page, "← All models")
        press(page, screen)
        examine(screen)
    assert not found, "\n".join(map(str, sorted(found)))
