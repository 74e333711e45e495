"""The Export tab."""

from pathlib import Path

import gradio as gr

from webui.core.fields import as_name
from webui.kinds.export.spec import ExportSpec
from webui.kinds.publish.spec import PublishSpec
from webui.ui import choices
from webui.ui.widgets import QUIET, Context, Form, Updates, live_panel, two_columns


class ExportTab:
    def __init__(self, context: Context) -> None:
        self.context, words = context, context.words
        self.form = form = Form(ExportSpec, context)
        left, right = two_columns()
        with left:
            self.model = form.add("model", choices=[])
            self.format = form.add("format", value="gguf", info=None)
            quant = form.add("quant", info=None)
            self.name = form.add("name", info=None)
            form.add_start("ui.form.export")
            with gr.Accordion(words("ui.form.more"), open=False):
                form.add_rest()
            with gr.Accordion(words("ui.form.publishing"), open=False):
                self.publishing = Form(PublishSpec, context)
                self.publishing.add("model", choices=[])
                for name in ("repo", "public", "with_reference"):
                    self.publishing.add(name)
                self.publishing.add_start("ui.form.publish", "secondary")
        with right:
            self.panel = live_panel("export")
        self.refreshed = [self.model, self.publishing.controls["model"]]
        form.on_submit(self.panel, ("",))
        self.publishing.on_submit(self.panel)
        gr.on([self.model.change, self.format.input], self._name_for, [self.model, self.format], self.name, **QUIET)
        self.format.input(lambda chosen: gr.update(visible=chosen == "gguf", value=""), self.format, quant, **QUIET)

    def _name_for(self, model: str | None, format_: str) -> str:
        return self.context.free_name(f"{as_name(Path(model).name)}-{format_}") if model else ""

    def refresh(self, data: Updates) -> Updates:
        models = choices.made_here(self.context, exports=False)
        value = choices.keep_or_first(data[self.model], models)
        everything = gr.update(choices=choices.made_here(self.context), value=value)
        return {self.model: gr.update(choices=models, value=value), self.publishing.controls["model"]: everything}

    def fill(self, model: str) -> Updates:
        return self.refresh({self.model: model})
