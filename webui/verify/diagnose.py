"""Name the cause of a changed behaviour, where the files show one, and the job that would fix it."""

from typing import Any

from webui.core.fields import as_name
from webui.core.problems import Problem, problem
from webui.core.verdicts import Report
from webui.core.workspace import Workspace, read_json
from webui.models.folder import CONFIG, read_card
from webui.models.locate import Source, on_disk
from webui.models.tensors import fingerprint, same_fingerprint
from webui.verify.reference import Reference

# Keys that a merge or a newer transformers may change without changing what the model computes.
_HARMLESS = {"dtype", "torch_dtype", "transformers_version", "use_cache", "vocab_size", "tie_word_embeddings"}
_HARMLESS |= {"_name_or_path", "pad_token_id", "bos_token_id", "eos_token_id", "rope_scaling"}
_CURED_BY_MERGING = {"tuning_lost", "tuning_changed", "weights_mismatch", "config_mismatch", "prompt_mismatch"}
_CURED_BY_MERGING |= {"missing_file", "damaged_file", "wrong_base", "never_stops", "tokenizer_mismatch"}
# Merging again would only repeat these.
_INCURABLE = {"wrong_base.changed", "tuning_lost.nothing_learned"}


def diagnose(
    report: Report, source: Source, reference: Reference | None, adapter: Source | None, workspace: Workspace
) -> None:
    """`adapter` is what a merged model was made from, if that is at hand."""
    if report.verdict != "fail":
        return
    failed = {name: check.problem for name, check in report.checks.items() if check.status == "fail"}
    cause = report.problems[0]
    if reference and report.drift is not None and (symptom := failed.get("kept") or failed.get("drift")):
        # A model that has lost its tuning rambles too, so the smoke chat's complaint is not the cause.
        seen = failed.get("files") or failed.get("prompt")
        config = None if source.gguf else _config(source, reference)
        cause = _other_base(source, reference, workspace) or seen or config or symptom
        card = read_card(source.folder)
        if cause is symptom and reference.quantised and not source.adapter and (card.other_weights or not card.job):
            cause = problem("tuning_lost.other_weights", kept=max(0.0, report.tuning_kept or 0), drift=report.drift)
        if cause is symptom and report.precision in ("8-bit", "fp8", "4-bit") and not source.adapter:
            cause = problem(
                "tuning_changed.quantised",
                kept=max(0.0, report.tuning_kept or 0),
                drift=report.drift,
                precision=report.precision,
            )
        if cause is symptom and report.tensors and report.precision != "float32" and cause.code == "tuning_lost":
            cause = problem("tuning_lost.rounding", kept=max(0.0, report.tuning_kept or 0), precision=report.precision)
    if adapter and cause.code in _CURED_BY_MERGING and cause.key not in _INCURABLE:
        here = adapter.folder.parent == workspace.models
        merge_again = {
            "kind": "merge",
            "adapter": adapter.folder.name if here else str(adapter.folder),
            "name": workspace.free_name(as_name(source.folder.name)),
            "dtype": "float32" if cause.key in ("tuning_lost.rounding", "tuning_lost.like_base") else None,
            "trust_remote_code": source.trust_remote_code,
        }
        cause = cause.with_action(merge_again)
    report.cause = cause


def _other_base(source: Source, reference: Reference, workspace: Workspace) -> Problem | None:
    card = read_card(source.folder)
    used = source.base if source.adapter else card.base
    folder = source.weights if source.adapter else used and on_disk(used, workspace, card.base_revision)
    if not folder or same_fingerprint(fingerprint(folder), reference.fingerprint):
        return None
    if used == reference.base:
        return problem("wrong_base.changed", used=used)
    return problem("wrong_base.behaviour", used=used, trained=reference.base)


def _config(source: Source, reference: Reference) -> Problem | None:
    now = _settings(read_json(source.weights / CONFIG))
    for key, value in _settings(reference.config).items():
        # transformers no longer writes some old keys, so a key's absence proves nothing. The rope base's does.
        if key not in _HARMLESS and now.get(key, None if key == "rope_theta" else value) != value:
            return problem("config_mismatch.value", name=key, wanted=value, got=now.get(key, "-"))
    return None


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    """The config's plain values, wherever this version of transformers nests them."""
    flat = config | (config.get("text_config") or {})
    flat |= flat.get("rope_parameters") or {}
    return {key: value for key, value in flat.items() if not isinstance(value, dict | list)}
