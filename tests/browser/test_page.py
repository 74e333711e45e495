import csv
import re

import pytest
from playwright.sync_api import expect

from tests import tiny
from tests.browser.driver import fill, open_tab, press, slow_down, type_into, unfold, upload
from tests.data.reading import workbook
from tests.rows import SAMPLE
from tests.support import SYSTEM, copy_models, wait_for
from webui.models.folder import Card


@pytest.mark.slow
def test_one_switch_trains_merges_and_deploys_a_file_with_unclear_columns(page, manager, base, tmp_path):
    tab = page.locator("#train-tab")
    press(tab, "Start training")
    expect(tab.locator(".tp-cause")).to_have_text("Data is needed.")

    rows = "".join(f"{number};<b>Hello</b> {number}?;Team: a\n" for number in range(40))
    (file := tmp_path / "客服.csv").write_bytes(f"工单;来信;去向\n{rows}".encode("gbk"))
    tab.locator("input[type=file]").first.set_input_files(file)
    expect(tab).to_contain_text("It is not clear which columns")
    for label, column in (("Question column", "来信"), ("Answer column", "去向")):
        tab.get_by_role("combobox", name=label).click()
        page.get_by_role("option", name=column).last.click()
    expect(tab.locator(".tp-example")).to_have_text("<b>Hello</b> 0? → Team: a")

    type_into(tab, "Base model", base)
    unfold(tab, "Optimiser")
    fill(tab.get_by_label("Learning rate").first, "fast")
    tab.get_by_label("Then merge and deploy").check()
    press(tab, "Start training")
    expect(tab.locator(".tp-fail .tp-cause")).to_have_text("Learning rate is fast.")
    fill(tab.get_by_label("Learning rate").first, "1e-2")
    press(tab, "Start training")
    expect(tab.locator("[data-endpoint=model] code")).to_have_text("客服", timeout=300_000)
    expect(tab.locator(".tp-pipeline .tp-badge")).to_have_text(
        [re.compile(each) for each in ("Passed", "Passed", "Serving")]
    )
    page.locator(".tp-load").click()
    expect(page.locator("#jobs-panel .tp-rows button")).to_have_count(4)
    expect(page.locator("#jobs-panel .tp-device").last).to_contain_text("deploy-3")


@pytest.mark.slow
def test_a_workbook_is_settled_with_the_pickers_previewed_mixed_and_its_rejects_downloaded(
    page, manager, base, tmp_path
):
    rows = [("工单", "来信", "去向"), *((n, f"<b>Hello</b> {n}?", "Team: a") for n in range(20)), (20, "=1+1", None)]
    file = workbook(tmp_path / "book.xlsx", {"一月": rows, "二月": rows[:3]})
    tab = page.locator("#train-tab")
    type_into(tab, "Base model", base)
    tab.locator("input[type=file]").first.set_input_files(file)
    tab.get_by_role("checkbox", name="一月").check()
    for label, choice in (("Question column", "来信"), ("Answer column", "去向")):
        tab.get_by_role("combobox", name=label, exact=True).click()
        page.get_by_role("option", name=choice).last.click()
    first = tab.locator(".tp-tokens").first
    expect(first).to_contain_text("<b>Hello</b> 0?")
    expect(first.locator("mark")).to_have_text(["Team: a", "<|end|>"])
    expect(tab.locator(".tp-histogram")).to_contain_text("Suggested limit: 64")
    with page.expect_download() as download:
        tab.get_by_role("link", name="Download the rows").click()
    [_, reject] = csv.reader(download.value.path().read_text("utf-8-sig").splitlines())
    assert reject[:2] == ["book.xlsx", "22"] and "=1+1" in reject[3]

    unfold(tab, "Mix in more data", "Teach it a name", "Rows, encoding")
    upload(tab, "Add a file to the mix", SAMPLE)
    expect(tab.locator(".tp-dataset")).to_contain_text("sample.csv: Rows: 64")
    for label, text in (("Model's name", "Ada"), ("Identity rows", "30"), ("Rows to take", "10")):
        fill(tab.get_by_label(label).first, text)
    tab.get_by_label("Rows to take").press("Enter")
    expect(tab.locator(".tp-dataset")).to_contain_text("Taken for training: 10.")
    press(tab, "Start training")
    expect(tab.locator(".tp-verdict")).to_be_visible()
    expect(tab.locator(".tp-preview")).to_have_count(0)
    metrics = manager.get("train-1").state.metrics
    assert metrics["train_rows"] + metrics["held_out_rows"] == 10 + 64 + 30
    with page.expect_download() as download:
        tab.locator("#train-panel").get_by_role("link", name="Download the rows").click()
    assert "=1+1" in download.value.path().read_text()


