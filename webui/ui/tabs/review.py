"""The table in which the user corrects or drops the rows that a model or a teacher doubts, or logged chats."""

import gradio as gr

from webui.core.problems import ProblemError, error
from webui.jobs.job import Job
from webui.kinds.deploy import logged
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.generate.result import GenerateResult
from webui.kinds.generate.spec import GenerateSpec
from webui.kinds.train.admission import MERGED
from webui.training.analysis import review
from webui.training.config import TrainSpec
from webui.ui.context import Context
from webui.ui.tabs.data import DataBox
from webui.ui.views.panels import ReviewOf
from webui.ui.widgets import QUIET, Updates, notice_area, review_table, show_job


class ReviewBox:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.table = review_table()
        self.notice = notice_area()

    def connect(self, panel: gr.HTML, data: DataBox) -> None:
        self._panel = panel
        self._data = data
        self.table.decide(self._decide, None, {self.table, self.notice, panel, *data.outputs}, **QUIET)

    def opened(self, job: Job) -> Updates:
        panels = self._context.panels
        if isinstance(job.spec, DeploySpec):
            requests = logged.to_review(job.name, self._context.manager.workspace)
            if not requests:
                raise error("no_rows.no_requests", name=job.name)
            return {self.table: panels.review(job, requests, "log"), self.notice: ""}
        doubts = review.read_doubts(job.folder)
        if not doubts:
            raise error("no_rows.review_gone")
        if isinstance(job.spec, GenerateSpec):
            of: ReviewOf = "trial" if GenerateResult.of(job.state).is_trial else "teacher"
            return {self.table: panels.review(job, doubts, of, job.spec.label_names), self.notice: ""}
        return {self.table: panels.review(job, doubts, "training"), self.notice: ""}

    def _decide(self, event: gr.EventData) -> Updates:
        if event.action == "close":
            return {self.table: "", self.notice: ""}
        try:
            job = self._context.manager.get(event.job)
            decisions = [review.Decision.model_validate(decision) for decision in event.decisions]
            if isinstance(job.spec, TrainSpec):
                return self._after_training(job, job.spec, decisions, trains=event.action == "train")
            if isinstance(job.spec, DeploySpec):
                return self._handed(logged.reviewed_file(job.name, decisions, self._context.manager.workspace))
            return self._after_teacher(job, decisions)
        except ProblemError as refused:
            return {self.notice: self._context.refusal(refused)}

    def _after_training(self, job: Job, spec: TrainSpec, decisions: list[review.Decision], trains: bool) -> Updates:
        context = self._context
        version = review.new_version(job.folder, spec.data, decisions, context.manager.workspace, bool(spec.eval_data))
        updates = self._handed(version)
        if version.held_out_file:
            updates[self._data.form.controls["eval_data"]] = str(version.held_out_file)
        if trains:
            name = context.next_name(job.name, ("", MERGED))
            again = spec.on_reviewed_data(version.file, version.held_out_file, name)
            updates[self._panel] = show_job(context.submit(again).id)
        return updates

    def _after_teacher(self, job: Job, decisions: list[review.Decision]) -> Updates:
        """Makes the reviewed file the data of the Train tab. A trial's corrections are kept for the whole run."""
        context = self._context
        is_trial = GenerateResult.of(job.state).is_trial
        output = str(job.state.output)
        try:
            version = review.new_version(job.folder, output, decisions, context.manager.workspace)
        except ProblemError as refused:
            if refused.problem.key != "no_rows.nothing_decided":
                raise
            review.forget_decisions(job.folder)
            return {self.table: "", self.notice: ""} | ({} if is_trial else self._data.handed(output))
        if is_trial:
            return {self.table: "", self.notice: context.remark("ui.review.kept_for_all")}
        return self._handed(version)

    def _handed(self, version: review.DataVersion) -> Updates:
        notice = self._context.panels.new_version(version)
        return {self.table: "", self.notice: notice} | self._data.handed(str(version.file))
