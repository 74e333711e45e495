"""What the benchmarks share: Markdown tables, a watch on peak memory, and a large model with random weights."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil
import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, LlamaConfig

from webui.core.events import read_events
from webui.jobs.job import Job
from webui.models.folder import copy_tokenizer
from webui.system.devices import list_devices

_SAMPLING_SECONDS = 0.05
_LLAMA_3_2_3B = {
    "hidden_size": 3072,
    "intermediate_size": 8192,
    "num_hidden_layers": 28,
    "vocab_size": 128_256,
    "num_attention_heads": 24,
    "num_key_value_heads": 8,
}
_TENSORS_PER_SHARD = 64
# Drawing three billion random numbers is slow. So every tensor repeats one pool of them, from an offset of its own.
_POOL_SIZE = 2**22 + 1
_OFFSET_PER_TENSOR = 997


def print_row(*cells: object) -> None:
    """Prints one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_headings(*headings: str) -> None:
    """Prints the head of a Markdown table."""
    print_row(*headings)
    print_row(*["---"] * len(headings))


def start_table(*headings: str) -> None:
    """Prints the head of a Markdown table, after the blank line that sets it apart."""
    print()
    print_headings(*headings)


def estimate_cells(metrics: dict[str, Any]) -> list[str]:
    """Returns three cells from a job's metrics: its memory estimate, its peak, and how far the estimate is off."""
    estimate = metrics["estimated_bytes"] / 1e9
    peak = metrics["peak_bytes"] / 1e9
    return [f"{estimate:.2f} GB", f"{peak:.2f} GB", f"{estimate / peak - 1:+.0%}"]


def phases(job: Job) -> str:
    """Returns the whole seconds that the job spent in each phase."""
    starts = [(event["phase"], event["at"]) for event in read_events(job.folder) if event.get("phase")]
    starts.append(("", round(job.ended_at or time.time())))
    return ", ".join(f"{phase} {end - start}" for (phase, start), (_, end) in pairwise(starts) if end > start)


def has_gpu() -> bool:
    return list_devices()[0].id.startswith("cuda")


@dataclass
class Peak:
    bytes: int = 0  # the highest so far


@contextmanager
def watch_memory(get_pid: Callable[[], int | None], on_gpu: bool = False) -> Iterator[Peak]:
    """Samples a process's resident memory, or all that is in use on the first GPU, while the block runs.

    `get_pid` returns None while there is no process, as for a job that is still queued. Nothing is sampled then.
    """
    peak = Peak()
    done = threading.Event()

    def used_bytes() -> int:
        pid = get_pid()
        if not pid:
            return 0
        if on_gpu:
            return list_devices()[0].used_bytes
        return psutil.Process(pid).memory_info().rss

    def watch() -> None:
        while not done.wait(_SAMPLING_SECONDS):
            with suppress(psutil.Error):
                peak.bytes = max(peak.bytes, used_bytes())

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()


def random_model(folder: Path, tokenizer: Path) -> Path:
    """Writes a 3B Llama with random bfloat16 weights. Speed does not depend on what the weights know."""
    config = LlamaConfig(
        **_LLAMA_3_2_3B, tie_word_embeddings=True, max_position_embeddings=8192, dtype="bfloat16", eos_token_id=2
    )
    config.architectures = ["LlamaForCausalLM"]
    with torch.device("meta"):
        empty_model = AutoModelForCausalLM.from_config(config)
    config.save_pretrained(folder)
    copy_tokenizer(tokenizer, folder)
    _write_random_weights(folder, {name: parameter.shape for name, parameter in empty_model.named_parameters()})
    return folder


def _write_random_weights(folder: Path, shapes: dict[str, torch.Size]) -> None:
    """Writes one shard at a time, so that the whole model is never in memory."""
    pool = (0.02 * torch.randn(_POOL_SIZE)).bfloat16()
    names = list(shapes)
    weight_map: dict[str, str] = {}
    for number, start in enumerate(range(0, len(names), _TENSORS_PER_SHARD)):
        file_name = f"model-{number}.safetensors"
        shard = {}
        for name in names[start : start + _TENSORS_PER_SHARD]:
            shard[name] = _weight_from(pool, shapes[name], offset=len(weight_map) * _OFFSET_PER_TENSOR)
            weight_map[name] = file_name
        save_file(shard, folder / file_name, {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))


def _weight_from(pool: torch.Tensor, shape: torch.Size, offset: int) -> torch.Tensor:
    count = shape.numel()
    repeated = pool.roll(offset).repeat(math.ceil(count / len(pool)))
    weight = repeated[:count].view(shape)
    is_norm_scale = weight.dim() == 1
    return weight + 1 if is_norm_scale else weight
