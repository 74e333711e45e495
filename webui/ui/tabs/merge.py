"""The Merge tab."""

import gradio as gr

from webui.core.fields import as_name
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.train.admission import MERGED
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.views.job_card import model_title
from webui.ui.widgets import QUIET, Updates, live_panel, two_columns


def _add_to_combination(adapter: str, lines: str) -> tuple[str, None]:
    """Returns the lines with one more for this adapter, at weight 1, and the value that empties the picker."""
    return f"{lines.strip()}\n{adapter}#1".strip(), None


class MergeTab:
    def __init__(self, context: Context) -> None:
        self.context = context
        words = context.words
        self.form = Form(MergeSpec, context)
        left, right = two_columns()
        with left:
            self.adapter = self.form.add("adapter", choices=[])
            self.form.add_name()
            self.form.add_start("ui.form.merge")
            with gr.Accordion(words("ui.form.combine"), open=False):
                self.form.add("weight")
                combine = self.form.add("combine", lines=2)
                self.picker = gr.Dropdown([], label=words("ui.form.add_adapter"), allow_custom_value=True)
            with gr.Accordion(words("ui.form.more"), open=False):
                self.form.add_rest()
        with right:
            self.panel = live_panel("merge")
        self.refreshed = [self.adapter, self.picker]
        self.form.on_submit(self.panel)
        self.form.forget_with("adapter", ("base", "dtype", "original_weights", "weight", "combine"))
        self.picker.select(_add_to_combination, [self.picker, combine], [combine, self.picker], **QUIET)
        self.adapter.change(self._name_for, self.adapter, {self.form.name.output}, trigger_mode="always_last", **QUIET)

    def _name_for(self, adapter: str | None) -> Updates:
        return self.form.named_after(as_name(model_title(adapter, self.context.manager)) + MERGED if adapter else "")

    def refresh(self, data: Updates) -> Updates:
        adapters = choices.made_here(self.context, only_adapters=True)
        return {
            self.adapter: choices.listing(adapters, data[self.adapter], self.context),
            self.picker: gr.update(choices=adapters, value=None),
        }

    def fill(self, adapter: str) -> Updates:
        return self.refresh({self.adapter: adapter}) | self._name_for(adapter)
