import os
import shutil
import signal

import psutil
import pytest
import torch
from playwright.sync_api import expect
from safetensors.torch import load_file, save_file

from tests.browser.driver import fill, open_tab, press, running_ui
from tests.support import copy_models, free_port, mock_server, openai_like, run, those, tiny_training, wait_for
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec


def test_a_merged_model_with_its_bases_weights_put_back_is_red_and_the_fix_works(page, manager, trained, base):
    copy_models(trained, manager, "tuned")
    job = run(manager, MergeSpec(adapter="tuned", name="merged"))
    shutil.copy(base / "model.safetensors", job.state.output)
    open_tab(page, "Merge")
    panel = page.locator("#merge-panel")
    press(panel, "Check again")
    expect(panel.locator(".tp-verdict")).to_have_attribute("data-verdict", "fail")
    expect(panel.locator(".tp-verdict b")).to_have_css("color", "rgb(200, 30, 30)")
    expect(panel.locator(".tp-score")).to_have_count(0)
    panel.get_by_text("Details of the check").click()
    expect(panel.locator("[data-kept] b")).to_have_text("0%")
    expect(panel.locator(".tp-cause")).to_contain_text("its weights are the base model's")
    expect(panel.get_by_role("button", name="Deploy it")).to_have_count(0)
    with page.expect_download() as saved:
        panel.get_by_role("link", name="HTML").click()
    assert 'data-verdict="fail"' in saved.value.path().read_text()
    with page.expect_popup() as manual:
        panel.get_by_role("link", name="More about this").click()
    expect(manual.value.locator("h1")).to_have_text("The merged model answers like the base")
    manual.value.close()
    press(panel, "Merge again")
    expect(panel.locator(".tp-verdict")).to_have_attribute("data-verdict", "pass")


@pytest.mark.slow
def test_a_server_that_answers_500_is_red_with_the_cause(page, manager, trained):
    file = copy_models(trained, manager, "merged") / "model.safetensors"
    save_file({name: each * torch.nan for name, each in load_file(file).items()}, file)
    open_tab(page, "Deploy")
    tab = page.locator("#deploy-tab")
    expect(tab.get_by_role("combobox", name="Model", exact=True)).to_have_value("merged · merged")
    press(tab, "Deploy and check")
    expect(tab.locator(".tp-verdict")).to_have_attribute("data-verdict", "fail")
    expect(tab.locator(".tp-cause").first).to_contain_text(
        "The server answered 500: The model's output in float32 is not a number"
    )
    expect(tab.locator(".tp-endpoint")).to_have_count(0)

    with mock_server(openai_like(status=500)) as theirs:
        open_tab(page, "Models")
        press(page, "Check someone else's model")
        tab = page.locator("#verify-screen")
        fill(tab.get_by_label("Model or URL"), theirs)
        press(tab, "Check it")
        expect(tab.locator(".tp-cause").first).to_have_text(
            "The server answered 500: forward() got an unexpected argument"
        )
        expect(tab.locator(".tp-verdict")).to_have_attribute("data-verdict", "fail")


@pytest.mark.slow
def test_an_overridden_verdict_stays_on_show(page, manager, trained, base):
    shutil.copy(base / "model.safetensors", copy_models(trained, manager, "merged"))
    manager.submit(DeploySpec(model="merged"))
    open_tab(page, "Deploy")
    panel = page.locator("#deploy-panel")
    press(panel, "Serve it anyway")
    expect(panel.locator(".tp-endpoint")).to_be_visible()
    expect(panel.locator(".tp-title .tp-badge")).to_contain_text("Serving, check failed")
    expect(panel.locator(".tp-verdict")).to_have_attribute("data-verdict", "fail")


def test_a_crash_shows_a_cause_a_fix_and_the_traceback_one_click_away(page, manager, base, tmp_path):
    broken = shutil.copytree(base, tmp_path / "broken")
    (broken / "chat_template.jinja").write_text("{{ raise_exception('<img src=x id=injected>') }}")
    manager.submit(tiny_training(broken, "a"))
    panel = page.locator("#train-panel")
    expect(panel.locator(".tp-cause")).to_contain_text("<img src=x id=injected>")
    expect(panel.locator(".tp-fix")).not_to_be_empty()
    panel.get_by_text("Traceback and details").click()
    expect(panel.locator(".tp-problem pre")).to_contain_text("Traceback (most recent call last)")
    expect(page.locator("#injected")).to_have_count(0)


@pytest.mark.slow
def test_killing_the_ui_loses_nothing_and_a_killed_worker_resumes(blank_page, manager, base):
    page, port = blank_page, free_port()
    tab = page.locator("#train-tab")
    first = manager.submit(tiny_training(base, "first", max_steps=10**6, save_steps=5))
    with running_ui(manager, port) as url:
        page.goto(url)
        press(tab, "Try a sample: route tickets")
        expect(tab.get_by_label("Name", exact=True)).to_have_value("tickets")
        box = tab.get_by_role("combobox", name="Base model")
        fill(box, base)
        box.press("Enter")
        press(tab, "Start training")
        expect(tab.locator(".tp-progress")).to_contain_text(f"behind {first.id}")
        [ui] = those(psutil.Process().children(), lambda each: "app.py" in " ".join(each.cmdline()))
        wait_for(lambda: not ui.children(), 120)  # a preview ends, and no job is its child
    expect(page.get_by_role("alert")).to_contain_text("Jobs run on")

    wait_for(lambda: first.state.done > 10)
    os.kill(manager.store.get(first.id).pid, signal.SIGKILL)
    wait_for(lambda: manager.store.get("train-2").status == "succeeded")  # with no UI and no command running
    with running_ui(manager, port):
        expect(tab.locator(".tp-verdict")).to_be_visible()  # the same page, not reloaded
        tab.locator(f"[data-show={first.id}]").click()
        expect(tab.locator(".tp-cause")).to_contain_text("killed by SIGKILL")
        press(tab, "Resume")
        wait_for(lambda: "Resuming from checkpoint-" in first.log.read_text())
        press(tab, "Stop")
        expect(tab.locator(".tp-job")).to_have_attribute("data-status", "stopped")
