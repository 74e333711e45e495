"""One browser's conversation. A thread asks the models, and the page fetches what there is as fast as it can draw."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from threading import Thread
from typing import Any

from webui.actions import chats
from webui.core.problems import Problem, ProblemError
from webui.data.tokenize import thinking
from webui.jobs.job import Job
from webui.system.crashes import explain
from webui.ui.context import Context
from webui.ui.tabs.chat_history import History, Turn, as_messages

_SHOWN_REASONING = 400  # characters, from its end
_LOADING_POLL_SECONDS = 0.4


@dataclass
class Exchange:
    """The conversation with each model, up to the replies that are coming. Each message begins a new one."""

    models: list[str] = field(default_factory=list)
    histories: list[History] = field(default_factory=lambda: [[], []])
    status: str = ""  # as HTML
    is_running: bool = False  # whoever unsets it stops the replies
    began: float = field(default_factory=time.monotonic)

    def start(self, context: Context, server_for: Callable[[str], Job], system: str, sampling: dict[str, Any]) -> None:
        self.is_running = True
        Thread(target=self._answer_all, args=(context, server_for, system, sampling), daemon=True).start()

    def _answer_all(
        self, context: Context, server_for: Callable[[str], Job], system: str, sampling: dict[str, Any]
    ) -> None:
        """Asks one model after the other, so that two that don't fit in memory together can take turns."""
        problems: list[Problem] = []
        for pane, model in enumerate(self.models):
            history = self.histories[pane]
            if not (history and self.is_running):
                continue
            try:
                request = {"messages": as_messages(history, system), **sampling}
                with closing(_progress(context, server_for(model), request)) as progress:
                    for reply, status in progress:
                        if not self.is_running:
                            return
                        self.status = status
                        if reply is not None:
                            self.histories[pane] = [*history, Turn("assistant", reply)]
            except Exception as crash:  # nobody else would see it
                problems.append(crash.problem if isinstance(crash, ProblemError) else explain(crash))
        if problems and self.is_running:
            self.status = context.panels.notice(problems)
        self.is_running = False


def _progress(context: Context, server: Job, request: dict[str, Any]) -> Generator[tuple[str | None, str]]:
    """Yields the reply so far, which is None while the model loads, and the status."""
    while (server := context.manager.get(server.id)).active and not server.serving:
        yield None, context.panels.waiting(server)
        time.sleep(_LOADING_POLL_SECONDS)
    reply = ""
    reasoning = ""
    with chats.client_for(server) as client, closing(client.pieces(**request)) as pieces:
        for piece in pieces:
            reply += piece.text
            reasoning += piece.reasoning
            status = ""
            if piece.finish_reason == "length":
                status = context.remark("ui.chat.cut")
            elif reasoning.strip() and not reply:  # or the page would stand still for as long as the model thinks
                status = context.panels.remark(thinking.shown(reasoning[-_SHOWN_REASONING:], ""))
            yield reply, status


@dataclass
class Session:
    """Handlers that overlap share it. It has no exchange at first, nor after the page's server has restarted."""

    exchange: Exchange | None = None

    def stop(self) -> None:
        if self.exchange and self.exchange.is_running:
            self.exchange.is_running = False
            self.exchange.status = ""

    def begin(self, exchange: Exchange) -> None:
        self.stop()
        self.exchange = exchange
