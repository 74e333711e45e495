"""The page when things are done again: with another file, after a redeploy, after a failure, and with a key."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser.driver import drop, fill, open_tab, press, running_ui, type_into, unfold
from tests.support import copy_models, free_port, run, wait_for
from webui.kinds.deploy.spec import DeploySpec
from webui.system.keys import Keys


@pytest.fixture
def train(page, base):
    tab = page.locator("#train-tab")
    expect(tab.get_by_role("combobox", name="Base model", exact=True)).to_be_enabled()
    type_into(tab, "Base model", base)
    return tab


def test_each_file_and_sheet_is_read_afresh(page, train, tmp_path):
    from openpyxl import Workbook

    first = tmp_path / "first.csv"
    first.write_text("question,answer\n" + "".join(f"Q{n},A{n}\n" for n in range(30)))
    drop(page, first)
    summary = train.locator(".tp-data")
    expect(summary).to_contain_text("Rows: 30")
    unfold(train, "Rows, encoding")
    fill(train.get_by_label("Encoding"), "latin-1")
    fill(train.get_by_label("Rows to take"), "10")
    train.get_by_label("Skip bad rows").check()
    expect(summary).to_contain_text("10")

    second = tmp_path / "工单.csv"
    second.write_text("问题,答案\n" + "".join(f"我的包裹{n}在哪里,物流部门\n" for n in range(25)), "gbk")
    drop(page, second)
    expect(summary).to_contain_text("我的包裹0在哪里")
    expect(train.get_by_label("Name", exact=True)).to_have_value("工单")
    expect(train.get_by_label("Rows to take")).to_have_value("")
    expect(train.get_by_label("Skip bad rows")).not_to_be_checked()

    book = Workbook()
    for title, header in (("mail", ["question", "body", "answer", "team"]), ("faq", ["question", "answer"])):
        sheet = book.create_sheet(title)
        for row in [header, *([f"{name} {n}" for name in header] for n in range(6))]:
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    drop(page, tmp_path / "book.xlsx")
    train.get_by_role("checkbox", name="mail").check()
    type_into(train, "Answer column", "team")
    fill(train.get_by_label("Question from several columns"), "{question}: {body}")
    train.get_by_label("Question from several columns").blur()
    expect(summary).to_contain_text("question 0: body 0 → team 0")
    train.get_by_role("checkbox", name="faq").check()
    expect(summary).to_contain_text('From the sheet "mail". From the sheet "faq".')
    expect(summary).to_contain_text("question 0 → answer 0")

    fill(train.get_by_label("Rows to take"), "3")
    type_into(train, "Data", first)
    expect(summary).to_contain_text("Q0 → A0")
    expect(train.get_by_label("Rows to take")).to_have_value("")


@pytest.mark.slow
def test_bad_rows_can_be_seen_and_skipped_and_a_second_click_starts_nothing(blank_page, manager, base, tmp_path):
    file = tmp_path / "gaps.csv"
    file.write_text("question,answer\n" + "".join(f"Q{n},{'' if n < 13 else 'A'}\n" for n in range(30)))
    page = blank_page
    train = page.locator("#train-tab")
    port = free_port()
    with running_ui(manager, port) as url:
        page.goto(url)
        expect(train.get_by_role("combobox", name="Base model", exact=True)).to_be_enabled()
        type_into(train, "Base model", base)
        drop(page, file)
        link = train.get_by_role("link", name="Download the rows that were left out").get_attribute("href")
        press(train, "Start training")
        expect(train.get_by_role("button", name="Start without them")).to_be_visible()
        press(train, "Skip these rows")
        expect(train.locator(".tp-data")).to_contain_text("Q13 → A")
        expect(train.locator(".tp-problem.tp-fail")).to_have_count(0)
        expect(train.get_by_role("button", name="Start without them")).to_be_hidden()

        unfold(train, "Optimiser")
        fill(train.get_by_label("Epochs").first, "900")
        fill(train.get_by_label("Name", exact=True), "not a name")
        press(train, "Start training")
        expect(train.locator(".tp-problem.tp-fail")).to_have_count(1)
        unfold(train, "Memory, cards")
        expect(train.get_by_label("Length limit")).to_be_visible()
        page.wait_for_timeout(300)  # for any event that the controls fire as they appear
        expect(train.locator(".tp-problem.tp-fail")).to_have_count(1)
        fill(train.get_by_label("Name", exact=True), "gaps")
        expect(train.locator(".tp-problem.tp-fail")).to_have_count(0)

        train.get_by_role("button", name="Start training").dblclick()
        expect(train.get_by_label("Name", exact=True)).to_have_value("gaps-2")
        press(train, "Start training")
        expect(train).to_contain_text("already under way")
        assert [job.name for job in manager.recent(("train",))] == ["gaps"]
        manager.stop("train-1")
    with running_ui(manager, port) as url:
        assert len(page.request.get(f"{url}/{link}").text().splitlines()) == 1 + 13


def test_chat_follows_a_redeploy_and_the_snippets_work_with_a_key(page, manager, trained, base):
    copy_models(trained, manager, "merged")
    first = run(manager, DeploySpec(model=str(base), name="bot", force=True))
    chat = page.locator("#chat-tab")
    open_tab(page, "Chat")
    expect(chat.get_by_role("combobox", name="Model", exact=True)).to_have_value("bot · deployed")
    run(manager, DeploySpec(model="merged", name="bot"))
    wait_for(lambda: not manager.get(first.id).active)
    fill(chat.get_by_label("System prompt"), "Route the customer's message.")
    fill(chat.get_by_label("Message"), "Where is my parcel?")
    press(chat, "Send")
    expect(chat.locator("#chat-first")).to_contain_text("Team: ")

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_tab(page, "Deploy")
    deploy = page.locator("#deploy-tab")
    unfold(deploy, "API keys")
    expect(deploy).to_contain_text("There is no key")
    press(deploy, "Make a key")
    expect(deploy.locator("[data-note=key]")).to_contain_text("export TUNEPROOF_API_KEY=")
    deploy.locator(".tp-notice .tp-copy").last.click()
    setting = page.evaluate("navigator.clipboard.readText()")
    curl = deploy.locator("[data-snippet=curl] pre").inner_text()
    assert "Team: " in subprocess.run(["bash"], input=f"{setting}\n{curl}", capture_output=True, text=True).stdout

    type_into(deploy, "Keys in use", "default")
    press(deploy, "Revoke it")
    wait_for(lambda: not Keys(manager.workspace).all())
    assert "Team: " not in subprocess.run(["bash"], input=f"{setting}\n{curl}", capture_output=True, text=True).stdout
    press(deploy, "Stop")
    wait_for(lambda: not manager.active())
    open_tab(page, "Chat")
    expect(chat.get_by_role("combobox", name="Model", exact=True)).to_have_value("merged · merged")
