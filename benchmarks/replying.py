"""The speed of a reply on a CPU, against llama-server and against reading the weights: `python -m benchmarks.replying`.

It needs llama-server and llama-quantize. All engines run at once, and are asked in turns.
"""

import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median

import torch
from peft import LoraConfig, get_peft_model

from benchmarks.measuring import print_row, start_table
from benchmarks.serving import CHATS, chat_request
from webui.core.workspace import Workspace
from webui.export.gguf_format.writer import write_gguf
from webui.jobs.worker_process import WORKER_ENVIRONMENT
from webui.models import load
from webui.models.catalog import SMALLEST
from webui.models.locate import Source, find
from webui.models.prompting.tokenizer import load_format
from webui.serve.client import Client
from webui.serve.launch import Launch
from webui.serve.registry import default_engine
from webui.serve.running import start_engine
from webui.system import programs

ROUNDS = 5
ADAPTERS = 4
RANK = 16
TICKETS = count()


def random_adapter(base: Source, folder: Path) -> Source:
    config = LoraConfig(task_type="CAUSAL_LM", r=RANK, target_modules="all-linear", init_lora_weights=False)
    get_peft_model(load.load_model(base, "float32"), config).save_pretrained(folder)
    return base.model_copy(update={"adapter": folder})


def gguf_files(base: Source, folder: Path) -> dict[str, Path]:
    files = {precision: folder / f"{precision}.gguf" for precision in ("F32", "F16")}
    write_gguf(base, load_format(base), files["F16"], "m", progress=lambda done, total: None)
    subprocess.run(
        [programs.find("llama-quantize"), files["F16"], files["F32"], "F32"], check=True, capture_output=True
    )
    return files


def reading_rate(weights: torch.Tensor) -> float:
    """Returns how often a second all cores can read so many values, which is the most tokens that one chat can get."""
    began = time.monotonic()
    for _ in range(CHATS):
        weights.sum()
    return CHATS / (time.monotonic() - began)


def chat_rate(client: Client, stop_ids: list[int], names: list[str]) -> float:
    """Returns the tokens a second of streamed chats at once, one for each name, with their prompts' time."""

    def chat(name: str) -> int:
        request = chat_request(name, next(TICKETS), stop_ids)
        del request["stream"], request["stream_options"]
        *_, last = client.pieces(**request, temperature=0)
        assert last.finish_reason == "length"
        return request["max_tokens"]

    began = time.monotonic()
    with ThreadPoolExecutor(len(names)) as threads:
        return sum(threads.map(chat, names)) / (time.monotonic() - began)


def main() -> None:
    os.environ |= WORKER_ENVIRONMENT
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as running:
        folder = Path(temporary)
        workspace = Workspace(folder / "home")
        base = find(SMALLEST, workspace, trust_remote_code=False)
        stop_ids = load_format(base).stop_ids

        def chats_on(source: Source, **options: object) -> Callable[[list[str]], float]:
            launch = Launch(source=source, name="base", engine=default_engine(source).name, batches=True, **options)
            return partial(chat_rate, running.enter_context(start_engine(launch)).client, stop_ids)

        measures: dict[str, Callable[[], float]] = {}
        for precision, file in gguf_files(base, folder).items():
            measures[f"llama-server, {precision}"] = partial(
                chats_on(find(str(file), workspace, trust_remote_code=False)), ["base"]
            )
        adapters = {f"a{number}": random_adapter(base, folder / f"a{number}") for number in range(ADAPTERS)}
        builtin = chats_on(base, adapters=adapters)
        weights = torch.ones(load.load_model(base, "float32").num_parameters())
        measures |= {
            "Reading the weights in float32": partial(reading_rate, weights),
            "Built-in engine": partial(builtin, ["base"]),
            "The same, with an adapter": partial(builtin, ["a0"]),
            f"{CHATS} chats for one adapter": partial(builtin, CHATS * ["a0"]),
            f"{CHATS} chats for {ADAPTERS} adapters": partial(builtin, list(islice(cycle(adapters), CHATS))),
        }
        rates = defaultdict(list)
        for _ in range(ROUNDS):
            for title, measure in measures.items():
                rates[title].append(measure())

    start_table("", "Tokens a second", "Times llama-server's in F32")
    for title, measured in rates.items():
        print_row(title, f"{median(measured):.0f}", f"{median(measured) / median(rates['llama-server, F32']):.2f}")


if __name__ == "__main__":
    main()
