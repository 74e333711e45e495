"""Sample several replies to each of several prompts, from a model in memory.

With the prefix tree, what the prompts share goes through the model once, and each prompt's KV cache is held once for
its whole group. A reply that has ended leaves the batch.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import LogitsProcessorList

from webui.data.tokens import IGNORED, Example
from webui.forward.passes import Passes
from webui.forward.tree import Tree, lay_out
from webui.forward.tree_attention import Layout
from webui.models.memory import REPLIES_AT_ONCE

_CACHE_GROWTH_TOKENS = 32

# From each reply's logits to its next token, and that token's log-probability.
_Choose = Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


@dataclass
class Sample:
    ids: list[int] = field(default_factory=list)  # with the stop token, unless it was cut
    logprobs: list[float] = field(default_factory=list)


def _likeliest(vocabulary_size: int | None, logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    logprobs, tokens = logits.log_softmax(-1)[:, :vocabulary_size].max(-1)
    return tokens, logprobs


def _drawn(logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Takes one random number for each reply, where `multinomial` takes one for each token of the vocabulary."""
    logprobs = logits.log_softmax(-1)
    cumulative = logprobs.exp().cumsum(-1)
    thresholds = torch.rand(len(logits), 1).to(logits.device) * cumulative[:, -1:]
    tokens = torch.searchsorted(cumulative, thresholds, right=True).clamp(max=logits.shape[1] - 1)
    return tokens[:, 0], logprobs.gather(1, tokens)[:, 0]


@torch.no_grad()
def sample(
    passes: Passes,
    prompts: list[list[int]],
    count: int,
    max_tokens: int,
    stop_ids: Collection[int],
    greedy: bool = False,
    vocabulary_size: int | None = None,
) -> list[list[Sample]]:
    """Returns `count` replies to each prompt, at temperature 1 unless `greedy` is set.

    A greedy reply has no id from `vocabulary_size` on: padded embeddings have rows that are no token.
    """
    choose = partial(_likeliest, vocabulary_size) if greedy else _drawn
    model = passes.model
    was_training = model.training
    model.eval()
    sample_batch = _sample_with_shared_prompts if passes.shares_all_layers else _sample_plainly
    context = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    groups: dict[int, list[Sample]] = {}
    for indices in _batches(passes, prompts, count):
        batch = [prompts[index] for index in indices]
        room = min(max_tokens, context - max(map(len, batch))) if context else max_tokens
        replies = sample_batch(passes, batch, count, max(1, room), stop_ids, choose)
        groups |= {index: replies[place * count : (place + 1) * count] for place, index in enumerate(indices)}
    model.train(was_training)
    return [groups[index] for index in range(len(prompts))]


def _as_example(prompt: list[int]) -> Example:
    """Returns a row whose only trained token follows the prompt, so that the whole prompt is run."""
    return Example([*prompt, 0], [IGNORED] * len(prompt) + [0])


