"""The part of the Train tab in which a teacher writes the answers that a file lacks."""

from typing import Any

import gradio as gr

from webui.core.problems import ProblemError
from webui.data.dataset import read_beginning
from webui.data.options import ReadingOptions
from webui.kinds.generate import estimate
from webui.kinds.generate.prompts import documents_of
from webui.kinds.generate.spec import TRIAL_ROWS, GenerateSpec
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.widgets import QUIET, Updates, notice_area, returning

_SHARED_WITH_TRAINING = ("data", "name", "encoding", *ReadingOptions.options())
_ESTIMATED_FROM = ("teacher", "labels", "instruction", "json_schema", "task", "rows")


class TeacherBox:
    """A folded section that appears with a file, and opens by itself if the file has no answers."""

    def __init__(self, context: Context) -> None:
        self._context = context
        words = context.words
        self.form = Form(GenerateSpec, context)
        with gr.Accordion(words("ui.generate.title"), open=False, visible=False, elem_id="teacher") as self.section:
            self.teacher = self.form.add("teacher", choices=choices.teachers(context))
            self.form.add("labels", max_lines=6)
            self.form.add("instruction", lines=2, max_lines=8)
            self._plan = notice_area()
            self.form.add_refusal()
            with gr.Row():
                self._trial = gr.Button(words("ui.generate.trial", rows=TRIAL_ROWS), variant="primary", min_width=100)
                self.form.start = gr.Button(words("ui.generate.all"), min_width=100)
        with gr.Accordion(words("ui.generate.more"), open=False, visible=False) as self.settings:
            self.form.add("json_schema", lines=2, max_lines=12)
            for name in GenerateSpec.options():
                if name not in (*self.form.controls, *_SHARED_WITH_TRAINING):
                    self.form.add(name)

    def connect(self, training: Form, panel: gr.HTML) -> None:
        """Call it once the training's form has all its controls."""
        self.form.controls |= {name: training.controls[name] for name in _SHARED_WITH_TRAINING}
        self.form.on_submit(panel)
        self.form.also_on(self._trial, rows=TRIAL_ROWS)
        # Its further settings would only be in the way while it is folded.
        self.section.expand(None, None, self.settings, js=returning(gr.update(visible=True)), **QUIET)
        self.section.collapse(None, None, self.settings, js=returning(gr.update(visible=False)), **QUIET)
        self.form.forget_with("teacher", ("served_name",))
        watched = [self.form.controls[name] for name in (*_ESTIMATED_FROM, "data", "prompt_column")]
        inputs = set(self.form.controls.values())
        gr.on(
            [control.change for control in watched],
            self._describe,
            inputs,
            self._plan,
            trigger_mode="always_last",
            **QUIET,
        )

    def shown(self, is_needed: bool) -> Updates:
        if is_needed:
            return {self.section: gr.update(visible=True, open=True), self.settings: gr.update(visible=True)}
        return {self.section: gr.update(visible=True)}

    def hidden(self) -> Updates:
        return {self.section: gr.update(visible=False, open=False), self.settings: gr.update(visible=False)}

    def _describe(self, data: Updates) -> Any:
        """Says where the rows would go, and how many they are. What is wrong with the form, its buttons say."""
        try:
            spec: GenerateSpec = self.form.read(data, name="unnamed")
        except ProblemError:
            return ""
        remarks = [self._context.remark("ui.form.sent_to", host=host) for host in spec.hosts]
        try:
            return "".join([*remarks, self._size_of(spec)])
        except ProblemError:
            return "".join(remarks)

    def _size_of(self, spec: GenerateSpec) -> str:
        if documents := documents_of(spec):
            return self._context.remark("ui.generate.documents", count=len(documents))
        beginning = read_beginning(spec.reading())
        rows = beginning.rows[: spec.rows]
        is_all = beginning.is_whole or len(rows) == spec.rows
        key = "ui.generate.before" if is_all else "ui.generate.before_at_least"
        return self._context.remark(key, rows=len(rows), tokens=estimate.prompt_tokens(spec, rows))
