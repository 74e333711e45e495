"""The table in which the user corrects the predictions that a model was least sure of, and makes it learn them."""

from pathlib import Path

import gradio as gr

from webui.admission.subject import deployed_folder
from webui.core.problems import ProblemError, error
from webui.data.options import DataOptions
from webui.jobs.job import Job
from webui.kinds.predict.corrections import corrected_file
from webui.kinds.predict.result import PredictResult
from webui.kinds.train.admission import MERGED
from webui.kinds.train.recipe import retraining
from webui.kinds.update.spec import UpdateSpec
from webui.models.provenance.lineage import training_folder
from webui.serve.gateway import routes
from webui.training.analysis import review
from webui.ui.context import Context
from webui.ui.widgets import QUIET, Updates, notice_area, review_table, show_job


class CorrectionsBox:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.table = review_table()
        self.notice = notice_area()

    def connect(self, switcher: gr.Tabs, training_panel: gr.HTML) -> None:
        self._switcher = switcher
        self._training_panel = training_panel
        self.table.decide(self._decide, None, {self.table, self.notice, switcher, training_panel}, **QUIET)

    def opened(self, job: Job) -> Updates:
        doubts = review.read_doubts(job.folder)
        if not doubts:
            raise error("no_rows.review_gone")
        result = PredictResult.of(job.state)
        table = self._context.panels.review(job, doubts, "predictions", result.labels, self._live_name(result))
        return {self.table: table, self.notice: ""}

    def _live_name(self, result: PredictResult) -> str | None:
        """Returns the API name that is served by this model, or by another from the same training."""
        workspace = self._context.manager.workspace
        training = training_folder(Path(result.folder), workspace) if result.folder else None
        for route in routes.live(workspace):
            folder = deployed_folder(route, workspace)
            is_the_one_asked = result.model in (route.name, route.job)
            if is_the_one_asked or (training and folder and training_folder(folder, workspace) == training):
                return route.name
        return None

    def _decide(self, event: gr.EventData) -> Updates:
        if event.action == "close":
            return {self.table: "", self.notice: ""}
        context = self._context
        try:
            job = context.manager.get(event.job)
            decisions = [review.Decision.model_validate(decision) for decision in event.decisions]
            version = corrected_file(job.folder, job.name, decisions, context.manager.workspace)
            saved = {self.table: "", self.notice: context.panels.new_version(version)}
            if event.action == "save":
                return saved
            training = self._learn(PredictResult.of(job.state), version.file, updates=event.action == "update")
        except ProblemError as refused:
            return {self.notice: context.refusal(refused)}
        return saved | {self._switcher: gr.Tabs(selected="train"), self._training_panel: show_job(training.id)}

    def _learn(self, result: PredictResult, file: Path, updates: bool) -> Job:
        context = self._context
        if updates:
            live_name = self._live_name(result)
            if live_name is None:
                raise error("cannot_update.not_serving", name=result.model)
            return context.submit(UpdateSpec(name=live_name, data=str(file)))
        model = Path(result.folder or str(result.model))
        name = context.next_name(model.name.removesuffix(MERGED), ("", MERGED))
        return context.submit(retraining(model, DataOptions(data=str(file)), name, context.manager.workspace).spec)
