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
from webui.serve.requests import GREEDY_TEMPERATURE, Sampling


@dataclass
class Step:
    token: int
    text: str  # what may be sent now
    logprob: float
    top_logprobs: list[tuple[int, float]]  # the likeliest tokens first, each with its log-probability
    finish_reason: str | None


class Sampler:
    """Chooses each token with a random generator of its own, so that a seed means the same whatever runs beside it."""

    def __init__(self, request: Sampling, defaults: dict[str, Any], choice_index: int) -> None:
        settings = dict(defaults)
        for name in defaults:
            if getattr(request, name) is not None:
                settings[name] = getattr(request, name)
        self._request = request
        self._temperature = settings["temperature"]
        self._repetition_penalty = float(settings["repetition_penalty"])
        logit_bias = request.logit_bias or {}
        self._biased_tokens = torch.tensor(list(logit_bias), dtype=torch.long)
        self._biases = torch.tensor(list(logit_bias.values()))

        self._filters = LogitsProcessorList()
        if settings["top_k"] > 0:
            self._filters.append(TopKLogitsWarper(settings["top_k"]))
        if settings["top_p"] < 1:
            self._filters.append(TopPLogitsWarper(settings["top_p"]))
        if settings["min_p"] > 0:
            self._filters.append(MinPLogitsWarper(settings["min_p"]))

        self._generator = torch.Generator()
        if request.seed is None:
            self._generator.seed()
        else:
            self._generator.manual_seed((request.seed + choice_index) % 2**64)

    def choose(self, prompt: list[int], reply: list[int], logits: torch.Tensor) -> int:
        logits = self._penalised(prompt, reply, logits[None].clone())
        logits[0, self._biased_tokens] += self._biases
        if self._temperature < GREEDY_TEMPERATURE:
            return int(logits.argmax())
        probabilities = self._filters(None, logits / self._temperature).softmax(-1)
        return int(torch.multinomial(probabilities[0], 1, generator=self._generator))

    def _penalised(self, prompt: list[int], reply: list[int], logits: torch.Tensor) -> torch.Tensor:
        if self._repetition_penalty != 1:
            penalise_repetition = RepetitionPenaltyLogitsProcessor(self._repetition_penalty)
            logits = penalise_repetition(torch.tensor([prompt + reply]), logits)
        frequency_penalty = self._request.frequency_penalty or 0
        presence_penalty = self._request.presence_penalty or 0
        if reply and (frequency_penalty or presence_penalty):
            counts = torch.bincount(torch.tensor(reply), minlength=logits.shape[1])
            presence = counts.clamp(max=1)
            logits -= frequency_penalty * counts + presence_penalty * presence
        return logits


@dataclass(eq=False)
class Generation:
    model: str
    prompt: list[int]
    max_tokens: int
    top_logprob_count: int
    sampler: Sampler
    stream: TextStream
    constraint: Constraint | None
    stop_ids: Collection[int]
    vocabulary_size: int  # padded embeddings have further rows, which are no token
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
        """Chooses the next token, emits its step, and returns it. The last step has a finish reason."""
        logprobs = logits.float().log_softmax(-1)[: self.vocabulary_size].cpu()
        if not logprobs.max().isfinite():
            raise error("not_finite.output", precision=self.precision)
        allowed_logprobs = self.constraint.mask(logprobs) if self.constraint else logprobs
        token = self.sampler.choose(self.prompt, self.reply, allowed_logprobs)
        self.reply.append(token)

        is_stop_token = token in self.stop_ids
        is_full = len(self.reply) >= self.max_tokens
        if self.constraint and not is_stop_token:
            self.constraint.consume(token)
        text = self.stream.add(None if is_stop_token else token, last=is_stop_token or is_full)

        finish_reason = None
        if is_stop_token or self.stream.stopped:
            finish_reason = "stop"
        elif is_full:
            finish_reason = "length"

        likeliest = logprobs.topk(self.top_logprob_count)
        top_logprobs = list(zip(likeliest.indices.tolist(), likeliest.values.tolist(), strict=True))
        if finish_reason:
            self.is_over = True
        self.emit(Step(token, text, float(logprobs[token]), top_logprobs, finish_reason))
        return token
