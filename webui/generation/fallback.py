"""transformers' `generate`, for the models and the requests that the batch can't take. The sampler is the same."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import LogitsProcessorList, StoppingCriteriaList

from webui.core.problems import error
from webui.forward import attention
from webui.forward.logits import image_inputs
from webui.generation.batch import length_with_fixed_rotation
from webui.generation.request import Request
from webui.generation.runner import ModelRunner
from webui.generation.sampler import advance
from webui.models.backend import to_device
from webui.models.size.memory import REPLIES_AT_ONCE
from webui.models.size.sizes import loaded_sizes

_PREFILL_TOKENS = 512  # of a long prompt, that are read at once
_SCORE_BYTES = 8  # for each pair of a query and a key, where attention keeps its scores
_MLP_COPIES = 4  # of the MLP's width, that a token takes in the layer at work
_MAX_PADDING = 2  # times a group's real tokens
_PROMPT_STEPS = 4  # a group's prompts are read in one pass, which may be as large as so many steps of the batch

ShouldPause = Callable[[], bool]  # asked after each token


def token_bytes(model: Any) -> int:
    """Returns the memory for each token of a request: its KV cache, and what reading the prompt takes."""
    sizes = loaded_sizes(model)
    width = model.dtype.itemsize
    keeps_scores = attention.implementation_of(model) not in attention.LIKE_SDPA
    mask_bytes = _PREFILL_TOKENS * (sizes.heads * _SCORE_BYTES if keeps_scores else width)
    return (sizes.cache_values + _MLP_COPIES * sizes.inner) * width + mask_bytes


def padded_groups(runner: ModelRunner, requests: Sequence[Request], max_tokens: int) -> Iterator[list[Request]]:
    """Yields the requests that go together, within so many tokens. One with images goes alone."""
    max_length = min(loaded_sizes(runner.model).context, length_with_fixed_rotation(runner.model))
    max_prompt_tokens = _PROMPT_STEPS * runner.passes.backend.profile.step_tokens

    def go_together(group: list[Request]) -> bool:
        if len(group) > REPLIES_AT_ONCE or any(request.images or request.model != group[0].model for request in group):
            return False
        longest = max(request.length for request in group)
        final_length = longest + max(request.max_length - request.length for request in group)
        padding_limit = min(max_prompt_tokens, _MAX_PADDING * sum(request.length for request in group))
        return len(group) * longest <= padding_limit and final_length <= min(max_length, max_tokens // len(group))

    group: list[Request] = []
    for request in sorted(requests, key=lambda request: (request.model, bool(request.images), request.length)):
        if group and not go_together([*group, request]):
            yield group
            group = []
        group.append(request)
    if group:
        yield group


@torch.no_grad()
def generate(runner: ModelRunner, requests: Sequence[Request], should_pause: ShouldPause = lambda: False) -> None:
    """Generates more of these replies, which may have begun in the batch or in an earlier turn."""
    model = runner.model

    def force_next_tokens(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        for request in advance(requests, logits, runner.vocabulary_size):
            request.fail(error("not_finite.output", precision=str(runner.passes.dtype).removeprefix("torch.")))
        tokens = to_device([(request.reply or request.prompt)[-1:] for request in requests], logits.device)
        return torch.zeros_like(logits).scatter_(1, tokens, 1)

    def should_stop(ids: torch.Tensor, _: Any, **__: Any) -> torch.Tensor:
        is_stopping = all(request.is_over for request in requests) or should_pause()
        return torch.full((len(ids),), is_stopping, device=ids.device)

    def padded(rows: list[list[int]]) -> torch.Tensor:
        batch = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_side="left")
        return to_device(batch, model.device)

    first = requests[0]
    ids = padded([request.prompt + request.reply for request in requests])
    is_one_long_text = len(requests) == 1 and not first.images and first.length > _PREFILL_TOKENS
    reads_in_pieces = is_one_long_text and length_with_fixed_rotation(model) == math.inf
    with runner.activated(first.model), runner.passes.autocast():
        model.generate(
            input_ids=ids,
            attention_mask=padded([[1] * request.length for request in requests]),
            max_new_tokens=max(request.max_length - request.length for request in requests),
            do_sample=False,  # the sampler has chosen; greedy search only follows it
            eos_token_id=None,
            use_cache=True,
            prefill_chunk_size=_PREFILL_TOKENS if reads_in_pieces else None,
            logits_processor=LogitsProcessorList([force_next_tokens]),
            stopping_criteria=StoppingCriteriaList([should_stop]),
            **image_inputs(model, first.images, ids.shape[1]),
        )
