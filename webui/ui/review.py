"""The table in which the user keeps, corrects or drops the rows that a model doubts."""

from pathlib import Path

import gradio as gr

from webui.core.problems import ProblemError, error
from webui.jobs.job import Job
from webui.kinds.train import review
from webui.kinds.train.admission import MERGED
from webui.kinds.train.spec import TrainSpec
from webui.ui.context import Context
from webui.ui.form import without_number
from webui.ui.widgets import QUIET, Updates, notice_area, show_job

_SCRIPT = (Path(__file__).with_name("static") / "review.js").read_text("utf-8")


class ReviewBox:
    """It is drawn once, and not as a live panel is, so that nothing redraws what the user has typed."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.table = gr.HTML("", js_on_load=_SCRIPT, apply_default_css=False, elem_classes="tp-notice")
        self.notice = notice_area()

    def connect(self, panel: gr.HTML) -> None:
        self._panel = panel
        self.table.decide(self._decide, None, {self.table, self.notice, panel}, **QUIET)

    def opened(self, job: Job) -> Updates:
        doubts = review.read_doubts(job.folder)
        if not doubts:
            raise error("no_rows.review_gone")
        return {self.table: self._context.panels.review(job, doubts), self.notice: ""}

    def _decide(self, event: gr.EventData) -> Updates:
        if event.action == "close":
            return {self.table: "", self.notice: ""}
        try:
            return self._save(event.job, event.decisions, trains=event.action == "train")
        except ProblemError as refused:
            return {self.notice: self._context.refusal(refused)}

    def _save(self, job_id: str, decisions: list[object], trains: bool) -> Updates:
        context = self._context
        job = context.manager.get(job_id)
        assert isinstance(job.spec, TrainSpec)
        decided = [review.Decision.model_validate(decision) for decision in decisions]
        version = review.new_version(job.folder, job.spec, decided, context.manager.workspace)
        updates = {self.table: "", self.notice: context.panels.new_version(version)}
        if trains:
            name = context.free_name(without_number(job.name), ("", MERGED))
            updates[self._panel] = show_job(context.submit(review.training_on(version, job.spec, name)).id)
        return updates
