"""The main job from the page, on Granite and rows with tool calls: `python -m benchmarks.tool_calls DATA FOLDER`.

DATA has Seal-Tools' train.jsonl and test.jsonl. FOLDER gets the workspace, and screenshots of the page.
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from openai import OpenAI
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.measuring import print_row, start_table
from tests.browser.driver import fill, launch_chromium, press, running_ui, type_into
from tests.support import free_port, managed, settle, wait_for
from webui.jobs.job import Job
from webui.jobs.manager import Manager

MODEL = "ibm-granite/granite-4.0-350m"
ASKED_ROWS = 24
RESULT_CODE = "ZX-4417"
LOADING_MILLISECONDS = 120_000


def start_from_page(page: Page, data: Path, folder: Path, steps: int) -> None:
    train = page.locator("#train-tab")
    type_into(train, "Base model", MODEL)
    train.locator("input[type=file]").first.set_input_files(data)
    train.get_by_label("Then merge and deploy").check()
    expect(train.locator(".tp-plan")).to_contain_text("Deploy", timeout=LOADING_MILLISECONDS)
    page.screenshot(path=folder / "plan.png", full_page=True)
    train.get_by_role("button", name="More settings").click()
    train.get_by_role("button", name="Optimiser").click()
    fill(train.get_by_label("Train for exactly this many steps"), steps)
    press(train, "Start training")


def finished_jobs(manager: Manager) -> list[Job]:
    [first] = wait_for(lambda: manager.recent(("train",)))
    jobs = []
    for job in manager.store.pipeline(first):
        wait_for(lambda job=job: not manager.get(job.id).active or manager.get(job.id).serving, 7200)
        jobs.append(settle(manager, job))
    return jobs


def calls_of(message: dict[str, Any]) -> list[tuple[str, Any]]:
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    arguments = [function["arguments"] for function in functions]
    parsed = [json.loads(given) if isinstance(given, str) else given for given in arguments]
    return [(function["name"], given) for function, given in zip(functions, parsed, strict=True)]


def converse(client: OpenAI, name: str, row: dict[str, Any]) -> dict[str, bool]:
    """Asks a row's question, hands back a result for each call, and says how the model did."""
    *question, wanted = row["messages"]
    settings = {"model": name, "tools": row["tools"], "temperature": 0, "max_tokens": 200}
    message = client.chat.completions.create(messages=question, **settings).choices[0].message.model_dump()
    calls = calls_of(message)
    outcome = {
        "Made a call": bool(calls),
        "Called the right tools": [name for name, _ in calls] == [name for name, _ in calls_of(wanted)],
        "With the right arguments": calls == calls_of(wanted),
    }
    content = json.dumps({"status": "done", "reference": RESULT_CODE})
    results = [{"role": "tool", "tool_call_id": call["id"], "content": content} for call in message["tool_calls"] or ()]
    answer = None
    if results:
        answer = client.chat.completions.create(messages=[*question, message, *results], **settings).choices[0].message
    return outcome | {
        "Answered in words after the results": bool(answer and answer.content and not answer.tool_calls),
        "And quoted them": bool(answer and RESULT_CODE in (answer.content or "")),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=12, help="Two cores take about 45 s for each.")
    arguments = parser.parse_args()
    folder = arguments.folder
    with managed(folder / "workspace") as manager, running_ui(manager, free_port()) as url:
        with sync_playwright() as playwright:
            page = launch_chromium(playwright).new_page(viewport={"width": 1400, "height": 1000})
            page.goto(url)
            start_from_page(page, arguments.data / "train.jsonl", folder, arguments.steps)
            jobs = finished_jobs(manager)
            expect(page.locator("#train-tab [data-endpoint=url]")).to_be_visible(timeout=LOADING_MILLISECONDS)
            page.screenshot(path=folder / "endpoint.png", full_page=True)
        start_table("Job", "Verdict", "Tuning kept", "Time")
        for job in jobs:
            seconds = (job.ended_at or time.time()) - job.started_at
            print_row(job.kind, job.state.verdict, f"{job.state.report.tuning_kept:.0%}", f"{seconds:.0f} s")

        endpoint = jobs[-1].result
        client = OpenAI(base_url=endpoint.url, api_key="unused")
        rows = list(map(json.loads, (arguments.data / "test.jsonl").read_text().splitlines()[:ASKED_ROWS]))
        with ThreadPoolExecutor(ASKED_ROWS) as pool:
            outcomes = list(pool.map(lambda row: converse(client, endpoint.model, row), rows))
    start_table("Of the test rows", "Count")
    for title in outcomes[0]:
        print_row(title, f"{sum(outcome[title] for outcome in outcomes)} of {len(outcomes)}")


if __name__ == "__main__":
    main()
