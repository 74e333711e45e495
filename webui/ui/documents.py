"""Pages that stand alone: a job's report, to keep or send, and the manual's entry for a problem."""

import json

from markdown_it import MarkdownIt

from webui.core.help import pages_by_code
from webui.core.i18n import Words
from webui.core.problems import error
from webui.jobs.store import Job
from webui.kinds.evaluate.result import EvalResult
from webui.kinds.evaluate.results import as_csv
from webui.ui.panels import templates


def report(job: Job, words: Words, format_: str) -> str:
    evaluation = EvalResult.of(job.state).evaluation
    if format_ == "csv" and evaluation:
        return "".join(as_csv(job.folder, evaluation, words))
    found = None if format_ == "csv" else job.state.report
    if found is None:
        raise error("no_report.any", job=job.id)
    if format_ == "html":
        return templates(words.language).get_template("report.html").render(job=job, state=job.state)
    checks = {
        name: {"status": check.status, "problem": check.problem and check.problem.public(words)}
        for name, check in found.checks.items()
    }
    measures = found.model_dump(include={"replies", "drift", "drift_allowed", "precision", "reference", "tensors"})
    return json.dumps(job.public(words) | {"checks": checks} | measures, indent=2, ensure_ascii=False) + "\n"


def help_page(code: str, words: Words) -> str | None:
    page = pages_by_code(words.language).get(code)
    if page is None:
        return None
    text = page.read_text("utf-8")
    body = MarkdownIt().render(text).replace(f"<h2>{code}</h2>", f'<h2 id="{code}">{code}</h2>')
    title = text.partition("\n")[0].lstrip("# ")
    return templates(words.language).get_template("help.html").render(title=title, body=body)
