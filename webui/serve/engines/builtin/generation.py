"""One reply in the making: from each row of logits to a token, its text, and whether the reply is over."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch
from transformers import (
    LogitsProcessorList,
    MinPLogitsWarper,
    RepetitionPenaltyLogitsProcessor,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from webui.core.problems import error
from webui.data.tokens import Inputs
from webui.serve.engines.builtin.schema import Constraint
from webui.serve.engines.builtin.text import TextStream
from webui.serve.requests import Sampling


@dataclass
class Step:
    token: int
    text: str  # what may be sent now
    logprob: float
    top: list[tuple[int, float]]
    finish_reason: str | None


class Sampler:
    """Chooses each token with a generator of its own, so that a seed means the same whatever runs beside it."""

    def __init__(self, asked: Sampling, defaults: dict[str, Any], index: int) -> None:
        chosen = defaults | {name: value for name in defaults if (value := getattr(asked, name)) is not None}
        self._asked, self._temperature = asked, chosen["temperature"]
        self._repetition = float(chosen["repetition_penalty"])
        self._filters = LogitsProcessorList()
        if chosen["top_k"] > 0:
            self._filters.append(TopKLogitsWarper(chosen["top_k"]))
        if chosen["top_p"] < 1:
            self._filters.append(TopPLogitsWarper(chosen["top_p"]))
        if chosen["min_p"] > 0:
            self._filters.append(MinPLogitsWarper(chosen["min_p"]))
        self._generator = torch.Generator()
        self._generator.seed() if asked.seed is None else self._generator.manual_seed((asked.seed + index) % 2**64)

    def choose(self, prompt: list[int], reply: list[int], logits: torch.Tensor) -> int:
        asked, logits = self._asked, logits[None].clone()
        if self._repetition != 1:
            logits = RepetitionPenaltyLogitsProcessor(self._repetition)(torch.tensor([prompt + reply]), logits)
        if reply and (asked.presence_penalty or asked.frequency_penalty):
            counts = torch.bincount(torch.tensor(reply), minlength=logits.shape[1])
            logits -= (asked.frequency_penalty or 0) * counts + (asked.presence_penalty or 0) * (counts > 0)
        for token, bias in (asked.logit_bias or {}).items():
            logits[0, token] += bias
        if self._temperature < 1e-4:
            return int(logits.argmax())
        chances = self._filters(None, logits / self._temperature).softmax(-1)
        return int(torch.multinomial(chances[0], 1, generator=self._generator))


@dataclass(eq=False)
class Generation:
    model: str
    prompt: list[int]
    max_tokens: int
    top: int  # how many rivals of each token to report
    sampler: Sampler
    stream: TextStream
    constraint: Constraint | None
    stop_ids: Collection[int]
    vocabulary: int  # padded embeddings have rows that are no token
    precision: str
    images: Inputs | None = None

    def __post_init__(self) -> None:
        self.reply: list[int] = []
        self.is_over = False
        self.emit: Callable[[Step | Exception], object] = lambda _: None

    def cancel(self) -> None:
        self.is_over = True

    def fail(self, crash: Exception) -> None:
        self.is_over = True
        self.emit(crash)

    def advance(self, logits: torch.Tensor) -> int:
        """Emits a step, the last with a finish_reason. Returns the token."""
        logprobs = logits.float().log_softmax(-1)[: self.vocabulary].cpu()
        if not logprobs.max().isfinite():
            raise error("not_finite.output", precision=self.precision)
        token = self.sampler.choose(
            self.prompt, self.reply, self.constraint.mask(logprobs) if self.constraint else logprobs
        )
        self.reply.append(token)
        ended, full = token in self.stop_ids, len(self.reply) >= self.max_tokens
        if self.constraint and not ended:
            self.constraint.take(token)
        text = self.stream.add(None if ended else token, last=ended or full)
        reason = "stop" if ended or self.stream.stopped else "length" if full else None
        best = logprobs.topk(self.top)
        self.is_over = self.is_over or reason is not None
        rivals = list(zip(best.indices.tolist(), best.values.tolist(), strict=True))
        self.emit(Step(token, text, float(logprobs[token]), rivals, reason))
        return token
