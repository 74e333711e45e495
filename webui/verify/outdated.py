"""Whether a job's verdict still holds for the model that has that name now."""

from pathlib import Path

from webui.core.problems import Problem, ProblemError, problem, warning
from webui.core.verdicts import Report, Verdict
from webui.core.workspace import Workspace
from webui.models.folder import read_card
from webui.models.provenance.origins import as_of_now, has_lost_its_base, model_identity


def what_happened_since(report: Report, folder: Path, maker: str | None, workspace: Workspace) -> Problem | None:
    """Returns why a report no longer describes this folder. `maker` is the report's job, if that made the model."""
    is_about_the_folder = maker or report.identity
    if folder.parent != workspace.models or not is_about_the_folder:
        return None
    name = folder.name
    if not folder.exists():
        return warning("outdated.deleted", name=name)
    try:
        card = as_of_now(read_card(folder), folder, workspace)
    except ProblemError:
        return warning("outdated.changed", name=name)
    if maker and card.job != maker:
        return warning("outdated.replaced", name=name)
    if has_lost_its_base(folder, workspace):
        return warning("outdated.base_deleted", name=name, base=Path(card.base or "").name)
    if card.verdict == "fail" and report.verdict != "fail":
        return problem("outdated.failed", name=name)
    checked = report.identity or card.checked  # an early report has none, and a later check may have
    if checked and checked != model_identity(folder, workspace):
        return warning("outdated.changed", name=name)
    return None


def verdict_now(report: Report, outdated: Problem | None) -> Verdict | None:
    """Returns the verdict to show beside the model's name. It is None where the name means unchecked files."""
    if outdated is None or outdated.key == "outdated.deleted" or report.verdict == "fail":
        return report.verdict
    return "fail" if outdated.key == "outdated.failed" else None


def has_its_model(outdated: Problem | None) -> bool:
    """Returns whether the job's model is still there to be loaded, though it may have changed."""
    return outdated is None or outdated.key not in ("outdated.deleted", "outdated.replaced", "outdated.base_deleted")
