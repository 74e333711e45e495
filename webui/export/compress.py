"""Quantize with llm-compressor. This runs in that library's own environment, so it imports nothing of Tuneproof.

Its one argument is a JSON file with the request, which `to_compressed.py` writes.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from compressed_tensors.quantization import preset_name_to_scheme
from datasets import Dataset
from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import GPTQModifier
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer

_MIN_OUTPUTS = 32  # a layer with fewer is taken for a router
_GROUP_SIZES = (128, 64, 32)  # those that vLLM has kernels for


def _layers_to_skip(model: Any, linear_layers: dict[str, torch.nn.Linear]) -> list[str]:
    """Returns the names of the layers that keep their precision: routers, the output head, and other towers.

    Text never reaches a vision or audio tower, so nothing would calibrate it.
    """
    calibrated = set(model.get_decoder().modules()) - {model.get_output_embeddings()}
    uncalibrated = []
    routers = []
    for name, layer in linear_layers.items():
        if layer not in calibrated:
            uncalibrated.append(name)
        elif layer.out_features < _MIN_OUTPUTS or name.endswith(".gate"):
            routers.append(name)
    return uncalibrated + routers


def _group_size(input_widths: set[int]) -> int:
    """Returns the largest group size that divides every width, or else the smallest there is."""
    for size in _GROUP_SIZES:
        if all(width % size == 0 for width in input_widths):
            return size
    return min(_GROUP_SIZES)


def _recipe(model: Any, scheme_name: str) -> GPTQModifier:
    linear_layers = {name: module for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)}
    skipped = _layers_to_skip(model, linear_layers)
    scheme = preset_name_to_scheme(scheme_name, ["Linear"])
    if scheme.weights.group_size:
        input_widths = {layer.in_features for name, layer in linear_layers.items() if name not in skipped}
        scheme.weights.group_size = _group_size(input_widths)
    return GPTQModifier(config_groups={"all": scheme}, ignore=skipped)


def _list_as_skipped(config_file: Path, names: list[str]) -> None:
    """It lists the skipped layers under the checkpoint's names, which vLLM reads. transformers wants the modules'."""
    config = json.loads(config_file.read_text("utf-8"))
    settings = config["quantization_config"]
    settings["ignore"] = list(dict.fromkeys([*settings["ignore"], *names]))
    config_file.write_text(json.dumps(config, indent=2), "utf-8")


def main(request_file: Path) -> None:
    request = json.loads(request_file.read_text("utf-8"))
    trust_remote_code = request["trust_remote_code"]
    loader = AutoModelForImageTextToText if request["has_towers"] else AutoModelForCausalLM
    model = loader.from_pretrained(
        request["model"], dtype=request["dtype"], use_safetensors=True, trust_remote_code=trust_remote_code
    )
    recipe = _recipe(model, request["scheme"])
    skipped = list(recipe.ignore)
    rows = request["rows"]
    attention_masks = [[1] * len(row) for row in rows]
    oneshot(
        model=model,
        processor=AutoTokenizer.from_pretrained(request["model"], trust_remote_code=trust_remote_code),
        dataset=Dataset.from_dict({"input_ids": rows, "attention_mask": attention_masks}),
        recipe=recipe,
        num_calibration_samples=len(rows),
        max_seq_length=max(map(len, rows)),
    )
    model.save_pretrained(request["output"], save_compressed=True)
    _list_as_skipped(Path(request["output"], "config.json"), skipped)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
