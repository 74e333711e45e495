"""The tabs put together, and what the buttons in the live panels do."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

from webui.actions import library
from webui.core.problems import ProblemError
from webui.kinds.registry import spec_from_data
from webui.kinds.train.spec import TrainSpec
from webui.kinds.verify.spec import VerifySpec
from webui.ui.chat import ChatTab
from webui.ui.deploy import DeployTab
from webui.ui.evaluate import EvaluateTab
from webui.ui.export import ExportTab
from webui.ui.merge import MergeTab
from webui.ui.settings import SettingsTab
from webui.ui.train import TrainTab
from webui.ui.widgets import QUIET, Context, Updates, live_panel, notice_area, show_job

_TABS = {
    "train": TrainTab,
    "merge": MergeTab,
    "chat": ChatTab,
    "eval": EvaluateTab,
    "deploy": DeployTab,
    "export": ExportTab,
}


def _tab(context: Context, name: str) -> gr.Tab:
    # Drawn at once: a button on one tab fills in the form of another.
    return gr.Tab(context.words(f"ui.tab.{name}"), id=name, elem_id=f"{name}-tab", render_children=True)


def _lists(context: Context) -> dict[str, gr.HTML]:
    with _tab(context, "runs"):
        label = context.words("ui.runs.search")
        query = gr.Textbox(label=label, placeholder=label, container=False, max_lines=1, elem_classes="tp-search")
        runs = live_panel("runs")
        query.change(lambda text: gr.update(query=text), query, runs, trigger_mode="always_last", **QUIET)
    with _tab(context, "jobs"):
        return {"runs": runs, "jobs": live_panel("jobs")}


def _refresh_on(event: Callable[..., Any], tab: Any) -> None:
    """The boxes take no input until their lists arrive, which would replace it."""

    def interactive(state: bool) -> str:
        return f"() => {json.dumps([gr.update(interactive=state)] * len(boxes))}"

    boxes = tab.refreshed
    locked = event(None, None, boxes, js=interactive(False), **QUIET)
    refreshed = locked.then(tab.refresh, {*boxes}, {*boxes}, **QUIET)
    for ended in (refreshed.success, refreshed.failure):  # `then` is not called after an error
        ended(None, None, boxes, js=interactive(True), **QUIET)


class _Page:
    def __init__(self, context: Context, blocks: gr.Blocks) -> None:
        self.context = context
        self.tabs: dict[str, Any] = {}
        header, self.notice, frames = live_panel("header"), notice_area(), {}
        with gr.Tabs(elem_classes="tp-tabs") as self.switcher:
            for name, kind in _TABS.items():
                with _tab(context, name) as frames[name]:
                    self.tabs[name] = kind(context)
            self.panels = {name: tab.panel for name, tab in self.tabs.items() if name != "chat"} | _lists(context)
            with _tab(context, "settings") as frames["settings"]:
                self.tabs["settings"] = SettingsTab(context)

        train, teach = self.tabs["train"], self.tabs["chat"].teach
        controls = {*train.data.changed}
        for name, tab in self.tabs.items():
            controls |= {*tab.form.controls.values(), *tab.refreshed}
            _refresh_on(frames[name].select, tab)
        _refresh_on(blocks.load, train)
        outputs = {self.switcher, self.notice, *self.panels.values(), *controls}
        for name, panel in {"header": header, **self.panels}.items():
            acted = panel.act(self._act, None, outputs, trigger_mode="multiple", **QUIET)
            if name == "runs":  # a clone brings its data
                train.data.describe_after(acted)
        train.data.describe_after(teach.train.click(self._train_on, teach.saved, outputs, **QUIET))

    def _train_on(self, path: str) -> Updates:
        return {self.switcher: gr.Tabs(selected="train")} | self.tabs["train"].data.chosen(path, "")

    def _act(self, event: gr.EventData) -> Updates:
        try:
            return {self.notice: ""} | self._do(event.action, event.job, event.panel)
        except ProblemError as refused:
            return {self.notice: self.context.panels.notice([refused.problem])}

    def _do(self, action: str, id_: str, panel: str) -> Updates:
        context, manager = self.context, self.context.manager
        if action == "jobs":
            return {self.switcher: gr.Tabs(selected="jobs")}
        if action == "delete":  # the page has shown what depends on it
            freed = library.delete(id_, manager, force=True)
            return {self.notice: context.panels.remark(context.words("ui.runs.freed", size=freed / 1e6))}
        job = manager.get(id_)
        output = Path(job.state.output or "")
        model = output.name if output.parent == manager.workspace.models else job.state.output or job.id
        match action.split(":"):
            case ["merge" | "chat" | "eval" | "deploy" | "export" as tab, *step]:
                model = str(job.folder / f"checkpoints/checkpoint-{int(step[0])}") if step else model
                return {self.switcher: gr.Tabs(selected=tab)} | self.tabs[tab].fill(model)
            case ["clone"] if isinstance(job.spec, TrainSpec):
                return {self.switcher: gr.Tabs(selected="train")} | self.tabs["train"].clone(job.spec)
            case ["stop"]:
                manager.stop(job.id)
            case ["resume"]:
                manager.resume(job.id)
            case ["make_room"]:
                manager.make_room(job.id)
            case ["recheck"]:
                trust = getattr(job.spec, "trust_remote_code", False)
                again = job.spec if job.kind == "verify" else VerifySpec(target=model, trust_remote_code=trust)
                return {self.panels[panel]: show_job(context.submit(again).id)}
            case ["fix", number] if fix := job.state.problems[int(number)].action:
                return {self.panels[panel]: show_job(context.submit(spec_from_data(fix)).id)}
        return {}


def _visitors_page(context: Context, blocks: gr.Blocks) -> None:
    """Chat with what is deployed, and the lists. It has no handler that changes anything."""
    live_panel("header")
    with gr.Tabs(elem_classes="tp-tabs"):
        with _tab(context, "chat"):
            chat = ChatTab(context)
        _lists(context)
    _refresh_on(blocks.load, chat)


def build_page(context: Context) -> gr.Blocks:
    # An upload is copied to the workspace at once, so Gradio's own copy can go after a day.
    with gr.Blocks(title="Tuneproof", analytics_enabled=False, fill_width=True, delete_cache=(3600, 86400)) as blocks:
        _visitors_page(context, blocks) if context.is_visitor else _Page(context, blocks)
    return blocks
