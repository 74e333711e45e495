"""Each of these once left the user with no way on."""

import socket

import pytest
from playwright.sync_api import expect

from tests.browser.driver import fill, open_tab, press, running_ui, unfold, upload
from tests.support import copy_models, free_port, run, tiny_training


@pytest.mark.slow
def test_a_port_that_is_taken_during_the_training_gives_way_to_a_free_one(page, manager, base):
    training = manager.submit(tiny_training(base, "bot", deploy=True))
    usual = manager.workspace.setting("port")
    with socket.create_server(("127.0.0.1", usual)):
        url = page.locator("#train-panel [data-endpoint=url] code")
        expect(url).to_be_visible(timeout=300_000)
        expect(url).not_to_contain_text(str(usual))
    page.locator(f"#train-panel [data-show={manager.store.pipeline(training)[-1].id}]").click()
    expect(page.locator("#train-panel [data-code=port_in_use]")).to_contain_text(f"has taken port {usual}")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("[data-snippet] pre").evaluate_all("all => all.map(e => e.scrollWidth - e.clientWidth)") == [
        0,
        0,
    ]


def test_an_ended_session_asks_for_a_login_and_log_out_ends_one(blank_page, manager):
    page = blank_page

    def log_in():
        fill(page.get_by_label("Password"), "sesame")
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Log out")).to_be_visible()

    with running_ui(manager, free_port(), TUNEPROOF_PASSWORD="sesame") as url:
        page.goto(url)
        log_in()
        page.context.clear_cookies()
        expect(page.get_by_role("alert")).to_contain_text("Your session has ended")
        page.get_by_role("link", name="Log in").click()
        log_in()
        [cookie] = page.context.cookies()
        press(page, "Log out")
        expect(page.get_by_label("Password")).to_be_visible()
        page.context.add_cookies([cookie])
        assert page.request.get(f"{url}/live/jobs").status == 401


@pytest.mark.slow
def test_a_mended_reward_file_is_what_resumes(page, manager, base, tmp_path):
    file = tmp_path / "rewards.py"
    file.write_text("def longer(completions, **kwargs):\n    return 1 / 0\n")
    copy = manager.workspace.keep_dataset(file)
    settings = {"objective": "grpo", "reward": [str(copy)], "max_steps": 1, "group_size": 2, "max_reply_tokens": 4}
    run(manager, tiny_training(base, "rewarded", **settings))
    panel = page.locator("#train-panel")
    expect(panel.locator(".tp-cause")).to_contain_text("ZeroDivisionError")
    file.write_text("def longer(completions, **kwargs):\n    return [0.625] * len(completions)\n")
    upload(panel, "Upload rewards.py again, and resume", file)
    expect(panel.get_by_role("cell", name="0.625").first).to_be_visible()


def test_a_typo_in_chat_loses_nothing_and_stop_and_retry_show_when_they_work(page, manager, trained):
    copy_models(trained, manager, "merged")
    chat = page.locator("#chat-tab")
    stop, retry = (chat.get_by_role("button", name=name) for name in ("Stop", "Retry"))
    open_tab(page, "Chat")
    expect(chat.get_by_label("System prompt")).not_to_have_value("")
    expect(stop).to_be_disabled()
    expect(retry).to_be_disabled()
    fill(chat.get_by_placeholder("Type a message"), "Where is my parcel?")
    press(chat, "Send")
    expect(stop).to_be_enabled()
    expect(retry).to_be_enabled()
    expect(stop).to_be_disabled()

    unfold(chat, "Sampling")
    fill(chat.get_by_label("Temperature"), "0,7")
    fill(chat.get_by_placeholder("Type a message"), "And now?")
    for button in ("Retry", "Send"):
        press(chat, button)
        expect(chat.locator(".tp-cause")).to_have_text("Temperature is 0,7.")
    expect(chat.get_by_test_id("bot")).to_contain_text("Team: ")
    expect(chat.get_by_placeholder("Type a message")).to_have_value("And now?")
