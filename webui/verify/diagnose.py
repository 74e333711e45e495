"""Name the cause of a changed behaviour, where the files show one, and the job that would fix it."""

from pathlib import Path
from typing import Any

from safetensors import safe_open

from webui.models import hub
from webui.models.folder import CONFIG, is_adapter, read_card
from webui.models.locate import Source, local_folder
from webui.models.tensors import read_tensors
from webui.problems import Problem, problem
from webui.specs import MergeSpec, as_name
from webui.verdicts import Report
from webui.verify.reference import Reference
from webui.workspace import Workspace, read_json

# Keys that a merge or a newer transformers may change without changing what the model computes.
_HARMLESS = {"dtype", "torch_dtype", "transformers_version", "use_cache", "vocab_size", "tie_word_embeddings"}
_HARMLESS |= {"_name_or_path", "pad_token_id", "bos_token_id", "eos_token_id", "rope_scaling"}
_CURED_BY_MERGING = {"tuning_lost", "tuning_changed", "weights_mismatch", "config_mismatch", "prompt_mismatch"}
_CURED_BY_MERGING |= {"missing_file", "damaged_file", "wrong_base", "never_stops"}


def diagnose(report: Report, source: Source, reference: Reference | None, workspace: Workspace) -> None:
    failed = next((check for check in report.checks.values() if check.status == "fail"), None)
    if failed is None or failed.problem is None or reference is None:
        return
    changed = report.checks["drift"].status == "fail" or report.checks["kept"].status == "fail"
    if changed and failed.problem.code in ("tuning_lost", "tuning_changed", "never_stops", "api_error"):
        # A model that has lost its tuning rambles too. The lost tuning is the cause.
        symptom = report.checks["kept"] if report.checks["kept"].status == "fail" else report.checks["drift"]
        if failed is not report.checks["files"] and symptom.problem and report.tuning_kept is not None:
            report.cause = _cause(report, source, reference, workspace) or symptom.problem
    cause = report.cause or failed.problem
    adapter = read_card(source.folder).adapter
    folder = local_folder(adapter, workspace) if adapter else None
    if adapter and folder and is_adapter(folder) and cause.code in _CURED_BY_MERGING:
        again = MergeSpec(
            adapter=adapter,
            name=workspace.free_name(as_name(source.folder.name)),
            dtype="float32" if report.precision != "float32" and cause.key == "tuning_lost.like_base" else None,
            trust_remote_code=source.trust_remote_code,
        )
        report.cause = cause.model_copy(update={"action": again})


def _cause(report: Report, source: Source, reference: Reference, workspace: Workspace) -> Problem | None:
    card = read_card(source.folder)
    used = source.base if source.adapter else card.base
    if used and used != reference.base:
        return problem("wrong_base.behaviour", used=used, trained=reference.base)
    before, now = _settings(reference.config), _settings(read_json(source.weights / CONFIG))
    for key, value in before.items():
        if key not in _HARMLESS and now.get(key) != value:
            return problem("config_mismatch.value", name=key, wanted=value, got=now.get(key, "-"))
    base = local_folder(reference.base, workspace) or _cached(reference.base, card.base_revision)
    if not source.adapter and base and _same_weights(source.weights, base):
        return problem("tuning_lost.base_weights", kept=max(0.0, report.tuning_kept or 0.0))
    return None


def _cached(base: str, revision: str | None) -> Path | None:
    return None if Path(base).is_absolute() else hub.cached(base, revision)


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    """The config's plain values, wherever this version of transformers nests them."""
    flat = config | (config.get("text_config") or {})
    flat |= flat.get("rope_parameters") or {}
    return {key: value for key, value in flat.items() if not isinstance(value, dict | list)}


def _same_weights(one: Path, other: Path) -> bool:
    """Whether every tensor starts with the same values. A LoRA update touches every row of its matrix."""
    tensors = read_tensors(one), read_tensors(other)
    if tensors[0].keys() != tensors[1].keys():
        return False
    for name, info in tensors[0].items():
        if len(info.shape) == 2:
            with safe_open(info.file, "pt") as first, safe_open(tensors[1][name].file, "pt") as second:
                if not first.get_slice(name)[:4].float().equal(second.get_slice(name)[:4].float()):
                    return False
    return True
