"""From a new file to a downloaded table, and from corrected rows to the live version."""

import openpyxl
from playwright.sync_api import expect

from tests.browser.driver import open_tab, press, upload
from tests.kinds.deploy.test_releases import client_of, under_load
from tests.kinds.predict.test_predict import OFF_SUBJECT, as_cells, table, train_router
from tests.kinds.predict.test_tables import workbook
from tests.support import EN
from tests.training.test_scores import tickets


def test_a_table_is_answered_and_its_corrections_go_live_with_no_failed_request(page, manager, base, tmp_path):
    deployment = train_router(manager, base, tmp_path, deploy=True)[-1]
    rows = [[subject, body] for subject, body, _ in as_cells(tickets(250)[240:])]
    file = workbook(tmp_path / "新工单.xlsx", [["subject", "body"], *rows, OFF_SUBJECT])

    open_tab(page, "Predict")
    tab = page.locator("#predict-tab")
    upload(tab, "Upload a file", file)
    expect(tab.get_by_label("Table", exact=True)).not_to_have_value("")
    press(tab, EN("ui.form.predict"))
    with page.expect_download() as download:
        tab.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "新工单-predictions.xlsx"
    with download.value.path().open("rb") as saved:
        header, *written = openpyxl.load_workbook(saved).active.values
    assert header == ("subject", "body", "prediction", "confidence")
    assert [row[2] for row in written[:10]] == [team for _, team in tickets(250)[240:]]

    with under_load(client_of(deployment)) as replies:
        press(tab, "Review the least sure rows (11)")
        least_sure = tab.locator("tr[data-row]").first
        expect(least_sure).to_contain_text("zzz qqq")
        least_sure.get_by_role("combobox").select_option("account")
        press(tab, "Learn them, and update router")
        version = page.locator("#train-tab [data-endpoint=version]")
        expect(version).to_have_text("Version 2: router-v2-merged", timeout=600_000)  # after three jobs
    assert replies
    [corrections] = manager.workspace.datasets.glob("*/*-corrections.jsonl")
    assert corrections.read_text().count("\n") == 1

    press(page.locator("#train-tab"), EN("ui.update.open"))
    updating = page.locator("#update")
    upload(updating, "Upload a file", table(tmp_path / "known.csv", as_cells(tickets(4))))
    expect(updating.get_by_label("New rows")).not_to_have_value("")
    press(updating, EN("ui.update.start"))
    expect(updating.locator("[data-code=cannot_update]")).to_contain_text("has every row of known.csv already")
