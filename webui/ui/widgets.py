"""What the tabs share: controls made from a spec's fields, the live panel, and a form that submits a job."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import gradio as gr

from webui.devices import list_devices
from webui.i18n import Words
from webui.jobs.admit import claimed_names
from webui.jobs.manager import Manager
from webui.problems import ProblemError, parse
from webui.specs import DeploySpec, Options, value_type
from webui.ui.panels import Panels

Updates = dict[Any, Any]  # by component

# Handlers are not an API, and none may queue behind another browser's.
QUIET: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden", "concurrency_limit": None}
_BLANK_IS_NONE = {"system", "mix", "identity_name", "identity_author", "eval_data", "engine_flags"}
_LIVE_SCRIPT = (Path(__file__).with_name("static") / "live.js").read_text("utf-8")


@dataclass(frozen=True)
class Context:
    manager: Manager
    words: Words

    @property
    def panels(self) -> Panels:
        return Panels(self.manager, self.words)

    def free_name(self, wish: str, suffixes: tuple[str, ...] = ("",)) -> str:
        return self.manager.workspace.free_name(wish, claimed_names(self.manager.active()), suffixes)


def live_panel(name: str) -> gr.HTML:
    """HTML that keeps itself up to date from /live/<name>, and fires `act` when one of its buttons is pressed."""
    script = f'const panel = "{name}";\n{_LIVE_SCRIPT}'
    return gr.HTML("", js_on_load=script, apply_default_css=False, elem_id=f"{name}-panel", job="")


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
            choices = automatic + [
                (f"{each.id} · {each.name}" if each.id != "cpu" else each.name, each.id) for each in list_devices()
            ]
            if len(cards := [id_ for _, id_ in choices if id_.startswith("cuda")]) > 1 and self.spec is DeploySpec:
                choices.append((words("ui.form.all_cards", count=len(cards)), ",".join(cards)))
            control, own = gr.Dropdown, {"choices": choices, "value": "", "filterable": False}
        elif get_origin(kind) is Literal:
            named = [(words(key) if words.has(key := f"ui.choice.{each}") else each, each) for each in get_args(kind)]
            control, own = gr.Dropdown, {"choices": automatic + named, "value": default or "", "filterable": False}
        elif kind is bool:
            control, own = gr.Checkbox, {"value": default}
        else:  # numbers too: a number box can't be blank for "automatic", and takes 1e-4 badly
            hint = "" if info.is_required() else words("ui.form.none" if name in _BLANK_IS_NONE else "ui.form.auto")
            control, own = (
                gr.Textbox,
                {"value": "" if default is None else str(default), "placeholder": hint, "max_lines": 1},
            )
        self.controls[name] = control(**shared | own | settings)
        return self.controls[name]

    def add_all(self, names: Iterable[str]) -> None:
        with gr.Row():
            for name in names:
                self.add(name)

    def add_rest(self) -> None:
        for name in self.spec.options():
            if name not in self.controls:
                self.add(name)

    def on_submit(
        self,
        button: gr.Button,
        notice: gr.HTML,
        panel: gr.HTML,
        then: Callable[[dict[str, Any]], Updates] | None = None,
    ) -> None:
        """Submit the spec and show its job, or show the refusal and leave the form as it is."""
        context = self.context

        def submit(data: Updates) -> Updates:
            values = {name: data[control] for name, control in self.controls.items()}
            try:
                spec: Any = parse(self.spec, values, context.words)
                job = context.manager.submit(spec)
            except ProblemError as refused:
                return {notice: context.panels.notice([refused.problem])}
            return {notice: "", panel: show_job(job.id)} | (then(values) if then else {})

        controls = set(self.controls.values())
        button.click(submit, controls, {*controls, notice, panel}, **QUIET)


def show_job(job: str) -> Any:
    return gr.update(job=job)


def stem(name: str) -> str:
    """A name without the number that made it unique."""
    return re.sub(r"-\d{1,3}$", "", name)
