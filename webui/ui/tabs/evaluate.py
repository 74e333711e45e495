"""The Models tab's screen that scores a model."""

import gradio as gr

from webui.data.options import ReadingOptions
from webui.kinds.evaluate.spec import EvalSpec
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.widgets import Updates, live_panel, two_columns

_HELD_OUT = "ui.form.held_out"


class EvaluateScreen:
    def __init__(self, context: Context) -> None:
        self.context = context
        words = context.words
        self.form = Form(EvalSpec, context)
        left, right = two_columns()
        with left:
            self.model = self.form.add("model", choices=[])
            self.data = self.form.add_file("data", blank=_HELD_OUT)
            self.form.add("metric", info=None)
            self.form.add_start("ui.form.evaluate")
            more = gr.Accordion(words("ui.form.more"), open=False)
            self.form.add_group("roles", "roles")
            with more:
                self.form.add_rest()
        with right:
            self.panel = live_panel("eval")
        self.refreshed = [self.model, self.data]
        self.form.on_submit(self.panel)
        self.form.forget_with("model", ("base", "teacher", "served_name", "system"))
        self.form.forget_with("data", (*ReadingOptions.options(), "limit"))

    def refresh(self, data: Updates) -> Updates:
        models = choices.made_here(self.context) + choices.deployed(self.context)
        return {
            self.model: choices.listing(models, data[self.model], self.context),
            self.data: gr.update(choices=choices.saved_data(self.context, _HELD_OUT), value=data.get(self.data) or ""),
        }

    def fill(self, model: str) -> Updates:
        return self.refresh({self.model: model})