@pytest.mark.slow
def test_chat_compares_two_models_over_several_turns_and_can_retry_and_stop(page, manager, trained, tmp_path):
    rambler = tiny.make_model(tmp_path / "rambler", tokenizer=tiny.make_tokenizer(eos=None), eos_token_id=None)
    copy_models(trained, manager, "tuned")
    open_tab(page, "Chat")
    tab = page.locator("#chat-tab")
    first, second = (page.locator(f"#chat-{name}").get_by_test_id("bot") for name in ("first", "second"))
    expect(tab.get_by_label("System prompt")).to_have_value(SYSTEM)
    type_into(tab, "Compare with", rambler)
    tab.get_by_text("Sampling", exact=True).click()
    fill(tab.get_by_label("Longest reply"), "12")

    def requests(number):
        return [line for line in manager.get(f"chat-{number}").log_tail().splitlines() if "tokens in" in line]

    for turn, message in enumerate(("Where is my parcel?", "<i>And now?</i>"), 1):
        fill(tab.get_by_placeholder("Type a message"), message)
        press(tab, "Send")
        expect(second).to_have_count(turn)
        expect(tab).to_contain_text("cut at the length limit")
    expect(first.first).to_contain_text("Team: ")
    expect(second.first).not_to_contain_text("Team: ")
    expect(tab.get_by_test_id("user").last).to_have_text("<i>And now?</i>")
    one, two = (int(line.split()[1]) for line in requests(1))
    assert two > one + 15  # the second request carries the first exchange

    fill(tab.get_by_label("Longest reply"), "3900")
    press(tab, "Retry")
    wait_for(lambda: len(requests(1)) == 3)
    page.wait_for_function("document.querySelectorAll('#chat-second [data-testid=bot]')[1]?.textContent.length > 150")
    press(tab, "Stop")
    wait_for(lambda: "hung up" in requests(2)[-1], 30)
    expect(first).to_have_count(2)
    fill(tab.get_by_label("Longest reply"), "12")
    for end_conversation in (
        tab.get_by_text("Clear", exact=True).click,
        page.locator("#chat-first").get_by_label("Clear").click,
        lambda: type_into(tab, "Model", rambler),
    ):
        end_conversation()
        expect(tab.get_by_test_id("user")).to_have_count(0)
        fill(tab.get_by_placeholder("Type a message"), "Hello?")
        press(tab, "Send")
        expect(second).to_have_count(1)
        expect(tab).to_contain_text("cut at the length limit")


def test_a_chinese_phone_gets_a_chinese_page_that_fits_and_loads_nothing_from_elsewhere(browser, url):
    with browser.new_context(viewport={"width": 390, "height": 800}, locale="zh-CN") as context:
        page, requested = context.new_page(), []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url)
        expect(page.get_by_text("用你自己的示例")).to_be_attached()
        for name, shown in (
            ("模型", "还没有模型"),
            ("合并", "生成一个独立的模型"),
            ("对话", "系统提示词"),
            ("部署", "把模型发布为接口"),
            ("任务", "还没有任务"),
            ("训练", "用你自己的示例"),
        ):
            if not page.get_by_role("tab", name=name).is_visible():  # the last tabs don't fit, and are in a menu
                page.locator(".overflow-menu > button").click()
                press(page.locator(".overflow-dropdown"), name)
            else:
                open_tab(page, name)
            expect(page.get_by_text(shown).first).to_be_attached()
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.get_by_role("link", name="English").click()
        expect(page.get_by_role("button", name="Start training")).to_be_visible()
        assert [each for each in requested if not each.startswith((url, "data:", "blob:"))] == []


