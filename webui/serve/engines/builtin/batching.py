"""transformers' continuous batching: requests join a running batch, and a beginning that they share is computed once.

Its own sampling has no seed, penalty, rival or schema for each request, so a logits processor hands each row to its
Generation and leaves the batcher only that token to choose.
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

from webui.serve.engines.builtin.generation import Generation

_PAGE_TOKENS = 16  # a beginning is shared in whole pages
_CACHE_BYTES, _CACHE_TOKENS = 2**29, (2048, 32_768)
_MOST_REQUESTS, _BATCH_TOKENS = 64, 512


class _Chooser(ContinuousBatchingLogitsProcessor):
    supported_kwargs: ClassVar[dict[str, type]] = {}
    ignored_kwargs = ()

    def __init__(self, running: dict[str, Generation], end: int) -> None:
        self._running, self._end, self._rows = running, end, list[Generation | None]()

    def fill_defaults(self, int32_tensor: torch.Tensor) -> None:
        int32_tensor.zero_()

    def prepare_tensor_args(self, requests_with_new_token: list[Any]) -> torch.Tensor:
        self._rows = [self._running.get(each.state.request_id) for each in requests_with_new_token]
        return torch.zeros(len(self._rows), dtype=torch.int32)

    def __call__(self, scores: torch.Tensor, tensor_arg: torch.Tensor) -> torch.Tensor:
        tokens = []
        for generation, logits in zip(self._rows, scores[: len(self._rows)].cpu(), strict=True):
            try:
                token = generation.advance(logits) if generation and not generation.is_over else self._end
            except Exception as crash:  # one request's fault must not end the others
                assert generation
                generation.fail(crash)
            tokens.append(token if generation and not generation.is_over else self._end)
        scores[range(len(tokens)), tokens] = torch.inf
        return scores.nan_to_num_(nan=-torch.inf, posinf=torch.inf)


class Batcher:
    def __init__(self, model: Any, token_bytes: int, end: int, take_over: Callable[[Generation], None]) -> None:
        """`take_over` gets a reply that the batch can't finish, such as one that outgrows the cache."""
        self.capacity = min(max(_CACHE_BYTES // max(1, token_bytes), _CACHE_TOKENS[0]), _CACHE_TOKENS[1])
        self._running: dict[str, Generation] = {}
        self.take_over, self._numbers = take_over, count()
        settings = ContinuousBatchingConfig(
            page_size=_PAGE_TOKENS,
            num_blocks=self.capacity // _PAGE_TOKENS,
            max_batch_tokens=_BATCH_TOKENS,
            max_requests_per_batch=_MOST_REQUESTS,
            # Each of these would choose a token before the processor has seen the last, or fetch a kernel from the hub.
            use_async_batching=False,
            use_cuda_graph=False,
            auto_switch_to_flash=False,
        )
        greedy = GenerationConfig(do_sample=False, eos_token_id=end, max_new_tokens=1)
        self._manager = model.init_continuous_batching(greedy, continuous_batching_config=settings)
        processors = LogitsProcessorList([_Chooser(self._running, end)])
        self._manager.logit_processor = ContinuousBatchingLogitsProcessorList(processors)
        self._manager.logit_processor.tensors_required = 1
        self._manager.start()
        threading.Thread(target=self._collect, daemon=True).start()

    def start(self, generation: Generation) -> None:
        room, name = self.capacity // 2 - len(generation.prompt), str(next(self._numbers))
        if room < 1 or not self._manager.is_running():
            return self.take_over(generation)
        self._running[name] = generation
        if self._manager.add_request(generation.prompt, name, min(generation.max_tokens, room)) is None:
            self._ended(name)

    def _ended(self, name: str) -> None:
        if (generation := self._running.pop(name, None)) and not generation.is_over:
            self.take_over(generation)

    def _collect(self) -> None:
        while self._manager.is_running():
            if (result := self._manager.get_result(timeout=1)) is not None:
                if result.error:
                    print(f"A reply goes on outside the batch: {result.error}", flush=True)
                self._ended(result.request_id)
        for name in list(self._running):
            self._ended(name)

    def stop(self) -> None:
        self._manager.stop(block=True)
