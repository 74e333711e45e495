"""Ask one model for its replies to the rows, its losses on their answers, and its replies to general prompts."""

import math
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from webui.core.events import Events
from webui.core.problems import ProblemError
from webui.data.conversation import Conversation, Message
from webui.data.scorers.answers import answer_text, expected_answer, reply_limit
from webui.data.scorers.scorer import Scorer
from webui.evaluation.asking import (
    Replier,
    in_parallel,
    is_too_long,
    prompt_of,
    text_after_reasoning,
    was_cut_while_thinking,
)
from webui.evaluation.statistics import TextLoss
from webui.evaluation.summary import Benchmark
from webui.serve.client import Client
from webui.serve.protocol.answer import Answer
from webui.serve.protocol.requests import NO_DEFAULT_SYSTEM
from webui.verify.reference import GENERAL_QUESTIONS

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
_GENERAL_REPLY_TOKENS = 32

# A row's loss takes a forward pass beside its reply's, so the number of rows and the length of raw text are limited.
_MAX_LOSS_ROWS = 200
_MAX_TEXT_TOKENS = 1024
_MAX_TEXT_CHARACTERS = 16 * _MAX_TEXT_TOKENS  # spares tokenizing the rest of a long document

_NOT_SCORED = TextLoss(total=0.0, tokens=0)


@dataclass
class Responses:
    """All that one model gave. A model behind a URL gives no losses."""

    replies: list[str | None]  # None for a row that does not fit the context
    cut_replies: int = 0  # that reached their limit while they could still have become right
    filtered_replies: int = 0  # that the server's content filter withheld
    tokens_per_second: float | None = None  # in those replies
    rows_per_second: float | None = None
    prompted: "Responses | None" = None  # to the same rows, with instructions and examples
    losses: list[TextLoss] = field(default_factory=list)
    general_replies: list[str] = field(default_factory=list)
    general_losses: list[TextLoss] = field(default_factory=list)  # on the base's general replies
    benchmarks: list[Benchmark] = field(default_factory=list)


def _user_turn(text: str) -> list[Message]:
    return [{"role": "user", "content": text}]


class Asker:
    def __init__(self, model: Client, events: Events) -> None:
        self._replier = Replier(model)
        self._events = events
        self.engine = self._replier.engine
        self._facts = self._replier.facts

    def replies(
        self, rows: list[Conversation], needs_exact_reply: bool, max_tokens: int | None = None, **fields: Any
    ) -> Responses:
        """Returns a reply to each row that is not raw text."""

        def answer_to(row: Conversation) -> Answer | None:
            answer = expected_answer(row)
            limit = max_tokens or reply_limit(answer, self._count_tokens(answer), needs_exact_reply)
            return self._replier.answer(prompt_of(row), limit, tools=self._tools(row), **fields)

        began = time.monotonic()
        tokens_before = self._replier.completion_tokens
        answers = in_parallel(answer_to, [row for row in rows if row.messages], self._events, self._replier.at_once)
        seconds = time.monotonic() - began
        tokens = self._replier.completion_tokens - tokens_before
        cut = [answer for answer in answers if answer and answer.finish_reason == "length"]
        if needs_exact_reply and not max_tokens:  # a reply that is longer than the answer is wrong anyway
            cut = [answer for answer in cut if was_cut_while_thinking(answer)]
        replies = [_text_of(answer) if answer else None for answer in answers]
        filtered = sum(answer.finish_reason == "content_filter" for answer in answers if answer)
        return Responses(
            replies,
            cut_replies=len(cut),
            filtered_replies=filtered,
            tokens_per_second=tokens / seconds or None,
            rows_per_second=len(replies) / seconds,
        )

    def scored_replies(self, rows: list[Conversation], scorer: Scorer) -> tuple[list[str | None], list[float]]:
        replies = self.replies(rows, scorer.needs_exact_reply).replies
        return replies, scorer.score_each(replies, rows)

    def losses(self, rows: list[Conversation]) -> list[TextLoss]:
        """Returns the losses on an even sample of the rows."""
        self._events.phase("scoring")
        if self.engine is None:
            return []
        stride = math.ceil(len(rows) / _MAX_LOSS_ROWS)
        return in_parallel(partial(self._row_loss, self.engine), rows[::stride], self._events, self._replier.at_once)

    def general_replies(self) -> list[str]:
        def reply_to(prompt: str) -> str:
            switches = NO_DEFAULT_SYSTEM if self.engine else None  # the base has none either
            answer = self._replier.answer(_user_turn(prompt), _GENERAL_REPLY_TOKENS, chat_template_kwargs=switches)
            return _text_of(answer) if answer else ""

        return in_parallel(reply_to, GENERAL_PROMPTS, self._events)

    def general_losses(self, replies: list[str]) -> list[TextLoss]:
        """Returns this model's losses on the given replies to the general prompts."""
        if self.engine is None:
            return []
        exchanges = list(zip(GENERAL_PROMPTS, replies, strict=True))
        return in_parallel(partial(self._general_loss, self.engine), exchanges, self._events)

    def _general_loss(self, engine: Client, exchange: tuple[str, str]) -> TextLoss:
        prompt, reply = exchange
        prompt_ids = engine.tokenize(_user_turn(prompt), None, chat_template_kwargs=NO_DEFAULT_SYSTEM)
        return self._loss(engine, prompt_ids, engine.encode(reply))

    def _tools(self, row: Conversation) -> list[Any] | None:
        return row.tools if self._facts.takes_tools else None

    def _count_tokens(self, text: str) -> int:
        """Without the tokenizer, the text's bytes are an upper bound."""
        if self.engine and len(text) < self._facts.context:  # vLLM refuses to tokenize more than fits
            return len(self.engine.encode(text))
        return len(text.encode())

    def _row_loss(self, engine: Client, row: Conversation) -> TextLoss:
        try:
            if row.text:
                ids = engine.encode(row.text[:_MAX_TEXT_CHARACTERS])
                ids = ids[: min(_MAX_TEXT_TOKENS, self._facts.context)]
                return self._loss(engine, ids[:1], ids[1:])
            if row.images and not self._facts.scores_images:
                return _NOT_SCORED
            messages = prompt_of(row)
            tools = self._tools(row)
            prompt_ids = engine.tokenize(messages, tools)
            answer_ids = engine.encode(row.messages[-1]["content"])
            image_prompt = {"messages": messages, "tools": tools} if row.images else None
            return self._loss(engine, prompt_ids, answer_ids, image_prompt)
        except ProblemError as failure:
            if is_too_long(failure):
                return _NOT_SCORED
            raise

    def _loss(
        self, engine: Client, prompt_ids: list[int], reply_ids: list[int], image_prompt: dict[str, Any] | None = None
    ) -> TextLoss:
        """Returns the loss on the reply. Token ids hold no pixels, so a prompt with images is also sent whole."""
        if not reply_ids or len(prompt_ids) + len(reply_ids) > self._facts.context:
            return _NOT_SCORED
        candidates = [[token] for token in reply_ids]
        logprobs = engine.score(prompt_ids, reply_ids, candidates, image_prompt)
        return TextLoss(total=-sum(position[0] for position in logprobs), tokens=len(reply_ids))


def _text_of(answer: Answer) -> str:
    return answer_text(text_after_reasoning(answer), list(answer.calls.values()))
