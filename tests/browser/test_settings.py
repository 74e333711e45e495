"""The Settings tab."""

from playwright.sync_api import expect

from tests.browser.driver import fill, open_tab, press
from webui.system.server_keys import server_key


def test_a_teachers_key_is_saved_for_its_server_and_not_shown_again(page, manager):
    open_tab(page, "Settings")
    fill(page.get_by_label("A teacher's or a judge's URL"), "https://teacher.example/v1")
    fill(page.get_by_label("Its API key"), "not-a-real-key")
    press(page, "Save the key")
    expect(page.get_by_text("Keys are saved for: https://teacher.example")).to_be_visible()
    expect(page.get_by_label("Its API key")).to_have_value("")
    assert server_key("https://teacher.example/v1", "NO_VARIABLE", manager.workspace) == "not-a-real-key"
