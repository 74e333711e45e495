"""Pages that stand alone: a job's report, to keep or send, and the manual's entry for a problem."""

import json
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from webui.actions import library
from webui.core.help import pages_by_code
from webui.core.i18n import Translator
from webui.core.problems import error
from webui.core.verdicts import Check
from webui.evaluation.scored_rows import as_csv
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.deploy.result import DeployResult
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.result import EvalResult
from webui.models.folder import Card, is_adapter, read_card
from webui.models.locate import identity_of, local_folder
from webui.models.provenance.lineage import disk_bytes
from webui.training.analysis import review
from webui.ui.templating import templates
from webui.ui.views.models import data_files

_MEASURES = {
    *("replies", "drift", "drift_allowed", "evidence", "precision", "reference"),
    *("tensors", "update_scale", "rounded_away", "longest_prompt", "context"),
}


def report(job: Job, manager: Manager, words: Translator, format_: str, quotes_rows: bool = True) -> str:
    """Returns a job's report as "html" or "json", or as "csv" an evaluation's rows or another job's doubted ones."""
    if not quotes_rows and format_ != "html":
        raise error("no_report.rows")
    if format_ == "csv":
        if doubts := review.read_doubts(job.folder):
            return review.as_csv(doubts, words)
        return _evaluation_rows(job, words)
    checked = job.state.report
    if checked is None:
        raise error("no_report.any", job=job.id)
    if format_ == "html":
        page = templates(words.language).get_template("report.html")
        return page.render(job=job, state=job.state, model=_model_facts(job, manager), quotes_rows=quotes_rows)
    results = {"checks": _public(checked.checks, words), "requests": _public(checked.requests, words)}
    document = job.public(words) | results | checked.model_dump(include=_MEASURES)
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


@dataclass(frozen=True)
class _ModelFacts:
    training: Job
    card: Card
    files: list[str]  # that it was trained on
    bytes: int
    is_adapter: bool


def _model_facts(job: Job, manager: Manager) -> _ModelFacts | None:
    """Returns None unless the job's model is still here, and one training's scores describe it."""
    workspace = manager.workspace
    if job.outdated:
        return None
    made = job.state.output and Path(job.state.output)
    folder = local_folder(job.spec.model, workspace) if isinstance(job.spec, DeploySpec) else made
    if not folder:
        return None
    if isinstance(job.spec, DeploySpec) and DeployResult.of(job.state).identity != identity_of(
        job.spec.model, workspace
    ):
        return None
    training = library.training_of(folder, manager)
    if training is None:
        return None
    return _ModelFacts(training, read_card(folder), data_files(training), disk_bytes(folder), is_adapter(folder))


def _public(checks: dict[str, Check], words: Translator) -> dict[str, object]:
    return {
        name: {"status": check.status, "problem": check.problem.public(words) if check.problem else None}
        for name, check in checks.items()
    }


def _evaluation_rows(job: Job, words: Translator) -> str:
    evaluation = EvalResult.of(job.state).evaluation
    if evaluation is None:
        raise error("no_report.any", job=job.id)
    return "".join(as_csv(job.folder, evaluation, words))


def help_page(code: str, words: Translator) -> str | None:
    """Returns the manual's page for a problem code, with an anchor at that code's entry."""
    page = pages_by_code(words.language).get(code)
    if page is None:
        return None
    text = page.read_text("utf-8")
    body = MarkdownIt().render(text).replace(f"<h2>{code}</h2>", f'<h2 id="{code}">{code}</h2>')
    heading, _, _ = text.partition("\n")
    return templates(words.language).get_template("help.html").render(title=heading.lstrip("# "), body=body)
