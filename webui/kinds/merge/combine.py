"""Several adapters on one base as a single one, each at its weight."""

import shutil
from pathlib import Path

import torch

from webui.core.problems import error
from webui.core.workspace import read_json, write_json
from webui.models import load
from webui.models.folder import (
    ADAPTER_CONFIG,
    GENERATION_CONFIG,
    copy_tokenizer,
    read_card,
    read_template,
    tunes_experts,
)
from webui.models.locate import Source
from webui.models.tensors import ADAPTER_WEIGHTS, fingerprint, main_dtype, read_header, read_tensors, same_fingerprint

_NAME = "combined"


def _require_alike(first: Source, other: Source) -> None:
    name = other.folder.name
    if tunes_experts(other.folder):
        raise error("merge_unsupported.experts", adapter=name)
    if not all(key.endswith(("lora_A.weight", "lora_B.weight")) for key in read_header(other.folder / ADAPTER_WEIGHTS)):
        raise error("merge_unsupported.combine", adapter=name)
    is_same = other.weights == first.weights or same_fingerprint(fingerprint(other.weights), fingerprint(first.weights))
    if not is_same or (other.quantize, other.vision) != (first.quantize, first.vision):
        raise error("wrong_base.shared", adapter=name, trained=other.base, used=first.base)
    if read_template(other.tokenizer) != read_template(first.tokenizer):
        raise error("prompt_mismatch.shared", adapter=name)


def combine(parts: list[tuple[Source, float]], folder: Path) -> Source:
    """Side by side in rank, which makes the update exactly the weighted sum."""
    first = parts[0][0]
    for each, _ in parts:
        _require_alike(first, each)
    # Only the layers' shapes matter. In their stored type the weights are mapped, and never read. They then give way
    # to float32 stand-ins that take no memory, as PEFT would round the adapters to their type.
    base = first.model_copy(update={"adapter": None, "quantize": None})
    stored = "float32" if base.is_quantised else main_dtype(read_tensors(base.weights))
    model = load.load_model(base, stored, placement="cpu", with_adapter=True)
    for each in filter(torch.is_floating_point, model.parameters()):
        each.data = torch.zeros(()).expand(each.shape)
    names = [f"part{at}" for at in range(len(parts))]
    for name, (each, _) in zip(names, parts, strict=True):
        model = load.add_adapter(model, each, name)
        model.peft_config[name].use_rslora = False  # its scale is in the layers already, and must not apply twice
    model.add_weighted_adapter(names, [weight for _, weight in parts], _NAME, combination_type="cat")
    model.save_pretrained(folder, selected_adapters=[_NAME], save_embedding_layers=False)
    made = folder / _NAME
    write_json(made / ADAPTER_CONFIG, read_json(made / ADAPTER_CONFIG) | {"base_model_name_or_path": first.base})
    copy_tokenizer(first.tokenizer, made)
    if first.generation_config.exists():
        shutil.copyfile(first.generation_config, made / GENERATION_CONFIG)
    read_card(first.folder).model_copy(update={"job": None, "started_from": None}).save(made)
    return first.model_copy(update={"adapter": made})
