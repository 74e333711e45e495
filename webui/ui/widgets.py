"""The Gradio components and settings that the tabs share."""

from pathlib import Path
from typing import Any

import gradio as gr

Updates = dict[Any, Any]  # by component

# Handlers are not an API, and none may queue behind another browser's.
QUIET: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden", "concurrency_limit": None}
_STATIC = Path(__file__).with_name("static")
_LIVE_SCRIPT = (_STATIC / "live.js").read_text("utf-8")
_REVIEW_SCRIPT = (_STATIC / "review.js").read_text("utf-8")
_COPY_SCRIPT = (_STATIC / "copy.js").read_text("utf-8")


def two_columns(right_class: str | None = None) -> tuple[gr.Column, gr.Column]:
    """Returns a column for a form, and one for what comes of it. On a narrow screen they stack."""
    with gr.Row(elem_classes="tp-split"):
        left = gr.Column(scale=2, min_width=300, elem_classes="tp-form")
        right = gr.Column(scale=4, min_width=300, elem_classes=right_class)
    return left, right


def live_panel(name: str) -> gr.HTML:
    """Returns HTML that keeps itself up to date from /live/<name>, and whose buttons fire the event `act`."""
    script = f'const panel = "{name}";\n{_COPY_SCRIPT}{_LIVE_SCRIPT}'
    return gr.HTML("", js_on_load=script, apply_default_css=False, elem_id=f"{name}-panel", job="", query="")


def show_job(job_id: str) -> Any:
    """Returns the update that makes a live panel show this job."""
    return gr.update(job=job_id)


def notice_area() -> gr.HTML:
    return gr.HTML("", js_on_load=_COPY_SCRIPT, apply_default_css=False, elem_classes="tp-notice")


def review_table() -> gr.HTML:
    """It is drawn once, and not as a live panel is, so that nothing redraws what the user has typed."""
    return gr.HTML("", js_on_load=_REVIEW_SCRIPT, apply_default_css=False, elem_classes="tp-notice")
