"""The Export tab."""

from pathlib import Path

import gradio as gr

from webui.core.fields import as_name
from webui.export.config import ExportSpec
from webui.export.format import formats
from webui.kinds.publish.spec import PublishSpec
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.widgets import QUIET, Updates, live_panel, two_columns


class ExportTab:
    def __init__(self, context: Context) -> None:
        self.context = context
        words = context.words
        self.form = Form(ExportSpec, context)
        publish_form = Form(PublishSpec, context)
        left, right = two_columns()
        with left:
            self.model = self.form.add("model", choices=[])
            self.format = self.form.add("format", value="gguf", info=None)
            self.quant = self.form.add("quant", info=None)
            self.name = self.form.add("name", info=None)
            self.form.add_start("ui.form.export")
            with gr.Accordion(words("ui.form.more"), open=False):
                self.form.add_rest()
            with gr.Accordion(words("ui.form.publishing"), open=False):
                self.published_model = publish_form.add("model", choices=[])
                for name in ("repo", "public", "system_prompt", "with_reference", "replace"):
                    publish_form.add(name)
                publish_form.add_start("ui.form.publish", "secondary")
        with right:
            self.panel = live_panel("export")
        self.refreshed = [self.model, self.published_model]
        self.form.on_submit(self.panel, name_suffixes=("",))
        self.form.forget_with("model", ("data",))
        publish_form.on_submit(self.panel)
        gr.on([self.model.change, self.format.input], self._name_for, [self.model, self.format], self.name, **QUIET)
        self.format.input(self._quant_for, self.format, self.quant, **QUIET)

    def _name_for(self, model: str | None, format_: str) -> str:
        if not model:
            return ""
        return self.context.free_name(f"{as_name(Path(model).name)}-{format_}")

    def _quant_for(self, format_: str) -> object:
        return gr.update(visible=bool(formats()[format_].default_quant), value="")

    def refresh(self, data: Updates) -> Updates:
        models = choices.made_here(self.context, with_exports=False)
        value = choices.keep_or_first(data[self.model], models, self.context)
        return {
            self.model: gr.update(choices=models, value=value),
            self.published_model: gr.update(choices=choices.made_here(self.context), value=value),
        }

    def fill(self, model: str) -> Updates:
        return self.refresh({self.model: model})
