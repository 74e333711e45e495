"""The Models tab: the list of models, and the screens that it leads to, one at a time."""

from typing import Any

import gradio as gr

from webui.kinds.publish.spec import PublishSpec
from webui.kinds.verify.spec import VerifySpec
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.tabs.evaluate import EvaluateScreen
from webui.ui.tabs.export import ExportScreen
from webui.ui.templating import templates
from webui.ui.widgets import QUIET, Updates, live_panel, script, two_columns


def add_model_list(context: Context) -> gr.HTML:
    label = context.words("ui.models.search")
    query = gr.Textbox(label=label, placeholder=label, container=False, max_lines=1, elem_classes="tp-search")
    panel = live_panel("models")
    query.change(lambda text: gr.update(query=text), query, panel, trigger_mode="always_last", **QUIET)
    return panel


class _PublishScreen:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.form = Form(PublishSpec, context)
        left, right = two_columns()
        with left:
            self.model = self.form.add("model", choices=[])
            self.form.add_rest()
            self.form.add_start("ui.form.publish")
        with right:
            self.panel = live_panel("publish")
        self.refreshed = [self.model]
        self.form.on_submit(self.panel)
        self.form.forget_with("model", ("public", "system_prompt", "with_reference", "replace"))

    def refresh(self, data: Updates) -> Updates:
        return {self.model: choices.listing(choices.made_here(self.context), data[self.model], self.context)}

    def fill(self, model: str) -> Updates:
        return self.refresh({self.model: model})


class _VerifyScreen:
    def __init__(self, context: Context) -> None:
        self.form = Form(VerifySpec, context)
        left, right = two_columns()
        with left:
            self.form.add("target")
            self.form.add("adapter")
            self.form.add_start("ui.form.verify")
            with gr.Accordion(context.words("ui.form.more"), open=False):
                self.form.add_rest()
        with right:
            self.panel = live_panel("verify")
        self.refreshed: list[Any] = []
        self.form.on_submit(self.panel)

    def refresh(self, _: Updates) -> Updates:
        return {}


_SCREENS = {"eval": EvaluateScreen, "export": ExportScreen, "publish": _PublishScreen, "verify": _VerifyScreen}


def _screen(name: str) -> gr.Column:
    return gr.Column(elem_id=f"{name}-screen", elem_classes="tp-screen")


class ModelsTab:
    def __init__(self, context: Context) -> None:
        navigation = templates(context.words.language).get_template("screens.html").render()
        self.navigator = gr.HTML(
            "list", html_template=navigation, js_on_load=script("screens"), apply_default_css=False
        )
        with _screen("list"):
            self.panels = {"models": add_model_list(context)}
        with _screen("storage"):
            self.panels["storage"] = live_panel("storage")
        self.screens: dict[str, Any] = {}
        for name, screen_class in _SCREENS.items():
            with _screen(name):
                self.screens[name] = screen_class(context)
        self.refreshed = [box for screen in self.screens.values() for box in screen.refreshed]

    def refresh(self, data: Updates) -> Updates:
        return {box: update for screen in self.screens.values() for box, update in screen.refresh(data).items()}
