"""What the jobs that ask a model many questions share, whether it is loaded for them, deployed, or at a URL."""

import re
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from webui.admission.sizing import Footprint
from webui.admission.subject import subject_of
from webui.core.events import Events, Run
from webui.core.fields import is_url
from webui.core.problems import ProblemError, warning
from webui.core.verdicts import Report
from webui.data import images
from webui.data.conversation import Conversation, Message
from webui.data.scorers.answers import expected_answer
from webui.data.tokenize import thinking
from webui.models.folder import Card
from webui.models.locate import fetch
from webui.models.size.memory import REPLIES_AT_ONCE
from webui.models.size.shape import takes_nf4
from webui.serve.client import Client
from webui.serve.engine import Engine
from webui.serve.launch import Launch
from webui.serve.protocol.answer import Answer
from webui.serve.protocol.facts import EngineFacts
from webui.serve.protocol.requests import ChatMessage
from webui.serve.registry import default_engine, installed_gpu_engine
from webui.serve.remote import RemoteModel
from webui.serve.running import start_engine
from webui.serve.saved import SavedReplies
from webui.system.devices import Device, held_cards, reserved_bytes
from webui.system.server_keys import server_key
from webui.verify.checks import USUAL, check_engine
from webui.verify.reference import read_reference

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

_CONCURRENT_REQUESTS = 16
# vLLM takes a minute or two to start. It is assumed to make up for that over so many tokens of replies.
_TOKENS_THAT_REPAY_START = 200_000
_CHARACTERS_PER_TOKEN = 3
_PROMPT_TOKEN_COST = 0.1  # against one that is generated
_UNKNOWN_REPLY_TOKENS = 128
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


def in_parallel(
    work: Callable[[ItemT], ResultT], items: Sequence[ItemT], events: Events, at_once: int = _CONCURRENT_REQUESTS
) -> list[ResultT]:
    return list(results_in_order(work, items, events, at_once))


@dataclass(frozen=True)
class UrlAccess:
    """How a model is asked if it turns out to be at a URL."""

    served_name: str | None
    key_variable: str
    saved: SavedReplies | None = None


@dataclass(frozen=True)
class Connection:
    model: Client
    started_engine: str | None = None


@contextmanager
def connect(
    model: str,
    rows: Iterable[Conversation],
    run: Run,
    trust_remote_code: bool,
    access: UrlAccess,
    tuned_card: Card | None = None,
) -> Iterator[Connection]:
    """Connects to a URL or a deployment, or else starts the engine that suits the work of answering these rows.

    Given the card of a model that was tuned from it, the model is loaded as it was in that training.
    """
    if is_url(model):
        key = server_key(model, access.key_variable, run.workspace)
        with RemoteModel(model, access.served_name, key, access.saved) as remote:
            yield Connection(remote)
    elif route := subject_of(model, run.workspace).route:
        with Client(socket=route.socket, model=route.name) as client:
            yield Connection(client)
    else:
        revision = tuned_card.base_revision if tuned_card else None
        source = fetch(model, run, trust_remote_code, revision=revision)
        if tuned_card and not source.quantize and takes_nf4(source.weights):
            source.quantize = tuned_card.quantize
        run.events.phase("loading")
        launch = Launch(source=source, name="candidate", engine=default_engine(source).name, batches=True, is_bulk=True)
        with ExitStack() as stack:
            fastest = engine_that_repays(launch, rows, held_cards(), reserved_bytes())
            connection = _checked_connection(launch, fastest, run, stack) if fastest else None
            yield connection or Connection(stack.enter_context(start_engine(launch)).client, launch.engine)


def engine_that_repays(
    launch: Launch, rows: Iterable[Conversation], cards: list[Device], reserved: int | None
) -> Engine | None:
    """Returns the fastest engine for a GPU, if it can serve the model here and the rows make up for its start."""
    engine = installed_gpu_engine()
    source = launch.source
    if engine is None or not cards or source.format not in engine.formats:
        return None
    if engine.model_obstacle(launch) or engine.adapter_obstacle(source):
        return None
    footprint = Footprint.of(source, engine)
    is_reserved = len(cards) > 1 or footprint.on_cards(cards, engine) <= (reserved or 0)
    has_room = is_reserved and footprint.fits(cards, engine)
    return engine if has_room and sum(map(_generated_tokens, rows)) >= _TOKENS_THAT_REPAY_START else None


def _generated_tokens(row: Conversation) -> float:
    """Returns about how many generated tokens take as long as this row does."""
    if not row.messages:
        return 0
    answer_characters = len(expected_answer(row))
    prompt_tokens = max(0, row.characters - answer_characters) / _CHARACTERS_PER_TOKEN
    return _PROMPT_TOKEN_COST * prompt_tokens + (answer_characters / _CHARACTERS_PER_TOKEN or _UNKNOWN_REPLY_TOKENS)


def _checked_connection(launch: Launch, engine: Engine, run: Run, stack: ExitStack) -> Connection | None:
    """Returns None unless the engine starts and serves the model as it was trained. `stack` ends it."""
    report = Report()
    with ExitStack() as attempt:
        try:
            running = attempt.enter_context(start_engine(launch.model_copy(update={"engine": engine.name})))
            if reference := read_reference(launch.source.folder, run.workspace):
                check_engine(running.client, reference, report, run.events, USUAL)
        except ProblemError as failure:
            report.note("smoke", failure.problem)
        if report.verdict != "fail":
            stack.push(attempt.pop_all())
            return Connection(running.client, engine.name)
    cause = next(check.problem for check in report.checks.values() if check.status == "fail")
    run.events.problem(warning("engine_changed.builtin", cause=cause))
    return None


def prompt_of(row: Conversation) -> list[Message]:
    """Returns the messages before the last answer, as the API takes them."""
    turns = row.turns(images.as_data_url)
    return [ChatMessage.model_validate(message).normalized() for message in turns[:-1]]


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

    def __init__(self, model: Client) -> None:
        self.model = model
        # Only an engine that Tuneproof started can also tokenize and score.
        self.engine = None if isinstance(model, RemoteModel) else model
        self.facts = self.engine.describe() if self.engine else _FOREIGN_FACTS
        fills_batch = self.facts.batches_in_bulk or (self.engine and held_cards())
        self.at_once = REPLIES_AT_ONCE if fills_batch else _CONCURRENT_REQUESTS  # requests
        self.completion_tokens = 0  # so far
        self._thinks = self.facts.thinks
        self._lock = threading.Lock()

    def answer(
        self, messages: list[Message], max_tokens: int, room: int = thinking.ROOM_TOKENS, **fields: Any
    ) -> Answer | None:
        """Returns None if the prompt does not fit the context. A model that thinks gets `room` more tokens."""
        thinks = self._thinks
        answer = self._ask(messages, max_tokens + (room if thinks else 0), fields)
        if answer is None:
            return None
        with self._lock:
            self.completion_tokens += answer.completion_tokens or 0
        if not thinks and self.engine is None and was_cut_while_thinking(answer):
            self._thinks = True  # a URL does not say so beforehand
            return self.answer(messages, max_tokens, room, **fields)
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
