"""The Chat tab. It talks to a server job through the OpenAI API, as any program would."""

import html
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import gradio as gr

from webui.actions import chats
from webui.core.problems import ProblemError, error
from webui.data import thinking
from webui.data.images import data_url
from webui.jobs.store import Job
from webui.kinds.chat.spec import ChatSpec
from webui.ui import choices
from webui.ui.teach import TeachBox
from webui.ui.widgets import QUIET, Context, Form, Updates, notice_area, two_columns

_VISITORS_TOKENS = 512
_SHOWN_REASONING = 400  # characters, from its end

History = list[dict[str, Any]]


def _redraw_pause(elapsed: float) -> float:
    """It grows with the reply, so that a slow browser catches up. Stop waits behind whatever is still to be drawn."""
    return min(0.1 + elapsed / 40, 1.0)


def _plain(history: History | None) -> History:
    """Gradio hands each message's content back as a list of parts. An image is a file in its own cache."""
    return [
        {
            "role": each["role"],
            "content": html.unescape("".join(part.get("text", "") for part in each["content"])),
            "images": [part["file"]["path"] for part in each["content"] if "file" in part],
        }
        for each in history or []
    ]


def _shown(history: History) -> History:
    """Gradio takes a message for HTML even with Markdown off."""
    return [
        {
            "role": each["role"],
            "content": [
                *({"path": path} for path in each.get("images", ())),
                html.escape(each["content"], quote=False),
            ],
        }
        for each in history
    ]


def _for_api(message: dict[str, Any]) -> dict[str, Any]:
    urls = [data_url(Path(each).read_bytes()) for each in message.get("images", ())]
    parts = [
        *({"type": "image_url", "image_url": {"url": each}} for each in urls),
        {"type": "text", "text": message["content"]},
    ]
    return {"role": message["role"], "content": parts if urls else message["content"]}


