"""The Merge tab."""

from pathlib import Path

import gradio as gr

from webui.core.fields import as_name
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.train.admission import MERGED
from webui.ui import choices
from webui.ui.widgets import QUIET, Context, Form, Updates, live_panel, two_columns


class MergeTab:
    def __init__(self, context: Context) -> None:
        self.context, words = context, context.words
        self.form = form = Form(MergeSpec, context)
        left, right = two_columns()
        with left:
            self.model = form.add("adapter", choices=[])
            self.name = form.add("name", info=None)
            form.add_start("ui.form.merge")
            with gr.Accordion(words("ui.form.combine"), open=False):
                form.add("weight")
                combine = form.add("combine", lines=2)
                self.more = gr.Dropdown([], label=words("ui.form.add_adapter"), allow_custom_value=True)
            with gr.Accordion(words("ui.form.more"), open=False):
                form.add_rest()
        with right:
            self.panel = live_panel("merge")
        self.refreshed = [self.model, self.more]
        form.on_submit(self.panel, ("",))
        self.more.select(
            lambda chosen, text: (f"{text.strip()}\n{chosen}#1".strip(), None),
            [self.more, combine],
            [combine, self.more],
            **QUIET,
        )
        self.model.change(self._name_for, self.model, self.name, **QUIET)

    def _name_for(self, adapter: str | None) -> str:
        return self.context.free_name(as_name(Path(adapter).name) + MERGED) if adapter else ""

    def refresh(self, data: Updates) -> Updates:
        adapters = choices.made_here(self.context, whole=False)
        value = choices.keep_or_first(data[self.model], adapters)
        return {
            self.model: gr.update(choices=adapters, value=value),
            self.more: gr.update(choices=adapters, value=None),
        }

    def fill(self, adapter: str) -> Updates:
        return self.refresh({self.model: adapter}) | {self.name: self._name_for(adapter)}
