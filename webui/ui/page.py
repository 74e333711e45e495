"""The tabs put together, and what the buttons in the live panels do."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

from webui.actions import library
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
from webui.ui.tabs.chat import ChatTab
from webui.ui.tabs.deploy import DeployTab
from webui.ui.tabs.evaluate import EvaluateTab
from webui.ui.tabs.export import ExportTab
from webui.ui.tabs.merge import MergeTab
from webui.ui.tabs.predict import PredictTab
from webui.ui.tabs.settings import SettingsTab
from webui.ui.tabs.train import TrainTab
from webui.ui.widgets import QUIET, Updates, live_panel, notice_area, show_job
from webui.verify.outdated import has_its_model

# Each has a `form`, the drop-downs that are `refreshed` when it is opened, and `refresh`, which does that.
_FORM_TABS = {
    "train": TrainTab,
    "merge": MergeTab,
    "chat": ChatTab,
    "eval": EvaluateTab,
    "deploy": DeployTab,
    "predict": PredictTab,
    "export": ExportTab,
}
# An upload is copied to the workspace at once, so Gradio's own copy can go after a day.
_CACHE_SWEEP_SECONDS = 3600
_CACHE_AGE_SECONDS = 86400


def _tab_frame(context: Context, name: str) -> gr.Tab:
    # Drawn at once: a button on one tab fills in the form of another.
    return gr.Tab(context.words(f"ui.tab.{name}"), id=name, elem_id=f"{name}-tab", render_children=True)


def _add_list_tabs(context: Context) -> dict[str, gr.HTML]:
    """Adds the Runs tab and the Jobs tab, and returns their live panels."""
    with _tab_frame(context, "runs"):
        label = context.words("ui.runs.search")
        query = gr.Textbox(label=label, placeholder=label, container=False, max_lines=1, elem_classes="tp-search")
        runs = live_panel("runs")
        query.change(lambda text: gr.update(query=text), query, runs, trigger_mode="always_last", **QUIET)
    with _tab_frame(context, "jobs"):
        jobs = live_panel("jobs")
    return {"runs": runs, "jobs": jobs}


def _refresh_on(event: Callable[..., Any], tab: Any, queue: bool = False) -> None:
    """Refreshes a tab's drop-downs on an event. They are locked meanwhile, as the new lists would replace any input."""
    boxes = tab.refreshed

    def script_that_sets(interactive: bool) -> str:
        updates = [gr.update(interactive=interactive) for _ in boxes]
        return f"() => {json.dumps(updates)}"

    locked = event(None, None, boxes, js=script_that_sets(interactive=False), **QUIET)
    # Every lock needs its answer. Gradio's queue can lose that of an event which begins just as the last one ends.
    refreshed = locked.then(tab.refresh, set(boxes), set(boxes), queue=queue, trigger_mode="multiple", **QUIET)
    for ended in (refreshed.success, refreshed.failure):  # `then` is not called after an error
        ended(None, None, boxes, js=script_that_sets(interactive=True), **QUIET)
    if isinstance(tab, ChatTab):
        tab.follow_model_on(refreshed.success)


def _trusts_code(job: Job) -> bool:
    return getattr(job.spec, "trust_remote_code", False)


