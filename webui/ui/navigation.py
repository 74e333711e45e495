"""The way to a place on the page: a tab, a screen of the Models tab, or a field that a message names."""

import uuid
from collections.abc import Iterator
from typing import Any

import gradio as gr

from webui.ui.form import Form
from webui.ui.widgets import QUIET, Updates


def _sections_around(control: Any) -> Iterator[gr.Accordion]:
    while control := control.parent:
        if isinstance(control, gr.Accordion):
            yield control


class Navigation:
    def __init__(self, switcher: gr.Tabs, tabs: dict[str, Any]) -> None:
        self.switcher = switcher
        self._models = tabs["models"]
        self.places: dict[str, Any] = tabs | self._models.screens
        with_panels = {name: place.panel for name, place in self.places.items() if hasattr(place, "panel")}
        self.panels: dict[str, gr.HTML] = with_panels | self._models.panels
        self.forms: list[tuple[str, Form]] = [
            *((name, place.form) for name, place in self.places.items() if hasattr(place, "form")),
            ("train", tabs["train"].data.teacher.form),
            ("chat", tabs["chat"].sampling),
            ("deploy", tabs["deploy"].update_form),
        ]
        self.outputs = {switcher, self._models.navigator}

    def to(self, place: str) -> Updates:
        if place in self._models.screens:
            return {self.switcher: gr.Tabs(selected="models"), self._models.navigator: place}
        return {self.switcher: gr.Tabs(selected=place)}

    def connect_links(self, page_script: gr.HTML) -> None:
        def lead(event: gr.EventData) -> Updates:
            found = self._find(event.field, event.place.rpartition("-")[0], event.kind)
            if found is None:
                return {page_script: gr.skip()}
            place, control = found
            opened = {section: gr.update(visible=True, open=True) for section in _sections_around(control)}
            return self.to(place) | opened | {page_script: gr.update(focus=f"{control.elem_id} {uuid.uuid4()}")}

        sections = {section for _, form in self.forms for box in form.inputs for section in _sections_around(box)}
        page_script.lead(lead, None, {page_script, *self.outputs, *sections}, **QUIET)

    def _find(self, field: str, place: str, kind: str) -> tuple[str, Any] | None:
        """Prefers the form of the job whose message it is, and then a form in the place where that is shown."""

        def distance(placed: tuple[str, Form]) -> tuple[bool, bool]:
            return placed[1].kind != kind, placed[0] != place

        for name, form in sorted(self.forms, key=distance):
            if field in form.composites:
                return name, form.composites[field].controls[0]
            if field in form.controls:
                return name, form.controls[field]
        return None
