"""The tabs put together, and what the buttons in the live panels do."""

from pathlib import Path
from typing import Any

import gradio as gr

from webui.i18n import Words
from webui.jobs.manager import Manager
from webui.problems import ProblemError
from webui.specs import VerifySpec
from webui.ui.chat import ChatTab
from webui.ui.deploy import DeployTab
from webui.ui.export import ExportTab
from webui.ui.merge import MergeTab
from webui.ui.train import TrainTab
from webui.ui.widgets import QUIET, Context, Updates, live_panel, notice_area, show_job

_TABS = {"train": TrainTab, "merge": MergeTab, "chat": ChatTab, "deploy": DeployTab, "export": ExportTab}


class _Page:
    def __init__(self, context: Context, blocks: gr.Blocks) -> None:
        self.context = context
        self.tabs: dict[str, Any] = {}
        header = live_panel("header")
        self.notice = notice_area()
        frames = []
        with gr.Tabs(elem_classes="tp-tabs") as self.switcher:
            # Drawn at once: a button on one tab fills in the form of another.
            for name, tab in _TABS.items():
                with gr.Tab(
                    context.words(f"ui.tab.{name}"), id=name, elem_id=f"{name}-tab", render_children=True
                ) as frame:
                    self.tabs[name] = tab(context)
                frames.append(frame)
            with gr.Tab(context.words("ui.tab.jobs"), id="jobs", elem_id="jobs-tab"):
                jobs = live_panel("jobs")
        self.panels = {name: tab.panel for name, tab in self.tabs.items() if name != "chat"} | {"jobs": jobs}

        controls = {control for tab in self.tabs.values() for control in tab.form.controls.values()}
        controls.add(self.tabs["chat"].other)
        for frame, tab in zip(frames, self.tabs.values(), strict=True):
            frame.select(tab.refresh, {tab.model}, controls, **QUIET)
        blocks.load(self.tabs["train"].refresh, {self.tabs["train"].model}, controls, **QUIET)
        outputs = {self.switcher, self.notice, *self.panels.values(), *controls}
        for panel in (header, *self.panels.values()):
            panel.act(self._act, None, outputs, trigger_mode="multiple", **QUIET)

    def _act(self, event: gr.EventData) -> Updates:
        try:
            return {self.notice: ""} | self._do(event.action, event.job, event.panel)
        except ProblemError as refused:
            return {self.notice: self.context.panels.notice([refused.problem])}

    def _do(self, action: str, id_: str, panel: str) -> Updates:
        manager = self.context.manager
        if action == "jobs":
            return {self.switcher: gr.Tabs(selected="jobs")}
        job = manager.get(id_)
        output = Path(job.state.output or "")
        model = output.name if output.parent == manager.workspace.models else job.state.output or job.id
        match action.split(":"):
            case ["merge" | "chat" | "deploy" | "export" as tab]:
                return {self.switcher: gr.Tabs(selected=tab)} | self.tabs[tab].fill(model)
            case ["stop"]:
                manager.stop(job.id)
            case ["resume"]:
                manager.resume(job.id)
            case ["make_room"]:
                manager.make_room(job.id)
            case ["recheck"]:
                trust = getattr(job.spec, "trust_remote_code", False)
                again = job.spec if job.kind == "verify" else VerifySpec(target=model, trust_remote_code=trust)
                return {self.panels[panel]: show_job(manager.submit(again).id)}
            case ["fix", number] if fix := job.state.problems[int(number)].action:
                return {self.panels[panel]: show_job(manager.submit(fix).id)}
        return {}


def build_page(manager: Manager, words: Words) -> gr.Blocks:
    # An upload is copied to the workspace at once, so Gradio's own copy can go after a day.
    with gr.Blocks(title="Tuneproof", analytics_enabled=False, fill_width=True, delete_cache=(3600, 86400)) as blocks:
        _Page(Context(manager, words), blocks)
    return blocks
