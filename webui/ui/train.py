"""The Train tab."""

from pathlib import Path
from typing import Any

import gradio as gr

from webui.data.dataset import SAMPLE, column_names, read_dataset
from webui.jobs.admit import MERGED, claimed_names
from webui.jobs.devices import list_devices
from webui.models.catalog import default_model
from webui.problems import ProblemError, parse
from webui.specs import DataOptions, TrainSpec, as_name
from webui.ui import choices
from webui.ui.widgets import QUIET, Context, Form, Updates, live_panel, notice_area, stem

_GROUPS = {
    "optimiser": (
        "epochs",
        "max_steps",
        "batch_size",
        "learning_rate",
        "schedule",
        "warmup_fraction",
        "weight_decay",
        "max_grad_norm",
    ),
    "adapter": ("lora_rank", "lora_alpha", "lora_dropout", "lora_targets"),
    "memory": ("max_length", "precision", "gradient_accumulation", "activation_checkpointing"),
    "run": ("eval_fraction", "eval_steps", "save_steps", "seed"),
}


class TrainTab:
    def __init__(self, context: Context) -> None:
        self.context, words = context, context.words
        self.form = form = Form(TrainSpec, context)
        gpu_bytes = max((each.total_bytes for each in list_devices() if each.id.startswith("cuda")), default=0)
        with gr.Row(elem_classes="tp-split"):
            with gr.Column(scale=2, min_width=300, elem_classes="tp-form"):
                with gr.Column(elem_classes="tp-data"):
                    self.upload = gr.File(show_label=False, height=84, elem_classes="tp-upload")
                    self.summary = notice_area()
                    self.sample = gr.Button(words("ui.form.sample"), size="sm", elem_classes="tp-link")
                with gr.Row(visible=False) as self.picker:
                    self.columns = [
                        form.add(name, choices=[], info=None) for name in ("prompt_column", "answer_column")
                    ]
                self.model = form.add("model", choices=choices.suggested(context), value=default_model(gpu_bytes))
                with gr.Row():
                    self.name = form.add("name", info=None, scale=2, min_width=280)
                    form.add("preset", info=None)
                    form.add("devices", info=None)
                form.add("deploy", info=None)
                self.notice = notice_area()
                start = gr.Button(words("ui.form.train"), variant="primary")
                with gr.Accordion(words("ui.form.more"), open=False):
                    self.data = form.add("data")
                    form.add("system", lines=2, max_lines=8)
                    for title, names in _GROUPS.items():
                        with gr.Accordion(words(f"ui.form.{title}"), open=False):
                            form.add_all(names)
                    form.add_rest()
            with gr.Column(scale=4, min_width=300):
                self.panel = live_panel("train")

        form.on_submit(start, self.notice, self.panel, self._next_name)
        shown = {self.data, self.name, self.summary, self.notice, self.picker, self.sample, self.upload, *self.columns}
        self.upload.upload(self._uploaded, [self.upload, self.name], shown, **QUIET)
        self.upload.clear(self._cleared, None, shown, **QUIET)
        self.sample.click(self._use_sample, self.name, shown, **QUIET)
        skip = form.controls["skip_bad_rows"]
        rereads = [self.data.submit, skip.input, *(column.input for column in self.columns)]
        gr.on(rereads, self._describe, [self.data, *self.columns, skip], shown, **QUIET)

    def refresh(self, _: Updates) -> Updates:
        context = self.context
        return {self.model: gr.update(choices=choices.suggested(context) + choices.made_here(context, adapters=False))}

    def _free_name(self, wish: str) -> str:
        manager = self.context.manager
        return manager.workspace.free_name(wish, claimed_names(manager.active()), ("", MERGED))

    def _next_name(self, values: dict[str, Any]) -> Updates:
        return {self.name: self._free_name(stem(values["name"]))}

    def _cleared(self) -> Updates:
        blank = dict.fromkeys((self.data, self.summary, self.notice), "") | dict.fromkeys(self.columns)
        return blank | {self.picker: gr.update(visible=False), self.sample: gr.update(visible=True)}

    def _use_sample(self, name: str) -> Updates:
        return self._uploaded(str(SAMPLE), name)

    def _uploaded(self, upload: str, name: str) -> Updates:
        path = self.context.manager.workspace.keep_dataset(Path(upload))
        chosen = {
            self.data: str(path),
            self.name: name or self._free_name(as_name(path.stem)),
            self.sample: gr.update(visible=False),
        }
        return self._cleared() | chosen | self._describe(str(path), None, None, False)

    def _describe(self, data: str, prompt: str | None, answer: str | None, skip_bad_rows: bool) -> Updates:
        """Say at once how the file reads, and ask for the columns if they are ambiguous."""
        panels = self.context.panels
        values = {"data": data, "prompt_column": prompt, "answer_column": answer, "skip_bad_rows": skip_bad_rows}
        try:
            dataset = read_dataset(parse(DataOptions, values, self.context.words))
        except ProblemError as refused:
            updates: Updates = {self.summary: panels.notice([refused.problem])}
            if refused.problem.code == "ambiguous_columns":
                names = column_names(Path(data).expanduser())
                updates[self.picker] = gr.update(visible=True)
                updates |= {
                    box: gr.update(choices=names, value=value)
                    for box, value in zip(self.columns, (prompt, answer), strict=True)
                }
            return updates
        return {self.summary: panels.dataset(dataset), self.notice: ""}