class ChatTab:
    def __init__(self, context: Context) -> None:
        self.context, words = context, context.words
        self.form = Form(ChatSpec, context)
        # By browser session, for as long as a reply is coming. The reply's own loop sees it and closes the request.
        self._stops: WeakValueDictionary[str, threading.Event] = WeakValueDictionary()
        left, right = two_columns("tp-chat")
        with left:
            self._add_settings()
        with right:
            with gr.Row():
                # As plain text: what is shown is what the API returned.
                shared = {"render_markdown": False, "buttons": [], "height": 400, "min_width": 240}
                shared |= {"placeholder": words("ui.chat.empty"), "group_consecutive_messages": False}
                self.panes = [
                    gr.Chatbot(label=words("ui.tab.chat"), elem_id="chat-first", **shared),
                    gr.Chatbot(label=words("ui.chat.compare"), elem_id="chat-second", visible=False, **shared),
                ]
            self.status = notice_area()
            self.message = gr.Textbox(
                label=words("ui.chat.message"),
                placeholder=words("ui.chat.placeholder"),
                container=False,
                max_lines=6,
            )
            with gr.Row():
                send = gr.Button(words("ui.chat.send"), variant="primary", size="md", min_width=70)
                stop, retry, clear = (
                    gr.Button(words(key), size="md", min_width=70)
                    for key in ("ui.job.stop", "ui.chat.retry", "ui.chat.clear")
                )
                attach = gr.UploadButton(
                    words("ui.chat.attach"),
                    file_types=["image"],
                    size="md",
                    min_width=70,
                    visible=not context.is_visitor,
                )
            self.teach = None if context.is_visitor else TeachBox(context, self._conversations)
        self.refreshed = [self.model, self.other]
        self.attached = gr.State([])
        settings = {*self.form.controls.values(), self.other, self.system, *self.sampling.values()}
        inputs = {*settings, *self.panes, self.message, self.attached}
        outputs = {*self.panes, self.message, self.status, self.attached}
        if self.teach:
            attach.upload(self._attach, [attach, self.attached], [self.attached, self.status], **QUIET)
            self.teach.connect({*self.panes, self.system})
            self.other.change(lambda model: gr.update(visible=bool(model)), self.other, self.teach.picks, **QUIET)
            self.model.change(lambda: False, None, self.form.controls["trust_remote_code"], **QUIET)
        gr.on([send.click, self.message.submit], self._send, inputs, outputs, **QUIET)
        retry.click(self._retry, inputs, outputs, **QUIET)
        stop.click(self._stop, None, self.status, **QUIET)
        clear.click(self._stop, None, self.status, **QUIET).then(lambda: ([], []), None, self.panes, **QUIET)
        self.model.change(self._model_chosen, self.model, [self.system, self.panes[0]], **QUIET)
        self.other.change(self._other_chosen, self.other, self.panes[1], **QUIET)

    def _add_settings(self) -> None:
        words = self.context.words
        self.model = self.form.add("model", choices=[])
        self.other = gr.Dropdown(
            [(words("ui.form.none"), "")],
            value="",
            label=words("ui.chat.compare"),
            info=words("ui.chat.compare_help"),
            allow_custom_value=True,
        )
        self.system = gr.Textbox(label=words("ui.chat.system"), info=words("ui.chat.system_help"), lines=2, max_lines=8)
        with gr.Accordion(words("ui.chat.sampling"), open=False), gr.Row():
            # Blank means what it means in the API, so that Chat shows what programs will get.
            self.sampling = {
                name: gr.Textbox(
                    value, label=words(f"ui.chat.{name}"), placeholder=words("ui.chat.default"), min_width=140
                )
                for name, value in (("temperature", ""), ("top_p", ""), ("max_tokens", "512"), ("seed", ""))
                if name != "max_tokens" or not self.context.is_visitor
            }
        if not self.context.is_visitor:
            with gr.Accordion(words("ui.form.more"), open=False):
                self.form.add_rest()

    def _attach(self, upload: str, attached: list[str]) -> tuple[list[str], str]:
        return [*attached, str(upload)], self.context.panels.remark(
            self.context.words("ui.chat.attached", name=Path(upload).name)
        )

    def _messages(self, data: Updates, history: History) -> History:
        system = [{"role": "system", "content": data[self.system]}] if data[self.system].strip() else []
        return [*system, *map(_for_api, history)]

    def _conversations(self, data: Updates) -> list[History]:
        return [self._messages(data, _plain(data[pane])) for pane in self.panes]

    def _server(self, data: Updates, model: str) -> Job:
        if not self.context.is_visitor:
            return chats.server_for(self.context.manager, self.form.read(data, model=model))
        if model not in [id_ for _, id_ in choices.deployed(self.context)]:
            raise error("not_allowed.visitor")
        return self.context.manager.get(model)

    def refresh(self, data: Updates) -> Updates:
        models = choices.for_chat(self.context)
        return {
            self.model: gr.update(choices=models, value=choices.keep_or_first(data[self.model], models)),
            self.other: gr.update(choices=[(self.context.words("ui.form.none"), ""), *models]),
        }

    def fill(self, model: str) -> Updates:
        return self.refresh({self.model: model})

    def _label(self, model: str) -> str:
        return next((label for label, value in choices.for_chat(self.context) if value == model), model)

    def _model_chosen(self, model: str | None) -> tuple[str, Any]:
        is_listed = model in [value for _, value in choices.for_chat(self.context)]
        may_read = model and (is_listed or not self.context.hosting.is_hosted)
        system = chats.trained_system_prompt(self.context.manager, model) if model and may_read else ""
        return system, gr.update(label=self._label(model or ""))

    def _other_chosen(self, model: str | None) -> Any:
        return gr.update(visible=bool(model), label=self._label(model or ""), value=[])

    def _stop(self, request: gr.Request) -> str:
        if stopped := self._stops.get(request.session_hash):
            stopped.set()
        return ""

    def _send(self, data: Updates, request: gr.Request) -> Iterator[Updates]:
        if not (text := data[self.message] or "").strip():
            yield {self.status: ""}
            return
        histories = [_plain(data[pane]) for pane in self.panes]
        # A question that got no answer is replaced: many templates refuse two user turns in a row.
        answered = [each[:-1] if each and each[-1]["role"] == "user" else each for each in histories]
        asked = {"role": "user", "content": text, "images": data[self.attached]}
        yield {self.message: "", self.attached: []}
        yield from self._answer_all(data, request, [[*each, asked] for each in answered])

    def _retry(self, data: Updates, request: gr.Request) -> Iterator[Updates]:
        histories = [_plain(data[pane]) for pane in self.panes]
        yield from self._answer_all(
            data, request, [each[:-1] if each and each[-1]["role"] == "assistant" else each for each in histories]
        )

    def _answer_all(self, data: Updates, request: gr.Request, histories: list[History]) -> Iterator[Updates]:
        """One model after the other, so that two that don't fit together can take turns."""
        models = [data[self.model], data[self.other]][: 2 if data[self.other] else 1]
        # Gradio may drop all but the latest of quick updates, so each one carries the whole state.
        shown: Updates = dict(zip(self.panes, map(_shown, histories[: len(models)]), strict=False)) | {self.status: ""}
        self._stop(request)  # an earlier reply that is still coming
        self._stops[request.session_hash] = stopped = threading.Event()
        yield shown
        problems = []
        for model, pane, history in zip(models, self.panes, histories, strict=False):
            try:
                with closing(self._answer(data, model, pane, history)) as updates:
                    for update in updates if history else ():
                        if stopped.is_set():
                            return
                        if shown | update != shown:  # any update costs the browser a walk through the whole page
                            yield (shown := shown | update)
            except ProblemError as failure:
                problems.append(failure.problem)
        if problems:
            yield shown | {self.status: self.context.panels.notice(problems)}

    def _answer(self, data: Updates, model: str, pane: gr.Chatbot, history: History) -> Generator[Updates]:
        manager, words, panels = self.context.manager, self.context.words, self.context.panels
        job = self._server(data, model)
        while (job := manager.get(job.id)).active and not job.serving:
            yield {self.status: panels.waiting(job)}
            time.sleep(0.4)
        sampling = {name: data[box].strip() or None for name, box in self.sampling.items()}
        sampling |= {"max_tokens": _VISITORS_TOKENS} if self.context.is_visitor else {}
        reply = reasoning = ""
        began, draw_at = time.monotonic(), 0.0
        with (
            chats.client_for(job) as client,
            closing(client.pieces(messages=self._messages(data, history), **sampling)) as pieces,
        ):
            for piece in pieces:
                reply += piece.text
                reasoning += piece.reasoning
                now = time.monotonic()
                if piece.finish_reason is None and now < draw_at:
                    continue
                draw_at = now + _redraw_pause(now - began)
                note = ""
                if piece.finish_reason == "length":
                    note = panels.remark(words("ui.chat.cut"))
                elif reasoning.strip() and not reply:  # or the page would stand still for as long as the model thinks
                    note = panels.remark(thinking.shown(reasoning[-_SHOWN_REASONING:], ""))
                yield {pane: _shown([*history, {"role": "assistant", "content": reply}]), self.status: note}
