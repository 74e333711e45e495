"""The Models tab's screen that converts a model for another engine."""

from pathlib import Path

import gradio as gr

from webui.core.fields import as_name
from webui.export.config import ExportSpec
from webui.export.format import formats
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.widgets import QUIET, Updates, live_panel, two_columns


class ExportScreen:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.form = Form(ExportSpec, context)
        left, right = two_columns()
        with left:
            self.model = self.form.add("model", choices=[])
            self.format = self.form.add("format", value="gguf", info=None)
            self.quant = self.form.add("quant", info=None)
            self.form.add_name()
            self.form.add_start("ui.form.export")
            with gr.Accordion(context.words("ui.form.more"), open=False):
                self.form.add_rest()
        with right:
            self.panel = live_panel("export")
        self.refreshed = [self.model]
        self.form.on_submit(self.panel)
        self.form.forget_with("model", ("data",))
        chosen = [self.model, self.format]
        changes = [control.change for control in chosen]
        gr.on(changes, self._name_for, chosen, {self.form.name.output}, trigger_mode="always_last", **QUIET)
        self.format.change(self._quant_for, self.format, self.quant, **QUIET)

    def _name_for(self, model: str | None, format_: str) -> Updates:
        return self.form.named_after(f"{as_name(Path(model).name)}-{format_}" if model else "")

    def _quant_for(self, format_: str) -> object:
        return gr.update(visible=bool(formats()[format_].default_quant), value="")

    def refresh(self, data: Updates) -> Updates:
        models = choices.made_here(self.context, with_exports=False)
        return {self.model: choices.listing(models, data[self.model], self.context)}

    def fill(self, model: str) -> Updates:
        return self.refresh({self.model: model})
