"""What the jobs that ask a model many questions share, whether it is loaded for them, deployed, or at a URL."""

import os
import re
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from webui.core.events import Events, Run
from webui.core.fields import is_url
from webui.core.problems import ProblemError
from webui.data import images, thinking
from webui.data.conversation import Conversation, Message
from webui.kinds.subject import subject_of
from webui.models.folder import Card
from webui.models.locate import fetch
from webui.serve.answer import Answer
from webui.serve.client import Client
from webui.serve.facts import EngineFacts
from webui.serve.launch import Launch
from webui.serve.registry import default_engine
from webui.serve.remote import Remote
from webui.serve.requests import ChatMessage
from webui.serve.running import start_engine
from webui.serve.saved import SavedReplies

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

_CONCURRENT_REQUESTS = 16
_MENTIONS_CONTEXT = re.compile(r"context[ _](length|size|window)|max_model_len", re.IGNORECASE)
_FOREIGN_FACTS = EngineFacts(context=0, precisions=[], takes_tools=True)  # of a URL, which does not tell


def results_in_order(
    work: Callable[[ItemT], ResultT], items: Sequence[ItemT], events: Events, at_once: int = _CONCURRENT_REQUESTS
) -> Generator[ResultT, None, None]:
    """Yields the result for each item, and reports progress. An error cancels the work not yet begun."""
    pool = ThreadPoolExecutor(at_once)
    try:
        events.progress(0, len(items))
        for done, result in enumerate(pool.map(work, items), 1):
            events.progress(done, len(items))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel(work: Callable[[ItemT], ResultT], items: Sequence[ItemT], events: Events) -> list[ResultT]:
    return list(results_in_order(work, items, events))


@dataclass(frozen=True)
class UrlAccess:
    """How a model is asked if it turns out to be at a URL."""

    served_name: str | None
    key_variable: str
    saved: SavedReplies | None = None

    @property
    def key(self) -> str | None:
        return os.environ.get(self.key_variable)


@dataclass(frozen=True)
class Connection:
    model: Client | Remote
    started_engine: str | None = None


@contextmanager
def connect(
    model: str, run: Run, trust_remote_code: bool, access: UrlAccess, tuned_card: Card | None = None
) -> Iterator[Connection]:
    """Connects to a URL or a deployment, or else starts an engine for the model.

    Given the card of a model that was tuned from it, the model is loaded as it was in that training.
    """
    if is_url(model):
        with Remote(model, access.served_name, access.key, access.saved) as remote:
            yield Connection(remote)
    elif route := subject_of(model, run.workspace).route:
        with Client(socket=route.socket, model=route.name) as client:
            yield Connection(client)
    else:
        revision = tuned_card.base_revision if tuned_card else None
        source = fetch(model, run, trust_remote_code, revision=revision)
        if tuned_card and not source.is_quantised:
            source.quantize = tuned_card.quantize
        run.events.phase("loading")
        launch = Launch(source=source, name="candidate", engine=default_engine(source).name, batches=True)
        with start_engine(launch) as engine:
            yield Connection(engine.client, launch.engine)


def prompt_of(row: Conversation) -> list[Message]:
    """Returns the messages before the last answer, as the API takes them."""
    turns = row.turns(lambda image: images.data_url(images.read_bytes(image)))
    return [ChatMessage.model_validate(message).normalised() for message in turns[:-1]]


def is_too_long(failure: ProblemError) -> bool:
    is_refusal = failure.problem.params.get("status") in (400, 413)
    return is_refusal and _MENTIONS_CONTEXT.search(failure.problem.detail) is not None


def text_after_reasoning(answer: Answer) -> str:
    """Some servers leave the reasoning in the text."""
    return thinking.answer_in(answer.text.lstrip()).strip()


def was_cut_while_thinking(answer: Answer) -> bool:
    """OpenAI's models show none of their reasoning, so it is told by there being no answer."""
    return answer.finish_reason == "length" and not answer.calls and not text_after_reasoning(answer)


class Replier:
    """Gets greedy replies, with room for reasoning, and within the model's context."""

    def __init__(self, model: Client | Remote) -> None:
        self.model = model
        # Only an engine that Tuneproof started can also tokenize and score.
        self.engine = model if isinstance(model, Client) else None
        self.facts = self.engine.describe() if self.engine else _FOREIGN_FACTS
        self.completion_tokens = 0  # so far
        self._thinks = self.facts.thinks
        self._lock = threading.Lock()

    def answer(self, messages: list[Message], max_tokens: int, **fields: Any) -> Answer | None:
        """Returns None if the prompt does not fit the context."""
        thinks = self._thinks
        answer = self._ask(messages, max_tokens + (thinking.ROOM_TOKENS if thinks else 0), fields)
        if answer is None:
            return None
        with self._lock:
            self.completion_tokens += answer.completion_tokens or 0
        if not thinks and self.engine is None and was_cut_while_thinking(answer):
            self._thinks = True  # a URL does not say so beforehand
            return self.answer(messages, max_tokens, **fields)
        return answer

    def _ask(self, messages: list[Message], max_tokens: int, fields: dict[str, Any]) -> Answer | None:
        # vLLM refuses a limit that reaches beyond the context. Without one, it uses what room there is.
        for limit in (max_tokens, None):
            try:
                return self.model.answer(messages=messages, **fields, temperature=0, max_tokens=limit)
            except ProblemError as failure:
                if not is_too_long(failure):
                    raise
        return None
