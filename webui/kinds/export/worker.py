"""Convert a model into another runtime's format, and then check the result in that runtime."""

import shutil
from pathlib import Path

from webui.core.events import Run
from webui.core.problems import error
from webui.core.workspace import read_json, write_json
from webui.export.config import ExportSpec
from webui.export.format import Conversion, formats
from webui.kinds.export.admission import require_exportable
from webui.kinds.export.check import check_export
from webui.kinds.merge.writing import as_whole_model
from webui.models.folder import GENERATION_CONFIG, read_card
from webui.models.locate import Source, fetch, find, find_settings
from webui.models.prompting.system_prompt import system_of, write_system
from webui.models.prompting.tokenizer import load_format
from webui.models.provenance.identity import weights_identity
from webui.models.stored.tensors import main_dtype, read_tensors
from webui.verify.reference import keep_reference, read_reference

_MERGED_COPY = ".merged"  # the folder inside the export in which an adapter is merged first
# Disk space, in bytes for each parameter. The unquantized file and Ollama's copy each take 16 bits, and a merged copy
# up to 32.
_EXPORT_BYTES = 4
_MERGED_COPY_BYTES = 4


def export(spec: ExportSpec, run: Run) -> None:
    output = run.workspace.models / spec.name
    is_written = read_card(output).job == run.job  # by this job, which was then interrupted during its check
    if not is_written:
        require_exportable(spec, find_settings(spec.model, run.workspace))
        _install_if_asked(spec, run)
        _make(spec, fetch(spec.model, run, spec.trust_remote_code), run)
    run.events.output(output)
    run.events.resolved(spec)
    exported = find(spec.name, run.workspace, trust_remote_code=spec.trust_remote_code)
    check_export(spec, exported, run)


def _install_if_asked(spec: ExportSpec, run: Run) -> None:
    format_ = formats()[spec.format]
    if spec.install and format_.install:
        run.events.phase("installing")
        format_.install()
        format_.require_installed(spec.quant)


def _make(spec: ExportSpec, original: Source, run: Run) -> None:
    with run.workspace.new_model(spec.name, run.job) as folder:
        _require_disk_space(original, folder)
        whole_model, export_type = _convert(spec, original, folder, run)
        for file in whole_model.weights.glob("LICENSE*"):
            if file.is_file():
                shutil.copyfile(file, folder / file.name)
        _write_generation_config(whole_model, folder)  # again, as the format's library may have written its own
        write_system(folder, system_of(whole_model))
        _write_card(spec, original, whole_model, export_type, folder, run.job)
        if reference := read_reference(whole_model.folder, run.workspace):
            keep_reference(reference, folder, run.workspace)
        shutil.rmtree(folder / _MERGED_COPY, ignore_errors=True)


def _require_disk_space(original: Source, folder: Path) -> None:
    parameters = sum(tensor.count for tensor in read_tensors(original.weights).values())
    needed = parameters * _EXPORT_BYTES
    if original.adapter:
        needed += parameters * _MERGED_COPY_BYTES
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise error("disk_full.ahead", needed=needed / 1e9, free=free / 1e9, path=folder.parent)


def _convert(spec: ExportSpec, original: Source, folder: Path, run: Run) -> tuple[Source, str]:
    """Writes the weights. Returns the whole model that they were made from, and their format or quantization."""
    whole_model = original

    def merge_if_needed(dtype: str | None) -> Source:
        nonlocal whole_model
        whole_model = as_whole_model(original, folder / _MERGED_COPY, run, dtype)
        _write_generation_config(whole_model, folder)  # a format may serve trial files from the folder
        run.events.phase("converting")
        return whole_model

    conversion = Conversion(spec.model, original, spec.name, spec.quant, spec.data, folder, run, merge_if_needed)
    quant = formats()[spec.format].write(conversion)
    return whole_model, quant or spec.format


def _write_generation_config(source: Source, folder: Path) -> None:
    """Makes every runtime stop where the chat template ends a turn, whatever the source declared."""
    declared = read_json(source.generation_config)
    settings = {key: value for key, value in declared.items() if not key.startswith("_")}
    settings["eos_token_id"] = load_format(source).stop_ids
    write_json(folder / GENERATION_CONFIG, settings)


def _write_card(
    spec: ExportSpec, original: Source, whole_model: Source, export_type: str, folder: Path, job: str
) -> None:
    card = read_card(whole_model.folder)
    changes = {
        "job": job,
        "exported_from": spec.model,
        "export": export_type,
        "rounded_to": main_dtype(read_tensors(whole_model.weights)),
        "parent_weights": card.parent_weights | {spec.model: weights_identity(original.folder)},
        "adapter": None,
        "adapter_sha256": None,
        "verdict": None,
        "checked": None,
    }
    card.model_copy(update=changes).save(folder)
