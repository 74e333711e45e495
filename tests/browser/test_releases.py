"""A gate, a rollback and the review of logged requests, on the page."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.driver import fill, open_tab, press, type_into, upload
from tests.kinds.deploy.test_releases import client_of, rivals, who_answers  # noqa: F401
from tests.support import EN, copy_models, run
from tests.training.test_scores import tickets, write
from webui.kinds.deploy.spec import DeploySpec


@pytest.mark.slow
def test_a_release_is_held_back_forced_reviewed_and_rolled_back(blank_page, url, manager, rivals, tmp_path):  # noqa: F811
    copy_models(rivals, manager, "good", "worse")
    client = client_of(run(manager, DeploySpec(model="good", name="router")))
    page = blank_page
    page.goto(url)
    open_tab(page, "Deploy")
    tab = page.locator("#deploy-tab")
    answering = tab.locator("[data-endpoint=version]")
    expect(answering).to_have_text("Version 1: good")

    type_into(tab, "Model", "worse")
    fill(tab.get_by_role("textbox", name="API name"), "router")
    tab.get_by_text("More settings").click()
    tab.get_by_role("checkbox", name="Log requests").check()
    upload(tab, "Upload a file", write(tmp_path / "gate.json", tickets(240)[200:]))
    gate = tab.get_by_role("combobox", name="Gate", exact=True)
    expect(gate).to_have_value(re.compile("gate.json"))
    press(tab, "Deploy and check")
    expect(tab.locator("[data-gate=held_back]")).to_contain_text("75%, against 100% for the live version (good)")
    expect(tab.locator(".tp-job")).not_to_contain_text("Passed")
    expect(tab.locator(".tp-title .tp-badge")).to_contain_text("Held back")
    expect(tab.locator(".tp-job")).not_to_contain_text(re.compile("Traceback|Resume"))
    expect(tab.locator(".tp-job .tp-primary")).to_have_text(["See the rows that changed"])
    press(tab, "See the rows that changed")
    expect(tab.locator("[data-table=gate] tr")).to_have_count(11)
    assert who_answers(client)[1] == "good"

    tab.locator("[data-code=gate]").get_by_role("button").click()
    expect(answering).to_have_text("Version 2: worse")
    assert who_answers(client)[2] == "returns"
    turns = [("user", "Hello <b>"), ("assistant", "billing"), ("user", "And now?")]
    client.chat.completions.create(model="router", messages=[{"role": role, "content": text} for role, text in turns])
    press(tab, EN("ui.review.log_open"))
    train = page.locator("#train-tab")
    with_turns, asked_alone = train.locator("tr[data-row]").first, train.locator("tr[data-row]").last
    expect(with_turns.locator("[data-earlier] p")).to_have_text(["User: Hello <b>", "Model: billing"])
    with_turns.get_by_label("Drop the row").check()
    reply = asked_alone.get_by_role("textbox")
    expect(reply).to_have_value("returns")
    fill(reply, "delivery")
    press(train, EN("ui.review.use"))
    expect(train.locator(".tp-dataset")).to_contain_text("my parcel → delivery")
    [file] = Path(manager.workspace.datasets).glob("*/router-requests.jsonl")
    assert json.loads(file.read_text())["messages"][-1]["content"] == "delivery"

    open_tab(page, "Deploy")
    press(tab, "Roll back to version 1 (good)")
    expect(answering).to_have_text("Version 1: good")
    assert who_answers(client)[2] == "delivery"

    expect(tab.locator("[data-show=deploy-1] .tp-badge")).to_contain_text("Replaced")
    expect(gate).to_have_value(re.compile("gate.json"))
    fill(tab.get_by_role("textbox", name="API name"), "unrelated")
    expect(gate).to_have_value("None")
    expect(tab.get_by_role("checkbox", name="Log requests")).not_to_be_checked()
