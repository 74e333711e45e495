"""What one model makes of the rows: its replies, its losses on their answers, and its replies to general prompts."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from webui.core.events import Events
from webui.core.problems import ProblemError
from webui.data import images
from webui.data.layouts import Conversation
from webui.data.thinking import ROOM_TOKENS
from webui.kinds.evaluate.results import Losses
from webui.serve.client import Client
from webui.serve.facts import EngineFacts
from webui.verify.reference import GENERAL_QUESTIONS

AT_ONCE = 16
T = TypeVar("T")
R = TypeVar("R")
GENERAL = (
    *GENERAL_QUESTIONS,
    "Explain in two sentences why the sky is blue.",
    "Write a Python function that reverses a string.",
    "Translate into French: Good morning, how are you?",
    "List three things to pack for a rainy day.",
    "为什么要多喝水？",
    "Suggest a name for a bakery, and say why.",
)
_GENERAL_TOKENS = 32
_SPARE_TOKENS = 8
_FOREIGN_FACTS = EngineFacts(context=0, precisions=[], takes_tools=True)  # of a URL, which is never asked to score
_ROWS_FOR_LOSS, _TEXT_TOKENS = 200, 1024  # each takes a pass of its own


@dataclass
class Heard:
    replies: list[str | None] = field(default_factory=list)  # None for a row that does not fit the context
    losses: Losses = field(default_factory=list)
    general: list[str] = field(default_factory=list)
    general_losses: Losses = field(default_factory=list)  # on the base's replies


def in_parallel(work: Callable[[T], R], items: Sequence[T], events: Events) -> list[R]:
    found: list[R] = []
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        for each in pool.map(work, items):
            found.append(each)
            events.progress(len(found), len(items))
    finally:
        pool.shutdown(cancel_futures=True)
    return found


def _prompt(row: Conversation) -> list[dict[str, Any]]:
    turns = row.turns(lambda each: images.data_url(images.read_bytes(each)))[:-1]
    return [{key: value for key, value in each.items() if key != "weight"} for each in turns]


@dataclass
class Asker:
    client: Client
    is_ours: bool  # so it can also tokenise and score
    thinks: bool
    events: Events

    def __post_init__(self) -> None:
        self._facts = self.client.describe() if self.is_ours else _FOREIGN_FACTS

    def _reply(self, messages: list[dict[str, Any]], limit: int, tools: list[Any] | None = None) -> str | None:
        if self.thinks:
            limit += ROOM_TOKENS
        try:
            answer = self.client.complete(messages=messages, tools=tools, temperature=0, max_tokens=limit)
        except ProblemError as failure:
            if "context_length_exceeded" in failure.problem.detail:
                return None
            raise
        return answer["choices"][0]["message"]["content"].strip()

    def _room(self, wanted: str, is_exact: bool) -> int:
        """A reply that is longer than the answer can't match it. Other scores leave room for other words."""
        tokens = len(self.client.encode(wanted)) if self.is_ours else len(wanted.encode())
        return tokens + _SPARE_TOKENS if is_exact else max(256 * wanted.isdigit(), 2 * tokens + 64)

    def _loss(self, prompt: list[int], reply: list[int], shown: dict[str, Any] | None = None) -> tuple[float, int]:
        if not reply or len(prompt) + len(reply) > self._facts.context:
            return 0.0, 0
        return -sum(row[0] for row in self.client.score(prompt, reply, [[each] for each in reply], shown)), len(reply)

    def _row_loss(self, row: Conversation) -> tuple[float, int]:
        if row.text:
            ids = self.client.encode(row.text[: 16 * _TEXT_TOKENS])[: min(_TEXT_TOKENS, self._facts.context)]
            return self._loss(ids[:1], ids[1:])
        if row.images and not self._facts.scores_images:
            return 0.0, 0
        messages, tools = _prompt(row), self._tools(row)
        shown = {"messages": messages, "tools": tools} if row.images else None
        return self._loss(self.client.tokenize(messages, tools), self.client.encode(row.messages[-1]["content"]), shown)

    def _tools(self, row: Conversation) -> list[Any] | None:
        return row.tools if self._facts.takes_tools else None

    def hear(self, rows: list[Conversation], is_exact: bool, max_tokens: int | None) -> Heard:
        def answer(row: Conversation) -> str | None:
            room = max_tokens or self._room(row.messages[-1]["content"].strip(), is_exact)
            return self._reply(_prompt(row), room, self._tools(row))

        heard = Heard(in_parallel(answer, [row for row in rows if row.messages], self.events))
        self.events.phase("scoring")
        if self.is_ours:
            heard.losses = in_parallel(self._row_loss, rows[:: -(-len(rows) // _ROWS_FOR_LOSS)], self.events)
        return heard

    def ask_general(self, heard: Heard, base: Heard) -> None:
        """Adds to `heard`, which may be the base's own."""
        questions = [[{"role": "user", "content": each}] for each in GENERAL]
        heard.general = in_parallel(lambda each: self._reply(each, _GENERAL_TOKENS) or "", questions, self.events)
        if self.is_ours:
            heard.general_losses = [
                self._loss(self.client.tokenize(question, None), self.client.encode(reply))
                for question, reply in zip(questions, base.general, strict=True)
            ]
