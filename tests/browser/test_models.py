"""The Models tab."""

import re
import shutil

from playwright.sync_api import expect

from tests.browser.driver import fill, open_model, open_tab, press
from tests.support import edit_json, run, tiny_training
from tests.training.test_scores import write


def test_models_are_listed_with_their_scores_searched_compared_and_pruned(with_models, page, manager, base, tmp_path):
    worse = run(
        manager,
        tiny_training(
            base,
            "worse",
            data=write(tmp_path / "other.json", [(f"Row {number}", f"Team {number % 7}") for number in range(80)]),
            max_steps=30,
        ),
    )
    tuned = manager.get("train-1").state.metrics
    tab = page.locator("#models-tab")
    rows = tab.locator("[data-list=models] [data-show]")
    card = open_model(page, "merged")
    expect(rows).to_have_count(3)
    expect(rows.filter(has_text="merged")).to_contain_text(f"{tuned['score']:.0%}")
    expect(tab.locator("[data-show=worse] [data-baseline]")).to_contain_text(
        f"method ({worse.state.metrics['baseline_score']:.0%})"
    )
    expect(card).to_contain_text('The scores are from its training, "tuned"')
    expect(card).to_contain_text("sample.csv")
    expect(card.locator("[data-origins]")).to_have_text("tuned ← tiny-base")
    actions = ["Deploy it", "Chat with it", "Run it over a table", "Evaluate it", "Export it", "Publish it"]
    expect(card.locator(".tp-actions").first.locator(".tp-button")).to_have_text(
        [*actions, "Check again", "Download", "Delete"]
    )

    for name in ("worse", "tuned"):
        tab.get_by_role("checkbox", name=f"Compare {name}").click()
    scores = [f"{metrics['score']:.0%}" for metrics in (worse.state.metrics, tuned)]
    expect(tab.locator("[data-row-of=score] b")).to_have_text(scores)
    expect(tab.locator("[data-other-rows]")).to_be_visible()
    for query, count in (("other.json", 1), ("passed sample.csv", 2), ("failed", 0)):
        fill(tab.get_by_placeholder("Search by name"), query)
        expect(rows).to_have_count(count)

    press(tab, "Disk space")
    expect(tab.locator("[data-spare]", has_text="Checkpoints of")).to_have_count(2)
    tab.get_by_role("button", name="Delete the unneeded files").click()
    expect(page.get_by_text("Freed")).to_be_visible()
    expect(tab).to_contain_text("There is nothing to free")
    assert not list(manager.workspace.jobs.glob("*/checkpoints")) and len(manager.workspace.model_names()) == 3
    open_tab(page, "Chat")
    expect(page.get_by_text("Freed")).to_have_count(0)


def test_no_score_stands_beside_files_that_failed_changed_or_lost_their_base(
    with_models, page, manager, base, tmp_path
):
    models = manager.workspace.models
    own_base = shutil.copytree(base, tmp_path / "own-base")
    run(manager, tiny_training(own_base, "orphan", max_steps=30))
    shutil.rmtree(own_base)
    expect(page.locator("#train-panel [data-code=outdated]")).to_contain_text("its base, own-base, has been deleted")
    expect(page.locator("#train-panel")).not_to_contain_text(re.compile("Check (it )?again"))
    expect(open_model(page, "orphan").locator(".tp-actions").first).to_have_text(
        re.compile(r"^\s*Download\s*Delete\s*$")
    )

    shutil.copy(base / "model.safetensors", models / "merged")
    card = open_model(page, "merged")
    expect(card.locator(".tp-title .tp-badge")).to_contain_text("Changed since")
    expect(card.locator(".tp-score")).to_have_count(0)
    press(card, "Check again")
    check = page.locator("#verify-screen .tp-job")
    expect(check.locator(".tp-verdict")).to_have_attribute("data-verdict", "fail")
    tops = [check.locator(part).first.bounding_box()["y"] for part in (".tp-cause", ".tp-primary", ".tp-replies")]
    assert tops == sorted(tops)
    expect(check).not_to_contain_text("nats")

    edit_json(models / "merged/config.json", touched=True)
    expect(open_model(page, "merged").locator(".tp-title .tp-badge")).to_contain_text("Failed")
    expect(card.get_by_role("button", name="Deploy it")).to_have_count(0)
    expect(card.locator(".tp-score")).to_have_count(0)
