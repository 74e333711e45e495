"""The Merge tab."""

from pathlib import Path
from typing import Any

import gradio as gr

from webui.jobs.admit import MERGED
from webui.specs import MergeSpec, as_name
from webui.ui import choices
from webui.ui.widgets import QUIET, Context, Form, Updates, live_panel, notice_area, stem


class MergeTab:
    def __init__(self, context: Context) -> None:
        self.context, words = context, context.words
        self.form = form = Form(MergeSpec, context)
        with gr.Row(elem_classes="tp-split"):
            with gr.Column(scale=2, min_width=300, elem_classes="tp-form"):
                self.model = form.add("adapter", choices=[])
                self.name = form.add("name", info=None)
                notice = notice_area()
                start = gr.Button(words("ui.form.merge"), variant="primary")
                with gr.Accordion(words("ui.form.more"), open=False):
                    form.add_rest()
            with gr.Column(scale=4, min_width=300):
                self.panel = live_panel("merge")
        form.on_submit(start, notice, self.panel, self._next_name)
        self.model.change(self._name_for, self.model, self.name, **QUIET)

    def _name_for(self, adapter: str | None) -> str:
        return self.context.free_name(as_name(Path(adapter).name) + MERGED) if adapter else ""

    def _next_name(self, values: dict[str, Any]) -> Updates:
        return {self.name: self.context.free_name(stem(values["name"]))}

    def refresh(self, data: Updates) -> Updates:
        adapters = choices.made_here(self.context, whole=False)
        return {self.model: gr.update(choices=adapters, value=choices.keep_or_first(data[self.model], adapters))}

    def fill(self, adapter: str) -> Updates:
        return self.refresh({self.model: adapter}) | {self.name: self._name_for(adapter)}
