"""The Chat tab. It talks to a server job through the OpenAI API, as any program would."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import gradio as gr

from webui.actions import chats
from webui.core.fields import Options, option
from webui.core.problems import ProblemError, error
from webui.data.conversation import Message
from webui.jobs.job import Job
from webui.kinds.chat.spec import ChatSpec
from webui.ui import choices
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.tabs.chat_history import History, Turn, as_messages, from_pane, to_pane, without_last
from webui.ui.tabs.chat_replies import Exchange, Session
from webui.ui.tabs.teach import TeachBox
from webui.ui.widgets import QUIET, Autofill, Signal, Updates, notice_area, two_columns

_USUAL_MAX_TOKENS = 512
_BUTTON_SIZE: dict[str, Any] = {"size": "md", "min_width": 70}


class Sampling(Options):
    """Blank means what it means in the API, so that Chat shows what programs will get."""

    kind: Literal["sampling"] = "sampling"  # which finds its Chinese labels
    temperature: float | None = option(None, "Temperature", "", ge=0, le=2)
    top_p: float | None = option(None, "Top p", "", gt=0, le=1)
    max_tokens: int | None = option(None, "Longest reply, in tokens", "", ge=1)
    seed: int | None = option(None, "Seed", "")


class ChatTab:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.form = Form(ChatSpec, context)
        self.sampling = Form(Sampling, context)
        left, right = two_columns("tp-chat")
        with left:
            self._add_settings()
        with right:
            self._add_conversation()
            self._add_buttons()
            self.teach = None if context.is_visitor else TeachBox(context, self._conversations)
        self.refreshed = [self.model, self.other_model]
        self.attached = gr.State([])
        self._session = gr.State(Session(), delete_callback=Session.stop)
        self._changed = Signal()
        self._trained_system = Autofill(self.system)
        self._sent_message = Autofill(self.message)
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
        with gr.Accordion(words("ui.chat.sampling"), open=False), gr.Row():
            for name in Sampling.options():
                if name != "max_tokens":
                    self.sampling.add(name, info=None, placeholder=words("ui.chat.default"))
                elif not self.context.is_visitor:
                    self.sampling.add(name, info=None, value=str(_USUAL_MAX_TOKENS))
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
            self._stop_button = gr.Button(words("ui.job.stop"), interactive=False, **_BUTTON_SIZE)
            self._retry_button = gr.Button(words("ui.chat.retry"), interactive=False, **_BUTTON_SIZE)
            self._clear_button = gr.Button(words("ui.chat.clear"), **_BUTTON_SIZE)
            self._attach_button = gr.UploadButton(
                words("ui.chat.attach"), file_types=["image"], visible=not self.context.is_visitor, **_BUTTON_SIZE
            )

    def _connect_owners_controls(self, teach: TeachBox) -> None:
        """Connects the controls that a visitor does not have."""
        attach = self._attach_button
        attach.upload(self._attach, [attach, self.attached], [self.attached, self.status], **QUIET)
        teach.connect({*self.panes, self.system}, self.model)
        self.other_model.change(lambda model: gr.update(visible=bool(model)), self.other_model, teach.picks, **QUIET)
        self.form.withdraw_trust_on_change(self.model)

    def _connect(self) -> None:
        settings = {*self.form.inputs, *self.sampling.inputs, self.other_model, self.system}
        inputs = {*settings, *self.panes, self.message, self.attached, self._session}
        changed = {self._changed.output}
        outputs = {*changed, self.status, self.attached, self._sent_message.output}
        gr.on([self._send_button.click, self.message.submit], self._send, inputs, outputs, **QUIET)
        self._retry_button.click(self._retry, inputs, outputs, **QUIET)
        self._stop_button.click(self._stop, self._session, changed, **QUIET)
        clearings = [self._clear_button.click, *(pane.clear for pane in self.panes)]
        gr.on(clearings, self._clear, self._session, changed, **QUIET)
        models = {self.model, self.other_model}
        latest: dict[str, Any] = {"trigger_mode": "always_last", **QUIET}
        gr.on([box.change for box in models], self._leave_other_models, {*models, self._session}, changed, **latest)
        self.follow_model_on(self.model.change)
        self.other_model.change(self._other_model_chosen, self.other_model, self.panes[1], **latest)
        # One handler draws the panes, and never twice at once. So no late answer undoes a newer one.
        drawn = {*self.panes, self.status, self._stop_button, self._retry_button, *changed}
        self._changed.then().then(self._draw, self._session, drawn, **latest)

    def follow_model_on(self, event: Callable[..., Any]) -> None:
        """Looks at the chosen model again on this event, as its name may have gone to another."""
        outputs = {self._trained_system.output, self.panes[0]}
        event(self._model_chosen, self.model, outputs, trigger_mode="always_last", **QUIET)

    def refresh(self, data: Updates) -> Updates:
        models = choices.for_chat(self.context)
        other_model = choices.still_there(data.get(self.other_model), self.context) or ""
        return {
            self.model: choices.listing(models, data[self.model], self.context),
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
        labels = chats.label_count(model, self.context.manager) if model and may_read_card else 0
        placeholder = self.context.words("ui.chat.only_labels" if labels else "ui.chat.empty", count=labels)
        label = self._label(model or "")
        return self._trained_system.offer(system) | {self.panes[0]: gr.update(label=label, placeholder=placeholder)}

    def _other_model_chosen(self, model: str | None) -> Any:
        return gr.update(visible=bool(model), label=self._label(model or ""))

    def _attach(self, upload: str, attached: list[str]) -> tuple[list[str], str]:
        remark = self.context.remark("ui.chat.attached", name=Path(upload).name)
        return [*attached, str(upload)], remark

    def _conversations(self, data: Updates) -> list[list[Message]]:
        return [as_messages(from_pane(data[pane]), data[self.system]) for pane in self.panes]

    def _models(self, data: Updates) -> list[str]:
        return [data[self.model] or "", *filter(None, [data[self.other_model]])]

    def _histories(self, data: Updates) -> list[History]:
        """The panes hold one conversation, with the models that their labels name."""
        exchange = data[self._session].exchange
        if exchange is None:
            return [from_pane(data[pane]) for pane in self.panes]
        return exchange.histories if exchange.models == self._models(data) else [[], []]

    def _stop(self, session: Session) -> Updates:
        session.stop()
        return self._changed.sent()

    def _clear(self, session: Session) -> Updates:
        session.begin(Exchange())
        return self._changed.sent()

    def _leave_other_models(self, data: Updates) -> Any:
        """On a slow link, a message to newly chosen models can arrive before the news that they were chosen."""
        session = data[self._session]
        is_theirs = session.exchange and session.exchange.models == self._models(data)
        return gr.skip() if is_theirs else self._clear(session)

    def _send(self, data: Updates) -> Updates:
        text = data[self.message] or ""
        if not text.strip():
            return {self.status: ""}
        question = Turn("user", text, data[self.attached])
        # A question that got no answer is replaced: many templates refuse two user turns in a row.
        histories = [[*without_last("user", history), question] for history in self._histories(data)]
        return self._ask(data, histories, self._sent_message.offer("", replacing=text) | {self.attached: []})

    def _retry(self, data: Updates) -> Updates:
        return self._ask(data, [without_last("assistant", history) for history in self._histories(data)], {})

    def _ask(self, data: Updates, histories: list[History], if_asked: Updates) -> Updates:
        """A setting that is refused leaves the message and the conversation as they are."""
        visitors_limit = {"max_tokens": _USUAL_MAX_TOKENS} if self.context.is_visitor else {}
        try:
            sampling = self.sampling.read(data, **visitors_limit).model_dump(exclude={"kind"})
        except ProblemError as refused:
            return {self.status: self.context.refusal(refused)}
        exchange = Exchange(self._models(data), histories)
        data[self._session].begin(exchange)
        exchange.start(self.context, partial(self._server, data), data[self.system], sampling)
        return if_asked | self._changed.sent()

    def _draw(self, session: Session) -> Any:
        """Asks to be called again while a reply is coming. A long one is drawn less often, as that takes longer."""
        if session.exchange and session.exchange.is_running:
            time.sleep(min(0.05 + (time.monotonic() - session.exchange.began) / 40, 0.5))
        exchange = session.exchange
        if exchange is None:
            return {self._stop_button: gr.update(interactive=False)}
        is_running = exchange.is_running  # first, so that a reply that ends meanwhile is drawn once more
        return {
            **{pane: to_pane(history) for pane, history in zip(self.panes, exchange.histories, strict=True)},
            **(self._changed.sent() if is_running else {}),
            self.status: exchange.status,
            self._stop_button: gr.update(interactive=is_running),
            self._retry_button: gr.update(interactive=not is_running and any(exchange.histories)),
        }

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
