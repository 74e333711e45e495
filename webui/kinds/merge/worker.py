"""Merge an adapter into its base, then check the folder in a fresh process."""

import shutil
from pathlib import Path

from webui.core.events import Run
from webui.core.problems import ProblemError, error, warning
from webui.kinds.deploy.room import float32_outgrows
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.result import MergeResult
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.merge.writing import write_with_card
from webui.models.folder import read_card
from webui.models.locate import Source, fetch, find, settings_folder, trained_on
from webui.models.provenance.identity import weights_identity
from webui.models.size.shape import stored_bits
from webui.models.stored.tensors import is_pickled
from webui.system.devices import held_cards
from webui.verify.artefact import check_folder, reference_for
from webui.verify.reference import probe_rows

_COMBINED = ".combined"  # the adapter that several make, in the new model's folder while that is made


def merge(spec: MergeSpec, run: Run) -> None:
    output = run.workspace.models / spec.name
    if spec.read_pickle and is_pickled(folder := settings_folder(spec.adapter, run.workspace)):
        from webui.kinds.merge.unpickle import unpickled  # it imports torch

        spec = spec.changed(adapter=unpickled(folder, f"{spec.name}-adapter", run))
    parts = _fetch_parts(spec, run)
    is_written = read_card(output).job == run.job  # as when the job was interrupted during its check
    if not is_written:
        source = parts[0] if parts else fetch(spec.adapter, run, spec.trust_remote_code, spec.base)
        try:
            _make_model(spec, source, parts, run)
        except ProblemError as failure:
            own_base = trained_on(source.folder)
            if failure.problem.code == "adapter_mismatch" and spec.base and own_base and own_base != source.base:
                with_own_base = spec.changed(base=None)
                raise error("wrong_base.shapes", used=source.base, trained=own_base, action=with_own_base) from failure
            raise
    run.events.output(output)
    merged = find(spec.name, run.workspace, trust_remote_code=spec.trust_remote_code)
    survived = check_folder(merged, run, parts)
    run.events.result(MergeResult(survived=survived))


def _fetch_parts(spec: MergeSpec, run: Run) -> list[Source]:
    """Returns the adapters to combine. There are none for a plain merge of one adapter at full strength."""
    if not spec.combines:
        return []
    return [fetch(adapter, run, spec.trust_remote_code, spec.base) for adapter, _ in spec.parts]


def _make_model(spec: MergeSpec, source: Source, parts: list[Source], run: Run) -> None:
    if spec.original_weights and stored_bits(source.weights):
        raise error("merge_unsupported.quantised", base=source.base)
    with run.workspace.new_model(spec.name, run.job) as folder:
        if parts:
            from webui.kinds.merge.combine import combine  # only now are transformers and PEFT worth their import

            weights = [weight for _, weight in spec.parts]
            source = combine(parts, weights, folder / _COMBINED)
        reference = reference_for(source, run, rows=probe_rows([part.folder for part in parts], run.workspace))
        into = source.model_copy(update={"quantize": None}) if spec.original_weights else source
        dtype = write_with_card(into, spec.adapter, reference, folder, spec.dtype, run)
        if parts:
            shutil.rmtree(folder / _COMBINED)
            _name_parts_on_card(spec, parts, folder)
        elif dtype == "float32":
            _warn_if_too_large_to_serve(spec, folder, run)
        run.events.resolved(spec.changed(base=source.base, dtype=dtype))


def _name_parts_on_card(spec: MergeSpec, parts: list[Source], folder: Path) -> None:
    card = read_card(folder)
    for (name, _), part in zip(spec.parts, parts, strict=True):
        card.parent_weights[name] = weights_identity(part.folder)
    changes = {"adapter": None, "adapter_sha256": None, "combined": dict(spec.parts)}
    card.model_copy(update=changes).save(folder)


def _warn_if_too_large_to_serve(spec: MergeSpec, folder: Path, run: Run) -> None:
    serve_unmerged = DeploySpec(model=spec.adapter, trust_remote_code=spec.trust_remote_code)
    if sizes := float32_outgrows(folder, held_cards()):
        run.events.problem(warning("precision_raised.too_large", action=serve_unmerged, **sizes))