class _OwnersPage:
    def __init__(self, context: Context, blocks: gr.Blocks) -> None:
        self.context = context
        self.tabs: dict[str, Any] = {}
        self._frames: dict[str, gr.Tab] = {}
        self.header = live_panel("header")
        self.notice = notice_area()
        with gr.Tabs(elem_classes="tp-tabs") as self.switcher:
            for name, tab_class in _FORM_TABS.items():
                self._add_tab(name, tab_class)
            self.panels = {name: tab.panel for name, tab in self.tabs.items() if name != "chat"}
            self.panels |= _add_list_tabs(context)
            self._add_tab("settings", SettingsTab)

        for name, tab in self.tabs.items():
            _refresh_on(self._frames[name].select, tab)
        _refresh_on(blocks.load, self.tabs["train"])
        self._connect_buttons()

    def _add_tab(self, name: str, tab_class: Callable[[Context], Any]) -> None:
        with _tab_frame(self.context, name) as frame:
            self.tabs[name] = tab_class(self.context)
        self._frames[name] = frame

    def _connect_buttons(self) -> None:
        """Connects the buttons that may switch to another tab and fill in its form."""
        data_box = self.tabs["train"].data
        outputs = {self.switcher, self.notice, *self.panels.values(), *data_box.outputs}
        outputs |= {self.tabs["train"].review.table, self.tabs["train"].review.notice}
        corrections = self.tabs["predict"].corrections
        corrections.connect(self.switcher, self.panels["train"])
        outputs |= {corrections.table, corrections.notice, *self.tabs["deploy"].update_outputs}
        for tab in self.tabs.values():
            outputs |= {*tab.form.controls.values(), *tab.refreshed}

        for name, panel in {"header": self.header, **self.panels}.items():
            acted = panel.act(self._act, None, outputs, trigger_mode="multiple", **QUIET)
            if name == "runs":  # a clone brings its data
                data_box.describe_after(acted)
            elif name in ("train", "jobs"):  # and so does a teacher's job
                data_box.describe_if_new(acted)
        teach = self.tabs["chat"].teach
        corrections_chosen = teach.train.click(self._train_on, teach.saved, outputs, **QUIET)
        data_box.describe_after(corrections_chosen)

    def _switch_to(self, tab: str) -> Updates:
        return {self.switcher: gr.Tabs(selected=tab)}

    def _train_on(self, path: str) -> Updates:
        return self._switch_to("train") | self.tabs["train"].data.handed(path)

    def _act(self, event: gr.EventData) -> Updates:
        try:
            return {self.notice: ""} | self._perform(event.action, event.job, event.panel)
        except ProblemError as refused:
            return {self.notice: self.context.refusal(refused)}

    def _perform(self, action: str, target: str, panel: str) -> Updates:
        """Does what a button's `data-action` says. `target` is a job's id, or the name of a model to delete."""
        manager = self.context.manager
        if action == "jobs":
            return self._switch_to("jobs")
        if action == "delete":  # the page has shown what depends on it
            freed_bytes = library.delete(target, manager, force=True)
            return {self.notice: self.context.remark("ui.runs.freed", size=freed_bytes / 1e6)}

        job = manager.get(target)
        match action.split(":"):
            case ["merge" | "chat" | "predict" | "eval" | "deploy" | "export" as tab, *step]:
                model = str(job.folder / f"checkpoints/checkpoint-{int(step[0])}") if step else self._model_of(job)
                return self._switch_to(tab) | self.tabs[tab].fill(model)
            case ["clone"] if isinstance(job.spec, TrainSpec):
                return self._switch_to("train") | self.tabs["train"].clone(job.spec)
            case ["update"]:
                return self._switch_to("deploy") | self.tabs["deploy"].update_of(job.name)
            case ["review"] if isinstance(job.spec, PredictSpec):
                return self._switch_to("predict") | self.tabs["predict"].corrections.opened(job)
            case ["review"]:
                return self._switch_to("train") | self.tabs["train"].review.opened(job)
            case ["train_on"]:
                return self._train_on(reviewed_file(job.folder) or str(job.state.output))
            case ["compare"]:
                comparison = EvalSpec(model=self._model_of(job), trust_remote_code=_trusts_code(job))
                return self._switch_to("eval") | self._submit_and_show(comparison, "eval")
            case ["rollback"]:
                return self._submit_and_show(rollback_spec(job.name, manager.workspace), panel)
            case ["stop"]:
                manager.stop(job.id)
            case ["resume"]:
                manager.resume(job.id)
            case ["make_room"]:
                manager.make_room(job.id)
            case ["recheck"]:
                return self._submit_and_show(self._check_of(job), panel)
            case ["fix", number]:
                if fix := job.state.problems[int(number)].action:
                    return self._submit_and_show(spec_from_data(fix), panel)
        return {}

    def _model_of(self, job: Job) -> str:
        """Returns what a form calls the job's model: its name in the workspace, its folder, or the deployment's id."""
        if not job.state.output:
            return job.id
        if (outdated := job.outdated) and not has_its_model(outdated):  # the button was drawn before that
            raise ProblemError(outdated)
        output = Path(job.state.output)
        return output.name if output.parent == self.context.manager.workspace.models else job.state.output

    def _check_of(self, job: Job) -> VerifySpec:
        """Returns the spec that checks the job's model again."""
        if isinstance(job.spec, VerifySpec):
            return job.spec
        return VerifySpec(target=self._model_of(job), trust_remote_code=_trusts_code(job))

    def _submit_and_show(self, spec: JobSpec, panel: str) -> Updates:
        return {self.panels[panel]: show_job(self.context.submit(spec).id)}


def _add_visitors_page(context: Context, blocks: gr.Blocks) -> None:
    """Adds a chat with what is deployed, and the lists. This page has no handler that changes anything."""
    live_panel("header")
    with gr.Tabs(elem_classes="tp-tabs"):
        with _tab_frame(context, "chat"):
            chat = ChatTab(context)
        _add_list_tabs(context)
    _refresh_on(blocks.load, chat, queue=True)  # a visitor may use no other of Gradio's routes


def build_page(context: Context) -> gr.Blocks:
    delete_cache = (_CACHE_SWEEP_SECONDS, _CACHE_AGE_SECONDS)
    with gr.Blocks(title="Tuneproof", analytics_enabled=False, fill_width=True, delete_cache=delete_cache) as blocks:
        if context.is_visitor:
            _add_visitors_page(context, blocks)
        else:
            _OwnersPage(context, blocks)
    return blocks
