"""Ask one model for its replies to the rows, its losses on their answers, and its replies to general prompts."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from webui.core.events import Events
from webui.core.problems import ProblemError
from webui.data import images
from webui.data.conversation import Conversation, Message
from webui.data.scorers.answers import expected_answer
from webui.data.thinking import ROOM_TOKENS
from webui.kinds.evaluate.statistics import Loss
from webui.serve.client import Client
from webui.serve.facts import EngineFacts
from webui.verify.reference import GENERAL_QUESTIONS

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

# Forgetting is measured on these, since they have nothing to do with the training data.
GENERAL_PROMPTS = (
    *GENERAL_QUESTIONS,
    "Explain in two sentences why the sky is blue.",
    "Write a Python function that reverses a string.",
    "Translate into French: Good morning, how are you?",
    "List three things to pack for a rainy day.",
    "为什么要多喝水？",
    "Suggest a name for a bakery, and say why.",
)
_CONCURRENT_REQUESTS = 16

_GENERAL_REPLY_TOKENS = 32
_SPARE_TOKENS_IF_EXACT = 8
_SPARE_TOKENS = 64
_WORKING_TOKENS = 256  # where the answer is a bare number, the model may show its working first

# Each row's loss takes a forward pass of its own, so the number of rows and the length of raw text are limited.
_MAX_LOSS_ROWS = 200
_MAX_TEXT_TOKENS = 1024
_MAX_TEXT_CHARACTERS = 16 * _MAX_TEXT_TOKENS  # spares tokenizing the rest of a long document

_NOT_SCORED = Loss(total=0.0, tokens=0)
_FOREIGN_FACTS = EngineFacts(context=0, precisions=[], takes_tools=True)  # of a URL, which is never asked for losses


@dataclass
class Responses:
    """All that one model gave. A model behind a URL gives no losses."""

    replies: list[str | None]  # None for a row that does not fit the context
    losses: list[Loss] = field(default_factory=list)
    general_replies: list[str] = field(default_factory=list)
    general_losses: list[Loss] = field(default_factory=list)  # on the base's general replies


def in_parallel(work: Callable[[ItemT], ResultT], items: Sequence[ItemT], events: Events) -> list[ResultT]:
    """Returns the result for each item, in order, and reports progress. An error cancels the work not yet begun."""
    results: list[ResultT] = []
    pool = ThreadPoolExecutor(_CONCURRENT_REQUESTS)
    try:
        for result in pool.map(work, items):
            results.append(result)
            events.progress(len(results), len(items))
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def _prompt(row: Conversation) -> list[Message]:
    """Returns the messages before the last answer, as the API takes them."""
    turns = row.turns(lambda image: images.data_url(images.read_bytes(image)))
    return [_without_weight(message) for message in turns[:-1]]


def _without_weight(message: Message) -> Message:
    return {key: value for key, value in message.items() if key != "weight"}


def _user_turn(text: str) -> list[Message]:
    return [{"role": "user", "content": text}]


@dataclass(kw_only=True)
class Asker:
    client: Client
    is_ours: bool  # an engine that Tuneproof started can also tokenize and give log-probabilities
    thinks: bool
    events: Events

    def __post_init__(self) -> None:
        self._facts = self.client.describe() if self.is_ours else _FOREIGN_FACTS

    def replies(
        self, conversations: list[Conversation], needs_exact_reply: bool, max_tokens: int | None = None
    ) -> list[str | None]:

        def reply_to(row: Conversation) -> str | None:
            limit = max_tokens or self._token_limit(expected_answer(row), needs_exact_reply)
            return self._reply(_prompt(row), limit, self._tools(row))

        return in_parallel(reply_to, conversations, self.events)

    def ask_rows(self, rows: list[Conversation], needs_exact_reply: bool, max_tokens: int | None) -> Responses:
        """Returns a reply to each row that is not raw text, and the losses on an even sample of all rows."""
        conversations = [row for row in rows if row.messages]
        responses = Responses(replies=self.replies(conversations, needs_exact_reply, max_tokens))
        self.events.phase("scoring")
        if self.is_ours:
            stride = math.ceil(len(rows) / _MAX_LOSS_ROWS)
            responses.losses = in_parallel(self._row_loss, rows[::stride], self.events)
        return responses

    def general_replies(self) -> list[str]:
        def reply_to(prompt: str) -> str:
            return self._reply(_user_turn(prompt), _GENERAL_REPLY_TOKENS) or ""

        return in_parallel(reply_to, GENERAL_PROMPTS, self.events)

    def general_losses(self, replies: list[str]) -> list[Loss]:
        """Returns this model's losses on the given replies to the general prompts."""
        if not self.is_ours:
            return []
        losses = []
        for prompt, reply in zip(GENERAL_PROMPTS, replies, strict=True):
            prompt_ids = self.client.tokenize(_user_turn(prompt), None)
            losses.append(self._loss(prompt_ids, self.client.encode(reply)))
        return losses

    def _tools(self, row: Conversation) -> list[Any] | None:
        return row.tools if self._facts.takes_tools else None

    def _token_limit(self, answer: str, needs_exact_reply: bool) -> int:
        """Returns how long a reply may be. Unless it must match exactly, it gets room to put things in other words."""
        # Without the tokenizer, the answer's bytes are an upper bound on its tokens.
        answer_tokens = len(self.client.encode(answer)) if self.is_ours else len(answer.encode())
        if needs_exact_reply:
            return answer_tokens + _SPARE_TOKENS_IF_EXACT
        limit = 2 * answer_tokens + _SPARE_TOKENS
        return max(limit, _WORKING_TOKENS) if answer.isdigit() else limit

    def _reply(self, messages: list[Message], max_tokens: int, tools: list[Any] | None = None) -> str | None:
        """Returns the greedy reply, or None if the request does not fit the context."""
        if self.thinks:
            max_tokens += ROOM_TOKENS
        try:
            completion = self.client.complete(messages=messages, tools=tools, temperature=0, max_tokens=max_tokens)
        except ProblemError as failure:
            if "context_length_exceeded" in failure.problem.detail:
                return None
            raise
        return completion["choices"][0]["message"]["content"].strip()

    def _row_loss(self, row: Conversation) -> Loss:
        if row.text:
            ids = self.client.encode(row.text[:_MAX_TEXT_CHARACTERS])
            ids = ids[: min(_MAX_TEXT_TOKENS, self._facts.context)]
            return self._loss(ids[:1], ids[1:])
        if row.images and not self._facts.scores_images:
            return _NOT_SCORED
        messages = _prompt(row)
        tools = self._tools(row)
        prompt_ids = self.client.tokenize(messages, tools)
        answer_ids = self.client.encode(row.messages[-1]["content"])
        image_prompt = {"messages": messages, "tools": tools} if row.images else None
        return self._loss(prompt_ids, answer_ids, image_prompt)

    def _loss(self, prompt_ids: list[int], reply_ids: list[int], image_prompt: dict[str, Any] | None = None) -> Loss:
        """Returns the loss on the reply. Token ids hold no pixels, so a prompt with images is also sent whole."""
        if not reply_ids or len(prompt_ids) + len(reply_ids) > self._facts.context:
            return _NOT_SCORED
        candidates = [[token] for token in reply_ids]
        logprobs = self.client.score(prompt_ids, reply_ids, candidates, image_prompt)
        return Loss(total=-sum(position[0] for position in logprobs), tokens=len(reply_ids))
