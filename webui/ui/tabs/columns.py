"""The controls that say how the main file is read, and which of its columns holds what."""

from typing import Any

import gradio as gr

from webui.core.problems import Problem
from webui.data.options import NO_COLUMN, ColumnOptions
from webui.ui.form import Form
from webui.ui.widgets import Updates

_MAIN = ("prompt_column", "answer_column")
_ROLES = tuple(name for name in ColumnOptions.options() if name.endswith("_column") and name not in _MAIN)
_ONE_COLUMN = "unreadable_data.columns"


class ColumnPickers:
    """Folded sections. The first opens by itself when the user must choose a column or may want another."""

    def __init__(self, form: Form) -> None:
        self._form = form
        with gr.Accordion(form.context.words("ui.form.columns"), open=False, visible=False) as self._section:
            with gr.Row():
                for name in _MAIN:
                    form.add(name, choices=[], info=None)
            form.add("prompt_template", lines=2, max_lines=8)
            form.add("answer_fields", choices=[], multiselect=True, value=[])
            with gr.Row():
                form.add("header", info=None)
                form.add("raw_text", info=None)
        self.offered = gr.State(None)  # the columns that the pickers list

    def add_reading(self) -> None:
        form = self._form
        with gr.Accordion(form.context.words("ui.form.reading"), open=False):
            form.add_row(("data_rows", "encoding"))
            form.add("skip_bad_rows")
            form.add("eval_data")
            with gr.Row():
                for name in _ROLES:
                    form.add(name, choices=[], info=None)
            form.add("first_choice")
        self._names = (*ColumnOptions.options(), "raw_text")
        self.outputs = {self._section, self.offered, *(form.controls[name] for name in self._names)}

    def cleared(self) -> Updates:
        """Returns the updates that forget every choice. They were made for one file."""
        return self._form.defaults(self._names) | {
            self._section: gr.update(visible=False, open=False),
            self.offered: None,
        }

    def offer(self, columns: list[str], needs_a_look: bool, values: dict[str, Any], offered: Any) -> Updates:
        """Returns the updates that list these columns, or none if they are listed: the user may be choosing one."""
        if columns == offered:
            return {}
        words = self._form.context.words
        named = [(column, column) for column in columns]
        automatic = (words("ui.form.auto"), "")
        turned_off = (words("ui.form.none"), NO_COLUMN)
        controls = self._form.controls
        updates = {controls["answer_fields"]: gr.update(choices=named, value=values["answer_fields"] or [])}
        for name in (*_MAIN, *_ROLES):
            choices = [automatic, *named] if name in _MAIN else [automatic, turned_off, *named]
            updates[controls[name]] = gr.update(choices=choices, value=values[name] or "")
        section = gr.update(visible=True, open=True) if needs_a_look else gr.update(visible=True)
        return updates | {self._section: section, self.offered: columns}

    def after_refusal(self, refusal: Problem, values: dict[str, Any], offered: Any) -> Updates:
        """Returns the updates that open the section, if one of its controls may be the way on."""
        if columns := refusal.params.get("columns"):
            return self.offer(columns, True, values, offered) | {self._section: gr.update(visible=True, open=True)}
        if refusal.key == _ONE_COLUMN:
            return {self._section: gr.update(visible=True, open=True)}
        return {self._section: gr.update(visible=True)}
