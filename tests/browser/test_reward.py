"""A training by reward, from the page."""

import pytest
from playwright.sync_api import expect

from tests.browser.driver import press, type_into, unfold
from tests.training.test_scores import tickets, write


@pytest.mark.slow
def test_the_trial_of_an_uploaded_reward_is_shown_with_why_it_cannot_teach(page, trained, tmp_path):
    train = page.locator("#train-tab")
    train.locator("input[type=file]").first.set_input_files(write(tmp_path / "tickets.json", tickets(4)))
    expect(train.locator(".tp-dataset")).to_be_visible()
    type_into(train, "Base model", trained.workspace.models / "merged")
    unfold(train, "System prompt and method")
    train.get_by_role("combobox", name="Learn from").click()
    page.get_by_role("option", name="A reward (GRPO)").click()
    (tmp_path / "rewards.py").write_text("def always(completions, **kwargs):\n    return [0.25] * len(completions)\n")
    with page.expect_file_chooser() as chooser:
        press(train, "Add a reward file")
    chooser.value.set_files(tmp_path / "rewards.py")
    expect(train.get_by_role("textbox", name="Rewards")).not_to_have_value("")
    press(train, "Start training")

    expect(train.locator("[data-code=no_signal]")).to_contain_text("all replies got the same reward (0.25")
    expect(train.locator("[data-trial] table").first.get_by_role("cell", name="0.25", exact=True)).to_have_count(8)
    expect(train.get_by_role("button", name="Do a supervised run first")).to_be_visible()
