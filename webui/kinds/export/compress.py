"""Quantise with llm-compressor. This runs in that library's own environment, so it imports nothing of Tuneproof."""

import json
import sys
from pathlib import Path


def main(request: Path) -> None:
    import torch
    from compressed_tensors.quantization import preset_name_to_scheme
    from datasets import Dataset
    from llmcompressor import oneshot
    from llmcompressor.modifiers.quantization import GPTQModifier
    from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer

    asked = json.loads(request.read_text("utf-8"))
    settings = {"trust_remote_code": asked["trust_remote_code"]}
    loader = AutoModelForImageTextToText if asked["has_towers"] else AutoModelForCausalLM
    model = loader.from_pretrained(asked["model"], dtype=asked["dtype"], use_safetensors=True, **settings)
    linears = {name: each for name, each in model.named_modules() if isinstance(each, torch.nn.Linear)}
    # Text never reaches a vision or audio tower, so nothing would calibrate it.
    calibrated = {*model.get_decoder().modules()} - {model.get_output_embeddings()}
    layers = {name: each for name, each in linears.items() if each in calibrated}
    scheme = preset_name_to_scheme(asked["scheme"], ["Linear"])
    kept = [name for name in linears if name not in layers]
    kept += [name for name, each in layers.items() if each.out_features < 32 or name.endswith(".gate")]  # routers
    if scheme.weights.group_size:  # the largest that divides every layer, of those that vLLM has kernels for
        widths = {each.in_features for name, each in layers.items() if name not in kept}
        scheme.weights.group_size = next((size for size in (128, 64) if not any(each % size for each in widths)), 32)
    rows = asked["rows"]
    oneshot(
        model=model,
        processor=AutoTokenizer.from_pretrained(asked["model"], **settings),
        dataset=Dataset.from_dict({"input_ids": rows, "attention_mask": [[1] * len(each) for each in rows]}),
        recipe=GPTQModifier(config_groups={"all": scheme}, ignore=kept),
        num_calibration_samples=len(rows),
        max_seq_length=max(map(len, rows)),
    )
    model.save_pretrained(asked["output"], save_compressed=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
