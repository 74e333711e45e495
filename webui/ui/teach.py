"""Under the chat: correct a reply, or pick the better of two, and it becomes a row of data."""

from collections.abc import Callable
from typing import Any

import gradio as gr

from webui.core.problems import ProblemError, error, parse
from webui.data import corrections
from webui.data.corrections import CorrectionOptions
from webui.data.layouts import Message
from webui.ui.widgets import QUIET, Context, Updates, notice_area


class TeachBox:
    def __init__(self, context: Context, conversations: Callable[[Updates], list[list[Message]]]) -> None:
        """`conversations` gives each pane's messages, with the system prompt."""
        self.context, self._conversations, words = context, conversations, context.words
        with gr.Accordion(words("ui.teach.title"), open=False):
            with gr.Row(visible=False) as self.picks:
                self._left, self._right = (
                    gr.Button(words(f"ui.teach.{each}"), size="md") for each in ("left", "right")
                )
            self.better = gr.Textbox(label=words("ui.teach.better"), lines=2, max_lines=12)
            with gr.Row(equal_height=True):
                self.name = gr.Textbox("corrections", label=words.field(CorrectionOptions, "dataset")[0], max_lines=1)
                self._save = gr.Button(words("ui.teach.save"), variant="primary", size="md")
            self.notice = notice_area()
            self.train = gr.Button(words("ui.teach.train"), visible=False, size="md")
        self.saved = gr.State("")

    def connect(self, inputs: set[Any]) -> None:
        inputs, outputs = {*inputs, self.better, self.name}, {self.notice, self.train, self.saved, self.better}
        self._save.click(lambda data: self._keep(data, 0, data[self.better]), inputs, outputs, **QUIET)
        self._left.click(lambda data: self._keep(data, 0, None), inputs, outputs, **QUIET)
        self._right.click(lambda data: self._keep(data, 1, None), inputs, outputs, **QUIET)

    def _keep(self, data: Updates, pane: int, correction: str | None) -> Updates:
        context, both = self.context, self._conversations(data)
        replies = [each[-1]["content"] if each and each[-1]["role"] == "assistant" else None for each in both]
        try:
            name = parse(CorrectionOptions, {"dataset": data[self.name]}, context.words).dataset
            better, worse = (replies[pane], replies[1 - pane]) if correction is None else (correction, replies[pane])
            if better is None or worse is None or not better.strip():
                raise error("no_rows.no_reply")
            path, rows = corrections.add(context.manager.workspace, name, both[pane][:-1], better, worse)
        except ProblemError as refused:
            return {self.notice: context.panels.notice([refused.problem])}
        said = context.panels.remark(context.words("ui.teach.saved", name=path.name, rows=rows))
        return {self.notice: said, self.train: gr.update(visible=True), self.saved: str(path), self.better: ""}
