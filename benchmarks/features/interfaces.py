"""What each interface adds to a job: `python -m benchmarks.features.interfaces`.

All four hand their jobs to one queue. So they differ only in the time before a job runs, and after it has ended.
"""

import json
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from openai import OpenAI
from playwright.sync_api import Page, expect, sync_playwright

import tuneproof
from benchmarks.measuring import print_row, start_table
from tests import support, tiny
from tests.browser.driver import drop, launch_chromium, press, running_ui, type_into
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.system.keys import Keys

ROW_COUNTS = (100, 100_000)
_POLL_SECONDS = 0.05
_RUNNING_SECONDS = 3  # long enough for the page to show that it runs
_PATIENCE_MILLISECONDS = 120_000

# Starts a training on a file, and returns once the user can see that it has ended.
Interface = Callable[[Path], None]


def write_rows(file: Path, count: int) -> Path:
    with file.open("w") as lines:
        for number in range(count):
            question = {"role": "user", "content": f"Where is parcel {number} of {file.name}? " * 6}
            lines.write(json.dumps({"messages": [question, {"role": "assistant", "content": f"In {number}"}]}) + "\n")
    return file


def by_command(manager: Manager, model: Path, file: Path) -> None:
    support.tuneproof(manager, "train", "--model", model, "--data", file, "--name", "command")


def by_python(model: Path, file: Path) -> None:
    try:
        tuneproof.train(model, file, "python").wait(progress=False)
    except tuneproof.TuneproofError as ending:
        assert ending.job, ending


def by_api(client: OpenAI, model: Path, file: Path) -> None:
    uploaded = client.files.create(file=file, purpose="fine-tune")
    job = client.fine_tuning.jobs.create(model=str(model), training_file=uploaded.id)
    while job.status in ("validating_files", "queued", "running"):
        time.sleep(_POLL_SECONDS)
        job = client.fine_tuning.jobs.retrieve(job.id)


def by_page(page: Page, file: Path) -> None:
    """Its time includes the upload, and the summary that the user waits for before pressing the button."""
    train = page.locator("#train-tab")
    drop(page, file)
    expect(train.get_by_label("Name", exact=True)).to_have_value(file.stem)
    expect(train.locator(".tp-example")).to_contain_text(file.name)
    press(train, "Start training")
    for status in ("running", "stopped"):
        page.wait_for_function(f"() => document.querySelector('#train-tab .tp-job[data-status={status}]')")


def stop_once_running(manager: Manager, since: float) -> Job:
    """A stop ends the job at a known moment, and at once however large its file is."""

    def started() -> Job | None:
        return next((job for job in manager.active() if job.queued_at > since and job.pid), None)

    job = support.wait_for(started)
    time.sleep(_RUNNING_SECONDS)
    manager.stop(job.id)
    return manager.get(job.id)


def waits(interface: Interface, file: Path, manager: Manager) -> list[str]:
    """Returns the time until the job runs, and from its end until the user knows."""
    began = time.time()
    with ThreadPoolExecutor(1) as thread:
        stopping = thread.submit(stop_once_running, manager, began)
        interface(file)
        known = time.time()
    job = stopping.result()
    return [f"{job.started_at - began:.1f} s", f"{known - job.ended_at:.1f} s"]


def main() -> None:
    expect.set_options(timeout=_PATIENCE_MILLISECONDS)
    with tempfile.TemporaryDirectory() as temporary, support.managed(Path(temporary, "workspace")) as manager:
        os.environ["TUNEPROOF_HOME"] = str(manager.workspace.root)
        model = tiny.make_model(Path(temporary, "tiny"))
        files = [write_rows(Path(temporary, f"rows-{count}.jsonl"), count) for count in ROW_COUNTS]
        key = Keys(manager.workspace).add("benchmark", may_train=True)
        with running_ui(manager, support.free_port()) as url, sync_playwright() as playwright:
            page = launch_chromium(playwright).new_page(reduced_motion="reduce")
            page.goto(url)
            expect(page.get_by_role("combobox", name="Base model", exact=True).first).to_be_enabled()
            type_into(page.locator("#train-tab"), "Base model", model)
            interfaces: dict[str, Interface] = {
                "The command": partial(by_command, manager, model),
                "Python": partial(by_python, model),
                "The API": partial(by_api, OpenAI(base_url=f"{url}/v1", api_key=key), model),
                "The page": partial(by_page, page),
            }
            start_table("Interface", "Rows", "Until the job runs", "From its end until that shows")
            for name, interface in interfaces.items():
                for count, file in zip(ROW_COUNTS, files, strict=True):
                    print_row(name, f"{count:,}", *waits(interface, file, manager))


if __name__ == "__main__":
    main()
