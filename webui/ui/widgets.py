"""What the tabs share: controls made from a spec's fields, the live panel, and a form that submits a job."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import gradio as gr

from webui.core.fields import Options, value_type
from webui.core.i18n import Words
from webui.core.problems import OptionsT, ProblemError, parse
from webui.jobs.admit import claimed_names
from webui.jobs.manager import Manager
from webui.jobs.store import Job
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.train.spec import TrainSpec
from webui.system.devices import list_devices
from webui.system.hosting import Hosting
from webui.ui.confine import confine
from webui.ui.panels import Panels

Updates = dict[Any, Any]  # by component

# Handlers are not an API, and none may queue behind another browser's.
QUIET: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden", "concurrency_limit": None}
_LIVE_SCRIPT = (Path(__file__).with_name("static") / "live.js").read_text("utf-8")


@dataclass(frozen=True)
class Context:
    manager: Manager
    words: Words
    hosting: Hosting
    is_visitor: bool = False  # who may chat and look

    @property
    def panels(self) -> Panels:
        return Panels(self.manager, self.words, self.hosting, not self.is_visitor)

    def confined(self, options: OptionsT) -> OptionsT:
        confine(options, self.hosting, self.manager.workspace)
        return options

    def submit(self, spec: Any) -> Job:
        return self.manager.submit(self.confined(spec))

    def free_name(self, wish: str, suffixes: tuple[str, ...] = ("",)) -> str:
        return self.manager.workspace.free_name(wish, claimed_names(self.manager.active()), suffixes)


def two_columns(right_class: str | None = None) -> tuple[gr.Column, gr.Column]:
    """For a form, and for what comes of it. On a narrow screen they stack."""
    with gr.Row(elem_classes="tp-split"):
        left = gr.Column(scale=2, min_width=300, elem_classes="tp-form")
        return left, gr.Column(scale=4, min_width=300, elem_classes=right_class)


def live_panel(name: str) -> gr.HTML:
    """HTML that keeps itself up to date from /live/<name>, and fires `act` when one of its buttons is pressed."""
    script = f'const panel = "{name}";\n{_LIVE_SCRIPT}'
    return gr.HTML("", js_on_load=script, apply_default_css=False, elem_id=f"{name}-panel", job="", query="")


def notice_area() -> gr.HTML:
    return gr.HTML("", js_on_load=None, apply_default_css=False, elem_classes="tp-notice")


class Form:
    """A spec's controls. A tab places the main ones by hand, and `add_rest` folds away whatever is left."""

    def __init__(self, spec: type[Options], context: Context) -> None:
        self.spec, self.context = spec, context
        self.controls: dict[str, Any] = {}

    def add(self, name: str, **settings: Any) -> Any:
        words, info = self.context.words, self.spec.model_fields[name]
        label, help_ = words.field(self.spec, name)
        kind = value_type(info)
        default = None if info.is_required() or kind is list else info.default
        shared = {"label": label, "info": help_, "interactive": True, "min_width": 140}
        automatic = [(words("ui.form.auto"), "")] * (default is None and not info.is_required())
        own: dict[str, Any]
        if "choices" in settings:
            control, own = gr.Dropdown, {"value": None, "allow_custom_value": True}
        elif name == "devices":
            devices = list_devices()
            choices = automatic + [
                (f"{each.id} · {each.name}" if each.id != "cpu" else each.name, each.id) for each in devices
            ]
            cards = [device.id for device in devices if device.id.startswith("cuda") and not device.is_slice]
            if len(cards) > 1 and self.spec in (TrainSpec, DeploySpec):
                choices.append((words("ui.form.all_cards", count=len(cards)), ",".join(cards)))
            control, own = gr.Dropdown, {"choices": choices, "value": "", "filterable": False}
        elif get_origin(kind) is Literal:
            named = [(words.choice(value), value) for value in get_args(kind)]
            control, own = gr.Dropdown, {"choices": automatic + named, "value": default or "", "filterable": False}
        elif kind is bool:
            control, own = gr.Checkbox, {"value": default}
        else:  # numbers too: a number box can't be blank for "automatic", and takes 1e-4 badly
            blank = "none" if kind is list else self.spec.facts(name).blank
            hint = "" if info.is_required() else words(f"ui.form.{blank}")
            control = gr.Textbox
            own = {
                "value": "" if default is None else str(default),
                "placeholder": hint,
                "max_lines": 8 if kind is list else 1,
            }
        self.controls[name] = control(**shared | own | settings)
        return self.controls[name]

    def add_all(self, names: Iterable[str]) -> None:
        with gr.Row():
            for name in names:
                self.add(name)

    def add_group(self, group: str) -> None:
        """Adds a folded section with the fields that name this group."""
        with gr.Accordion(self.context.words(f"ui.form.{group}"), open=False):
            self.add_all(name for name in self.spec.options() if self.spec.facts(name).group == group)

    def add_rest(self) -> None:
        for name in self.spec.options():
            if name not in self.controls:
                self.add(name)

    def add_start(self, label: str, variant: str = "primary") -> None:
        """The button, and above it the place for a refusal."""
        self.notice = notice_area()
        self.start = gr.Button(self.context.words(label), variant=variant)

    def values(self, data: Updates) -> dict[str, Any]:
        return {name: data[control] for name, control in self.controls.items()}

    def read(self, data: Updates, **more: Any) -> Any:
        return self.context.confined(parse(self.spec, self.values(data) | more, self.context.words))

    def filled(self, options: Options) -> Updates:
        def shown(value: Any) -> Any:
            if isinstance(value, list):
                return "\n".join(value)
            return value if isinstance(value, bool) else "" if value is None else str(value)

        return {control: shown(getattr(options, name)) for name, control in self.controls.items()}

    def on_submit(self, panel: gr.HTML, suffixes: tuple[str, ...] = ()) -> None:
        """Submit the spec and show its job, or show the refusal and leave the form as it is.

        With `suffixes`, the name then moves on to the next that is free with each of them.
        """
        context, controls = self.context, set(self.controls.values())

        def submit(data: Updates) -> Updates:
            try:
                job = context.manager.submit(spec := self.read(data))
            except ProblemError as refused:
                return {self.notice: context.panels.notice([refused.problem])}
            renamed = {self.controls["name"]: context.free_name(stem(spec.name), suffixes)} if suffixes else {}
            return {self.notice: "", panel: show_job(job.id)} | renamed

        self.start.click(submit, controls, {*controls, self.notice, panel}, **QUIET)
        model = next(self.controls[name] for name in ("model", "adapter", "target") if name in self.controls)
        if trust := self.controls.get("trust_remote_code"):  # it was given to one model
            model.change(lambda: False, None, trust, **QUIET)


def show_job(job: str) -> Any:
    return gr.update(job=job)


def stem(name: str) -> str:
    """A name without the number that made it unique."""
    return re.sub(r"-\d{1,3}$", "", name)
