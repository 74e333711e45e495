"""Settings that come from elsewhere: a server's key, and another tool's file."""

from playwright.sync_api import expect

from tests.browser.driver import fill, open_tab, press
from tests.rows import SAMPLE
from webui.system.server_keys import server_key


def test_a_teachers_key_is_saved_for_its_server_and_not_shown_again(page, manager):
    open_tab(page, "Settings")
    fill(page.get_by_label("A teacher's or a judge's URL"), "https://teacher.example/v1")
    fill(page.get_by_label("Its API key"), "not-a-real-key")
    press(page, "Save the key")
    expect(page.get_by_text("Keys are saved for: https://teacher.example")).to_be_visible()
    expect(page.get_by_label("Its API key")).to_have_value("")
    assert server_key("https://teacher.example/v1", "NO_VARIABLE", manager.workspace) == "not-a-real-key"


def test_a_dropped_config_fills_in_the_form_and_says_what_was_not_taken(page, tmp_path):
    config = tmp_path / "theirs.yaml"
    config.write_text(f"base_model: {tmp_path}\noutput_dir: out/mine\ntf32: true\ndatasets:\n  - path: {SAMPLE}\n")
    train = page.locator("#train-tab")
    train.locator("input[type=file]").first.set_input_files(config)
    expect(train.locator("[data-code=foreign_config]")).to_contain_text("Not taken: tf32")
    expect(train.get_by_role("textbox", name="Name", exact=True)).to_have_value("mine")
    expect(train.locator(".tp-dataset")).to_be_visible()


def test_forgetting_the_token_saves_nothing_else(page, manager):
    tab = page.locator("#settings-tab")
    open_tab(page, "Settings")
    expect(tab).to_contain_text("No token is saved")
    expect(tab).to_contain_text("No key is saved")
    fill(tab.get_by_label("Hugging Face token"), "hf_secret")
    press(tab, "Save")
    expect(tab).to_contain_text("A token is saved")
    fill(tab.get_by_label("Mirror"), "https://half-typed.example")
    press(tab, "Forget the token")
    expect(tab).to_contain_text("No token is saved")
    assert manager.workspace.setting("hub")["mirror"] is None
