"""The HTML that shows jobs. Templates escape everything, so users' text and models' replies stay text."""

import time
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from webui.actions.doctor import Finding
from webui.actions.library import checkpoint_steps
from webui.core.i18n import Words
from webui.core.problems import Problem, ProblemError
from webui.data import dataset
from webui.jobs.manager import Manager
from webui.jobs.store import Job
from webui.kinds.evaluate.results import describe_forgetting, show
from webui.kinds.export.spec import ExportSpec
from webui.kinds.registry import KINDS
from webui.models.folder import Card, is_adapter
from webui.models.lineage import parents
from webui.models.locate import cards
from webui.system.devices import list_devices
from webui.system.hosting import Hosting
from webui.system.keys import Keys
from webui.ui import runs
from webui.ui.chart import loss_chart, traffic_plots
from webui.ui.snippets import export_snippet, snippets

PANELS = ("header", "train", "merge", "eval", "deploy", "export", "runs", "jobs")
_HERE = Path(__file__).parent
_LISTED = {"jobs": 50, "tab": 8}


def _status(job: Job) -> tuple[str, str]:
    """The key of a job's badge, and its tone."""
    verdict = job.state.verdict
    if job.serving:
        return ("ui.status.overridden", "fail") if verdict == "fail" else ("ui.status.serving", "pass")
    if verdict and (job.status == "succeeded" or verdict == "fail"):
        return f"ui.verdict.{verdict}", verdict
    return f"ui.status.{job.status}", {"running": "busy", "failed": "fail", "interrupted": "warn"}.get(
        job.status, "idle"
    )


def _next_steps(job: Job) -> list[str]:
    if job.kind == "deploy":
        return ["chat"] * job.serving
    if not (job.went_well and job.state.output):
        return []
    if is_adapter(Path(job.state.output)):
        return ["merge", "chat", "eval", "deploy"]
    return ["deploy", "chat", "eval", *["export"] * (job.kind in ("train", "merge"))]


def _date(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


@cache
def templates(language: str) -> jinja2.Environment:
    shared = jinja2.FileSystemLoader([_HERE / "templates", _HERE / "static"])
    of_kinds = {name: jinja2.FileSystemLoader(kind.folder) for name, kind in KINDS.items()}
    made = jinja2.Environment(
        loader=jinja2.ChoiceLoader([shared, jinja2.PrefixLoader(of_kinds)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers: dict[str, Any] = {
        "status": _status,
        "next_steps": _next_steps,
        "loss_chart": loss_chart,
        "snippets": snippets,
    }
    helpers |= {"data_summary": dataset.summary, "data_warnings": dataset.warnings, "traffic_plots": traffic_plots}
    helpers |= {"show_score": show, "describe_forgetting": describe_forgetting}
    helpers |= {"checkpoint_steps": checkpoint_steps, "parents": parents, "may_act": True}
    made.filters["basename"] = lambda path: Path(path).name
    made.globals.update(helpers, export_snippet=export_snippet, t=Words(language), now=time.time, date=_date)
    return made


class Panels:
    def __init__(self, manager: Manager, words: Words, hosting: Hosting, may_act: bool) -> None:
        self._manager, self._templates = manager, templates(words.language)
        self._hosting, self._may_act = hosting, may_act

    def _whole(self, template: str, **values: Any) -> str:
        return self._templates.get_template(template).render(may_act=self._may_act, **values)

    def doctor(self, findings: list[Finding] | None) -> str:
        """None before it was asked for, and empty while it is at work."""
        return self._whole("doctor.html", findings=findings)

    def _part(self, macro: str, *arguments: Any, template: str = "parts.html") -> str:
        return str(getattr(self._templates.get_template(template).module, macro)(*arguments))

    def notice(self, problems: list[Problem]) -> str:
        return self._part("problems", problems)

    def data(self, macro: str, *arguments: Any) -> str:
        return self._part(macro, *arguments, template="data.html")

    def waiting(self, job: Job) -> str:
        return self._part("waiting", job)

    def new_key(self, key: str) -> str:
        return self._part("new_key", key)

    def _exports(self, job: Job | None) -> dict[str, Card]:
        """This job's result, beside the other exports of the same model."""
        if job is None or not isinstance(job.spec, ExportSpec):
            return {}
        found = [(name, card) for name, card in cards(self._manager.workspace).items() if card.figures]
        return {name: card for name, card in reversed(found) if card.exported_from == job.spec.model}

    def remark(self, text: str) -> str:
        return self._part("remark", text)

    def render(self, panel: str, chosen: str, unfolded: set[str], page_url: str, query: str = "") -> str:
        """`chosen` is the job that the reader picked, if any; `unfolded` names the sections that they opened."""
        manager = self._manager
        if panel == "header":
            notes = ["ephemeral"] * self._hosting.loses_files(manager.workspace.root)
            return self._whole("header.html", devices=list_devices(), active=manager.active(), notes=notes)
        if panel == "runs":
            return self._whole("runs.html", unfolded=unfolded, **runs.view(manager, chosen, unfolded, query))
        kinds = {"jobs": (), "deploy": ("deploy", "verify"), "export": ("export", "publish")}.get(panel, (panel,))
        recent = manager.recent(kinds, _LISTED["jobs" if panel == "jobs" else "tab"])
        # What is still active stays listed, however old.
        active = [job for job in manager.store.active() if not kinds or job.kind in kinds]
        listed = list({job.id: job for job in recent + active}.values())
        try:
            job = (
                manager.store.get(chosen) if chosen else next((each for each in listed if each.kind != "gateway"), None)
            )
        except ProblemError:
            job = None
        return self._whole(
            "jobs.html" if panel == "jobs" else "tab.html",
            panel=panel,
            job=job,
            pipeline=manager.store.pipeline(job) if job else [],
            listed=listed,
            active=active,
            devices=list_devices() if panel == "jobs" else [],
            unfolded=unfolded,
            page_url=page_url,
            exports=self._exports(job),
            needs_key=Keys(manager.workspace).are_needed,
        )
