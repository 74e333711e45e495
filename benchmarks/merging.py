"""A merge against a copy of the same files, and against PEFT's merge: `python -m benchmarks.merging`.

The model is a 3B Llama with random weights, and the adapter has rank 16 on every linear layer.
"""

import os
import shutil
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

from benchmarks.measuring import peak_bytes, random_model, table
from webui.core.events import Events, Run
from webui.core.workspace import Workspace
from webui.kinds.merge.writing import write_merged
from webui.models.locate import Source
from webui.models.tensors import ADAPTER_WEIGHTS, read_tensors

RANK = 16


def make_adapter(folder: Path, model: Path) -> None:
    layers = {name.removesuffix(".weight"): each.shape for name, each in read_tensors(model).items() if "_proj" in name}
    LoraConfig(
        task_type="CAUSAL_LM",
        r=RANK,
        lora_alpha=2 * RANK,
        target_modules=sorted({each.split(".")[-1] for each in layers}),
    ).save_pretrained(folder)
    tensors = {}
    for name, (outputs, inputs) in layers.items():
        tensors[f"base_model.model.{name}.lora_A.weight"] = 0.02 * torch.randn(RANK, inputs)
        tensors[f"base_model.model.{name}.lora_B.weight"] = 0.01 * torch.randn(outputs, RANK)
    save_file(tensors, folder / ADAPTER_WEIGHTS)


def work(tool: str, root: Path, seconds: Any) -> None:
    model, adapter, output = root / "model", root / "adapter", root / "output"
    run = Run(Workspace(root / "home"), root, Events(root, echo=False))
    began = time.monotonic()
    if tool == "Copying the files":
        shutil.copytree(model, output)
    elif tool == "Tuneproof":
        output.mkdir()
        write_merged(Source(base="m", weights=model, adapter=adapter), output, None, run)
    else:
        PeftModel.from_pretrained(
            AutoModelForCausalLM.from_pretrained(model), adapter
        ).merge_and_unload().save_pretrained(output)
    seconds[0] = time.monotonic() - began
    os.sync()
    seconds[1] = time.monotonic() - began


def main() -> None:
    row, context = table("", "Until written", "Until on disk", "Times the copy's", "Peak memory"), get_context("spawn")
    with tempfile.TemporaryDirectory() as temporary:
        root, copy = Path(temporary), None
        make_adapter(root / "adapter", random_model(root / "model", root))
        for tool in ("Copying the files", "Tuneproof", "PEFT"):
            os.sync()
            process = context.Process(target=work, args=(tool, root, seconds := context.Array("d", 2)))
            process.start()
            with peak_bytes(lambda process=process: process.pid) as peak:
                process.join()
            assert process.exitcode == 0
            shutil.rmtree(root / "output")
            copy = copy or list(seconds)
            ratios = f"{seconds[0] / copy[0]:.1f}, {seconds[1] / copy[1]:.1f}"
            row(tool, f"{seconds[0]:.1f} s", f"{seconds[1]:.1f} s", ratios, f"{peak[0] / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
