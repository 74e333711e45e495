"""The Train tab says what it will do with each file, and leads to the field that a message is about."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.driver import choose, drop, fill, open_tab, press, slow_down, type_into, unfold, upload
from tests.rows import SAMPLE
from tests.support import EN, wait_for
from webui.data.snapshot import job_rows


@pytest.fixture
def train(page, base):
    type_into(page, "Base model", base)
    return page.locator("#train-tab")


def test_a_mixed_file_has_its_own_count_and_columns(page, train, manager, tmp_path):
    extra = tmp_path / "extra.csv"
    extra.write_text("工单,来信,去向\n" + "".join(f"{number},Letter {number},Team: post\n" for number in range(20)))
    drop(page, SAMPLE)
    expect(train.get_by_role("combobox", name="Data", exact=True)).to_have_value(re.compile("sample.csv"))
    unfold(train, "Mix in more data")
    upload(train, "Add a file to the mix", extra)
    summary = train.locator(".tp-data")
    expect(summary).to_contain_text("needs a choice")
    expect(summary).not_to_contain_text("::")
    mixed = train.locator(".tp-mixed").first
    choose(mixed, "Question column", "来信")
    choose(mixed, "Answer column", "去向")
    fill(mixed.get_by_label("Rows from it"), 50)
    page.keyboard.press("Enter")
    expect(summary).to_contain_text(
        "Taken for training: 50. That is more than it has, so each row is learned 2.5 times"
    )

    unfold(train, "Teach it a name", "Optimiser")
    fill(train.get_by_label("Model's author"), "A shop")
    fill(train.get_by_label("Name", exact=True), "gpt-4")
    press(train, "Start training")
    expect(train.locator(".tp-start .tp-cause")).to_have_text('"Model\'s name" is needed.')
    fill(train.get_by_label("Model's author"), "")
    fill(train.get_by_role("textbox", name="Epochs").first, "many")
    expect(train.locator("[data-fit]")).to_be_visible()
    press(train, "Start training")
    expect(train.locator(".tp-start .tp-cause")).to_contain_text("Epochs")
    expect(train.locator("[data-fit]")).to_be_visible()

    train.get_by_role("button", name="Optimiser").click()
    press(train, 'Go to "Epochs"')
    expect(train.get_by_role("textbox", name="Epochs").first).to_be_focused()
    page.keyboard.press("Control+a")
    page.keyboard.type("900")
    fill(mixed.get_by_label("Rows from it"), 40)
    press(train, "Start training")
    expect(train.get_by_label("Name", exact=True)).to_have_value("gpt-4-2")
    expect(train.locator(".tp-preview")).to_have_count(0)
    job = manager.get("train-1")
    wait_for(lambda: job.state.phase == "training" and job.state.done > 2)
    answers = [row.messages[-1]["content"] for row in job_rows(job.folder)]
    assert (len(answers), answers.count("Team: post")) == (64 + 40, 40)

    last_step = job.state.done
    press(train, "Stop")
    expect(train.locator("[data-resume]")).to_contain_text("Resume goes on from step")
    step = int(re.sub(r"\D", "", train.locator("[data-resume]").inner_text()))
    assert step >= max(last_step, job.state.curves["train"][-1][0] - job.state.resolved["max_steps"] // 400)
    page.reload()
    press(train, "Change settings and train again")
    expect(summary).to_contain_text('Questions from "来信", answers from "去向". Taken for training: 40.')
    press(train, "Resume")
    wait_for(lambda: f"Resuming from checkpoint-{step}\n" in job.log.read_text())

    page.get_by_role("link", name="中文").click()
    expect(page.locator("#train-tab .tp-log")).to_contain_text(f"从 checkpoint-{step} 继续")
    expect(page.locator("#train-tab .tp-log")).not_to_contain_text(re.compile("loss|Loading the|Rows:|is used"))


def test_warnings_share_a_box_start_stays_in_view_and_a_phone_shows_the_preview_first(page, train, tmp_path):
    file = tmp_path / "untidy.csv"
    rows = "".join(f"Q{number},{'' if number < 3 else 'A'},a note on row {number}\n" for number in range(40))
    file.write_text("question,answer,remarks\n" + rows)
    drop(page, file)
    expect(train.locator(".tp-data .tp-warnings")).to_have_count(1)
    assert (
        train.locator(".tp-data .tp-warnings .tp-problem").count() == train.locator(".tp-data .tp-problem").count() > 2
    )
    expect(train.locator(".tp-data")).not_to_contain_text("--")
    start = train.get_by_role("button", name="Start training")
    expect(start).to_be_in_viewport(ratio=1)
    press(train, 'Go to "Answer column"')
    expect(train.get_by_role("combobox", name="Answer column")).to_be_focused()

    page.set_viewport_size({"width": 390, "height": 800})
    expect(train.locator("[data-fit]")).to_be_visible()
    parts = (".tp-upload", ".tp-preview", "input[aria-label='Base model']")
    tops = [train.locator(part).bounding_box()["y"] for part in parts]
    assert tops == sorted(tops) and page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_late_answer_overwrites_nothing_that_was_typed(with_models, page, manager):
    train, chat, merge = (page.locator(f"#{name}-tab") for name in ("train", "chat", "merge"))
    expect(train.get_by_role("combobox", name="Data", exact=True)).to_be_enabled()
    slow_down(page, 600)
    drop(page, SAMPLE)
    fill(train.get_by_label("Name", exact=True), "mine")
    expect(train.locator(".tp-dataset")).to_be_visible()

    open_tab(page, "Merge")
    fill(merge.get_by_label("Name", exact=True), "also-mine")
    expect(merge.get_by_role("combobox", name="Adapter", exact=True)).to_have_value("tuned · adapter")
    open_tab(page, "Chat")
    fill(chat.get_by_label("System prompt"), "My own prompt.")
    unfold(chat, "Teach it a better reply")
    fill(chat.get_by_label("Dataset"), "my-picks")
    expect(chat.get_by_role("combobox", name="Model", exact=True)).not_to_have_value("")
    page.wait_for_timeout(3000)  # for any answer that is still on its way
    typed = {
        "mine": train.get_by_label("Name", exact=True),
        "also-mine": merge.get_by_label("Name", exact=True),
        "My own prompt.": chat.get_by_label("System prompt"),
        "my-picks": chat.get_by_label("Dataset"),
    }
    assert [box.input_value() for box in typed.values()] == list(typed)


def test_each_sample_can_be_started_as_it_is(page):
    train = page.locator("#train-tab")
    samples = {
        "identity": "Rows that teach its name",
        "tools": "Conversations: 330",
        "orders": "Rows: 330",
        "tickets": "Rows: 336",
    }
    type_into(page, "Base model", "no-such-model")  # so that no preview downloads one
    for name, summary in samples.items():
        press(train, EN(f"ui.starter.{name}"))
        expect(train.locator(".tp-dataset")).to_contain_text(summary)
        expect(train.locator(".tp-dataset p:not(.tp-example)")).to_have_count(1)
        expect(train.get_by_label("Name", exact=True)).to_have_value(name)
        expect(train.locator(".tp-data .tp-problem")).to_have_count(0)
