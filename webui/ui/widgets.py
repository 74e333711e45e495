"""The Gradio components and settings that the tabs share."""

import json
import uuid
from pathlib import Path
from typing import Any

import gradio as gr

Updates = dict[Any, Any]  # by component

# Handlers are not an API. None uses Gradio's queue, which can lose the answer to an event that begins as another ends.
QUIET: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden", "queue": False}
_STATIC = Path(__file__).with_name("static")


def script(*names: str) -> str:
    return "\n".join((_STATIC / f"{name}.js").read_text("utf-8") for name in names)


def returning(*updates: Any) -> str:
    """Returns a handler for the browser that gives these updates. Unlike the server's answer, it can't come late."""
    return f"() => ({json.dumps(updates if len(updates) > 1 else updates[0])})"


def two_columns(right_class: str | None = None) -> tuple[gr.Column, gr.Column]:
    """Returns a column for a form, and one for what comes of it. On a narrow screen they stack."""
    with gr.Row(elem_classes="tp-split"):
        left = gr.Column(scale=2, min_width=300, elem_classes="tp-form")
        right = gr.Column(scale=4, min_width=300, elem_classes=right_class)
    return left, right


def live_panel(name: str) -> gr.HTML:
    """Returns HTML that keeps itself up to date from /live/<name>, and whose buttons fire the event `act`."""
    code = f'const panel = "{name}";\n{script("copy", "live")}'
    return gr.HTML("", js_on_load=code, apply_default_css=False, elem_id=f"{name}-panel", job="", query="")


def show_job(job_id: str) -> Any:
    """Returns the update that makes a live panel show this job."""
    return gr.update(job=f"{job_id} {uuid.uuid4()}")  # the panel notices only a new value


def notice_area(*classes: str) -> gr.HTML:
    return gr.HTML("", js_on_load=script("copy"), apply_default_css=False, elem_classes=["tp-notice", *classes])


def review_table() -> gr.HTML:
    """It is drawn once, and not as a live panel is, so that nothing redraws what the user has typed."""
    return gr.HTML("", js_on_load=script("review"), apply_default_css=False, elem_classes="tp-notice")


class Signal:
    """Lets any handler set off others, once its own updates have reached the browser."""

    def __init__(self) -> None:
        self.output = gr.Textbox(visible=False)

    def sent(self) -> Updates:
        return {self.output: str(uuid.uuid4())}

    def then(self, *other_events: Any) -> Any:
        pause = "() => new Promise((done) => setTimeout(done, 30))"  # Gradio applies updates one by one
        return gr.on([self.output.change, *other_events], None, None, None, js=pause, **QUIET)


class Autofill:
    """Fills in a text box, unless the user has typed in it. The browser decides that, as an answer may come late."""

    def __init__(self, box: gr.Textbox) -> None:
        self.output = gr.Textbox(visible=False)
        self._box_id = str(uuid.uuid4())
        self.output.change(None, [self.output, box], box, js=script("autofill"), **QUIET)

    def offer(self, text: str, replacing: str | None = None, always: bool = False) -> Updates:
        """`replacing` is typed text that has been used, and so may go."""
        offer = {"box": self._box_id, "text": text, "replacing": replacing, "always": always, "id": str(uuid.uuid4())}
        return {self.output: json.dumps(offer)}
