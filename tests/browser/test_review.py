"""From a file with wrong labels to a second training without them."""

import json

from playwright.sync_api import expect

from tests.browser.driver import fill, press, unfold
from tests.support import EN, run, tiny_training
from tests.training.test_scores import FLIPPED, tickets, write


def test_doubted_rows_are_reviewed_and_trained_again_in_one_click(blank_page, url, manager, base, tmp_path):
    rows = tickets(160)
    for index in FLIPPED:
        rows[index] = rows[index][0], "<b>wrong</b>"
    first = run(manager, tiny_training(base, "noisy", data=write(tmp_path / "tickets.json", rows), max_steps=80))
    page = blank_page
    page.goto(url)
    train = page.locator("#train-tab")
    expect(train.locator("[data-score] h3")).to_contain_text("against 100% for a simpler method")
    train.get_by_role("button", name="Review the rows that it doubts").click()

    accepted, edited, dropped = (train.locator("tr[data-row]").nth(index) for index in range(3))
    expect(accepted.get_by_role("textbox")).to_have_value("<b>wrong</b>")
    indices = [int(row.get_attribute("data-row")) for row in (accepted, edited, dropped)]
    accepted.get_by_label("Use the model's").check()
    dropped.get_by_label("Drop the row").check()
    fill(edited.get_by_role("textbox"), "")
    press(train, "Save and train again")
    expect(train.locator("[data-code=bad_row]")).to_contain_text("is empty")
    fill(edited.get_by_role("textbox"), "退货")
    press(train, "Save and train again")

    expect(train.locator(".tp-job h2").last).to_have_text("noisy-2")
    with page.expect_download() as download:
        train.locator(".tp-notice").get_by_role("link", name="Download").click()
    saved = [json.loads(line)["messages"] for line in download.value.path().read_text().splitlines()]
    answers = {question["content"]: answer["content"] for question, answer in saved}
    assert [answers.get(rows[index][0]) for index in indices] == [tickets(160)[indices[0]][1], "退货", None]
    assert manager.get("train-2").spec.data.endswith("tickets-v2.jsonl") and first.spec.data.endswith("tickets.json")
    expect(train.locator(".tp-dataset")).to_contain_text("Conversations: 159")

    unfold(train, "System prompt and method")
    train.get_by_role("checkbox", name="Keep it a general assistant").check()
    train.get_by_role("button", name=EN("ui.form.optimiser")).click()
    expect(train.get_by_role("textbox", name="Replay")).to_have_value("0.2")
