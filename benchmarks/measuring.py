"""What the benchmarks share."""

import json
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, LlamaConfig

from webui.models.folder import copy_tokenizer
from webui.system.devices import list_devices

# Llama 3.2's 3B.
THREE_BILLION = {"hidden_size": 3072, "intermediate_size": 8192, "num_hidden_layers": 28, "vocab_size": 128_256}
THREE_BILLION |= {"num_attention_heads": 24, "num_key_value_heads": 8}


def table(*headings: str) -> Callable[..., None]:
    """Prints a Markdown table's head, and returns what prints a row."""

    def row(*cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    print()
    row(*headings)
    row(*["---"] * len(headings))
    return row


@contextmanager
def peak_bytes(pid: Callable[[], int | None], on_gpu: bool = False) -> Iterator[list[int]]:
    """Of one process, or of the first card. The list holds the highest so far."""
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            with suppress(psutil.Error):
                if found := pid():
                    used = list_devices()[0].used_bytes if on_gpu else psutil.Process(found).memory_info().rss
                    peak[0] = max(peak[0], used)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()


def random_model(folder: Path, tokenizer: Path) -> Path:
    """A 3B Llama in bfloat16, written a shard at a time. Speed does not depend on what the weights know."""
    config = LlamaConfig(
        **THREE_BILLION, tie_word_embeddings=True, max_position_embeddings=8192, dtype="bfloat16", eos_token_id=2
    )
    config.architectures = ["LlamaForCausalLM"]
    with torch.device("meta"):
        shapes = {name: each.shape for name, each in AutoModelForCausalLM.from_config(config).named_parameters()}
    config.save_pretrained(folder)
    copy_tokenizer(tokenizer, folder)
    pool, names, places = (0.02 * torch.randn(2**22 + 1)).bfloat16(), list(shapes), {}
    for number in range(math.ceil(len(names) / 64)):
        shard = {}
        for name in names[64 * number : 64 * number + 64]:
            count = shapes[name].numel()
            values = pool.roll(len(places) * 997).repeat(math.ceil(count / len(pool)))[:count].view(shapes[name])
            shard[name], places[name] = values + 1 if values.dim() == 1 else values, f"model-{number}.safetensors"
        save_file(shard, folder / f"model-{number}.safetensors", {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    return folder
