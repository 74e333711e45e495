"""A loaded model that generates and scores. It sees token ids, and knows nothing of HTTP."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from transformers import (
    LogitsProcessorList,
    RepetitionPenaltyLogitsProcessor,
    StoppingCriteriaList,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from webui.data.tokens import ChatFormat
from webui.models import load
from webui.models.folder import context_length
from webui.models.locate import Source
from webui.models.tensors import main_dtype, read_tensors
from webui.models.tokenizer import declared_stop_ids, load_tokenizer
from webui.problems import error
from webui.serve.builtin.requests import Sampling
from webui.serve.builtin.text import TextStream
from webui.workspace import read_json


@dataclass
class Step:
    token: int
    text: str  # what may be sent now
    logprob: float
    top: list[tuple[int, float]]
    finish_reason: str | None


class _Sampler:
    """Chooses each token with a generator of its own, so that a seed means the same whatever ran before."""

    def __init__(self, asked: Sampling, defaults: dict[str, Any], prompt_length: int) -> None:
        def setting(name: str, neutral: float) -> Any:
            return next(value for value in (getattr(asked, name), defaults.get(name), neutral) if value is not None)

        self._asked, self._prompt_length = asked, prompt_length
        samples = asked.temperature is not None or defaults.get("do_sample")
        self._temperature = setting("temperature", 1.0) if samples else 0
        self._repetition = float(setting("repetition_penalty", 1.0))
        self._filters = LogitsProcessorList()
        if (top_k := setting("top_k", 0)) > 0:
            self._filters.append(TopKLogitsWarper(top_k))
        if (top_p := setting("top_p", 1.0)) < 1:
            self._filters.append(TopPLogitsWarper(top_p))
        self._generator = torch.Generator()
        self._generator.seed() if asked.seed is None else self._generator.manual_seed(asked.seed)

    def choose(self, ids: torch.Tensor, logits: torch.Tensor) -> int:
        asked, logits = self._asked, logits.clone()
        if self._repetition != 1:
            logits = RepetitionPenaltyLogitsProcessor(self._repetition)(ids, logits)
        if asked.presence_penalty or asked.frequency_penalty:
            counts = torch.bincount(ids[0, self._prompt_length :], minlength=logits.shape[1])
            logits -= (asked.frequency_penalty or 0) * counts + (asked.presence_penalty or 0) * (counts > 0)
        for token, bias in (asked.logit_bias or {}).items():
            logits[0, token] += bias
        if self._temperature < 1e-4:
            return int(logits.argmax())
        chances = self._filters(ids, logits / self._temperature).softmax(-1)
        return int(torch.multinomial(chances[0], 1, generator=self._generator))


class ServedModel:
    def __init__(self, source: Source) -> None:
        self.precision = load.serving_precision(source)
        self.stored_precision = main_dtype(read_tensors(source.weights)) if source.adapter is None else None
        self.tokenizer = load_tokenizer(source)
        # As declared, not as the template implies: other engines go by the files, and the check must see what they see.
        self.stop_ids = declared_stop_ids(source, self.tokenizer)
        self.chat = ChatFormat(self.tokenizer, self.stop_ids)
        self.context = context_length(source.weights)
        self._defaults = read_json(source.generation_config)
        self._model = load.load_model(source, self.precision)
        # Padded embeddings have rows that are no token, and some tokenizers have tokens that the model lacks.
        self.spare_tokens = load.spare_tokens(self._model, self.tokenizer)
        self.vocabulary = len(self.tokenizer) - self.spare_tokens

    def _require_finite(self, values: torch.Tensor) -> None:
        if not values.isfinite().all():
            raise error("not_finite.output", precision=self.precision)

    def score(self, prompt: list[int], reply: list[int], candidates: list[list[int]]) -> list[list[float]]:
        scores = load.reply_logprobs(self._model, prompt, reply).gather(1, torch.tensor(candidates))
        self._require_finite(scores)
        return scores.tolist()

    @torch.no_grad()
    def generate(
        self,
        prompt: list[int],
        asked: Sampling,
        *,
        max_tokens: int,
        top: int,
        continues_text: bool,
        emit: Callable[[Step], None],
        cancelled: threading.Event,
    ) -> None:
        """Emits a step for each token, the last with a finish_reason, unless it is cancelled first."""
        sampler = _Sampler(asked, self._defaults, len(prompt))
        stream = TextStream(self.tokenizer, asked.stops, prompt[-4:] if continues_text else [])
        finished = False

        def next_token(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            nonlocal finished
            if finished:  # on some devices generate runs one step ahead of its stopping criteria
                return scores
            logprobs = scores.float().log_softmax(-1)[:, : self.vocabulary].cpu()
            self._require_finite(logprobs.max())
            token = sampler.choose(ids.cpu(), logprobs)
            ended, full = token in self.stop_ids, ids.shape[1] + 1 - len(prompt) >= max_tokens
            text = stream.add(None if ended else token, last=ended or full)
            reason = "stop" if ended or stream.stopped else "length" if full else None
            best = logprobs[0].topk(top)
            rivals = list(zip(best.indices.tolist(), best.values.tolist(), strict=True))
            emit(Step(token, text, float(logprobs[0, token]), rivals, reason))
            finished = reason is not None
            return torch.zeros_like(scores).index_fill(1, torch.tensor([token], device=scores.device), 1)

        def should_stop(ids: torch.Tensor, _: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([finished or cancelled.is_set()], device=ids.device)

        ids = torch.tensor([prompt], device=self._model.device)
        self._model.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=max_tokens,
            do_sample=False,  # the sampler has chosen; greedy search only follows it
            use_cache=True,
            logits_processor=LogitsProcessorList([next_token]),
            stopping_criteria=StoppingCriteriaList([should_stop]),
        )
