"""A loaded model that generates: in a continuous batch where that is proved exact, and else by transformers."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from itertools import cycle, islice

import torch

from webui.core.log import log
from webui.forward.logprobs import gather_logprobs, reply_logprobs
from webui.forward.passes import Passes
from webui.generation import fallback
from webui.generation.batch import ContinuousBatch, length_with_fixed_rotation
from webui.generation.kv_cache import ByDevice, KvCache
from webui.generation.pages import PAGE_TOKENS, Capacity, pages_for
from webui.generation.request import Request
from webui.generation.runner import ModelRunner
from webui.models.backend import backend_of
from webui.models.size.memory import REPLIES_AT_ONCE

_MIN_CACHE_TOKENS = 2048  # it is worth trying with so many, however little is free
_STATES_SHARE = 0.5  # of the cache's memory, at the most
_GRAPH_PATIENCE = 4  # steps

# The batch is tried on prompts that share a page, and that take it more than one step to read.
_TRIAL_PROMPT_TOKENS = PAGE_TOKENS + 3
_TRIAL_STEP_TOKENS = 2 * PAGE_TOKENS
_TRIAL_REPLY_TOKENS = 3
_GRAPH_TRIAL_REQUESTS = 3  # which a graph pads to four
_MAX_LOGPROB_DIFFERENCE = {torch.float32: 0.005, torch.float16: 0.1, torch.bfloat16: 0.5}

# Surrounds each call of `complete`. It may give the bytes to size the cache from, in place of those that are free.
Residence = Callable[[], AbstractContextManager[int | None]]


class GenerationEngine:
    def __init__(
        self,
        passes: Passes,
        vocabulary_size: int,
        served: Mapping[str, str | None] | None = None,
        residence: Residence = nullcontext,
    ) -> None:
        """`served` has the names that requests ask for, each with PEFT's name for its adapter if it has one."""
        self.passes = passes
        self.runner = ModelRunner(
            passes, vocabulary_size, {name: peft for name, peft in (served or {}).items() if peft}
        )
        self._names = list(served or [""])
        self._residence = residence

    @property
    def batches(self) -> bool:
        return self._trial_cache is not None

    @cached_property
    def _trial_cache(self) -> KvCache | None:
        """What is left of the batch's trial, which shows what a token takes. None if the batch is not to be used."""
        if not self.passes.uses_prefix_tree:  # whose proof shows that the model's attention can be replaced
            return None
        cache = self._try_batch(list(islice(cycle(self._names), max(2, len(self._names)))))
        if cache is None:
            log("no_batching")
        elif self._may_capture_graphs:
            self._use_flash_and_graphs_if_exact()
        return cache

    @property
    def _may_capture_graphs(self) -> bool:
        """A sharded model's weights are gathered anew for each use, to other addresses."""
        return self.passes.may_capture_graphs and not torch.distributed.is_initialized()

    def _use_flash_and_graphs_if_exact(self) -> None:
        self.runner.is_flash_proved = True
        self.runner.graph_patience = 0
        cache = self._try_batch(self._names[-1:] * _GRAPH_TRIAL_REQUESTS)
        self.runner.is_flash_proved = cache is not None
        is_exact = cache is not None and not self.runner.graphs[cache].has_failed
        self.runner.graph_patience = _GRAPH_PATIENCE if is_exact else None
        log("decoding_graphs" if is_exact else "no_decoding_graphs")

    def _try_batch(self, names: list[str]) -> KvCache | None:
        """Runs a request for each of these. Returns their cache, if all got the plain pass's log-probabilities."""
        trials = [self._trial(name, more_tokens=number % PAGE_TOKENS) for number, name in enumerate(names)]
        pages = sum(pages_for(trial.max_length) for trial in trials)
        capacity = Capacity(pages, pages, len(trials) if self.passes.has_recurrent_layers else 0)
        left_out: list[Request] = []
        batch = ContinuousBatch(self.runner, capacity, _TRIAL_STEP_TOKENS, left_out.append)
        _run_to_end(batch, trials)
        return batch.cache if not left_out and all(map(self._matches_plain_pass, trials)) else None

    @cached_property
    def _pads_exactly(self) -> bool:
        """Whether `generate` gives a padded prompt the plain pass's log-probabilities. Some layers ignore the mask."""
        padded, longer = (self._trial(self._names[-1], more_tokens) for more_tokens in (0, PAGE_TOKENS))
        try:
            fallback.generate(self.runner, [padded, longer])
        except Exception:  # a fault that has nothing to do with padding shows again in the first request
            return False
        return not padded.failure and self._matches_plain_pass(padded)

    def _trial(self, name: str, more_tokens: int) -> Request:
        first_token = self.runner.vocabulary_size // 3  # special tokens lie at the ends
        shared = list(range(first_token, first_token + _TRIAL_PROMPT_TOKENS))
        return Request([*shared, *shared[:more_tokens]], _TRIAL_REPLY_TOKENS, (), name, top_logprobs=0)

    def _matches_plain_pass(self, trial: Request) -> bool:
        with self.runner.activated(trial.model):
            logprobs = reply_logprobs(self.runner.model, trial.prompt, trial.reply)
            plain = gather_logprobs(logprobs, [[token] for token in trial.reply])[:, 0]
        return float((plain - torch.tensor(trial.logprobs)).abs().max()) <= _MAX_LOGPROB_DIFFERENCE[self.passes.dtype]

    def capacity(self, wanted_tokens: int, requests: int = REPLIES_AT_ONCE, free_bytes: int | None = None) -> Capacity:
        """Returns as much of a cache for so many tokens and requests as the free memory holds."""
        model = self.runner.model
        if self._trial_cache and length_with_fixed_rotation(model) == math.inf:  # or long requests leave the batch
            token_bytes = self._trial_cache.token_bytes(model.dtype)
            state_bytes = self._trial_cache.state_bytes(model.dtype)
        else:
            token_bytes = ByDevice({model.device: fallback.token_bytes(model)})
            state_bytes = ByDevice()
        budgets = {device: _cache_budget(device, free_bytes) for device in token_bytes | state_bytes}

        states = 0
        if state_bytes:
            affordable = (int(_STATES_SHARE * budgets[device]) // size for device, size in state_bytes.items())
            states = max(1, min(requests, *affordable))
        affordable = ((budgets[device] - states * state_bytes[device]) // size for device, size in token_bytes.items())
        pages = min(pages_for(wanted_tokens), max(_MIN_CACHE_TOKENS, min(affordable)) // PAGE_TOKENS)
        idle_tokens = max(_MIN_CACHE_TOKENS, self.passes.backend.profile.idle_cache_bytes / token_bytes.total())
        return Capacity(pages, int(min(pages, idle_tokens / PAGE_TOKENS)), states)

    def padded_groups(self, requests: Sequence[Request], max_tokens: int) -> list[list[Request]]:
        """Returns the requests that go through `generate` together, within so many tokens."""
        groups = list(fallback.padded_groups(self.runner, requests, max_tokens))
        if len(groups) == len(requests) or self._pads_exactly:
            return groups
        return [[request] for request in requests]

    def complete(self, requests: Sequence[Request]) -> None:
        """Generates these replies to their ends, with the weights as they are now. It keeps no memory afterwards.

        Its steps depend on no clock, so the processes of a sharded model can all call it at once.
        """
        if not requests:
            return
        self.passes.drop_graph()  # the cache is sized from the memory that is free
        with self._residence() as free_bytes, self._evaluating():
            rest = self._complete_in_batch(requests, free_bytes) if self.batches else requests
            max_tokens = _cache_budget(self.runner.model.device, free_bytes) // fallback.token_bytes(self.runner.model)
            for group in self.padded_groups(rest, max_tokens):
                fallback.generate(self.runner, group)
        self.passes.backend.empty_cache()
        for request in requests:
            if request.failure:
                raise request.failure

    def _complete_in_batch(self, requests: Sequence[Request], free_bytes: int | None) -> list[Request]:
        """Returns those that the batch could not finish."""
        longest = heapq.nlargest(REPLIES_AT_ONCE, (request.max_length for request in requests))
        capacity = self.capacity(PAGE_TOKENS * sum(map(pages_for, longest)), len(longest), free_bytes)
        left_out: list[Request] = []
        batch = ContinuousBatch(self.runner, capacity, self.passes.backend.profile.step_tokens, left_out.append)
        _run_to_end(batch, sorted(requests, key=lambda request: request.prompt))  # so that shared prefixes meet
        return left_out

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        with self.passes.evaluating():
            try:
                yield
            finally:
                self.runner.forget_weights()


def _cache_budget(device: torch.device, free_bytes: int | None) -> int:
    backend = backend_of(device)
    free_bytes = backend.free_bytes() if free_bytes is None else free_bytes
    return max(0, int(backend.profile.cache_share * (free_bytes - backend.profile.step_bytes)))


def _run_to_end(batch: ContinuousBatch, requests: Sequence[Request]) -> None:
    waiting = deque(requests)
    while waiting or len(batch):
        while waiting and len(batch) < REPLIES_AT_ONCE:
            batch.add(waiting.popleft())
        batch.step()
