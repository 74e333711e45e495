"""From a file without answers to an endpoint."""

import json

import pytest
from openai import OpenAI
from playwright.sync_api import expect

from tests.browser.driver import drop, fill, open_tab, press, type_into
from tests.kinds.generate.stand_in import said, teacher_at_url, written
from tests.kinds.generate.test_documents import pdf
from tests.support import run
from tests.training.test_scores import TEAMS, tickets
from webui.data.snapshot import job_rows
from webui.kinds.generate.spec import GenerateSpec

MOST_ACTIONS = 10


def team_of(text, _request):
    if text.startswith("Ticket 7:"):
        return said("billing", logprob=-2)
    return said(TEAMS[text.split()[-1]], logprob=-0.01)


def unlabelled_file(folder):
    file = folder / "tickets.csv"
    file.write_text("Customer message\n" + "".join(f"{question}\n" for question, _ in tickets(160)))
    return file


def test_an_unlabelled_file_becomes_an_endpoint_in_ten_actions(page, manager, base, tmp_path):
    train = page.locator("#train-tab")
    card = train.locator("#train-panel .tp-job")
    with teacher_at_url(team_of) as (url, requests):

        def try_ten():
            expect(train.locator("#teacher")).to_contain_text(f"The rows go to {url.split('/')[2]}.")
            expect(train.locator("#teacher")).to_contain_text("Rows: 160, with about")
            assert requests == []
            press(train, "Try 10 rows")
            expect(card.locator("[data-forecast]")).to_contain_text("All 160 rows would take about 4,000 tokens")
            expect(card.locator("[data-table=examples] tr")).to_have_count(11)

        def train_on_these():
            press(train, "Train on these")
            expect(train.locator(".tp-dataset")).to_contain_text("model-labelled: 160, the first by big-teacher")

        actions = [
            lambda: train.locator("input[type=file]").first.set_input_files(unlabelled_file(tmp_path)),
            lambda: type_into(train, "Teacher", url),
            lambda: fill(train.get_by_role("textbox", name="Labels"), ", ".join(TEAMS.values())),
            try_ten,
            lambda: press(train, "Run all"),
            train_on_these,
            lambda: type_into(train, "Base model", base),
            lambda: train.get_by_label("Then merge and deploy").check(),
            lambda: press(train, "Start training"),
        ]
        for action in actions:
            action()
    assert len(actions) <= MOST_ACTIONS
    expect(card.locator("[data-model-labelled]")).to_contain_text("big-teacher")
    expect(card).to_contain_text("Base URL")
    [deployment] = [job for job in manager.active() if job.kind == "deploy"]
    client = OpenAI(base_url=deployment.result.url, api_key="unused")
    reply = client.chat.completions.create(model="tickets", messages=[{"role": "user", "content": "Ticket 2: my card"}])
    assert reply.choices[0].message.content == "billing"


@pytest.mark.slow
def test_a_correction_to_the_teachers_labels_is_what_gets_trained(page, manager, base, tmp_path):
    train = page.locator("#train-tab")
    train.locator("input[type=file]").first.set_input_files(unlabelled_file(tmp_path))
    with teacher_at_url(team_of) as (url, _):
        type_into(train, "Teacher", url)
        fill(train.get_by_role("textbox", name="Labels"), ", ".join(TEAMS.values()))
        press(train, "Run all")
        press(train, "Review the least confident")
    first = train.locator("tr[data-row]").first
    expect(first).to_contain_text("Ticket 7:")
    expect(first).to_contain_text("14%")
    first.get_by_role("combobox").select_option("returns")
    press(train, "Save and use for training")
    expect(train.locator(".tp-dataset")).to_contain_text("model-labelled: 159")

    page.reload()
    press(train, "Review the least confident")
    expect(first.get_by_role("combobox")).to_have_value("returns")
    press(train, "Close")
    press(train, "Train on these")
    expect(train.locator(".tp-dataset")).to_contain_text("model-labelled: 159")
    type_into(train, "Base model", base)
    press(train, "Start training")
    press(train, "Compare it with its teacher")
    expect(page.locator("#eval-screen [data-code=not_checked]")).to_contain_text("would send these rows")
    assert list(job_rows(manager.get("train-2").folder))[7].messages[-1]["content"] == "returns"