def test_the_first_screen_holds_the_whole_form(page):
    start = page.get_by_role("button", name="Start training")
    expect(page.get_by_text("Teach a model")).to_be_visible()
    expect(start).to_be_in_viewport(ratio=1)
    assert page.locator("#train-tab input:visible, #train-tab textarea:visible").count() <= 7


def test_the_keyboard_stays_on_its_control_when_a_panel_shifts_and_never_passes_to_another(page):
    def folds(name):
        return f'<div><details data-fold="{name}"><summary>{name}</summary></details></div>'

    def show(html):
        shown[0] = html = f"<main>{html}</main>"
        page.wait_for_function("html => document.querySelector('#train-panel').innerHTML.includes(html)", arg=html)

    shown, panel = [""], page.locator("#train-panel")
    expect(panel).to_contain_text("Teach a model")
    page.route("**/live/train?*", lambda route: route.fulfill(body=shown[0]))
    show("<div>Working</div>" + folds("rows") + folds("log"))
    panel.get_by_text("rows").focus()
    # Its element is given to the next control, then to the one before, and then it is replaced.
    for before in ("", folds("error"), "<p>Done</p><p>Well</p>"):
        show(before + folds("rows") + folds("log"))
        expect(panel.get_by_text("rows")).to_be_focused(timeout=5000)
    show('<button data-action="stop">Stop</button>')
    panel.get_by_text("Stop").focus()
    show('<button data-action="resume">Resume</button>')
    expect(panel.get_by_text("Resume")).not_to_be_focused(timeout=5000)


def test_on_a_slow_link_a_tabs_lists_do_not_replace_what_is_typed(page, manager):
    (listed := manager.workspace.models / "listed").mkdir(parents=True)
    (listed / "adapter_config.json").write_text("{}")
    Card().save(listed)
    expect(page.get_by_text("Teach a model")).to_be_visible()
    slow_down(page, 700)
    tab = page.locator("#merge-tab")
    with page.expect_request("**/run/predict*"):
        open_tab(page, "Merge")
    type_into(tab, "Adapter", "typed")
    (box := tab.get_by_role("combobox", name="Adapter", exact=True)).blur()
    page.wait_for_timeout(4000)  # for any answer that is still on its way
    expect(box).to_have_value("typed", timeout=5000)
    box.click()
    expect(tab.get_by_role("option", name="listed")).to_be_visible()


SWITCH_TABS = """async (milliseconds) => {
    for (const name of ["Merge", "Deploy"]) {
        [...document.querySelectorAll("button[role=tab]")].find((tab) => tab.textContent.includes(name)).click();
        await new Promise((resolve) => setTimeout(resolve, milliseconds));
    }
}"""


def test_no_box_stays_locked_after_quick_switching_or_a_failed_refresh(page, manager):
    def expect_usable(tab):
        page.wait_for_timeout(1000)  # it is locked a moment after the click
        expect(page.locator(f"#{tab}-tab").get_by_role("combobox").first).to_be_enabled(timeout=30_000)

    for name in ("Merge", "Deploy") * 5:
        open_tab(page, name)
    expect_usable("deploy")
    for milliseconds in range(10, 130, 5):  # so that some refresh begins just as the last one ends
        page.evaluate(SWITCH_TABS, milliseconds)
        page.wait_for_timeout(300)
        expect(page.locator("#deploy-tab").get_by_role("combobox").first).to_be_enabled(timeout=30_000)
    manager.workspace.remember("hub", "not the settings")
    open_tab(page, "Settings")
    expect_usable("settings")
