"""Merge an adapter into its base, then check the folder in a fresh process."""

import shutil
from pathlib import Path
from typing import Any

from webui.events import Run
from webui.merge.apply import Merger
from webui.merge.plan import NeedsPeft, make_plan
from webui.models.folder import (
    CARD,
    CONFIG,
    GENERATION_CONFIG,
    TOKENIZER_FILES,
    copy_tokenizer,
    overflows_float16,
    read_card,
    text_config,
)
from webui.models.locate import Source, find, trained_on
from webui.models.tensors import INDEX, adapter_digest
from webui.problems import ProblemError, error, warning
from webui.specs import MergeSpec
from webui.verify.reference import REFERENCE
from webui.verify.worker import check_folder, reference_for
from webui.workspace import read_json, write_json

# What travels from the base: settings, processors, custom code and the licence. Never weights, or its own README.
_COPIED = (".json", ".jinja", ".py", ".txt", ".model", ".tiktoken")
_NOT_COPIED = {CARD, REFERENCE, INDEX, "pytorch_model.bin.index.json", "trainer_state.json", *TOKENIZER_FILES}


def merge(spec: MergeSpec, run: Run) -> None:
    output = run.workspace.models / spec.name
    if read_card(output).job != run.job:  # else it was interrupted during its check
        run.events.phase("fetching")
        source = find(spec.adapter, run.workspace, spec.base, trust_remote_code=spec.trust_remote_code)
        try:
            _make_model(spec, source, run)
        except ProblemError as failure:
            named = trained_on(source.folder)
            if failure.problem.code == "adapter_mismatch" and named and named != source.base:
                again = spec.changed(base=None)
                raise error("wrong_base.shapes", used=source.base, trained=named, action=again) from failure
            raise
    run.events.set(output=str(output))
    check_folder(find(spec.name, run.workspace, trust_remote_code=spec.trust_remote_code), run)


def _make_model(spec: MergeSpec, source: Source, run: Run) -> None:
    with run.workspace.new_model(spec.name, run.job) as folder:
        dtype = _write_with_card(source, spec.adapter, folder, spec.dtype, run)
        run.events.set(resolved=spec.changed(base=source.base, dtype=dtype).model_dump())


def _write_with_card(source: Source, adapter: str, folder: Path, dtype: str | None, run: Run) -> str:
    run.events.phase("merging")
    dtype = write_merged(source, folder, dtype, run)
    if reference := reference_for(source, run):
        (folder / REFERENCE).write_text(reference.model_dump_json(), "utf-8")
    made = {"job": run.job, "adapter": adapter, "base": source.base, "base_revision": source.revision}
    card = read_card(source.folder)
    card.model_copy(update=made | {"adapter_sha256": adapter_digest(source.folder), "verdict": None}).save(folder)
    return dtype


def stand_alone(source: Source, folder: Path, run: Run, dtype: str | None = None) -> Source:
    """A whole model for a job's own use: the source itself, or its adapter merged into the new `folder`."""
    if source.adapter is None:
        return source
    folder.mkdir()
    _write_with_card(source, str(source.adapter), folder, dtype, run)
    return Source(base=str(folder), weights=folder, trust_remote_code=source.trust_remote_code)


def write_merged(source: Source, folder: Path, dtype: str | None, run: Run) -> str:
    """Fill `folder` with a model that plain transformers loads. Returns its precision."""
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
    _copy_files(source, folder, dtype, changes)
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


def _copy_files(source: Source, folder: Path, dtype: str, changes: dict[str, Any]) -> None:
    for file in source.weights.iterdir():
        wanted = file.suffix in _COPIED or file.name.startswith("LICENSE")
        if wanted and file.is_file() and file.name not in _NOT_COPIED:
            shutil.copyfile(file, folder / file.name)
    copy_tokenizer(source.tokenizer, folder)
    if source.generation_config.exists():
        shutil.copyfile(source.generation_config, folder / GENERATION_CONFIG)
    config = read_json(folder / CONFIG)
    parts = [config, *(value for key, value in config.items() if key.endswith("_config") and isinstance(value, dict))]
    for part in parts:  # engines load in the type that the config names, so it must name the new one
        part.update({key: dtype for key in ("dtype", "torch_dtype") if key in part})
    if "torch_dtype" not in config:
        config["dtype"] = dtype
    (config.get("text_config") or config).update(changes)
    config.update({key: value for key, value in changes.items() if key in config or key == "tie_word_embeddings"})
    if config != read_json(folder / CONFIG):
        write_json(folder / CONFIG, config)
