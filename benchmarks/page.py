"""How soon the page is up, and each tab answers with 200 models: `python -m benchmarks.page`."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
from playwright.sync_api import Page, sync_playwright
from safetensors.torch import load_file, save_file

from benchmarks.measuring import print_row, start_table
from tests import tiny
from tests.browser.driver import launch_chromium, open_tab, running_ui
from tests.support import free_port, managed, run, tiny_training
from webui.jobs.manager import Manager
from webui.kinds.merge.spec import MergeSpec
from webui.models.folder import read_card
from webui.models.provenance.identity import weights_identity
from webui.models.provenance.origins import model_identity

ROUNDS = 3
MODELS = 200


def seconds_to_import_gradio() -> float:
    began = time.monotonic()
    # `os._exit` leaves the interpreter's shutdown out of the time.
    subprocess.run([sys.executable, "-c", "import gradio, os; os._exit(0)"], check=True)
    return time.monotonic() - began


def seconds_to_first_page(manager: Manager) -> float:
    began = time.monotonic()
    with running_ui(manager, free_port()) as url:
        httpx.get(url, trust_env=False, timeout=60).raise_for_status()
        return time.monotonic() - began


def fill_with_models(manager: Manager, base: Path) -> None:
    """Trains and merges a tiny model, and copies both with their jobs. Each copy has weights of its own."""
    workspace = manager.workspace
    training = run(manager, tiny_training(base, "tuned-0"))
    merge = run(manager, MergeSpec(adapter="tuned-0", name="merged-0"))
    for number in range(1, MODELS // 2):
        adapter = workspace.models / f"tuned-{number}"
        for job, folder in ((training, adapter), (merge, workspace.models / f"merged-{number}")):
            with manager.store.writing() as rows:
                copy = rows.update(rows.add(job.kind, folder.name, None), status="succeeded")
            shutil.copytree(job.folder, copy.folder)
            shutil.copytree(workspace.models / job.name, folder)
            [weights] = folder.glob("*.safetensors")
            save_file(load_file(weights), weights, metadata={"format": "pt", "copy": str(number)})
            card = read_card(folder).model_copy(update={"job": copy.id, "checked": model_identity(folder, workspace)})
            if card.adapter:
                card.adapter = adapter.name
                card.parent_weights[adapter.name] = weights_identity(adapter)
            card.save(folder)


def seconds_to_answer(page: Page, tab: str, ready: str) -> float:
    """Returns the time from a click on the tab until its list or its drop-down has come from the server."""
    route = f"**/live/{tab.lower()}?*" if tab in ("Models", "Jobs") else "**/run/predict*"
    began = time.monotonic()
    with page.expect_response(route) as answer:
        open_tab(page, tab)
    answer.value.finished()
    page.locator(ready).first.wait_for()
    return time.monotonic() - began


def time_the_tabs(manager: Manager) -> None:
    ready = {"Models": "[data-list=models] button", "Jobs": "#jobs-tab .tp-rows button"}
    for tab in ("Chat", "Predict", "Merge", "Deploy", "Train"):
        ready[tab] = f"#{tab.lower()}-tab [role=combobox]:enabled"
    with running_ui(manager, free_port()) as url, sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page(reduced_motion="reduce")
        page.goto(url)
        page.wait_for_timeout(5000)
        rounds = []
        for _ in range(1 + ROUNDS):
            rounds.append({})
            for tab, selector in ready.items():
                rounds[-1][tab] = seconds_to_answer(page, tab, selector)
                page.wait_for_timeout(1500)
    first, *later = rounds
    start_table("Tab", "First opened", "Again")
    for tab in ready:
        print_row(tab, f"{first[tab]:.2f} s", f"{statistics.median(seconds[tab] for seconds in later):.2f} s")


def main() -> None:
    imports = []
    starts = []
    with tempfile.TemporaryDirectory() as temporary, managed(Path(temporary)) as manager:
        for _ in range(ROUNDS):
            imports.append(seconds_to_import_gradio())
            starts.append(seconds_to_first_page(manager))
        print(f"Importing Gradio: {statistics.median(imports):.1f} s. The page: {statistics.median(starts):.1f} s.")
        fill_with_models(manager, tiny.make_model(Path(temporary, "tiny-base"), rope_theta=100.0))
        time_the_tabs(manager)


if __name__ == "__main__":
    main()
