"""From the command to the page, against importing Gradio: `python -m benchmarks.page`."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from tests.browser.driver import running_ui
from tests.support import free_port, managed
from webui.jobs.manager import Manager

ROUNDS = 3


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


def main() -> None:
    imports = []
    starts = []
    with tempfile.TemporaryDirectory() as temporary, managed(Path(temporary)) as manager:
        for _ in range(ROUNDS):
            imports.append(seconds_to_import_gradio())
            starts.append(seconds_to_first_page(manager))
    print(f"Importing Gradio: {statistics.median(imports):.1f} s. The page: {statistics.median(starts):.1f} s.")


if __name__ == "__main__":
    main()
