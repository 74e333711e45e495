"""A merge against a copy of the same files, and against PEFT's merge: `python -m benchmarks.merging`.

The model is a 3B Llama with random weights, and the adapter has rank 16 on every linear layer.
"""

import os
import shutil
import tempfile
import time
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

from benchmarks.measuring import print_row, random_model, start_table, watch_memory
from webui.core.events import Events, Run
from webui.core.workspace import Workspace
from webui.kinds.merge.writing import write_merged
from webui.models.locate import Source
from webui.models.stored.tensors import ADAPTER_WEIGHTS, read_tensors

RANK = 16
COPY = "Copying the files"
TOOLS = (COPY, "Tuneproof", "PEFT")


@dataclass(frozen=True)
class Measurement:
    seconds_until_written: float
    seconds_until_on_disk: float
    peak_bytes: int


def make_adapter(folder: Path, model: Path) -> None:
    """Writes an adapter with random weights for every projection of the model."""
    shapes = {}
    for name, tensor in read_tensors(model).items():
        if "_proj" in name:
            shapes[name.removesuffix(".weight")] = tensor.shape
    target_modules = sorted({layer.split(".")[-1] for layer in shapes})
    config = LoraConfig(task_type="CAUSAL_LM", r=RANK, lora_alpha=2 * RANK, target_modules=target_modules)
    config.save_pretrained(folder)

    tensors = {}
    for layer, (outputs, inputs) in shapes.items():
        tensors[f"base_model.model.{layer}.lora_A.weight"] = 0.02 * torch.randn(RANK, inputs)
        tensors[f"base_model.model.{layer}.lora_B.weight"] = 0.01 * torch.randn(outputs, RANK)
    save_file(tensors, folder / ADAPTER_WEIGHTS)


def merge_with_peft(model: Path, adapter: Path, output: Path) -> None:
    base = AutoModelForCausalLM.from_pretrained(model)
    merged = PeftModel.from_pretrained(base, adapter).merge_and_unload()
    merged.save_pretrained(output)


def write_output(tool: str, root: Path, until_written: Any, until_on_disk: Any) -> None:
    """Runs one tool, and leaves its seconds in the two values, which are shared with the parent process."""
    model = root / "model"
    adapter = root / "adapter"
    output = root / "output"
    run = Run(Workspace(root / "home"), root, Events(root, echo=False))
    began = time.monotonic()
    if tool == COPY:
        shutil.copytree(model, output)
    elif tool == "Tuneproof":
        output.mkdir()
        write_merged(Source(base="m", weights=model, adapter=adapter), output, dtype=None, run=run)
    else:
        merge_with_peft(model, adapter, output)
    until_written.value = time.monotonic() - began
    os.sync()
    until_on_disk.value = time.monotonic() - began


def measure(tool: str, root: Path) -> Measurement:
    """Runs the tool in a fresh process, so that the peak memory is its own."""
    os.sync()  # or the tool would wait for earlier writes too
    context = get_context("spawn")
    until_written = context.Value("d")
    until_on_disk = context.Value("d")
    process = context.Process(target=write_output, args=(tool, root, until_written, until_on_disk))
    process.start()
    with watch_memory(lambda: process.pid) as peak:
        process.join()
    assert process.exitcode == 0
    shutil.rmtree(root / "output")
    return Measurement(until_written.value, until_on_disk.value, peak.bytes)


def print_measurement(tool: str, measured: Measurement, copy: Measurement) -> None:
    written = measured.seconds_until_written
    on_disk = measured.seconds_until_on_disk
    ratios = f"{written / copy.seconds_until_written:.1f}, {on_disk / copy.seconds_until_on_disk:.1f}"
    print_row(tool, f"{written:.1f} s", f"{on_disk:.1f} s", ratios, f"{measured.peak_bytes / 1e9:.1f} GB")


def main() -> None:
    start_table("", "Until written", "Until on disk", "Times the copy's", "Peak memory")
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        model = random_model(root / "model", tokenizer=root)  # there is no tokenizer there, and a merge needs none
        make_adapter(root / "adapter", model)
        measurements = {}
        for tool in TOOLS:
            measurements[tool] = measure(tool, root)
            print_measurement(tool, measurements[tool], measurements[COPY])


if __name__ == "__main__":
    main()
