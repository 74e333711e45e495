"""What the buttons in the live panels do. One names its job, or else "model:" and a model's name."""

import json
from pathlib import Path

import gradio as gr

from webui.actions import library, rewards, storage
from webui.core.problems import ProblemError
from webui.core.spec import JobSpec
from webui.jobs.job import Job
from webui.kinds.deploy.versions import rollback_spec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.predict.spec import PredictSpec
from webui.kinds.registry import spec_from_data
from webui.kinds.verify.spec import VerifySpec
from webui.training.analysis.review import reviewed_file
from webui.training.config import TrainSpec
from webui.ui.context import Context
from webui.ui.navigation import Navigation
from webui.ui.tabs.teach import SavedCorrections
from webui.ui.widgets import QUIET, Updates, show_job
from webui.verify.outdated import has_its_model


def _trusts_code(job: Job) -> bool:
    return getattr(job.spec, "trust_remote_code", False)


class Buttons:
    def __init__(self, context: Context, navigation: Navigation, notice: gr.HTML) -> None:
        self._context = context
        self._navigation = navigation
        self._places = navigation.places
        self._train = navigation.places["train"]
        self._notice = notice

    def connect(self, header: gr.HTML) -> None:
        navigation = self._navigation
        corrections = self._places["predict"].corrections
        corrections.connect(navigation.switcher, navigation.panels["train"])
        outputs = {self._notice, *navigation.outputs, *navigation.panels.values(), *self._train.data.outputs}
        outputs |= {self._train.review.table, self._train.review.notice, corrections.table, corrections.notice}
        outputs |= {*self._places["deploy"].update_outputs, self._places["merge"].form.name.output}
        outputs |= {control for _, form in navigation.forms for control in form.inputs}
        outputs |= {box for place in self._places.values() for box in place.refreshed}
        for panel in (header, *navigation.panels.values()):
            panel.act(self._act, None, outputs, trigger_mode="multiple", **QUIET)
        teach = self._places["chat"].teach
        teach.train.click(self._train_on_corrections, teach.saved, outputs, **QUIET)

    def _train_on_corrections(self, saved: SavedCorrections | None) -> Updates:
        return self._navigation.to("train") | (self._train.going_on_from(*saved) if saved else {})

    def _act(self, event: gr.EventData) -> Updates:
        try:
            return {self._notice: ""} | self._perform(event)
        except ProblemError as refused:
            return {self._notice: self._context.refusal(refused)}

    def _perform(self, event: gr.EventData) -> Updates:
        manager = self._context.manager
        if event.action == "jobs":
            return self._navigation.to("jobs")
        if event.action == "prune":
            return self._freed(storage.prune(json.loads(event.job), manager))
        if event.action == "delete":  # the page has shown what depends on it
            return self._freed(library.delete(event.job, manager, force=True))
        if not event.job.startswith("model:"):
            return self._act_on_job(manager.get(event.job), event)
        model = event.job.removeprefix("model:")
        if event.action == "recheck":
            return self._navigation.to("verify") | self._submit_and_show(VerifySpec(target=model), "verify")
        return self._open_with(event.action, model)

    def _freed(self, freed_bytes: int) -> Updates:
        return {self._notice: self._context.remark("ui.storage.freed", size=freed_bytes / 1e6)}

    def _open_with(self, place: str, model: str) -> Updates:
        return self._navigation.to(place) | self._places[place].fill(model)

    def _act_on_job(self, job: Job, event: gr.EventData) -> Updates:
        manager = self._context.manager
        to = self._navigation.to
        match event.action.split(":", 1):
            case ["merge" | "chat" | "predict" | "eval" | "deploy" | "export" as place, *step]:
                model = str(job.folder / f"checkpoints/checkpoint-{int(step[0])}") if step else self._model_of(job)
                return self._open_with(place, model)
            case ["open"]:
                place = job.kind if job.kind in self._navigation.panels else "jobs"
                return to(place) | {self._navigation.panels[place]: show_job(job.id)}
            case ["clone"] if isinstance(job.spec, TrainSpec):
                return to("train") | self._train.clone(job.spec)
            case ["update"]:
                return to("deploy") | self._places["deploy"].update_of(job.name)
            case ["review"] if isinstance(job.spec, PredictSpec):
                return to("predict") | self._places["predict"].corrections.opened(job)
            case ["review"]:
                return to("train") | self._train.review.opened(job)
            case ["train_on"]:
                return to("train") | self._train.data.handed(reviewed_file(job.folder) or str(job.state.output))
            case ["compare"]:
                comparison = EvalSpec(model=self._model_of(job), trust_remote_code=_trusts_code(job))
                return to("eval") | self._submit_and_show(comparison, "eval")
            case ["rollback"]:
                return self._submit_and_show(rollback_spec(job.name, manager.workspace), event.panel)
            case ["stop"]:
                manager.stop(job.id)
            case ["resume"]:
                manager.resume(job.id)
            case ["mend", name]:
                copy = rewards.keep_reward(name, event.code, manager.workspace)
                mended = job.spec.with_texts_changed("reward", lambda entry: rewards.with_new_copy(entry, name, copy))
                manager.resume(job.id, self._context.confined(mended))
            case ["make_room"]:
                manager.make_room(job.id)
            case ["recheck"]:
                return self._submit_and_show(self._check_of(job), event.panel)
            case ["fix", number]:
                if fix := job.state.problems[int(number)].action:
                    return self._submit_and_show(spec_from_data(fix), event.panel)
        return {}

    def _model_of(self, job: Job) -> str:
        """Returns what a form calls the job's model: its name in the workspace, its folder, or the deployment's id."""
        if not job.state.output:
            return job.id
        if (outdated := job.outdated) and not has_its_model(outdated):  # the button was drawn before that
            raise ProblemError(outdated)
        output = Path(job.state.output)
        return output.name if output.parent == self._context.manager.workspace.models else job.state.output

    def _check_of(self, job: Job) -> VerifySpec:
        """Returns the spec that checks the job's model again."""
        if isinstance(job.spec, VerifySpec):
            return job.spec
        return VerifySpec(target=self._model_of(job), trust_remote_code=_trusts_code(job))

    def _submit_and_show(self, spec: JobSpec, panel: str) -> Updates:
        return {self._navigation.panels[panel]: show_job(self._context.submit(spec).id)}
