"""Ask one model for its replies to the rows, its losses on their answers, and its replies to general prompts."""

import math
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from webui.core.events import Events
from webui.core.problems import ProblemError
from webui.data import images, thinking
from webui.data.conversation import Conversation, Message
from webui.data.scorers.answers import answer_text, expected_answer, reply_limit
from webui.kinds.evaluate.statistics import Loss
from webui.kinds.evaluate.summary import Benchmark
from webui.serve.answer import Answer
from webui.serve.client import Client
from webui.serve.facts import EngineFacts
from webui.serve.remote import Remote
from webui.serve.requests import ChatMessage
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
_MENTIONS_CONTEXT = re.compile(r"context[ _](length|size|window)|max_model_len", re.IGNORECASE)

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
    cut_replies: int = 0  # that reached their limit while they could still have become right
    losses: list[Loss] = field(default_factory=list)
    general_replies: list[str] = field(default_factory=list)
    general_losses: list[Loss] = field(default_factory=list)  # on the base's general replies
    benchmarks: list[Benchmark] = field(default_factory=list)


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
    return [_as_sent(message) for message in turns[:-1]]


def _as_sent(message: Message) -> Message:
    return ChatMessage.model_validate(message).normalised()


def _is_too_long(failure: ProblemError) -> bool:
    is_refusal = failure.problem.params.get("status") in (400, 413)
    return is_refusal and _MENTIONS_CONTEXT.search(failure.problem.detail) is not None


def _was_cut_while_thinking(answer: Answer) -> bool:
    """OpenAI's models show none of their reasoning, and some servers leave it in the text."""
    return (
        answer.finish_reason == "length" and not answer.calls and not thinking.answer_in(answer.text.lstrip()).strip()
    )


def _user_turn(text: str) -> list[Message]:
    return [{"role": "user", "content": text}]


class Asker:
    def __init__(self, model: Client | Remote, events: Events) -> None:
        self._model = model
        self._events = events
        # Only an engine that Tuneproof started can also tokenize and give log-probabilities.
        self.engine = model if isinstance(model, Client) else None
        self._facts = self.engine.describe() if self.engine else _FOREIGN_FACTS
        self._thinks = self._facts.thinks

    def replies(self, rows: list[Conversation], needs_exact_reply: bool, max_tokens: int | None = None) -> Responses:
        """Returns a reply to each row that is not raw text."""

        def answer_to(row: Conversation) -> Answer | None:
            answer = expected_answer(row)
            limit = max_tokens or reply_limit(answer, self._count_tokens(answer), needs_exact_reply)
            return self._answer(_prompt(row), limit, self._tools(row))

        answers = in_parallel(answer_to, [row for row in rows if row.messages], self._events)
        cut = [answer for answer in answers if answer and answer.finish_reason == "length"]
        if needs_exact_reply and not max_tokens:  # a reply that is longer than the answer is wrong anyway
            cut = [answer for answer in cut if _was_cut_while_thinking(answer)]
        return Responses(replies=[_text_of(answer) if answer else None for answer in answers], cut_replies=len(cut))

    def losses(self, rows: list[Conversation]) -> list[Loss]:
        """Returns the losses on an even sample of the rows."""
        self._events.phase("scoring")
        if self.engine is None:
            return []
        stride = math.ceil(len(rows) / _MAX_LOSS_ROWS)
        return in_parallel(partial(self._row_loss, self.engine), rows[::stride], self._events)

    def general_replies(self) -> list[str]:
        def reply_to(prompt: str) -> str:
            answer = self._answer(_user_turn(prompt), _GENERAL_REPLY_TOKENS)
            return _text_of(answer) if answer else ""

        return in_parallel(reply_to, GENERAL_PROMPTS, self._events)

    def general_losses(self, replies: list[str]) -> list[Loss]:
        """Returns this model's losses on the given replies to the general prompts."""
        if self.engine is None:
            return []
        losses = []
        for prompt, reply in zip(GENERAL_PROMPTS, replies, strict=True):
            prompt_ids = self.engine.tokenize(_user_turn(prompt), None)
            losses.append(self._loss(self.engine, prompt_ids, self.engine.encode(reply)))
        return losses

    def _tools(self, row: Conversation) -> list[Any] | None:
        return row.tools if self._facts.takes_tools else None

    def _count_tokens(self, text: str) -> int:
        """Without the tokenizer, the text's bytes are an upper bound."""
        if self.engine and len(text) < self._facts.context:  # vLLM refuses to tokenize more than fits
            return len(self.engine.encode(text))
        return len(text.encode())

    def _answer(self, messages: list[Message], max_tokens: int, tools: list[Any] | None = None) -> Answer | None:
        """Returns the greedy reply, or None if the prompt does not fit the context."""
        thinks = self._thinks
        answer = self._ask(messages, tools, max_tokens + (thinking.ROOM_TOKENS if thinks else 0))
        if answer and not thinks and self.engine is None and _was_cut_while_thinking(answer):
            self._thinks = True  # a URL does not say so beforehand
            return self._answer(messages, max_tokens, tools)
        return answer

    def _ask(self, messages: list[Message], tools: list[Any] | None, max_tokens: int) -> Answer | None:
        # vLLM refuses a limit that reaches beyond the context. Without one, it uses what room there is.
        for limit in (max_tokens, None):
            try:
                return self._model.answer(messages=messages, tools=tools, temperature=0, max_tokens=limit)
            except ProblemError as failure:
                if not _is_too_long(failure):
                    raise
        return None

    def _row_loss(self, engine: Client, row: Conversation) -> Loss:
        try:
            if row.text:
                ids = engine.encode(row.text[:_MAX_TEXT_CHARACTERS])
                ids = ids[: min(_MAX_TEXT_TOKENS, self._facts.context)]
                return self._loss(engine, ids[:1], ids[1:])
            if row.images and not self._facts.scores_images:
                return _NOT_SCORED
            messages = _prompt(row)
            tools = self._tools(row)
            prompt_ids = engine.tokenize(messages, tools)
            answer_ids = engine.encode(row.messages[-1]["content"])
            image_prompt = {"messages": messages, "tools": tools} if row.images else None
            return self._loss(engine, prompt_ids, answer_ids, image_prompt)
        except ProblemError as failure:
            if _is_too_long(failure):
                return _NOT_SCORED
            raise

    def _loss(
        self, engine: Client, prompt_ids: list[int], reply_ids: list[int], image_prompt: dict[str, Any] | None = None
    ) -> Loss:
        """Returns the loss on the reply. Token ids hold no pixels, so a prompt with images is also sent whole."""
        if not reply_ids or len(prompt_ids) + len(reply_ids) > self._facts.context:
            return _NOT_SCORED
        candidates = [[token] for token in reply_ids]
        logprobs = engine.score(prompt_ids, reply_ids, candidates, image_prompt)
        return Loss(total=-sum(position[0] for position in logprobs), tokens=len(reply_ids))


def _text_of(answer: Answer) -> str:
    return answer_text(thinking.answer_in(answer.text.lstrip()), list(answer.calls.values()))
