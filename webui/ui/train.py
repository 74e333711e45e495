"""The Train tab."""

import gradio as gr

from webui.kinds.train.admission import MERGED
from webui.kinds.train.spec import TrainSpec
from webui.models.catalog import default_model
from webui.system.devices import list_devices
from webui.ui import choices
from webui.ui.data import DataBox
from webui.ui.widgets import QUIET, Context, Form, Updates, live_panel, notice_area, stem, two_columns

_GROUPS = ("optimiser", "adapter", "memory", "machines", "run")


class TrainTab:
    def __init__(self, context: Context) -> None:
        self.context, words = context, context.words
        self.form = form = Form(TrainSpec, context)
        gpu_bytes = max((each.total_bytes for each in list_devices() if each.id.startswith("cuda")), default=0)
        left, right = two_columns()
        with left:
            self.data = DataBox(context, form)
            self.model = form.add("model", choices=choices.suggested(context), value=default_model(gpu_bytes))
            with gr.Row():
                self.name = form.add("name", info=None, scale=2, min_width=280)
                form.add("preset", info=None)
                form.add("devices", info=None)
            form.add("deploy", info=None)
            form.add_start("ui.form.train")
            self.data.add_mixing()
            with gr.Accordion(words("ui.form.more"), open=False):
                form.add("system", lines=2, max_lines=8)
                form.add_all(("objective", "method"))
                self.data.add_settings()
                for group in _GROUPS:
                    form.add_group(group)
                form.add_rest()
        with right:
            preview = notice_area()
            self.panel = live_panel("train")

        self.refreshed = [self.model, self.data.saved]
        form.on_submit(self.panel, ("", MERGED))
        form.start.click(self.data.hide_preview, None, {preview}, **QUIET)
        self.data.connect(preview, form.notice, self._free_name)

    def refresh(self, _: Updates) -> Updates:
        context, files = self.context, choices.saved_data(self.context)
        return {
            self.model: gr.update(choices=choices.suggested(context) + choices.made_here(context, exports=False)),
            self.data.saved: gr.update(choices=files, value=None, visible=bool(files)),
        }

    def clone(self, spec: TrainSpec) -> Updates:
        return self.data.cleared() | self.form.filled(spec.changed(name=self._free_name(stem(spec.name))))

    def _free_name(self, wish: str) -> str:
        return self.context.free_name(wish, ("", MERGED))