def _batches(passes: Passes, prompts: list[list[int]], count: int) -> list[list[int]]:
    """Returns the indices of the prompts that go together. They fit a micro-batch, and their replies a batch."""
    examples = [_as_example(prompt) for prompt in prompts]
    index_of = {id(example): index for index, example in enumerate(examples)}
    most_prompts = max(1, REPLIES_AT_ONCE // count)
    batches = []
    for micro_batch in passes.split(examples):
        indices = [index_of[id(example)] for example in micro_batch]
        batches += [indices[start : start + most_prompts] for start in range(0, len(indices), most_prompts)]
    return batches


class _Prefill(Layout):
    """A prefix tree that keeps each layer's keys and values."""

    def __init__(self, tree: Tree, device: torch.device) -> None:
        super().__init__(tree, device)
        self.layers: list[tuple[torch.Tensor, torch.Tensor]] = []

    def see(self, key: torch.Tensor, value: torch.Tensor) -> None:
        self.layers.append((key[0], value[0]))


def _prompt_places(tree: Tree) -> list[torch.Tensor]:
    """Returns where each prompt's tokens are in the tree."""
    places = []
    for [target] in tree.targets:
        run = next(run for run in tree.runs if run.start <= target.place < run.end)
        places.append(torch.tensor([*run.ancestors, *range(run.start, target.place + 1)]))
    return places


class _LayerCache:
    """Keys and values: the prompts' as (prompts, heads, tokens, head size), and with an axis of replies, theirs."""

    def __init__(self, key: torch.Tensor, value: torch.Tensor, places: torch.Tensor, count: int) -> None:
        places = places.to(key.device)
        self.of_prompts = [tensor[:, places].transpose(0, 1).contiguous() for tensor in (key, value)]
        self.of_replies = [tensor.new_zeros(*tensor.shape[:2], count, 0, tensor.shape[3]) for tensor in self.of_prompts]

    def add(self, key: torch.Tensor, value: torch.Tensor, position: int) -> None:
        for index, new in enumerate((key, value)):
            if position == self.of_replies[index].shape[3]:
                self.of_replies[index] = torch.nn.functional.pad(
                    self.of_replies[index], (0, 0, 0, _CACHE_GROWTH_TOKENS)
                )
            self.of_replies[index][:, :, :, position] = new


class Decoding:
    """Attention for one new token of each reply that goes on. The layers call it in their order."""

    def __init__(self, prefill: _Prefill, tree: Tree, count: int) -> None:
        places = _prompt_places(tree)
        self.prompt_lengths = torch.tensor([len(prompt_places) for prompt_places in places])
        padded_places = pad_sequence(places, batch_first=True)
        self._caches = [_LayerCache(key, value, padded_places, count) for key, value in prefill.layers]
        self._count = count
        self.states: list[torch.Tensor] = []  # the decoder's output, as on a `Layout`

    def begin(self, active: torch.Tensor, position: int) -> None:
        """`active` are the replies that go on, and `position` is their new token's within the reply."""
        self._active = active
        self._position = position
        self._layers = iter(self._caches)
        self._masks: dict[tuple[int | None, torch.device], torch.Tensor] = {}

    def _on_grid(self, tensor: torch.Tensor) -> torch.Tensor:
        """From (1, heads, active replies, head size) to (prompts, heads, replies, head size)."""
        _, heads, _, size = tensor.shape
        grid = tensor.new_zeros(heads, len(self.prompt_lengths) * self._count, size)
        grid[:, self._active.to(tensor.device)] = tensor[0]
        return grid.view(heads, -1, self._count, size).transpose(0, 1)

    def _hidden_keys(self, window: int | None, device: torch.device) -> torch.Tensor:
        """Returns, for each prompt, which of its padded tokens and of the reply's the new token does not see."""
        if (window, device) not in self._masks:
            lengths = self.prompt_lengths[:, None]
            columns = torch.arange(int(lengths.max()))
            own_distances = torch.arange(self._position, -1, -1).expand(len(lengths), -1)
            distances = torch.cat([lengths + self._position - columns, own_distances], 1)
            hidden = torch.cat([columns >= lengths, torch.zeros_like(own_distances, dtype=torch.bool)], 1)
            if window:
                hidden |= distances >= window
            self._masks[window, device] = hidden[:, None, None, None].to(device)
        return self._masks[window, device]

    def attend(self, query: Any, key: Any, value: Any, window: int | None, scale: float | None) -> torch.Tensor:
        cache = next(self._layers)
        cache.add(self._on_grid(key), self._on_grid(value), self._position)
        prompt_keys, prompt_values = cache.of_prompts
        own_keys, own_values = (tensor[:, :, :, : self._position + 1] for tensor in cache.of_replies)

        # p: prompts, k: key heads, q: the query heads of each, r: replies, t: tokens, d: head size
        queries = self._on_grid(query * (scale or query.shape[-1] ** -0.5)).unflatten(1, (key.shape[1], -1))
        prompt_scores = torch.einsum("pkqrd,pktd->pkqrt", queries, prompt_keys)
        own_scores = torch.einsum("pkqrd,pkrtd->pkqrt", queries, own_keys)
        scores = torch.cat([prompt_scores, own_scores], -1).float()
        weights = scores.masked_fill(self._hidden_keys(window, query.device), -torch.inf).softmax(-1).to(value.dtype)
        prompt_weights, own_weights = weights.split([prompt_scores.shape[-1], own_scores.shape[-1]], -1)
        output = torch.einsum("pkqrt,pktd->prkqd", prompt_weights, prompt_values)
        output = output + torch.einsum("pkqrt,pkrtd->prkqd", own_weights, own_values)
        return output.flatten(2, 3).flatten(0, 1)[self._active.to(query.device)][None]


def _sample_with_shared_prompts(
    passes: Passes, prompts: list[list[int]], count: int, max_tokens: int, stop_ids: Collection[int], choose: _Choose
) -> list[Sample]:
    tree = lay_out([_as_example(prompt) for prompt in prompts])
    prefill = _Prefill(tree, passes.model.device)
    last_places = [target.place for [target] in tree.targets]
    hidden = passes.hidden_states(passes.model, tree.ids, tree.positions, prefill, last_places)
    logits = passes.head.logits(hidden).repeat_interleave(count, 0)
    decoding = Decoding(prefill, tree, count)
    segments = passes.active_segments()
    del prefill, hidden

    samples = [Sample() for _ in range(len(prompts) * count)]
    active = list(range(len(samples)))
    for position in range(max_tokens):
        tokens, logprobs = choose(logits)
        for index, token, logprob in zip(active, tokens.tolist(), logprobs.tolist(), strict=True):
            samples[index].ids.append(token)
            samples[index].logprobs.append(logprob)
        active = [index for index in active if samples[index].ids[-1] not in stop_ids]
        if not active or position == max_tokens - 1:
            break
        decoding.begin(torch.tensor(active), position)
        new_ids = [samples[index].ids[-1] for index in active]
        positions = [len(prompts[index // count]) + position for index in active]
        hidden = passes.hidden_states(passes.model, new_ids, positions, decoding, list(range(len(active))), segments)
        logits = passes.head.logits(hidden)
    return samples


def _sample_plainly(
    passes: Passes, prompts: list[list[int]], count: int, max_tokens: int, stop_ids: Collection[int], choose: _Choose
) -> list[Sample]:
    """For models that the prefix tree does not suit. Each reply has its own copy of its prompt."""
    model = passes.model
    step_logprobs = []

    def force_choice(_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        tokens, logprobs = choose(logits)
        step_logprobs.append(logprobs)
        return torch.zeros_like(logits).scatter_(1, tokens[:, None], 1)

    def padded(rows: list[list[int]]) -> torch.Tensor:
        batch = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_side="left")
        return batch.repeat_interleave(count, 0).to(model.device)

    input_ids = padded(prompts)
    output = model.generate(
        input_ids=input_ids,
        attention_mask=padded([[1] * len(prompt) for prompt in prompts]),
        max_new_tokens=max_tokens,
        do_sample=False,
        use_cache=True,
        eos_token_id=list(stop_ids),
        pad_token_id=min(stop_ids),
        logits_processor=LogitsProcessorList([force_choice]),
    )
    samples = []
    for ids, logprobs in zip(
        output[:, input_ids.shape[1] :].tolist(), torch.stack(step_logprobs, 1).tolist(), strict=True
    ):
        length = next((index + 1 for index, token in enumerate(ids) if token in stop_ids), len(ids))
        samples.append(Sample(ids[:length], logprobs[:length]))
    return samples
