"""Under the chat: correct a reply, or pick the better of two, and it becomes a row of data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gradio as gr

from webui.actions import chats
from webui.core.problems import ProblemError, error, parse
from webui.data import corrections
from webui.data.conversation import Message
from webui.data.corrections import CorrectionOptions
from webui.ui.context import Context
from webui.ui.widgets import QUIET, Autofill, Updates, notice_area


class SavedCorrections(NamedTuple):
    model: str | None  # whose replies they correct
    file: str
    objective: str  # that suits the row that was saved last


def _last_reply(conversation: list[Message]) -> str | None:
    if conversation and conversation[-1]["role"] == "assistant":
        return conversation[-1]["content"]
    return None


def _questions(conversation: list[Message]) -> list[Message]:
    return [message for message in conversation if message["role"] == "user"]


class TeachBox:
    def __init__(self, context: Context, conversations: Callable[[Updates], list[list[Message]]]) -> None:
        """`conversations` gives each pane's messages, with the system prompt."""
        self.context = context
        self._conversations = conversations
        words = context.words
        name_label, _ = words.field(CorrectionOptions, "dataset")
        with gr.Accordion(words("ui.teach.title"), open=False):
            with gr.Row(visible=False) as self.picks:
                self._left_button = gr.Button(words("ui.teach.left"), size="md")
                self._right_button = gr.Button(words("ui.teach.right"), size="md")
            self.better = gr.Textbox(label=words("ui.teach.better"), lines=2, max_lines=12)
            with gr.Row(equal_height=True):
                self.name = gr.Textbox("corrections", label=name_label, max_lines=1)
                self._save_button = gr.Button(words("ui.teach.save"), variant="primary", size="md")
            self.notice = notice_area()
            self.train = gr.Button(words("ui.teach.train"), visible=False, size="md")
        self.saved = gr.State(None)  # a SavedCorrections
        self._used_text = Autofill(self.better)

    def connect(self, chat_inputs: set[Any], model: gr.Dropdown) -> None:
        self._model = model
        inputs = {*chat_inputs, model, self.better, self.name}
        outputs = {self.notice, self.train, self.saved, self._used_text.output}
        self._save_button.click(self._correct, inputs, outputs, **QUIET)
        self._left_button.click(self._prefer_left, inputs, outputs, **QUIET)
        self._right_button.click(self._prefer_right, inputs, outputs, **QUIET)

    def _correct(self, data: Updates) -> Updates:
        left, _ = self._conversations(data)
        updates = self._save(data, left, better=data[self.better], worse=_last_reply(left), is_pick=False)
        return updates | self._used_text.offer("", replacing=data[self.better]) if self.saved in updates else updates

    def _prefer_left(self, data: Updates) -> Updates:
        left, right = self._conversations(data)
        return self._prefer(data, left, right)

    def _prefer_right(self, data: Updates) -> Updates:
        left, right = self._conversations(data)
        return self._prefer(data, right, left)

    def _prefer(self, data: Updates, chosen: list[Message], other: list[Message]) -> Updates:
        worse = _last_reply(other) if _questions(other) == _questions(chosen) else None
        return self._save(data, chosen, better=_last_reply(chosen), worse=worse, is_pick=True)

    def _save(
        self, data: Updates, conversation: list[Message], better: str | None, worse: str | None, is_pick: bool
    ) -> Updates:
        """Saves a row with two replies in the place of the conversation's last one."""
        context = self.context
        try:
            name = parse(CorrectionOptions, {"dataset": data[self.name]}, context.words).dataset
            if better is None or worse is None or not better.strip():
                raise error("no_rows.no_reply")
            path, rows = corrections.add(context.manager.workspace, name, conversation[:-1], better, worse, is_pick)
        except ProblemError as refused:
            return {self.notice: context.refusal(refused)}
        return {
            self.notice: context.remark("ui.teach.saved", name=path.name, rows=rows),
            self.train: gr.update(visible=True),
            self.saved: SavedCorrections(
                chats.trainable(data[self._model], context.manager), str(path), "dpo" if is_pick else "sft"
            ),
        }
