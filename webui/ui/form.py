"""A form whose controls are made from a spec's fields, and that submits the spec as a job."""

import json
from collections.abc import Iterable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal, Protocol, get_args, get_origin

import gradio as gr
from pydantic import BaseModel

from webui.core.fields import Options, value_type
from webui.core.problems import ProblemError, parse
from webui.core.spec import JobSpec
from webui.jobs.job import Job
from webui.kinds.registry import spec_from_data
from webui.system.devices import list_devices
from webui.ui.choices import Choices, saved_data
from webui.ui.context import Context
from webui.ui.widgets import QUIET, Autofill, Signal, Updates, notice_area, returning, script, show_job

_CONTROL_NUMBERS = count()
_MODEL_FIELDS = ("model", "adapter", "target", "teacher")  # what the specs call the model that they load


class _Attempt(BaseModel):
    """The last press of a form's button. The browser keeps it."""

    values: dict[str, Any] = {}
    job: str | None = None  # None if it was refused
    values_after: dict[str, Any] | None = None  # with the next free name
    overrides: dict[str, Any] = {}  # of the button that was pressed


class Composite(Protocol):
    """Several controls that make up one field."""

    controls: list[Any]

    def read(self, data: Updates) -> Any: ...

    def filled(self, value: Any) -> Updates: ...


def _control_value(control: Any, value: Any) -> str | bool | list[str]:
    """Returns a field's value as its control holds it."""
    if isinstance(value, bool):
        return value
    if isinstance(value, list):
        return value if isinstance(control, gr.Dropdown) else "\n".join(value)
    return "" if value is None else str(value)


