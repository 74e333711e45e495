"""A card's flash attention and CUDA graphs on the CPU, with real values. `stand_in.py` has a card's sizes instead."""

from itertools import pairwise

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from webui.models.backend import Backend


def _scores(query, key, query_bounds, key_bounds, scale, window_size_left, window_size_right):
    """Yields each sequence's queries and keys, and the masked scores between them."""
    for bounds in zip(pairwise(query_bounds.tolist()), pairwise(key_bounds.tolist()), strict=True):
        queries, keys = (slice(*pair) for pair in bounds)
        key_count = len(key[keys])
        distances = torch.arange(key_count - len(query[queries]), key_count)[:, None] - torch.arange(key_count)
        scores = torch.einsum("qhd,khd->hqk", query[queries], key[keys]) * scale
        if window_size_left >= 0:
            scores.masked_fill_(distances > window_size_left, -torch.inf)
        if window_size_right >= 0:
            scores.masked_fill_(-distances > window_size_right, -torch.inf)
        yield queries, keys, scores


def _for_each_head(query, *others):
    return [states.float().repeat_interleave(query.shape[1] // states.shape[1], 1) for states in (query, *others)]


def _sides(options):
    return options["window_size_left"], options["window_size_right"]


@torch.autocast("cpu", enabled=False)
def _flash_forward(query, key, value, query_bounds, key_bounds, *_, scale=None, **options):
    """As the kernel does, it leaves unwritten what is in no sequence, and gives infinity where there is no key."""
    output = query.new_full(query.shape, torch.nan)
    query, key, value = _for_each_head(query, key, value)
    lse = query.new_full((query.shape[1], len(query)), torch.nan)
    scale = scale or query.shape[-1] ** -0.5
    for queries, keys, scores in _scores(query, key, query_bounds, key_bounds, scale, *_sides(options)):
        output[queries] = torch.einsum("hqk,khd->qhd", scores.softmax(-1), value[keys])
        lse[:, queries] = scores.logsumexp(-1) if scores.shape[-1] else torch.inf
    return output, lse, *(torch.empty(0) for _ in range(3))


@torch.autocast("cpu", enabled=False)
def _flash_backward(gradient, query, key, value, output, lse, query_bounds, key_bounds, *_, scale=None, **options):
    key_heads = key.shape[1]
    query, key, value, gradient = _for_each_head(query, key, value, gradient)
    of_query, of_key, of_value = (states.new_full(states.shape, torch.nan) for states in (query, key, value))
    along_output = (gradient * output).sum(-1).T
    scale = scale or query.shape[-1] ** -0.5
    for queries, keys, scores in _scores(query, key, query_bounds, key_bounds, scale, *_sides(options)):
        weights = (scores - lse[:, queries, None]).exp()
        of_weights = torch.einsum("qhd,khd->hqk", gradient[queries], value[keys])
        of_scores = scale * weights * (of_weights - along_output[:, queries, None])
        of_query[queries] = torch.einsum("hqk,khd->qhd", of_scores, key[keys])
        of_key[keys] = torch.einsum("hqk,qhd->khd", of_scores, query[queries])
        of_value[keys] = torch.einsum("hqk,qhd->khd", weights, gradient[queries])
    of_key, of_value = (states.unflatten(1, (key_heads, -1)).sum(2) for states in (of_key, of_value))
    return of_query.to(output.dtype), of_key.to(output.dtype), of_value.to(output.dtype)


_KERNELS = torch.library.Library("aten", "IMPL")
_KERNELS.impl("_flash_attention_forward", _flash_forward, "CPU")
_KERNELS.impl("_flash_attention_backward", _flash_backward, "CPU")


class _Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if operator is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("called a synchronizing CUDA operation")
        result = operator(*arguments, **options or {})
        if not operator.is_view:
            self.calls.append((operator, arguments, options or {}, result))
        return result


class EmulatedGraphs:
    """A replay runs the same operations on the same memory, and none of the function's Python."""

    captures = 0
    replays = 0

    def warm_up(self, function):
        with _Recording():
            function()

    def capture(self, function):
        EmulatedGraphs.captures += 1
        with _Recording() as recording:
            result = function()

        @torch.no_grad()
        def replay():
            EmulatedGraphs.replays += 1
            for operator, arguments, options, outputs in recording.calls:
                for fixed, new in zip(tree_leaves(outputs), tree_leaves(operator(*arguments, **options)), strict=True):
                    if isinstance(fixed, torch.Tensor) and fixed is not new:
                        fixed.data.copy_(new)

        return replay, result


def as_on_a_card(monkeypatch):
    monkeypatch.setattr(Backend, "has_flash_attention", lambda backend, dtype: True)
    monkeypatch.setattr(Backend, "masks_grouped_heads", False)
    monkeypatch.setattr(Backend, "joins_weights", False)
    monkeypatch.setattr(Backend, "captures_graphs", True)
    monkeypatch.setattr(Backend, "bandwidth", 1e12)
    monkeypatch.setattr(Backend, "new_graphs", lambda backend: EmulatedGraphs())
    monkeypatch.setattr(EmulatedGraphs, "captures", 0)
    monkeypatch.setattr(EmulatedGraphs, "replays", 0)
    monkeypatch.setattr(Backend, "has_fused_rms_norm", True)
