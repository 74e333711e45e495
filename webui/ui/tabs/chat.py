"""The Chat tab. It talks to a server job through the OpenAI API, as any program would."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import gradio as gr

from webui.actions import chats
from webui.core.problems import ProblemError, error
from webui.data.conversation import Message
from webui.data.tokenize import thinking
from webui.jobs.job import Job
from webui.kinds.chat.spec import ChatSpec
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.tabs.chat_history import History, Turn, from_pane, to_pane, without_last
from webui.ui.tabs.teach import TeachBox
from webui.ui.widgets import QUIET, Updates, notice_area, two_columns

# Blank means what it means in the API, so that Chat shows what programs will get.
_SAMPLING_DEFAULTS = {"temperature": "", "top_p": "", "max_tokens": "512", "seed": ""}
_VISITORS_MAX_TOKENS = 512
_SHOWN_REASONING = 400  # characters, from its end
_LOADING_POLL_SECONDS = 0.4
_BUTTON_SIZE: dict[str, Any] = {"size": "md", "min_width": 70}


def _redraw_pause(elapsed: float) -> float:
    """Returns the seconds until a streamed reply is drawn again.

    The pause grows with the reply so that a slow browser catches up: Stop waits behind all that is not drawn yet.
    """
    return min(0.1 + elapsed / 40, 1.0)


def _are_asked(model: str, other_model: str, asked_models: list[str]) -> bool:
    """On a slow connection, a message to newly chosen models can arrive before the news that they were chosen."""
    return asked_models == list(filter(None, [model, other_model]))


def _clear_other_models(model: str, other_model: str, asked_models: list[str]) -> Any:
    return gr.skip() if _are_asked(model, other_model, asked_models) else ([], [], [])


class ChatTab:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.form = Form(ChatSpec, context)
        # By browser session, for as long as a reply is coming. The reply's own loop sees it and closes the request.
        self._stop_events: WeakValueDictionary[str, threading.Event] = WeakValueDictionary()
        left, right = two_columns("tp-chat")
        with left:
            self._add_settings()
        with right:
            self._add_conversation()
            self._add_buttons()
            self.teach = None if context.is_visitor else TeachBox(context, self._conversations)
        self.refreshed = [self.model, self.other_model]
        self.attached = gr.State([])
        self._trained_system = gr.State("")  # the system prompt that was last filled in for the user
        if self.teach:
            self._connect_owners_controls(self.teach)
        self._connect()

    def _add_settings(self) -> None:
        words = self.context.words
        self.model = self.form.add("model", choices=[])
        self.other_model = gr.Dropdown(
            [(words("ui.form.none"), "")],
            value="",
            label=words("ui.chat.compare"),
            info=words("ui.chat.compare_help"),
            allow_custom_value=True,
        )
        self.system = gr.Textbox(label=words("ui.chat.system"), info=words("ui.chat.system_help"), lines=2, max_lines=8)
        self.sampling: dict[str, gr.Textbox] = {}
        with gr.Accordion(words("ui.chat.sampling"), open=False), gr.Row():
            for name, default in _SAMPLING_DEFAULTS.items():
                if name == "max_tokens" and self.context.is_visitor:
                    continue
                self.sampling[name] = gr.Textbox(
                    default, label=words(f"ui.chat.{name}"), placeholder=words("ui.chat.default"), min_width=140
                )
        if not self.context.is_visitor:
            with gr.Accordion(words("ui.form.more"), open=False):
                self.form.add_rest()

    def _add_conversation(self) -> None:
        words = self.context.words
        pane_settings = {
            "render_markdown": False,  # what is shown is what the API returned
            "buttons": [],
            "height": 400,
            "min_width": 240,
            "placeholder": words("ui.chat.empty"),
            "group_consecutive_messages": False,
        }
        with gr.Row():
            self.panes = [
                gr.Chatbot(label=words("ui.tab.chat"), elem_id="chat-first", **pane_settings),
                gr.Chatbot(label=words("ui.chat.compare"), elem_id="chat-second", visible=False, **pane_settings),
            ]
        self.status = notice_area()
        self.message = gr.Textbox(
            label=words("ui.chat.message"), placeholder=words("ui.chat.placeholder"), container=False, max_lines=6
        )

    def _add_buttons(self) -> None:
        words = self.context.words
        with gr.Row():
            self._send_button = gr.Button(words("ui.chat.send"), variant="primary", **_BUTTON_SIZE)
            self._stop_button = gr.Button(words("ui.job.stop"), **_BUTTON_SIZE)
            self._retry_button = gr.Button(words("ui.chat.retry"), **_BUTTON_SIZE)
            self._clear_button = gr.Button(words("ui.chat.clear"), **_BUTTON_SIZE)
            self._attach_button = gr.UploadButton(
                words("ui.chat.attach"), file_types=["image"], visible=not self.context.is_visitor, **_BUTTON_SIZE
            )

    def _connect_owners_controls(self, teach: TeachBox) -> None:
        """Connects the controls that a visitor does not have."""
        attach = self._attach_button
        attach.upload(self._attach, [attach, self.attached], [self.attached, self.status], **QUIET)
        teach.connect({*self.panes, self.system})
        self.other_model.change(lambda model: gr.update(visible=bool(model)), self.other_model, teach.picks, **QUIET)
        self.form.withdraw_trust_on_change(self.model)

    def _connect(self) -> None:
        settings = {*self.form.controls.values(), self.other_model, self.system, *self.sampling.values()}
        inputs = {*settings, *self.panes, self.message, self.attached}
        self._asked_models = gr.State([])  # those that the conversation in the panes is with
        outputs = {*self.panes, self.message, self.status, self.attached, self._asked_models}
        gr.on([self._send_button.click, self.message.submit], self._send, inputs, outputs, **QUIET)
        self._retry_button.click(self._retry, inputs, outputs, **QUIET)
        self._stop_button.click(self._stop, None, self.status, **QUIET)
        # The panes hold one conversation, by the models that their labels name.
        clearings = [self._clear_button.click, *(pane.clear for pane in self.panes)]
        gr.on(clearings, self._stop, None, self.status, **QUIET).then(lambda: ([], []), None, self.panes, **QUIET)
        models = [self.model, self.other_model, self._asked_models]
        changes = [self.model.change, self.other_model.change]
        stopped = gr.on(changes, self._stop_other_models, models, self.status, **QUIET)
        stopped.then(_clear_other_models, models, [*self.panes, self._asked_models], **QUIET)
        self.model.change(self._model_chosen, self.model, self._model_outputs, **QUIET)
        self.other_model.change(self._other_model_chosen, self.other_model, self.panes[1], **QUIET)

    @property
    def _model_outputs(self) -> set[Any]:
        return {self.system, self._trained_system, self.panes[0]}

    def follow_model_on(self, event: Callable[..., Any]) -> None:
        """Looks at the chosen model again on this event, as its name may have gone to another."""
        event(self._model_seen_again, [self.model, self._trained_system], self._model_outputs, **QUIET)

    def refresh(self, data: Updates) -> Updates:
        models = choices.for_chat(self.context)
        other_model = choices.still_there(data.get(self.other_model), self.context) or ""
        return {
            self.model: gr.update(choices=models, value=choices.keep_or_first(data[self.model], models, self.context)),
            self.other_model: gr.update(choices=[(self.context.words("ui.form.none"), ""), *models], value=other_model),
        }

    def fill(self, model: str) -> Updates:
        return {self.model: self.refresh({self.model: model})[self.model]}

    def _label(self, model: str) -> str:
        return next((label for label, value in choices.for_chat(self.context) if value == model), model)

    def _model_chosen(self, model: str | None) -> Updates:
        """Fills in the system prompt that the model was trained with, and its pane's label."""
        is_listed = model in choices.values(choices.for_chat(self.context))
        may_read_card = is_listed or not self.context.hosting.is_hosted  # a typed path has not been confined yet
        if self.context.is_visitor:  # the server supplies it unseen
            may_read_card = False
        system = chats.trained_system_prompt(self.context.manager, model) if model and may_read_card else ""
        label = self._label(model or "")
        return {self.system: system, self._trained_system: system, self.panes[0]: gr.update(label=label)}

    def _model_seen_again(self, model: str | None, earlier_system: str) -> Updates:
        updates = self._model_chosen(model)
        if updates[self._trained_system] == earlier_system:
            del updates[self.system]  # the user may have edited it
        return updates

    def _other_model_chosen(self, model: str | None) -> Any:
        return gr.update(visible=bool(model), label=self._label(model or ""))

    def _attach(self, upload: str, attached: list[str]) -> tuple[list[str], str]:
        remark = self.context.remark("ui.chat.attached", name=Path(upload).name)
        return [*attached, str(upload)], remark

    def _histories(self, data: Updates) -> list[History]:
        return [from_pane(data[pane]) for pane in self.panes]

    def _messages(self, data: Updates, history: History) -> list[Message]:
        """Returns a history as the API takes it, with the system prompt."""
        messages = [turn.for_api() for turn in history]
        system = data[self.system]
        if system.strip():
            messages.insert(0, {"role": "system", "content": system})
        return messages

    def _conversations(self, data: Updates) -> list[list[Message]]:
        return [self._messages(data, history) for history in self._histories(data)]

    def _stop(self, request: gr.Request) -> str:
        if stop_event := self._stop_events.get(request.session_hash):
            stop_event.set()
        return ""

    def _stop_other_models(self, model: str, other_model: str, asked_models: list[str], request: gr.Request) -> Any:
        return gr.skip() if _are_asked(model, other_model, asked_models) else self._stop(request)

    def _send(self, data: Updates, request: gr.Request) -> Iterator[Updates]:
        text = data[self.message] or ""
        if not text.strip():
            yield {self.status: ""}
            return
        question = Turn("user", text, data[self.attached])
        # A question that got no answer is replaced: many templates refuse two user turns in a row.
        histories = [[*without_last("user", history), question] for history in self._histories(data)]
        yield {self.message: "", self.attached: []}
        yield from self._answer_all(data, request, histories)

    def _retry(self, data: Updates, request: gr.Request) -> Iterator[Updates]:
        histories = [without_last("assistant", history) for history in self._histories(data)]
        yield from self._answer_all(data, request, histories)

    def _answer_all(self, data: Updates, request: gr.Request, histories: list[History]) -> Iterator[Updates]:
        """Asks one model after the other, so that two that don't fit in memory together can take turns."""
        models = [data[self.model]]
        if data[self.other_model]:
            models.append(data[self.other_model])
        conversations = list(zip(models, self.panes, histories, strict=False))
        # Gradio may drop all but the latest of quick updates, so each one carries the whole state.
        shown: Updates = {pane: to_pane(history) for _, pane, history in conversations}
        shown |= {self.status: "", self._asked_models: models}

        self._stop(request)  # an earlier reply that is still coming
        stop_event = threading.Event()
        self._stop_events[request.session_hash] = stop_event
        yield shown

        problems = []
        for model, pane, history in conversations:
            if not history:
                continue
            try:
                with closing(self._answer(data, model, pane, history)) as updates:
                    for update in updates:
                        if stop_event.is_set():
                            return
                        updated = shown | update
                        if updated != shown:  # any update costs the browser a walk through the whole page
                            shown = updated
                            yield shown
            except ProblemError as failure:
                problems.append(failure.problem)
        if problems:
            yield shown | {self.status: self.context.panels.notice(problems)}

    def _server(self, data: Updates, model: str) -> Job:
        """Returns the job that serves the model. A visitor may only use a deployment."""
        manager = self.context.manager
        present = chats.following_redeploys(model or "", manager)
        if present is None:
            raise error("cancelled.undeployed", name=manager.get(model).name)
        if not self.context.is_visitor:
            return chats.server_for(manager, self.form.read(data, model=present))
        if present not in choices.values(choices.deployed(self.context)):
            raise error("not_allowed.visitor")
        return manager.get(present)

    def _sampling_options(self, data: Updates) -> dict[str, Any]:
        options = {name: data[box].strip() or None for name, box in self.sampling.items()}
        if self.context.is_visitor:
            options["max_tokens"] = _VISITORS_MAX_TOKENS
        return options

    def _answer(self, data: Updates, model: str, pane: gr.Chatbot, history: History) -> Generator[Updates]:
        """Yields the status while the model loads, and then the pane as the reply grows."""
        server = self._server(data, model)
        while True:
            server = self.context.manager.get(server.id)
            if not server.active or server.serving:
                break
            yield {self.status: self.context.panels.waiting(server)}
            time.sleep(_LOADING_POLL_SECONDS)

        sampling = self._sampling_options(data)
        reply = ""
        reasoning = ""
        began = time.monotonic()
        next_draw = 0.0
        with (
            chats.client_for(server) as client,
            closing(client.pieces(messages=self._messages(data, history), **sampling)) as pieces,
        ):
            for piece in pieces:
                reply += piece.text
                reasoning += piece.reasoning
                now = time.monotonic()
                if piece.finish_reason is None and now < next_draw:
                    continue
                next_draw = now + _redraw_pause(now - began)
                status = self._reply_status(reply, reasoning, piece.finish_reason)
                yield {pane: to_pane([*history, Turn("assistant", reply)]), self.status: status}

    def _reply_status(self, reply: str, reasoning: str, finish_reason: str | None) -> str:
        if finish_reason == "length":
            return self.context.remark("ui.chat.cut")
        if reasoning.strip() and not reply:  # or the page would stand still for as long as the model thinks
            return self.context.panels.remark(thinking.shown(reasoning[-_SHOWN_REASONING:], ""))
        return ""
