"""One reply to generate: what is asked for, and what has come so far."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple, Protocol

import torch

from webui.data.tokenize.chat_format import Inputs


@dataclass(frozen=True)
class SamplingParams:
    """Each has the meaning that transformers or OpenAI gives it. The defaults are greedy decoding."""

    temperature: float = 0
    top_k: int = 0
    top_p: float = 1
    min_p: float = 0
    repetition_penalty: float = 1
    frequency_penalty: float = 0
    presence_penalty: float = 0
    logit_bias: Mapping[int, float] = field(default_factory=dict)


class Token(NamedTuple):
    id: int
    logprob: float  # NaN unless it was asked for
    top_logprobs: list[tuple[int, float]]  # the likeliest tokens first


class Grammar(Protocol):
    """What keeps a reply to a form."""

    def allowed(self, vocabulary_size: int) -> torch.Tensor:
        """Returns whether each token may come next, on the host."""

    def consume(self, token: int) -> None: ...


@dataclass(eq=False)
class Request:
    prompt: list[int]
    max_tokens: int
    stop_ids: Collection[int]
    model: str = ""  # which of the engine's models is to answer
    sampling: SamplingParams = field(default_factory=SamplingParams)
    random: Random = field(default_factory=Random)  # its own, so that a seed means the same whatever runs beside it
    top_logprobs: int | None = None  # how many of the likeliest tokens to list. None asks for no log-probability.
    grammar: Grammar | None = None
    images: Inputs | None = None

    def __post_init__(self) -> None:
        self.reply: list[int] = []  # with the stop token, unless it was cut
        self.logprobs: list[float] = []
        self.is_over = False
        self.failure: Exception | None = None

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.reply)

    @property
    def max_length(self) -> int:
        return len(self.prompt) + self.max_tokens

    @property
    def has_stopped(self) -> bool:
        return bool(self.reply) and self.reply[-1] in self.stop_ids

    def tokens(self, start: int, end: int) -> list[int]:
        return self.prompt[start:end] + self.reply[max(0, start - len(self.prompt)) : max(0, end - len(self.prompt))]

    def accept(self, token: Token) -> None:
        self.reply.append(token.id)
        self.logprobs.append(token.logprob)
        if self.grammar and not self.has_stopped:
            self.grammar.consume(token.id)
        if self.has_stopped or len(self.reply) >= self.max_tokens:
            self.is_over = True

    def cancel(self) -> None:
        self.is_over = True

    def fail(self, crash: Exception) -> None:
        self.is_over = True
        self.failure = crash
