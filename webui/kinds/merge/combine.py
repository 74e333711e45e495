"""Several adapters on one base as a single one, each at its weight."""

import shutil
from pathlib import Path
from typing import Any

import torch

from webui.core.problems import error
from webui.core.workspace import read_json, write_json
from webui.models import load
from webui.models.folder import (
    ADAPTER_CONFIG,
    GENERATION_CONFIG,
    copy_tokenizer,
    read_card,
    tunes_experts,
)
from webui.models.locate import Source
from webui.models.prompting.system_prompt import stored_template, system_of, without_system, write_system
from webui.models.stored.tensors import (
    ADAPTER_WEIGHTS,
    fingerprint,
    main_dtype,
    read_header,
    read_tensors,
    same_fingerprint,
)

_NAME = "combined"


def combine(adapters: list[Source], weights: list[float], folder: Path) -> Source:
    """Saves one adapter under `folder` whose update is exactly the weighted sum of these, and returns it.

    Their matrices are concatenated, so its rank is the sum of theirs.
    """
    first = adapters[0]
    for adapter in adapters:
        _require_alike(first, adapter)

    model = _base_without_values(first)
    names = [f"part{number}" for number in range(len(adapters))]
    for name, adapter in zip(names, adapters, strict=True):
        model = load.add_adapter(model, adapter, name)
        model.peft_config[name].use_rslora = False  # its scale is in the layers already, and must not apply twice
    model.add_weighted_adapter(names, weights, _NAME, combination_type="cat")
    model.save_pretrained(folder, selected_adapters=[_NAME], save_embedding_layers=False)

    combined = folder / _NAME
    _copy_settings(adapters, combined)
    return first.model_copy(update={"adapter": combined})


def _require_alike(first: Source, other: Source) -> None:
    name = other.folder.name
    if tunes_experts(other.folder):
        raise error("merge_unsupported.experts", adapter=name)
    tensors = read_header(other.folder / ADAPTER_WEIGHTS)
    if not all(key.endswith(("lora_A.weight", "lora_B.weight")) for key in tensors):
        raise error("merge_unsupported.combine", adapter=name)
    if not _have_same_base(first, other):
        raise error("wrong_base.shared", adapter=name, trained=other.base, used=first.base)
    if without_system(stored_template(other)) != without_system(stored_template(first)):
        raise error("prompt_mismatch.shared", adapter=name)


def _have_same_base(first: Source, other: Source) -> bool:
    if other.weights != first.weights and not same_fingerprint(fingerprint(other.weights), fingerprint(first.weights)):
        return False
    return other.quantize == first.quantize and other.vision == first.vision


def _base_without_values(adapter: Source) -> Any:
    """Returns the adapter's base with layers of the right shapes, which is all that combining needs."""
    base = adapter.model_copy(update={"adapter": None, "quantize": None})
    # In their stored dtype the weights are mapped, and never read.
    stored_dtype = "float32" if base.is_quantized else main_dtype(read_tensors(base.weights))
    model = load.load_model(base, stored_dtype, placement="cpu", with_adapter=True)
    # PEFT would round the adapters to that dtype, so the weights give way to float32 stand-ins that take no memory.
    for parameter in model.parameters():
        if parameter.is_floating_point():
            parameter.data = torch.zeros(()).expand(parameter.shape)
    return model


def _copy_settings(adapters: list[Source], folder: Path) -> None:
    """Copies those of the first adapter. A system prompt and a reply form are kept if they suit all."""
    adapter, *others = adapters
    system = system_of(adapter) if len(set(map(system_of, adapters))) == 1 else None
    card = read_card(adapter.folder)
    form = card.reply_form
    for other in others:
        form = form.with_earlier(read_card(other.folder).reply_form) if form else None

    config = read_json(folder / ADAPTER_CONFIG)
    write_json(folder / ADAPTER_CONFIG, config | {"base_model_name_or_path": adapter.base})
    copy_tokenizer(adapter.tokenizer, folder)
    if adapter.generation_config.exists():
        shutil.copyfile(adapter.generation_config, folder / GENERATION_CONFIG)
    write_system(folder, system)
    changes = {"job": None, "started_from": None, "system": system, "reply_form": form, "reference": None}
    card.model_copy(update=changes | {"calibration": None}).save(folder)
