"""A form whose controls are made from a spec's fields, and that submits the spec as a job."""

import re
from collections.abc import Iterable
from typing import Any, Literal, get_args, get_origin

import gradio as gr

from webui.core.fields import Options, value_type
from webui.core.problems import ProblemError, parse
from webui.system.devices import list_devices
from webui.ui.choices import Choices
from webui.ui.context import Context
from webui.ui.widgets import QUIET, Updates, notice_area, show_job

_MODEL_FIELDS = ("model", "adapter", "target")  # what the specs call the model that they load


def without_number(name: str) -> str:
    """Returns a name without the number that made it unique."""
    return re.sub(r"-\d{1,3}$", "", name)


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
        self.controls[name] = component(**common | defaults | settings)
        return self.controls[name]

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
        cards = [device.id for device in devices if device.id.startswith("cuda") and not device.is_slice]
        if self._offers_all_cards and len(cards) > 1:
            choices.append((self.context.words("ui.form.all_cards", count=len(cards)), ",".join(cards)))
        return choices

    def add_row(self, names: Iterable[str]) -> None:
        with gr.Row():
            for name in names:
                self.add(name)

    def add_group(self, group: str) -> None:
        """Adds a folded section with the fields that name this group."""
        with gr.Accordion(self.context.words(f"ui.form.{group}"), open=False):
            self.add_row(name for name in self.spec.options() if self.spec.facts(name).group == group)

    def add_rest(self) -> None:
        for name in self.spec.options():
            if name not in self.controls:
                self.add(name)

    def add_start(self, label_key: str, variant: str = "primary") -> None:
        """Adds the button that submits the form, and above it the place for a refusal."""
        self.notice = notice_area()
        self.start = gr.Button(self.context.words(label_key), variant=variant)

    def read(self, data: Updates, **overrides: Any) -> Any:
        """Returns the spec that the controls describe, or raises if it is invalid or not allowed."""
        values = {name: data[control] for name, control in self.controls.items()}
        return self.context.confined(parse(self.spec, values | overrides, self.context.words))

    def filled(self, options: Options) -> Updates:
        """Returns the updates that set every control to these options."""
        return {control: _control_value(control, getattr(options, name)) for name, control in self.controls.items()}

    def defaults(self, names: Iterable[str]) -> Updates:
        """Returns the updates that set these controls back to their fields' defaults."""
        fields = self.spec.model_fields
        return {self.controls[name]: _control_value(self.controls[name], fields[name].default) for name in names}

    def on_submit(self, panel: gr.HTML, name_suffixes: tuple[str, ...] = ()) -> None:
        """Makes the button submit the spec and show its job, or show the refusal and leave the form as it is.

        With `name_suffixes`, the name then moves on to the next that is free with each of them.
        """

        def submit(data: Updates) -> Updates:
            try:
                spec = self.read(data)
                job = self.context.manager.submit(spec)
            except ProblemError as refused:
                return {self.notice: self.context.refusal(refused)}
            updates = {self.notice: "", panel: show_job(job.id)}
            if name_suffixes:
                updates[self.controls["name"]] = self.context.free_name(without_number(spec.name), name_suffixes)
            return updates

        controls = set(self.controls.values())
        self.start.click(submit, controls, {*controls, self.notice, panel}, **QUIET)
        if "trust_remote_code" in self.controls:
            model = next(self.controls[name] for name in _MODEL_FIELDS if name in self.controls)
            self.withdraw_trust_on_change(model)

    def withdraw_trust_on_change(self, model: Any) -> None:
        """Unticks "run the model's own code" when another model is chosen, as that trust was given to one model."""
        model.change(lambda: False, None, self.controls["trust_remote_code"], **QUIET)
