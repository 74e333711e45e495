"""One reply that a client waits for: from each token to the text that may be sent, and whether the reply is over."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from webui.generation.request import Request, SamplingParams, Token
from webui.serve.engines.builtin.text import TextStream
from webui.serve.protocol.requests import GREEDY_TEMPERATURE, Sampling


@dataclass
class GeneratedToken:
    token: int
    text: str  # what may be sent now
    logprob: float
    top_logprobs: list[tuple[int, float]]  # the likeliest tokens first, each with its log-probability
    finish_reason: str | None


def sampling_params(asked: Sampling, defaults: dict[str, Any]) -> SamplingParams:
    """`defaults` are the model's own."""
    settings = defaults | asked.model_dump(include=set(SamplingParams.__dataclass_fields__), exclude_none=True)
    if settings["temperature"] < GREEDY_TEMPERATURE:
        settings["temperature"] = 0
    return SamplingParams(**settings)


@dataclass(eq=False, kw_only=True)
class Generation(Request):
    stream: TextStream
    emit: Callable[[GeneratedToken | Exception], object] = field(default=lambda _: None)

    def accept(self, token: Token) -> None:
        """Emits the token's step. The last one has a finish reason."""
        super().accept(token)
        is_last = self.has_stopped or len(self.reply) >= self.max_tokens
        text = self.stream.add(None if self.has_stopped else token.id, last=is_last)
        finish_reason = None
        if self.has_stopped or self.stream.stopped:
            finish_reason = "stop"
            self.is_over = True
        elif is_last:
            finish_reason = "length"
        self.emit(GeneratedToken(token.id, text, token.logprob, token.top_logprobs, finish_reason))

    def fail(self, crash: Exception) -> None:
        super().fail(crash)
        self.emit(crash)
