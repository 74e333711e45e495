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

if __name__ == "__main__":
    imports, starts = [], []
    with tempfile.TemporaryDirectory() as temporary, managed(Path(temporary)) as manager:
        for _ in range(3):
            began = time.monotonic()
            subprocess.run([sys.executable, "-c", "import gradio, os; os._exit(0)"], check=True)
            imports.append(time.monotonic() - began)
            began = time.monotonic()
            with running_ui(manager, free_port()) as url:
                httpx.get(url, trust_env=False, timeout=60).raise_for_status()
                starts.append(time.monotonic() - began)
    print(f"Importing Gradio: {statistics.median(imports):.1f} s. The page: {statistics.median(starts):.1f} s.")
