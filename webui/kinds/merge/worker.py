"""Merge an adapter into its base, then check the folder in a fresh process."""

import shutil
from pathlib import Path
from typing import Any

from webui.core.events import Run
from webui.core.problems import ProblemError, error, warning
from webui.core.workspace import read_json
from webui.kinds.deploy.room import float32_outgrows
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.result import MergeResult
from webui.kinds.merge.spec import MergeSpec
from webui.models.folder import (
    CONFIG,
    GENERATION_CONFIG,
    REFERENCE,
    overflows_float16,
    read_card,
    text_config,
)
from webui.models.locate import Source, fetch, find, trained_on
from webui.models.merging.apply import Merger
from webui.models.merging.files import copy_settings
from webui.models.merging.plan import NeedsPeft, make_plan
from webui.models.precision import quantisation
from webui.models.shape import stored_bits
from webui.models.tensors import adapter_digest
from webui.system.devices import held_cards
from webui.verify.artefact import check_folder, reference_for
from webui.verify.reference import Reference, probe_rows

_PLAIN, _COMBINED = ".plain", ".combined"  # in the new model's folder, while it is made


def merge(spec: MergeSpec, run: Run) -> None:
    output, trust = run.workspace.models / spec.name, spec.trust_remote_code
    parts = [(fetch(name, run, trust, spec.base), weight) for name, weight in spec.parts] if spec.combines else []
    if read_card(output).job != run.job:  # else it was interrupted during its check
        source = parts[0][0] if parts else fetch(spec.adapter, run, trust, spec.base)
        try:
            _make_model(spec, source, parts, run)
        except ProblemError as failure:
            named = trained_on(source.folder)
            if failure.problem.code == "adapter_mismatch" and named and named != source.base:
                again = spec.changed(base=None)
                raise error("wrong_base.shapes", used=source.base, trained=named, action=again) from failure
            raise
    run.events.output(output)
    merged = find(spec.name, run.workspace, trust_remote_code=trust)
    survived = check_folder(merged, run, [adapter for adapter, _ in parts])
    run.events.result(MergeResult(survived=survived))


def _make_model(spec: MergeSpec, source: Source, parts: list[tuple[Source, float]], run: Run) -> None:
    if spec.original_weights and stored_bits(source.weights):
        raise error("merge_unsupported.quantised", base=source.base)
    with run.workspace.new_model(spec.name, run.job) as folder:
        if parts:
            from webui.kinds.merge.combine import combine  # only now are transformers and PEFT worth their import

            source = combine(parts, folder / _COMBINED)
        reference = reference_for(source, run, rows=probe_rows([each.folder for each, _ in parts]))
        into = source.model_copy(update={"quantize": None}) if spec.original_weights else source
        dtype = _write_with_card(into, spec.adapter, reference, folder, spec.dtype, run)
        if dtype == "float32" and not parts:
            unmerged = DeploySpec(model=spec.adapter, trust_remote_code=spec.trust_remote_code)
            if too_large := float32_outgrows(folder, held_cards(), unmerged):
                run.events.problem(too_large)
        if parts:
            shutil.rmtree(folder / _COMBINED)
            unnamed = {"adapter": None, "adapter_sha256": None, "combined": dict(spec.parts)}
            read_card(folder).model_copy(update=unnamed).save(folder)
        run.events.resolved(spec.changed(base=source.base, dtype=dtype))


def _write_with_card(
    source: Source, adapter: str, reference: Reference | None, folder: Path, dtype: str | None, run: Run
) -> str:
    dtype = write_merged(_with_plain_base(source, folder / _PLAIN, run), folder, dtype, run)
    shutil.rmtree(folder / _PLAIN, ignore_errors=True)
    if reference:
        (folder / REFERENCE).write_text(reference.model_dump_json(), "utf-8")
    made = {"job": run.job, "adapter": adapter, "base": source.base, "base_revision": source.revision}
    made |= {"adapter_sha256": adapter_digest(source.folder), "verdict": None, "quantize": None, "started_from": None}
    card = read_card(source.folder).model_copy(update=made)
    card.other_weights = bool(reference and reference.quantised) and not source.is_quantised
    card.save(folder)
    return dtype


def _with_plain_base(source: Source, folder: Path, run: Run) -> Source:
    """An adapter learned to make up for its base's rounding, so it goes into exactly the rounded weights."""
    if not source.is_quantised:
        return source
    from webui.models import load, quantised

    run.events.phase("unpacking")
    folder.mkdir()
    if quantisation(source.weights).get("quant_method") == "mxfp4":
        quantised.unpack_mxfp4(source.weights, folder)
        copy_settings(source.model_copy(update={"adapter": None}), folder, "bfloat16", {})
        return source.model_copy(update={"weights": folder})
    precision, is_composite = load.serving_precision(source), "vision_config" in read_json(source.weights / CONFIG)
    base = source.model_copy(update={"adapter": None, "vision": is_composite})
    quantised.write_plain(load.load_model(base, precision, with_adapter=True), folder)
    load.release_memory()
    copy_settings(base, folder, precision, {})
    return source.model_copy(update={"weights": folder, "quantize": None})


def stand_alone(source: Source, folder: Path, run: Run, dtype: str | None = None) -> Source:
    """A whole model for a job's own use: the source itself, or its adapter merged into the new `folder`."""
    if source.adapter is None:
        return source
    folder.mkdir()
    _write_with_card(source, str(source.adapter), reference_for(source, run), folder, dtype, run)
    return Source(base=str(folder), weights=folder, vision=source.vision, trust_remote_code=source.trust_remote_code)


def write_merged(source: Source, folder: Path, dtype: str | None, run: Run) -> str:
    """Fill `folder` with a model that plain transformers loads. Returns its precision."""
    run.events.phase("merging")
    try:
        plan = make_plan(source)
    except NeedsPeft:
        dtype = dtype or "float32"  # nothing predicts what rounding would cost here
        changes = _merge_with_peft(source, folder, dtype)
    else:
        merger, changes = Merger(plan, source.folder), plan.config_changes
        if dtype is None:
            dtype = merger.choose_dtype(not overflows_float16(source.weights))
            if dtype != merger.base_dtype:
                kept = merger.survival(merger.base_dtype)
                run.events.problem(warning("precision_raised.any", base=merger.base_dtype, kept=kept, dtype=dtype))
        needed, free = merger.total_bytes(dtype), shutil.disk_usage(folder).free
        if needed > free:
            raise error("disk_full.ahead", needed=needed / 1e9, free=free / 1e9, path=folder.parent)
        merger.write(folder, dtype, run.events.progress)
    copy_settings(source, folder, dtype, changes)
    return dtype


def _merge_with_peft(source: Source, folder: Path, dtype: str) -> dict[str, Any]:
    """For any other kind of adapter. It needs the whole model in memory. Returns the changes to the config."""
    import torch

    from webui.models.load import load_model

    print("This adapter can't be merged tensor by tensor, so PEFT merges it in memory.", flush=True)
    tuned = load_model(source, "float32", placement="cpu")
    if not hasattr(tuned.base_model, "merge_and_unload"):
        raise error("merge_unsupported.kind", kind=tuned.peft_type.value)
    model = tuned.merge_and_unload(safe_merge=True).to(getattr(torch, dtype))
    model.save_pretrained(folder)
    (folder / GENERATION_CONFIG).unlink(missing_ok=True)
    saved, base = text_config(folder), text_config(source.weights)
    keys = ("vocab_size", "tie_word_embeddings", "num_hidden_layers")
    return {key: saved[key] for key in keys if key in saved and saved[key] != base.get(key)}