class Form:
    """A spec's controls. A tab places the main ones by hand, and `add_rest` adds whatever is left."""

    def __init__(self, spec: type[Options], context: Context, offers_all_cards: bool = False) -> None:
        """With `offers_all_cards`, the device picker has an entry for all GPUs together."""
        self.spec = spec
        self.context = context
        self.controls: dict[str, Any] = {}
        self._name_suffixes: tuple[str, ...] = ()
        self._uploads: list[Any] = []
        self.composites: dict[str, Composite] = {}
        self._offers_all_cards = offers_all_cards

    def add(self, name: str, **settings: Any) -> Any:
        """Adds a field's control. `settings` go to Gradio, and `choices` makes it a drop-down that also takes text."""
        label, help_ = self.context.words.field(self.spec, name)
        common = {"label": label, "info": help_, "interactive": True, "min_width": 140}
        if "choices" in settings:
            component = gr.Dropdown
            defaults = {"value": None, "allow_custom_value": True}
        else:
            component, defaults = self._component_for(name)
        control = component(**common | defaults | settings, elem_id=f"field-{next(_CONTROL_NUMBERS)}")
        self.controls[name] = control
        return control

    def add_name(self, suffixes: tuple[str, ...] = ("",), **settings: Any) -> None:
        """Adds the result's name. After a submission it moves on to the next that is free with each suffix."""
        self.name = Autofill(self.add("name", info=None, **settings))
        self._name_suffixes = suffixes

    def named_after(self, wish: str) -> Updates:
        """Returns the updates that suggest a name, unless the user has typed one."""
        return self.name.offer(self.context.free_name(wish, self._name_suffixes) if wish else "")

    def add_file(self, name: str, blank: str | None = None) -> gr.Dropdown:
        """Adds a field that takes a path, a file that is already here, or an upload. `blank` is what none means."""
        picker = self.add(name, choices=saved_data(self.context, blank), value="" if blank else None)
        upload = gr.UploadButton(self.context.words("ui.form.upload"), size="sm")

        def keep(uploaded: str) -> object:
            kept = self.context.manager.workspace.keep_dataset(Path(uploaded))
            return gr.update(choices=saved_data(self.context, blank, first=kept), value=str(kept))

        self._uploads.append(upload.upload(keep, upload, picker, **QUIET))
        return picker

    def _component_for(self, name: str) -> tuple[Any, dict[str, Any]]:
        """Returns the Gradio class that suits a field's type, and its settings."""
        words = self.context.words
        field = self.spec.model_fields[name]
        field_type = value_type(field)
        is_list = field_type is list
        default = None if field.is_required() or is_list else field.default
        may_be_automatic = default is None and not field.is_required()
        automatic = [(words("ui.form.auto"), "")] if may_be_automatic else []

        if name == "devices":
            return gr.Dropdown, {"choices": automatic + self._device_choices(), "value": "", "filterable": False}
        if get_origin(field_type) is Literal:
            named = [(words.choice(value), value) for value in get_args(field_type)]
            return gr.Dropdown, {"choices": automatic + named, "value": default or "", "filterable": False}
        if field_type is bool:
            return gr.Checkbox, {"value": default}

        # Numbers get a text box too: a number box can't be blank for "automatic", and takes 1e-4 badly.
        blank_means = "none" if is_list else self.spec.facts(name).blank
        return gr.Textbox, {
            "value": "" if default is None else str(default),
            "placeholder": "" if field.is_required() else words(f"ui.form.{blank_means}"),
            "max_lines": 8 if is_list else 1,
        }

    def _device_choices(self) -> Choices:
        devices = list_devices()
        choices = []
        for device in devices:
            label = device.name if device.id == "cpu" else f"{device.id} · {device.name}"
            choices.append((label, device.id))
        cards = [device.id for device in devices if device.is_card and not device.is_slice]
        if self._offers_all_cards and len(cards) > 1:
            choices.append((self.context.words("ui.form.all_cards", count=len(cards)), ",".join(cards)))
        return choices

    def connect_switch(self, switch: gr.Checkbox, name: str, usual_value: float) -> None:
        """Makes a check box a plain yes or no for a number whose own box is folded away."""
        number = self.controls[name]
        switch.input(None, switch, number, js=f"(isOn) => isOn ? '{usual_value}' : ''", **QUIET)
        number.change(None, number, switch, js="(text) => Number(text) > 0", **QUIET)

    def show_with(self, field: str, value: str, section: gr.Column, names: tuple[str, ...]) -> None:
        """Shows a section only while a field has this value. Hiding it resets these of its fields."""
        defaults = self.defaults(names)
        shown = json.dumps([gr.update(visible=True), *(gr.update() for _ in defaults)])
        hidden = json.dumps([gr.update(visible=False), *defaults.values()])
        follow = f"(chosen) => chosen === {json.dumps(value)} ? {shown} : {hidden}"
        self.controls[field].change(None, self.controls[field], [section, *defaults], js=follow, **QUIET)

    def add_row(self, names: Iterable[str]) -> None:
        with gr.Row():
            for name in names:
                self.add(name)

    def add_group(self, title: str, *groups: str) -> None:
        """Adds a folded section with the fields that name these groups."""
        with gr.Accordion(self.context.words(f"ui.form.{title}"), open=False):
            self.add_row(name for name in self.spec.options() if self.spec.facts(name).group in groups)

    def add_rest(self) -> None:
        for name in self.spec.options():
            if name not in self.controls:
                self.add(name)

    def add_start(self, label_key: str, variant: str = "primary") -> None:
        """Adds the button that submits the form, and above it the place for a refusal. Both stay in view."""
        with gr.Column(elem_classes="tp-start"):
            self.add_refusal()
            self.start = gr.Button(self.context.words(label_key), variant=variant)

    def add_refusal(self) -> None:
        self.notice = notice_area()
        self.fix = gr.Button(visible=False, size="md")  # does what the refusal offers

    @property
    def kind(self) -> str | None:
        return self.spec.model_fields["kind"].default if "kind" in self.spec.model_fields else None

    @property
    def inputs(self) -> set[Any]:
        return {*self.controls.values(), *(control for part in self.composites.values() for control in part.controls)}

    def values(self, data: Updates) -> dict[str, Any]:
        plain = {name: data[control] for name, control in self.controls.items()}
        return plain | {name: composite.read(data) for name, composite in self.composites.items()}

    def read(self, data: Updates, **overrides: Any) -> Any:
        """Returns the spec that the controls describe, or raises if it is invalid or not allowed."""
        return self.context.confined(parse(self.spec, self.values(data) | overrides, self.context.words))

    def filled(self, options: Options, names: Iterable[str] | None = None) -> Updates:
        """Returns the updates that set these fields, or all, to these options."""
        updates: Updates = {}
        for name in self.controls if names is None else names:
            value = getattr(options, name)
            if name in self.composites:
                updates |= self.composites[name].filled(value)
            elif name == "name" and self._name_suffixes:
                updates |= self.name.offer(value, always=True)
            else:
                updates[self.controls[name]] = _control_value(self.controls[name], value)
        return updates

    def defaults(self, names: Iterable[str]) -> Updates:
        """Returns the updates that set these controls back to their fields' defaults."""
        fields = self.spec.model_fields
        return {self.controls[name]: _control_value(self.controls[name], fields[name].default) for name in names}

    def without_refusal(self) -> Updates:
        return {self.notice: "", self.fix: gr.update(visible=False)}

    def on_submit(self, panel: gr.HTML) -> None:
        """Makes the button submit the spec and show its job, or show the refusal and leave the form as it is."""
        self._panel = panel
        self._last_attempt = gr.Textbox("{}", visible=False)
        self.started = Signal()
        outputs = {self._last_attempt, self.started.output, self.notice, self.fix, panel}
        if self._name_suffixes:
            outputs.add(self.name.output)
        self._submit_settings = {"inputs": {*self.inputs, self._last_attempt}, "outputs": outputs, **QUIET}
        self.start.click(self._submit, **self._submit_settings)
        self.fix.click(self._submit_with_fix, **self._submit_settings)

        # A refusal is about what the form held then.
        # A text box's `input` is only a key press, which leaves out pasting, deleting and Chinese input.
        edits = [control.change if isinstance(control, gr.Textbox) else control.input for control in self.inputs]
        for event in (partial(gr.on, edits), *(upload.then for upload in self._uploads)):
            event(None, None, [self.notice, self.fix], js=returning("", gr.update(visible=False)), **QUIET)
        if "trust_remote_code" in self.controls:
            model = next(self.controls[name] for name in _MODEL_FIELDS if name in self.controls)
            self.withdraw_trust_on_change(model)

    def also_on(self, button: gr.Button, **values: Any) -> None:
        """Makes another button submit the form, with these values in place of its own."""

        def submit(data: Updates) -> Updates:
            return self._submit(data, overrides=values)

        button.click(submit, **self._submit_settings)

    def _submit_with_fix(self, data: Updates) -> Updates:
        refused = _Attempt.model_validate_json(data[self._last_attempt])
        return self._submit(data, overrides=refused.overrides, takes_fix=True)

    def _submit(self, data: Updates, *, overrides: dict[str, Any] | None = None, takes_fix: bool = False) -> Updates:
        context = self.context
        attempt = _Attempt(values=self.values(data) | (overrides or {}), overrides=overrides or {})
        if job_id := self._just_submitted(attempt.values, _Attempt.model_validate_json(data[self._last_attempt])):
            return {self.notice: context.remark("ui.form.under_way", job=job_id), self._panel: show_job(job_id)}
        try:
            spec = self.read(data, **attempt.overrides)
            attempt.job = self._queue(spec, takes_fix).id
        except ProblemError as refused:
            label = refused.problem.button(context.words)
            return {
                self.notice: context.refusal(refused),
                self.fix: gr.update(value=label, visible=bool(label)),
                self._last_attempt: attempt.model_dump_json(),
            }

        updates = self.without_refusal() | self.started.sent() | {self._panel: show_job(attempt.job)}
        if self._name_suffixes:
            next_name = context.next_name(spec.name, self._name_suffixes)
            attempt.values_after = attempt.values | {"name": next_name}
            updates |= self.name.offer(next_name, replacing=attempt.values["name"])
        return updates | {self._last_attempt: attempt.model_dump_json()}

    def _queue(self, spec: JobSpec, takes_fix: bool) -> Job:
        try:
            return self.context.manager.submit(spec)
        except ProblemError as refused:
            if takes_fix and refused.problem.action:
                return self.context.submit(spec_from_data(refused.problem.action))
            raise

    def _just_submitted(self, values: dict[str, Any], last: _Attempt) -> str | None:
        """Returns the job that this untouched form has queued, while it is under way. That is a second click."""
        if last.job is None or values not in (last.values, last.values_after):
            return None
        job = self.context.manager.get(last.job)
        return job.id if job.active and not job.serving else None

    def forget_with(self, field: str, names: Iterable[str], unless: str | None = None) -> None:
        """Resets folded settings that were meant for one model or file, when another is chosen after a submission.

        They stay if the field `unless` was filled in.
        """
        defaults = self.defaults(names)
        settings = {"id": next(_CONTROL_NUMBERS), "field": field, "unless": unless, "defaults": list(defaults.values())}
        forget = f"({script('forget')})({json.dumps(settings)})"
        control = self.controls[field]
        control.change(None, [control, self._last_attempt], list(defaults), js=forget, **QUIET)

    def withdraw_trust_on_change(self, model: Any) -> None:
        """Unticks "run the model's own code" when another model is chosen, as that trust was given to one model."""
        model.change(None, None, self.controls["trust_remote_code"], js="() => false", **QUIET)
