"""transformers' continuous batching: requests join a running batch, and a prefix that they share is computed once.

Its own sampling has no seed, penalties, top log-probabilities or schema for each request. So a logits processor hands
each row of logits to its Generation, and leaves the batcher only the token that this chose.
"""

import threading
from collections.abc import Callable
from itertools import count
from typing import Any, ClassVar

import torch
from transformers import ContinuousBatchingConfig, GenerationConfig, LogitsProcessorList
from transformers.generation.continuous_batching.cb_logits_processors import (
    ContinuousBatchingLogitsProcessor,
    ContinuousBatchingLogitsProcessorList,
)
from transformers.generation.continuous_batching.scheduler import SCHEDULER_MAPPING

from webui.serve.engines.builtin.generation import Generation
from webui.serve.engines.builtin.scheduler import ShortFirstScheduler

_PAGE_TOKENS = 16  # a prefix is shared in whole pages
_KV_CACHE_BYTES = 2**29
_MIN_KV_CACHE_TOKENS = 2048
_MAX_KV_CACHE_TOKENS = 32_768
_MAX_BATCH_REQUESTS = 64
_MAX_BATCH_TOKENS = 512
_MAX_BATCH_TOKENS_ON_CPU = 96  # a new request waits for the step that is under way
_SCHEDULER = "short_first"
SCHEDULER_MAPPING[_SCHEDULER] = ShortFirstScheduler


class _TokenChooser(ContinuousBatchingLogitsProcessor):
    supported_kwargs: ClassVar[dict[str, type]] = {}
    ignored_kwargs = ()

    def __init__(self, running: dict[str, Generation], eos_id: int) -> None:
        self._running = running
        self._eos_id = eos_id
        self._rows: list[Generation | None] = []  # the owner of each row of the next logits

    def fill_defaults(self, int32_tensor: torch.Tensor) -> None:
        int32_tensor.zero_()

    def prepare_tensor_args(self, requests_with_new_token: list[Any]) -> torch.Tensor:
        self._rows = [self._running.get(request.state.request_id) for request in requests_with_new_token]
        return torch.zeros(len(self._rows), dtype=torch.int32)

    def __call__(self, scores: torch.Tensor, tensor_arg: torch.Tensor) -> torch.Tensor:
        row_logits = scores[: len(self._rows)].cpu()
        tokens = [self._choose(generation, logits) for generation, logits in zip(self._rows, row_logits, strict=True)]
        scores[range(len(tokens)), tokens] = torch.inf
        return scores.nan_to_num_(nan=-torch.inf, posinf=torch.inf)

    def _choose(self, generation: Generation | None, logits: torch.Tensor) -> int:
        """Returns the next token. For a reply that is over it is the end token, which takes it out of the batch."""
        if generation is None or generation.is_over:
            return self._eos_id
        try:
            token = generation.advance(logits)
        except Exception as crash:  # one request's fault must not end the others
            generation.fail(crash)
            return self._eos_id
        return self._eos_id if generation.is_over else token


class Batcher:
    def __init__(
        self, model: Any, kv_bytes_per_token: int, eos_id: int, fall_back: Callable[[Generation], None]
    ) -> None:
        """`fall_back` gets a reply that the batch can't finish, such as one that outgrows the KV cache."""
        affordable_tokens = _KV_CACHE_BYTES // max(1, kv_bytes_per_token)
        self.capacity = min(max(affordable_tokens, _MIN_KV_CACHE_TOKENS), _MAX_KV_CACHE_TOKENS)
        self.fall_back = fall_back
        self._running: dict[str, Generation] = {}  # by request id
        self._request_numbers = count()

        config = ContinuousBatchingConfig(
            page_size=_PAGE_TOKENS,
            num_blocks=self.capacity // _PAGE_TOKENS,
            max_batch_tokens=_MAX_BATCH_TOKENS_ON_CPU if model.device.type == "cpu" else _MAX_BATCH_TOKENS,
            scheduler_type=_SCHEDULER,
            max_requests_per_batch=_MAX_BATCH_REQUESTS,
            # Each of these would choose a token before the processor has seen the last, or fetch a kernel from the hub.
            use_async_batching=False,
            use_cuda_graph=False,
            auto_switch_to_flash=False,
        )
        greedy = GenerationConfig(do_sample=False, eos_token_id=eos_id, max_new_tokens=1)
        self._manager = model.init_continuous_batching(greedy, continuous_batching_config=config)
        processors = LogitsProcessorList([_TokenChooser(self._running, eos_id)])
        self._manager.logit_processor = ContinuousBatchingLogitsProcessorList(processors)
        self._manager.logit_processor.tensors_required = 1
        self._manager.start()
        threading.Thread(target=self._collect_results, daemon=True).start()

    def start(self, generation: Generation) -> None:
        request_id = str(next(self._request_numbers))
        room = self.capacity // 2 - len(generation.prompt)  # one request gets at most half of the KV cache
        if room < 1 or not self._manager.is_running():
            self.fall_back(generation)
            return
        self._running[request_id] = generation
        accepted_id = self._manager.add_request(generation.prompt, request_id, min(generation.max_tokens, room))
        if accepted_id is None:
            self._release(request_id)

    def stop(self) -> None:
        self._manager.stop(block=True)

    def _release(self, request_id: str) -> None:
        generation = self._running.pop(request_id, None)
        if generation and not generation.is_over:
            self.fall_back(generation)

    def _collect_results(self) -> None:
        while self._manager.is_running():
            result = self._manager.get_result(timeout=1)
            if result is None:
                continue
            if result.error:
                print(f"A reply goes on outside the batch: {result.error}", flush=True)
            self._release(result.request_id)
        for request_id in list(self._running):
            self._release(request_id)
