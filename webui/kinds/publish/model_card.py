"""The README of an upload: how the model was trained, how it scored, and whether it passed its check."""

from pathlib import Path
from typing import Any

import yaml

from webui.core.events import read_state
from webui.core.fields import is_hub_id
from webui.core.i18n import Translator
from webui.core.workspace import Workspace, read_json
from webui.evaluation.summary import Summary, show
from webui.kinds.evaluate.result import EvalResult
from webui.kinds.publish.spec import PublishSpec
from webui.models.folder import NF4_WITH_EXPERTS, Card, is_adapter, read_card
from webui.models.provenance.lineage import training_folder, training_folders
from webui.training.config import TrainSpec
from webui.training.result import TrainResult

# The training options that are safe to publish: no path, no system prompt and no name that the model was taught.
_RECIPE = (
    "objective",
    "method",
    "quantize",
    "max_steps",
    "batch_size",
    "learning_rate",
    "schedule",
    "lora_rank",
    "lora_alpha",
    "lora_dropout",
    "max_length",
    "precision",
    "seed",
)
_ENGLISH = Translator("en")


def model_card(spec: PublishSpec, folder: Path, workspace: Workspace) -> str:
    card = read_card(folder)
    paragraphs = [
        _front_matter(card, folder),
        *_introduction(spec, card),
        *_teachers(folder, workspace),
        *_recipe_section(folder, workspace),
        *_scores_section(spec.model, workspace),
        *_check_section(card, folder, workspace),
    ]
    return "\n\n".join(paragraphs) + "\n"


def has_hub_base(card: Card) -> bool:
    """Returns whether the base may be named in public. Any other base is a path or a name from this workspace."""
    return bool(card.base and is_hub_id(card.base))


def _front_matter(card: Card, folder: Path) -> str:
    metadata: dict[str, Any] = {"library_name": "peft" if is_adapter(folder) else "transformers", "tags": ["tuneproof"]}
    if has_hub_base(card):
        metadata["base_model"] = card.base
    return f"---\n{yaml.safe_dump(metadata)}---"


def _introduction(spec: PublishSpec, card: Card) -> list[str]:
    _, _, name = spec.repo.partition("/")
    paragraphs = [f"# {name}"]
    if has_hub_base(card):
        paragraphs.append(f"Tuned from `{card.base}`, at revision `{card.base_revision}`.")
    if card.quantize:
        paragraphs.append("Load its base in NF4 with double quantisation, as it was in training.")
    if card.quantize == NF4_WITH_EXPERTS:
        paragraphs.append(
            "Its experts were in 4 bits too, as Tuneproof loads them. Elsewhere, prefer its merged model."
        )
    if card.system and spec.has_system_prompt:
        paragraphs.append("It was trained with this system prompt, and needs the same one:")
        paragraphs.append("\n".join(f"    {line}" for line in card.system.splitlines()))
    elif card.system:
        paragraphs.append("It was trained with a system prompt, which it needs and which is not published.")
    return paragraphs


def _teachers(folder: Path, workspace: Workspace) -> list[str]:
    paragraphs = []
    for job in training_folders(folder, workspace):
        state = read_state(job)
        if labelled_by := TrainResult.of(state).labelled_by:
            paragraphs.append(f"It was trained on model-labelled data, whose answers {_in_public(labelled_by)} wrote.")
        if teacher := state.resolved.get("teacher"):
            paragraphs.append(f"It was distilled from {_in_public([teacher])}.")
    return list(dict.fromkeys(paragraphs))


def _in_public(models: list[str]) -> str:
    names = (f"`{model}`" if is_hub_id(model) else "another model" for model in models)
    return " and ".join(dict.fromkeys(names))


def _recipe_section(folder: Path, workspace: Workspace) -> list[str]:
    job = training_folder(folder, workspace)
    if job is None:
        return []
    state = read_state(job)
    if not state.resolved:
        return []
    rows: list[list[Any]] = []
    for name in _RECIPE:
        value = state.resolved.get(name)
        if value is not None:
            rows.append([TrainSpec.model_fields[name].title, value])
    validation_loss = state.metrics.get("eval_loss")
    rows.append(["Training rows", state.metrics.get("train_rows")])
    rows.append(["Held-out loss", f"{validation_loss:.4f}" if validation_loss else "-"])
    return ["## Recipe", _table(["Setting", "Value"], rows)]


def _scores_section(model: str, workspace: Workspace) -> list[str]:
    evaluation = _newest_evaluation(model, workspace)
    if evaluation is None:
        return []
    rows = []
    for metric, figure in evaluation.figures.items():
        base_score = show(metric, figure.base) if figure.base else "-"
        rows.append([evaluation.title(metric, _ENGLISH), show(metric, figure.tuned), base_score])
    caveat = ""
    if evaluation.left_out:
        caveat = f" {evaluation.left_out:,} more rows were trained on, and are left out."
    elif seen := evaluation.sides.get("seen"):
        caveat = f" {seen.rows:,} of the rows were trained on, so these scores are too good."
    if evaluation.labelled_by:
        caveat += " The expected answers are model-labelled, so the scores show agreement, and not accuracy."
    return [
        "## Scores",
        f"On {evaluation.rows - evaluation.left_out:,} rows, with 95% intervals.{caveat}",
        _table(["Score", "This model", evaluation.base_name or "Base"], rows),
    ]


def _check_section(card: Card, folder: Path, workspace: Workspace) -> list[str]:
    report = None
    if card.job and folder.parent == workspace.models:  # any other folder's card names a job of another workspace
        report = read_state(workspace.jobs / card.job).report
    if not card.verdict:
        verdict = "It has not been checked."
    elif report and report.tuning_kept is not None:
        verdict = f"Verdict: **{card.verdict}**, with {report.tuning_kept:.0%} of the tuning kept."
    else:
        verdict = f"Verdict: **{card.verdict}**."
    return [
        "## Check",
        f"Tuneproof starts each result in a fresh process and compares it with the trained model. {verdict}",
    ]


def _newest_evaluation(model: str, workspace: Workspace) -> Summary | None:
    """Returns the newest evaluation of this very model, and never one of an earlier model of the same name."""
    folder = workspace.models / model
    made_by = read_card(folder).job if folder.exists() else None
    made_at = _job_number(made_by) if made_by else 0
    newest_first = sorted(workspace.jobs.glob("eval-*"), key=lambda job: _job_number(job.name), reverse=True)
    for job in newest_first:
        if _job_number(job.name) <= made_at:
            break
        if read_json(job / "spec.json").get("model") != model:
            continue
        if evaluation := EvalResult.of(read_state(job)).evaluation:
            return evaluation
    return None


def _job_number(job_id: str) -> int:
    """Returns the 7 of "eval-7". Jobs of all kinds are numbered in one sequence."""
    _, _, number = job_id.rpartition("-")
    return int(number)


def _table(header: list[str], rows: list[list[Any]]) -> str:
    rule = ["---"] * len(header)
    return "\n".join(_table_line(cells) for cells in (header, rule, *rows))


def _table_line(cells: list[Any]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"
