"""The HTML that the page shows: the live panels, which it polls, and the pieces that its handlers return."""

from collections.abc import Sequence
from typing import Any, Literal

from webui.actions import storage
from webui.actions.doctor import Finding
from webui.core.i18n import Translator
from webui.core.problems import Problem, ProblemError
from webui.data.dataset import Dataset
from webui.data.report.survey import Survey
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.system.devices import list_devices
from webui.system.hosting import Hosting
from webui.system.keys import Keys
from webui.training.analysis.review import DataVersion, Doubt, earlier_decisions
from webui.training.memory.pipeline import Pipeline
from webui.training.rows.preview import Preview
from webui.ui.templating import templates
from webui.ui.views import job_card, models

ReviewOf = Literal["training", "teacher", "trial", "log", "predictions"]

# The kinds of job that each tab lists. The Jobs tab lists all.
_KINDS_BY_TAB = {
    "train": ("train", "generate"),
    "merge": ("merge",),
    "eval": ("eval",),
    "predict": ("predict",),
    "deploy": ("deploy",),
    "export": ("export",),
    "publish": ("publish",),
    "verify": ("verify",),
}
PANELS = ("header", *_KINDS_BY_TAB, "models", "storage", "jobs")
_LISTED_ON_JOBS_TAB = 50
_LISTED_ON_OTHER_TABS = 8


class Panels:
    def __init__(self, manager: Manager, words: Translator, hosting: Hosting, may_act: bool) -> None:
        self._manager = manager
        self._words = words
        self._templates = templates(words.language)
        self._hosting = hosting
        self._may_act = may_act

    def _render_template(self, template: str, **values: Any) -> str:
        return self._templates.get_template(template).render(may_act=self._may_act, **values)

    def _macros(self, template: str) -> Any:
        return self._templates.get_template(template).module

    def notice(self, problems: list[Problem]) -> str:
        return str(self._macros("parts.html").problems(problems))

    def remark(self, text: str) -> str:
        return str(self._macros("parts.html").remark(text))

    def waiting(self, job: Job) -> str:
        return str(self._macros("parts.html").waiting(job))

    def new_key(self, key: str) -> str:
        return str(self._macros("parts.html").new_key(key))

    def data_overview(self, data: Dataset, rejects_token: str | None) -> str:
        return str(self._macros("data.html").overview(data, rejects_token))

    def rejects_link(self, token: str) -> str:
        return str(self._macros("data.html").download(token))

    def data_preview(
        self,
        survey: Survey,
        model: str,
        *,
        tokens: Preview | None = None,
        pipeline: Pipeline | None = None,
        failure: Problem | None = None,
    ) -> str:
        """Returns the preview's card. With neither `tokens` nor a `failure`, it says that they are on their way."""
        return str(self._macros("data.html").preview(survey, model, tokens, pipeline, failure))

    def review(
        self, job: Job, doubts: list[Doubt], of: ReviewOf, labels: Sequence[str] = (), live_name: str | None = None
    ) -> str:
        """Returns the review table. With `labels`, an answer is chosen among them. `live_name` can be updated."""
        decided = earlier_decisions(job.folder)
        values = {"doubts": doubts, "decided": decided, "labels": labels, "of": of, "live_name": live_name}
        return self._render_template("review.html", job=job, **values)

    def new_version(self, version: DataVersion) -> str:
        return str(self._macros("parts.html").new_version(version))

    def doctor(self, findings: list[Finding] | None) -> str:
        """Returns the doctor's card. `findings` is None before they were asked for, and empty until they arrive."""
        return self._render_template("doctor.html", findings=findings)

    def render(
        self, panel: str, chosen: str, unfolded: set[str], page_url: str, query: str = "", has_session: bool = False
    ) -> str:
        """Returns a live panel. `chosen` is the job that the reader picked, and `unfolded` the sections they opened."""
        if panel == "header":
            return self._header(has_session)
        if panel == "models":
            view = models.view(self._manager, self._words, self._may_act, chosen, unfolded, query)
            return self._render_template("models.html", unfolded=unfolded, **view)
        if panel == "storage":
            return self._render_template("storage.html", items=storage.items(self._manager)) if self._may_act else ""
        return self._job_list(panel, chosen, unfolded, page_url)

    def _header(self, has_session: bool) -> str:
        return self._render_template(
            "header.html",
            has_session=has_session,
            devices=list_devices(),
            active=self._manager.active(),
            loses_files=self._hosting.loses_files(self._manager.workspace.root),
        )

    def _job_list(self, panel: str, chosen: str, unfolded: set[str], page_url: str) -> str:
        """Returns a tab's recent jobs, with the card of one of them."""
        manager = self._manager
        is_jobs_tab = panel == "jobs"
        kinds = () if is_jobs_tab else _KINDS_BY_TAB[panel]
        recent = manager.recent(kinds, _LISTED_ON_JOBS_TAB if is_jobs_tab else _LISTED_ON_OTHER_TABS)
        # What is still active stays listed, however old.
        active = [job for job in manager.store.active() if is_jobs_tab or job.kind in kinds]
        listed = list({job.id: job for job in recent + active}.values())
        shown = self._shown_job(chosen, listed)
        pipeline = manager.store.pipeline(shown) if shown else []
        return self._render_template(
            "jobs.html" if is_jobs_tab else "tab.html",
            panel=panel,
            job=shown,
            pipeline=pipeline,
            listed=listed,
            active=active,
            devices=list_devices() if is_jobs_tab else [],
            unfolded=unfolded,
            page_url=page_url,
            scored=job_card.scored_training(shown, manager) if shown else None,
            exports=job_card.sibling_exports(shown, manager.workspace),
            previous_version=job_card.previous_version(pipeline, manager.workspace),
            needs_key=Keys(manager.workspace).are_needed,
        )

    def _shown_job(self, chosen: str, listed: list[Job]) -> Job | None:
        """Returns the job that the reader picked, or else the newest that is not just another job's companion."""
        if not chosen:
            return next((job for job in listed if not job.traits.is_companion), None)
        try:
            return self._manager.store.get(chosen)
        except ProblemError:
            return None
