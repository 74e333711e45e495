"""The Evaluate tab."""

from pathlib import Path

import gradio as gr

from webui.data.options import ReadingOptions
from webui.kinds.evaluate.spec import EvalSpec
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.widgets import QUIET, Updates, live_panel, two_columns


class EvaluateTab:
    def __init__(self, context: Context) -> None:
        self.context = context
        words = context.words
        self.form = Form(EvalSpec, context)
        left, right = two_columns()
        with left:
            self.model = self.form.add("model", choices=[])
            self.data = self.form.add("data", choices=[])
            upload = gr.UploadButton(words("ui.form.upload"), size="sm")
            self.form.add("metric", info=None)
            self.form.add_start("ui.form.evaluate")
            with gr.Accordion(words("ui.form.more"), open=False):
                self.form.add_group("roles")
                self.form.add_rest()
        with right:
            self.panel = live_panel("eval")
        self.refreshed = [self.model, self.data]
        self.form.on_submit(self.panel)
        self.form.forget_with("model", ("base", "teacher", "served_name", "system"))
        self.form.forget_with("data", (*ReadingOptions.options(), "limit"))
        upload.upload(self._uploaded, upload, self.data, **QUIET)

    def _files(self) -> choices.Choices:
        return [(self.context.words("ui.form.held_out"), ""), *choices.saved_data(self.context)]

    def _uploaded(self, upload: str) -> object:
        kept = self.context.manager.workspace.keep_dataset(Path(upload))
        return gr.update(choices=self._files(), value=str(kept))

    def refresh(self, data: Updates) -> Updates:
        models = choices.made_here(self.context) + choices.deployed(self.context)
        return {
            self.model: gr.update(choices=models, value=choices.keep_or_first(data[self.model], models, self.context)),
            self.data: gr.update(choices=self._files(), value=data.get(self.data) or ""),
        }

    def fill(self, model: str) -> Updates:
        return self.refresh({self.model: model})
