"""An extraction task and a tool-call task, from a file to a score in the browser: `python -m benchmarks.tasks`.

The scores that the page shows are set beside a count made through the `openai` client. The rows are generated.
"""

import argparse
import json
import random
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from openai import OpenAI
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.measuring import print_row, start_table
from tests import tiny
from tests.browser.driver import launch_chromium, open_tab, press, running_ui, type_into
from tests.support import free_port, managed, run
from webui.data.conversation import Conversation, plain_call
from webui.data.snapshot import HELD_OUT_FILE, job_rows
from webui.jobs.manager import Manager
from webui.kinds.deploy.spec import DeploySpec
from webui.models.catalog import SMALLEST
from webui.models.folder import TEMPLATE, read_card
from webui.models.locate import find

ROWS = 200
WAIT_MILLISECONDS = 1_800_000
ITEMS = ("tent", "stove", "lamp", "kettle", "rope", "compass", "blanket", "paddle", "helmet", "whistle", "hammock")
CITIES = ("Oslo", "Lima", "Cairo", "Porto", "Hanoi", "Quito", "Perth", "Turin", "Riga", "Accra", "Osaka", "Leeds")
COUNTS = {"a pair of": 2, "three": 3, "half a dozen": 6, "a dozen": 12, "7": 7, "15": 15, "twenty": 20, "nine": 9}
FORMS = ("Send {} {}s to {}.", "We need {} {}s in {}.", "Can you ship {} {}s? I live in {}.")
PARAMETERS = {"item": {"type": "string"}, "quantity": {"type": "integer"}, "city": {"type": "string"}}
TOOLS = [
    {"type": "function", "function": {"name": "order", "parameters": {"type": "object", "properties": PARAMETERS}}}
]

Json = dict[str, Any]


def orders() -> list[tuple[str, Json]]:
    generator = random.Random(0)
    rows = {}
    while len(rows) < ROWS:
        count, item, city, form = (generator.choice(list(choices)) for choices in (COUNTS, ITEMS, CITIES, FORMS))
        rows[form.format(count, item, city)] = {"item": item, "quantity": COUNTS[count], "city": city}
    return list(rows.items())


def extraction_row(question: str, order: Json) -> Json:
    return {"question": question, "answer": order}


def tool_row(question: str, order: Json) -> Json:
    call = {"type": "function", "function": {"name": "order", "arguments": order}}
    answer = {"role": "assistant", "content": "", "tool_calls": [call]}
    return {"messages": [{"role": "user", "content": question}, answer], "tools": TOOLS}


def with_tool_template(manager: Manager, folder: Path) -> str:
    """SmolLM2's own template has no place for tools. Qwen2.5's uses the same special tokens."""
    shutil.copytree(find(SMALLEST, manager.workspace, trust_remote_code=False).weights, folder)
    (folder / TEMPLATE).write_text(tiny.real_template_tokenizer("qwen2_5").chat_template, "utf-8")
    return str(folder)


def scores_in_browser(page: Page, model: str, file: Path, screenshots: Path | None) -> tuple[str, str]:
    """Returns the training's headline, and the evaluation's main score."""
    train = page.locator("#train-tab")
    evaluate = page.locator("#eval-tab")
    open_tab(page, "Train")
    train.locator("input[type=file]").first.set_input_files(file)
    expect(train.locator(".tp-dataset")).to_contain_text(f": {ROWS}")
    type_into(train, "Base model", model)
    press(train, "Start training")
    expect(train.locator(".tp-job h2").last).to_have_text(file.stem)
    expect(train.locator(".tp-job").last).to_have_attribute("data-status", "succeeded")
    lead = train.locator("[data-score] h3")
    headline = lead.inner_text() if lead.count() else "not scored"
    if screenshots:
        page.screenshot(path=screenshots / f"{file.stem}-train.png", full_page=True)
    press(train, "Evaluate it")
    press(evaluate, "Evaluate")
    expect(evaluate.locator(".tp-job h2")).to_have_text(file.stem)
    expect(evaluate.locator(".tp-job")).to_have_attribute("data-status", "succeeded")
    if screenshots:
        page.screenshot(path=screenshots / f"{file.stem}-eval.png", full_page=True)
    return headline, evaluate.locator(".tp-kept b").inner_text()


def fields_right(message: Any, row: Conversation) -> float:
    wanted = json.loads(row.messages[-1]["content"])
    try:
        got = json.loads(message.content)
    except ValueError:
        return 0
    return sum(got.get(key) == value for key, value in wanted.items()) / len(wanted)


def calls_right(message: Any, row: Conversation) -> float:
    made = [
        {"name": call.function.name, "arguments": json.loads(call.function.arguments)}
        for call in message.tool_calls or ()
    ]
    return made == [plain_call(call) for call in row.messages[-1]["tool_calls"]]


def count_with_client(manager: Manager, name: str, score: Callable[[Any, Conversation], float]) -> list[str]:
    """Returns the mean score on the held-out rows, also with a forced call if they have tools, and the verdict."""
    rows = list(job_rows(manager.workspace.jobs / str(read_card(manager.workspace.models / name).job), HELD_OUT_FILE))
    deployment = run(manager, DeploySpec(model=name))
    variants: list[Json] = [{"tools": rows[0].tools, "tool_choice": way} for way in ("auto", "required")]
    means = []
    with OpenAI(base_url=deployment.result.url, api_key="unused") as client:
        for options in variants if rows[0].tools else [{}]:
            create = partial(client.chat.completions.create, model=name, temperature=0, max_tokens=200, **options)
            with ThreadPoolExecutor(16) as pool:
                replies = [pool.submit(create, messages=row.messages[:-1]) for row in rows]
            scores = [score(reply.result().choices[0].message, row) for reply, row in zip(replies, rows, strict=True)]
            means.append(f"{fmean(scores):.1%}")
    manager.stop(deployment.id)
    tried = ", ".join(f"{name} {check.status}" for name, check in deployment.state.report.requests.items())
    return [", forced ".join(means), f"{deployment.state.verdict}: {tried}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshots", type=Path, help="a folder for pictures of the results")
    screenshots = parser.parse_args().screenshots
    expect.set_options(timeout=WAIT_MILLISECONDS)
    start_table("Task", "The training's result", "Evaluate", "The client's count", "Its deployment")
    with (
        tempfile.TemporaryDirectory() as scratch,
        managed(Path(scratch, "workspace")) as manager,
        running_ui(manager, free_port()) as url,
        sync_playwright() as playwright,
    ):
        page = launch_chromium(playwright).new_page(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
        tasks = [
            ("extraction", SMALLEST, extraction_row, fields_right),
            ("calls", with_tool_template(manager, Path(scratch, "SmolLM2-with-tools")), tool_row, calls_right),
        ]
        for name, model, make_row, score in tasks:
            file = Path(scratch, f"{name}.jsonl")
            file.write_text("".join(json.dumps(make_row(*order)) + "\n" for order in orders()), "utf-8")
            page.goto(url)
            shown = scores_in_browser(page, model, file, screenshots)
            print_row(name, *shown, *count_with_client(manager, name, score))


if __name__ == "__main__":
    main()
