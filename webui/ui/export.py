"""The Export tab."""

from pathlib import Path
from typing import Any

import gradio as gr

from webui.specs import ExportSpec, as_name
from webui.ui import choices
from webui.ui.widgets import QUIET, Context, Form, Updates, live_panel, notice_area, stem


class ExportTab:
    def __init__(self, context: Context) -> None:
        self.context, words = context, context.words
        self.form = form = Form(ExportSpec, context)
        with gr.Row(elem_classes="tp-split"):
            with gr.Column(scale=2, min_width=300, elem_classes="tp-form"):
                self.model = form.add("model", choices=[])
                self.format = form.add("format", value="gguf", info=None)
                quant = form.add("quant", info=None)
                self.name = form.add("name", info=None)
                notice = notice_area()
                start = gr.Button(words("ui.form.export"), variant="primary")
                with gr.Accordion(words("ui.form.more"), open=False):
                    form.add_rest()
            with gr.Column(scale=4, min_width=300):
                self.panel = live_panel("export")
        form.on_submit(start, notice, self.panel, self._next_name)
        gr.on([self.model.change, self.format.input], self._name_for, [self.model, self.format], self.name, **QUIET)
        self.format.input(lambda chosen: gr.update(visible=chosen == "gguf", value=""), self.format, quant, **QUIET)

    def _name_for(self, model: str | None, format_: str) -> str:
        return self.context.free_name(f"{as_name(Path(model).name)}-{format_}") if model else ""

    def _next_name(self, values: dict[str, Any]) -> Updates:
        return {self.name: self.context.free_name(stem(values["name"]))}

    def refresh(self, data: Updates) -> Updates:
        models = choices.made_here(self.context, exports=False)
        return {self.model: gr.update(choices=models, value=choices.keep_or_first(data[self.model], models))}

    def fill(self, model: str) -> Updates:
        return self.refresh({self.model: model})
