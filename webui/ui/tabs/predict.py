"""The Predict tab."""

import gradio as gr

from webui.data.options import ColumnOptions
from webui.kinds.predict.spec import PredictSpec
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.tabs.corrections import CorrectionsBox
from webui.ui.widgets import Updates, live_panel, two_columns

_OF_ONE_FILE = [
    name for name in PredictSpec.options() if name in (*ColumnOptions.options(), "data_part", "encoding", "output")
]


class PredictTab:
    def __init__(self, context: Context) -> None:
        self.context = context
        words = context.words
        self.form = Form(PredictSpec, context)
        left, right = two_columns()
        with left:
            self.model = self.form.add("model", choices=[])
            self.data = self.form.add_file("data")
            self.form.add("target_accuracy")
            self.form.add_start("ui.form.predict")
            with gr.Accordion(words("ui.form.more"), open=False) as more:
                self.form.add_row(("format", "prompt_column"))
                self.form.add("language", value=words.language)
            self.form.add_group("roles", "roles")
            with more:
                self.form.add_rest()
        with right:
            self.corrections = CorrectionsBox(context)
            self.panel = live_panel("predict")
        self.refreshed = [self.model, self.data]
        self.form.on_submit(self.panel)
        self.form.forget_with("data", _OF_ONE_FILE)

    def refresh(self, data: Updates) -> Updates:
        models = choices.made_here(self.context) + choices.deployed(self.context)
        return {
            self.model: choices.listing(models, data[self.model], self.context),
            self.data: gr.update(choices=choices.saved_data(self.context)),
        }

    def fill(self, model: str) -> Updates:
        return self.refresh({self.model: model})