def test_unsaved_corrections_stay_with_their_own_job_and_are_trained_on(blank_page, url, manager, tmp_path):
    data = str(unlabelled_file(tmp_path))
    with teacher_at_url(team_of) as (teacher, _):
        for name in ("one", "two"):
            run(manager, GenerateSpec(teacher=teacher, data=data, name=name, labels=",".join(TEAMS.values())))
    page = blank_page
    page.goto(url)
    train = page.locator("#train-tab")
    first, second = (train.locator("tr[data-row]").nth(index) for index in range(2))

    def review(job):
        open_tab(page, "Jobs")
        page.locator(f"#jobs-tab [data-show={job}]").first.click()
        page.locator(f"#jobs-tab [data-action=review][data-job={job}]").click()
        expect(train.locator(f"[data-review=close][data-job={job}]")).to_be_visible()

    press(train, "Review the least confident")
    first.get_by_role("combobox").select_option("returns")
    second.get_by_label("Drop the row").check()
    review("generate-1")
    expect(first.get_by_role("combobox")).to_have_value("billing")
    expect(second.get_by_label("Drop the row")).not_to_be_checked()
    review("generate-2")
    expect(first.get_by_role("combobox")).to_have_value("returns")
    press(train, "Close")
    expect(first).to_have_count(0)
    press(train, "Train on these")
    expect(train.locator(".tp-dataset")).to_contain_text("model-labelled: 158")


def test_a_document_opens_the_teachers_section(page, tmp_path):
    train = page.locator("#train-tab")
    (tmp_path / "manual.pdf").write_bytes(pdf("Orders ship free."))
    train.locator("input[type=file]").first.set_input_files(tmp_path / "manual.pdf")
    expect(train).to_contain_text("Documents: 1. A teacher can write questions")
    expect(train.get_by_role("button", name="Try 10 rows")).to_be_visible()


def test_a_trials_corrections_go_into_the_whole_run_which_asks_no_row_twice(page, manager, tmp_path):
    train = page.locator("#train-tab")
    drop(page, unlabelled_file(tmp_path))
    with teacher_at_url(team_of) as (url, requests):
        type_into(train, "Teacher", url)
        fill(train.get_by_role("textbox", name="Labels"), ", ".join(TEAMS.values()))
        press(train, "Try 10 rows")
        press(train, "Review the least confident")
        train.locator("tr[data-row]").first.get_by_role("combobox").select_option("returns")
        press(train, "Keep these corrections")
        expect(train).to_contain_text("The corrections are kept")
        press(train, "Run all")
        expect(train.get_by_role("button", name="Train on these")).to_be_visible()
    rows = written(manager.get("generate-2"))
    assert len(rows) == 160 and rows[7] == ("Ticket 7: my jacket", "returns", None)
    assert sum(request["messages"][-1]["content"].startswith("Ticket") for request in requests) == 160


@pytest.mark.slow
def test_a_plain_text_handbook_gets_questions_which_can_be_edited(page, tmp_path):
    rule = "Orders over fifty dollars ship free to every address in the country, and arrive within four working days. "
    (tmp_path / "handbook.txt").write_text(f"{rule * 4}\n\n{rule * 4}")
    pairs = {"pairs": [{"question": "How long does it take?", "answer": "Four working days."}]}

    def reply(_text, request):
        return said(json.dumps({"supported": True} if "supported" in json.dumps(request) else pairs))

    train = page.locator("#train-tab")
    drop(page, tmp_path / "handbook.txt")
    with teacher_at_url(reply) as (url, _):
        type_into(train, "Teacher", url)
        expect(train.locator("#teacher")).to_contain_text("Documents: 1")
        press(train, "Run all")
        press(train, "Review the least confident")
    row = train.locator("tr[data-row]").first
    row.get_by_text("Passage").click()
    assert row.locator(".tp-passage").bounding_box()["height"] > 150
    fill(row.get_by_role("textbox", name="Question"), "How long does delivery take?")
    press(train, "Save and use for training")
    expect(train.locator(".tp-example")).to_have_text("How long does delivery take? → Four working days.")
