"""From an open page to a verified endpoint, with a real model."""

import shutil

import pytest
from openai import OpenAI
from playwright.sync_api import expect

from tests.browser.driver import choose, fill, press
from webui.data.dataset import SAMPLE


@pytest.mark.real_model
@pytest.mark.timeout(1500)
def test_a_csv_becomes_a_verified_endpoint_that_beats_the_baselines(page, url, real_model, tmp_path):
    train, merge, chat, deploy = (page.locator(f"#{name}-tab") for name in ("train", "merge", "chat", "deploy"))

    train.locator("input[type=file]").first.set_input_files(shutil.copy(SAMPLE, tmp_path / "support tickets.csv"))
    expect(train).to_contain_text('Rows: 336. Questions from "question", answers from "answer".')
    choose(train, "Effort", "Quick")
    press(train, "Start training")
    expect(train.locator(".tp-log")).to_contain_text("step 2: train loss", timeout=300_000)

    page.reload()
    expect(train.locator(".tp-job")).to_have_attribute("data-status", "running")
    expect(train.locator(".tp-progress")).to_contain_text("left")
    expect(train.locator(".tp-chart").first.locator("polyline")).to_have_count(2)
    expect(train.locator(".tp-verdict")).to_have_attribute("data-verdict", "pass", timeout=900_000)
    expect(train.locator(".tp-score")).to_have_attribute("data-baseline", "better")
    expect(train.locator("td.tp-tuned").first).to_contain_text("Team: ")
    expect(train.locator("td.tp-base").first).not_to_contain_text("Team: ")

    press(train, "Merge it")
    expect(merge.get_by_label("Name", exact=True)).to_have_value("support-tickets-merged")
    press(merge, "Merge and check")
    expect(merge.locator(".tp-verdict")).to_have_attribute("data-verdict", "pass", timeout=300_000)
    expect(merge.locator(".tp-score")).to_contain_text('from its training, "support-tickets"')
    press(merge, "Deploy it")
    press(deploy, "Deploy and check")
    expect(deploy.locator(".tp-verdict")).to_have_attribute("data-verdict", "pass", timeout=300_000)

    shown = {name: deploy.locator(f"[data-endpoint={name}] code").inner_text() for name in ("url", "model", "page")}
    assert shown["page"] == f"{url}/v1"
    question = [{"role": "user", "content": "My parcel still has not been delivered."}]
    for address in (shown["url"], shown["page"]):
        reply = OpenAI(base_url=address, api_key="unused").chat.completions.create(
            model=shown["model"], messages=question
        )
        assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("Team: delivery", "stop")

    press(deploy, "Chat with it")
    fill(chat.get_by_placeholder("Type a message"), "I can't remember my password.")
    press(chat, "Send")
    expect(chat.get_by_test_id("bot")).to_have_text("Team: account")
