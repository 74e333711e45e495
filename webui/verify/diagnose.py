"""Name the cause of a changed behaviour, where the files show one, and the job that would fix it."""

from pathlib import Path
from typing import Any

from webui.core.fields import as_name
from webui.core.problems import Problem, problem
from webui.core.verdicts import Report
from webui.core.workspace import Workspace
from webui.models.folder import read_card
from webui.models.locate import Source
from webui.models.provenance.lineage import base_on_disk
from webui.models.stored.tensors import fingerprint, same_fingerprint
from webui.verify.allowance import is_quantized
from webui.verify.reference import Reference
from webui.verify.settings import changed_setting

_CURED_BY_MERGING = {
    "tuning_lost",
    "tuning_changed",
    "weights_mismatch",
    "config_mismatch",
    "prompt_mismatch",
    "missing_file",
    "damaged_file",
    "wrong_base",
    "never_stops",
    "tokenizer_mismatch",
}
_CURED_BY_FLOAT32 = {"tuning_lost.rounding", "tuning_lost.like_base"}
# Merging again would only repeat these.
_INCURABLE = {"wrong_base.changed", "tuning_lost.nothing_learned"}


def diagnose(
    report: Report, source: Source, reference: Reference | None, adapter: Source | None, workspace: Workspace
) -> None:
    """Sets the cause of a failed report. `adapter` is what a merged model was made from, if that is at hand."""
    if report.verdict != "fail":
        return
    cause = report.problems[0]
    symptom = _failure(report, "kept") or _failure(report, "drift")
    if reference and symptom and report.drift is not None:
        cause = _explain_behaviour(report, source, reference, symptom, workspace)
    if adapter and cause.code in _CURED_BY_MERGING and cause.key not in _INCURABLE:
        cause = cause.with_action(_merge_again(source, adapter, cause, workspace))
    report.cause = cause


def shown_kept(report: Report) -> float:
    """Returns the tuning kept as a message states it: never unknown, and never below 0."""
    return max(0.0, report.tuning_kept or 0)


def _failure(report: Report, name: str) -> Problem | None:
    check = report.checks[name]
    return check.problem if check.status == "fail" else None


def _explain_behaviour(
    report: Report, source: Source, reference: Reference, symptom: Problem, workspace: Workspace
) -> Problem:
    """Returns the deepest cause of a lost or changed tuning that can be shown, or else the symptom itself."""
    # A model that has lost its tuning rambles too, so the smoke chat's complaint is not the cause.
    other_failure = _failure(report, "files") or _failure(report, "prompt")
    changed_config = None if source.gguf else changed_setting(source, reference)
    if cause := _other_base(source, reference, workspace) or other_failure or changed_config:
        return cause

    kept = shown_kept(report)
    card = read_card(source.folder)
    is_whole_model = not source.adapter
    may_have_other_weights = card.other_weights or not card.job  # without a job, another tool made it
    if is_whole_model and reference.quantized and may_have_other_weights:
        return problem("tuning_lost.other_weights", kept=kept, drift=report.drift)
    if is_whole_model and is_quantized(report.precision):
        return problem("tuning_changed.quantised", kept=kept, drift=report.drift, precision=report.precision)
    if report.tensors and report.precision != "float32" and symptom.code == "tuning_lost":
        return problem("tuning_lost.rounding", kept=kept, precision=report.precision)
    return symptom


def _merge_again(source: Source, adapter: Source, cause: Problem, workspace: Workspace) -> dict[str, Any]:
    """Returns the options of the merge that would replace this model."""
    is_in_workspace = adapter.folder.parent == workspace.models
    return {
        "kind": "merge",
        "adapter": adapter.folder.name if is_in_workspace else str(adapter.folder),
        "name": workspace.free_name(as_name(source.folder.name)),
        "dtype": "float32" if cause.key in _CURED_BY_FLOAT32 else None,
        "trust_remote_code": source.trust_remote_code,
    }


def _other_base(source: Source, reference: Reference, workspace: Workspace) -> Problem | None:
    card = read_card(source.folder)
    used: str | None
    folder: Path | None
    if source.adapter:
        used = source.base
        folder = source.weights
    else:
        used = card.base
        folder = base_on_disk(source.folder, workspace)
    if folder is None or same_fingerprint(fingerprint(folder), reference.fingerprint):
        return None
    if used == reference.base:
        return problem("wrong_base.changed", used=used)
    return problem("wrong_base.behaviour", used=used, trained=reference.base)
