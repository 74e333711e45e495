"""Measure, compare, correct, and train again."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests import pictures, tiny
from tests.browser.driver import fill, open_model, open_tab, press, running_ui, type_into, unfold
from tests.support import SYSTEM, free_port, mock_server

pytestmark = pytest.mark.usefixtures("with_models")


@pytest.mark.slow
def test_a_corrected_reply_becomes_a_run_that_is_compared_evaluated_cloned_and_deleted(page, manager, tmp_path):
    train, chat, models = (page.locator(f"#{name}-tab") for name in ("train", "chat", "models"))
    evaluate = page.locator("#eval-screen")
    press(open_model(page, "tuned"), "Chat with it")
    expect(chat.get_by_label("System prompt")).to_have_value(SYSTEM)
    fill(chat.get_by_placeholder("Type a message"), "Is <b>this</b> lost?")
    press(chat, "Send")
    expect(chat.get_by_test_id("bot")).to_contain_text("Team: ")
    chat.get_by_text("Teach it a better reply").click()
    fill(chat.get_by_label("What it should have said"), "Ask 小王")
    press(chat, "Save the correction")
    expect(chat).to_contain_text("Saved to corrections.jsonl. Rows: 1.")
    [row] = map(json.loads, (manager.workspace.datasets / "chat/corrections.jsonl").read_text().splitlines())
    assert [each["content"] for each in row["messages"]] == [SYSTEM, "Is <b>this</b> lost?", "Ask 小王"]
    assert row["rejected"].startswith("Team: ")

    press(chat, "Train on these")
    expect(train.get_by_role("combobox", name="Base model")).to_have_value("tuned · adapter")
    expect(train.locator(".tp-example")).to_have_text("Is <b>this</b> lost? → Ask 小王")
    expect(train.locator("[data-fit]")).to_contain_text("It fits.")
    press(train, "Start training")
    expect(train.locator(".tp-job h2").last).to_have_text("corrections")
    expect(train.locator(".tp-verdict")).to_be_visible()

    press(open_model(page, "merged"), "Evaluate it")
    press(evaluate, "Evaluate")
    expect(evaluate.locator("[data-table=scores] tr").nth(1)).to_contain_text(re.compile(r"Exact match\s*\d+\.\d% \("))
    expect(evaluate.locator(".tp-job")).to_have_attribute("data-status", "succeeded")
    expect(evaluate.locator("[data-file]")).to_contain_text("The rows held out in training")
    evaluate.get_by_text("Rows that got better", exact=True).press("Enter")
    expect(evaluate.locator("td.tp-wanted").first).to_contain_text("Team: ")
    expect(evaluate.get_by_text("Rows that got better", exact=True)).to_be_focused()

    card = open_model(page, "tuned")
    for name in ("tuned", "corrections"):
        models.get_by_role("checkbox", name=f"Compare {name}").press("Space")
        expect(models.get_by_role("checkbox", name=f"Compare {name}")).to_be_checked()
    expect(models.locator("[data-compare] .tp-line-train")).to_have_count(2)
    expect(models.locator("[data-setting=learning_rate] td").last).to_have_text("0.01")
    expect(card.locator(".tp-lineage")).to_contain_text(re.compile(r"merged.*held out in training.*Exact match", re.S))
    press(card, "Change settings and train again")
    expect(train.get_by_label("Name", exact=True)).to_have_value("tuned-2")
    expect(train.locator(".tp-dataset")).to_contain_text("Rows: 64")
    press(open_model(page, "tuned"), "Delete")
    expect(card.locator("[data-deleting]")).to_contain_text("These were made from tuned: corrections, merged.")
    press(card, "Delete for good")
    expect(page.get_by_text("Freed")).to_be_visible()
    assert sorted(manager.workspace.model_names()) == ["corrections", "merged"]

    open_tab(page, "Chat")
    chat.get_by_text("Clear", exact=True).click()
    type_into(chat, "Model", tiny.make_vision_model(tmp_path / "seeing"))
    type_into(chat, "Compare with", "merged")
    pictures.draw("red", 0).save(tmp_path / "red.png")
    with page.expect_file_chooser() as choosing:
        press(chat, "Image")
    choosing.value.set_files(tmp_path / "red.png")
    expect(chat).to_contain_text("red.png goes with your next message.")
    chat.get_by_text("Sampling", exact=True).click()
    fill(chat.get_by_label("Longest reply"), "4")
    fill(chat.get_by_placeholder("Type a message"), "What is it?")
    press(chat, "Send")
    expect(chat.locator(".tp-cause")).to_contain_text("This model takes text only.")
    expect(chat.locator("#chat-first img")).to_be_visible()
    expect(chat.locator("#chat-first").get_by_test_id("bot")).to_have_count(1)


@pytest.mark.slow
def test_checkpoints_are_compared_picked_from_combined_and_published(blank_page, manager):
    page, seen = blank_page, []
    chat, merge, settings = (page.locator(f"#{name}-tab") for name in ("chat", "merge", "settings"))
    publish = page.locator("#publish-screen")

    def refusing(method, path, body):
        seen.append(path)
        return 401, {}, b"{}"

    with mock_server(refusing) as hub, running_ui(manager, free_port(), HF_ENDPOINT=hub) as url:
        page.goto(url)
        card = open_model(page, "tuned")
        card.get_by_text("Checkpoints (").click()
        press(card.locator("[data-table=checkpoints] tr").first, "Merge it")
        expect(merge.get_by_label("Adapter", exact=True)).to_have_value(re.compile(r"checkpoint-\d+$"))
        merge.get_by_text("Combine adapters").click()
        fill(merge.get_by_label("Weight").first, "0.5")
        merge.get_by_label("Add an adapter").click()
        page.get_by_role("option", name="tuned").click()
        expect(merge.get_by_label("More adapters")).to_have_value("tuned#1")
        press(merge, "Merge and check")
        expect(merge.locator(".tp-job h2")).to_have_text(re.compile(r"tuned-step-\d+-merged"))
        manager.stop((job := manager.recent(("merge",), 1)[0]).id)
        assert [weight for _, weight in job.spec.parts] == [0.5, 1] and "checkpoint-" in job.spec.adapter

        open_tab(page, "Models")
        press(card.locator("[data-table=checkpoints] tr").first, "Chat with it")
        expect(chat.get_by_label("Model", exact=True)).to_have_value(re.compile(r"checkpoint-\d+$"))
        type_into(chat, "Compare with", manager.get("train-1").spec.model)
        chat.get_by_text("Sampling", exact=True).click()
        fill(chat.get_by_label("Longest reply"), "12")
        fill(chat.get_by_placeholder("Type a message"), "My parcel is late.")
        press(chat, "Send")
        expect(chat.get_by_test_id("bot")).to_have_count(2)
        expect(chat.locator("#chat-first")).to_contain_text("Team: ")
        chat.get_by_text("Teach it a better reply").click()
        for side, chosen, rejected in (("left", True, False), ("right", False, True)):
            fill(chat.get_by_label("Dataset"), side)
            press(chat, f"The {side} reply is better")
            expect(chat).to_contain_text(f"Saved to {side}.jsonl")
            row = json.loads((manager.workspace.datasets / f"chat/{side}.jsonl").read_text())
            assert [each.startswith("Team: ") for each in (row["messages"][-1]["content"], row["rejected"])] == [
                chosen,
                rejected,
            ]

        press(chat, "Train on these")
        unfold(page.locator("#train-tab"), "System prompt and method")
        expect(page.get_by_role("combobox", name="Learn from")).to_have_value(re.compile("DPO"))

        open_tab(page, "Settings")
        fill(settings.get_by_label("Hugging Face token"), "hf_secret")
        press(settings, "Save")
        expect(settings).to_contain_text("Saved.")
        expect(settings.get_by_label("Hugging Face token")).to_have_value("")
        assert (manager.workspace.root / "hub-token").read_text() == "hf_secret"
        press(settings, "Check this machine")
        expect(settings).to_contain_text("Free disk")

        press(open_model(page, "tuned"), "Publish it")
        fill(publish.get_by_label("Repository"), "me/tuned")
        press(publish, "Publish")
        expect(publish.locator("[data-code=publish_failed]")).to_contain_text("me/tuned")
        assert "/api/repos/create" in seen
        page.goto(f"{url}/zh/help/publish_failed")
        expect(page.locator("h1")).to_have_text("任务崩溃、停止或一直在等待")


def test_the_chinese_page_has_no_english_label(browser, url):
    page = browser.new_page(viewport={"width": 1280, "height": 800}, locale="zh-CN")
    page.goto(url)
    expect(page.locator("#train-panel .tp-verdict")).to_be_visible()
    found = set()

    def places():
        yield from page.get_by_role("tab").all()
        yield page.get_by_role("tab", name="模型")
        for screen in (
            "[data-open=verify]",
            "[data-open=storage]",
            *(f"[data-model] [data-action={name}]" for name in ("eval", "export", "publish")),
        ):
            yield page.locator(screen)
            yield page.locator("[data-open=list]")

    for place in places():
        place.click()
        page.wait_for_timeout(500)
        while (closed := page.locator("button.label-wrap:not(.open):visible")).count():
            closed.first.click()
        found |= {
            *page.locator(":is(button, h2, h3, th, summary, label, [data-testid=block-info]):visible").all_inner_texts()
        }
    page.close()
    names = re.compile(r"tuned|merged|tiny-base|CPU|^\W*$")
    assert (
        len(found) > 120 and [each for each in found if not re.search("[一-鿿]", each) and not names.search(each)] == []
    )
