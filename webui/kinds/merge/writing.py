"""Write a merged model into a folder, for the merge job and for other jobs that need a whole model."""

import shutil
from pathlib import Path
from typing import Any

from webui.core.events import Run
from webui.core.log import log
from webui.core.problems import error, warning
from webui.core.workspace import read_json
from webui.models.folder import CONFIG, GENERATION_CONFIG, overflows_float16, read_card, require_mergeable, text_config
from webui.models.locate import Source
from webui.models.merging.apply import Merger
from webui.models.merging.files import copy_settings
from webui.models.merging.plan import NeedsPeft, make_plan
from webui.models.prompting.system_prompt import system_of, write_system
from webui.models.provenance.identity import weights_identity
from webui.models.size.shape import quant_method
from webui.models.stored.tensors import adapter_digest
from webui.verify.artefact import reference_for
from webui.verify.reference import Reference, keep_reference

_PLAIN_BASE = ".plain"  # the dequantized base, in the new model's folder while that is made
_SETTINGS_PEFT_MAY_CHANGE = ("vocab_size", "tie_word_embeddings", "num_hidden_layers")


def as_whole_model(source: Source, folder: Path, run: Run, dtype: str | None = None) -> Source:
    """Returns a whole model for a job's own use: the source itself, or its adapter merged into the new `folder`."""
    if source.adapter is None:
        return source
    folder.mkdir()
    write_with_card(source, str(source.adapter), reference_for(source, run), folder, dtype, run)
    return Source(base=str(folder), weights=folder, vision=source.vision, trust_remote_code=source.trust_remote_code)


def write_with_card(
    source: Source, adapter_name: str, reference: Reference | None, folder: Path, dtype: str | None, run: Run
) -> str:
    """Fills `folder` with the merged model and a card that says what it is, and keeps its reference.

    Returns its dtype.
    """
    plain_source = _with_plain_base(source, folder / _PLAIN_BASE, run)
    dtype = write_merged(plain_source, folder, dtype, run)
    shutil.rmtree(folder / _PLAIN_BASE, ignore_errors=True)
    system = system_of(source)
    write_system(folder, system)

    was_trained_on_quantized = reference is not None and reference.quantized
    changes = {
        "job": run.job,
        "adapter": adapter_name,
        "adapter_sha256": adapter_digest(source.folder),
        "base": source.base,
        "base_revision": source.revision,
        "parent_weights": source.base_identity | {adapter_name: weights_identity(source.folder)},
        "system": system,
        "verdict": None,
        "checked": None,
        "quantize": None,
        "started_from": None,
        "other_weights": was_trained_on_quantized and not source.is_quantized,
    }
    read_card(source.folder).model_copy(update=changes).save(folder)
    if reference:
        keep_reference(reference, folder, run.workspace)
    return dtype


def _with_plain_base(source: Source, folder: Path, run: Run) -> Source:
    """Returns the source, with its base dequantized into `folder` if that is quantized.

    An adapter learned to make up for its base's rounding, so it goes into exactly the rounded weights.
    """
    if not source.is_quantized:
        return source
    from webui.models import (
        load,
        quantized,  # only now are transformers and PEFT worth their import
    )

    run.events.phase("unpacking")
    folder.mkdir()
    if quant_method(source.weights) == "mxfp4" and not source.quantize:
        quantized.unpack_mxfp4(source.weights, folder)
        copy_settings(source.model_copy(update={"adapter": None}), folder, "bfloat16", {})
        return source.model_copy(update={"weights": folder})

    precision = load.serving_precision(source)
    has_vision_tower = "vision_config" in read_json(source.weights / CONFIG)
    base = source.model_copy(update={"adapter": None, "vision": has_vision_tower})
    quantized.write_dequantized(load.load_model(base, precision, with_adapter=True), folder)
    load.release_memory()
    copy_settings(base, folder, precision, {})
    return source.model_copy(update={"weights": folder, "quantize": None})


def write_merged(source: Source, folder: Path, dtype: str | None, run: Run) -> str:
    """Fills `folder` with a model that plain transformers loads. Returns its dtype."""
    run.events.phase("merging")
    try:
        plan = make_plan(source)
    except NeedsPeft:
        dtype = dtype or "float32"  # nothing predicts what rounding would cost here
        config_changes = _merge_with_peft(source, folder, dtype)
    else:
        merger = Merger(plan, source.folder)
        if dtype is None:
            dtype = _default_dtype(merger, source, run)
        _require_disk_space(folder, merger.total_bytes(dtype))
        merger.write(folder, dtype, run.events.progress)
        config_changes = plan.config_changes
    copy_settings(source, folder, dtype, config_changes)
    return dtype


def _default_dtype(merger: Merger, source: Source, run: Run) -> str:
    """Returns the dtype that keeps the update, and warns if that is finer than the base's."""
    dtype = merger.choose_dtype(float16_is_safe=not overflows_float16(source.weights))
    if dtype != merger.base_dtype:
        kept = merger.survival(merger.base_dtype)
        run.events.problem(warning("precision_raised.any", base=merger.base_dtype, kept=kept, dtype=dtype))
    return dtype


def _require_disk_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise error("disk_full.ahead", needed=needed / 1e9, free=free / 1e9, path=folder.parent)


def _merge_with_peft(source: Source, folder: Path, dtype: str) -> dict[str, Any]:
    """Merges any kind of adapter, with the whole model in memory. Returns the changes to the config."""
    import torch

    from webui.models.load import load_model

    require_mergeable(source.folder)
    log("merging_in_memory")
    tuned = load_model(source, "float32", placement="cpu")
    if not hasattr(tuned.base_model, "merge_and_unload"):
        raise error("merge_unsupported.kind", kind=tuned.peft_type.value)
    if _has_bias_without_a_place(tuned):
        raise error("merge_unsupported.bias")
    model = tuned.merge_and_unload(safe_merge=True).to(getattr(torch, dtype))
    model.save_pretrained(folder)
    (folder / GENERATION_CONFIG).unlink(missing_ok=True)

    saved = text_config(folder)
    base = text_config(source.weights)
    return {key: saved[key] for key in _SETTINGS_PEFT_MAY_CHANGE if key in saved and saved[key] != base.get(key)}


def _has_bias_without_a_place(tuned: Any) -> bool:
    biased = [layer for layer in tuned.modules() if any(getattr(layer, "lora_bias", {}).values())]
    return any(getattr(layer.get_base_layer(), "bias", None) is None for layer in biased)
