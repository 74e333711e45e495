"""A card's flash attention and CUDA graphs on the CPU, with real values. `stand_in.py` has a card's sizes instead."""

from itertools import pairwise

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from webui.forward import packed
from webui.models.backend import Backend


def _weights(query, key, query_bounds, key_bounds, scale, tokens_back):
    """Yields each sequence's queries and keys, and the attention between them."""
    for bounds in zip(pairwise(query_bounds.tolist()), pairwise(key_bounds.tolist()), strict=True):
        queries, keys = (slice(*pair) for pair in bounds)
        key_count = len(key[keys])
        distances = torch.arange(key_count - len(query[queries]), key_count)[:, None] - torch.arange(key_count)
        sees = (distances >= 0) & (distances <= (tokens_back if tokens_back >= 0 else key_count))
        scores = torch.einsum("qhd,khd->hqk", query[queries], key[keys]) * scale
        yield queries, keys, scores.masked_fill(~sees, -torch.inf).softmax(-1)


def _for_each_head(query, *others):
    return [states.repeat_interleave(query.shape[1] // states.shape[1], 1) for states in others]


def _attention(query, key, value, *settings):
    """As the kernel does, it leaves unwritten what is in no sequence."""
    key, value = _for_each_head(query, key, value)
    output = torch.full_like(query, torch.nan)
    for queries, keys, weights in _weights(query, key, *settings):
        output[queries] = torch.einsum("hqk,khd->qhd", weights, value[keys])
    return output


def _attention_gradients(gradient, query, key, value, query_bounds, key_bounds, scale, tokens_back):
    key_heads = key.shape[1]
    key, value = _for_each_head(query, key, value)
    of_query, of_key, of_value = (states.new_full(states.shape, torch.nan) for states in (query, key, value))
    for queries, keys, weights in _weights(query, key, query_bounds, key_bounds, scale, tokens_back):
        of_weights = torch.einsum("qhd,khd->hqk", gradient[queries], value[keys])
        of_scores = scale * weights * (of_weights - (weights * of_weights).sum(-1, keepdim=True))
        of_query[queries] = torch.einsum("hqk,khd->qhd", of_scores, key[keys])
        of_key[keys] = torch.einsum("hqk,qhd->khd", of_scores, query[queries])
        of_value[keys] = torch.einsum("hqk,qhd->khd", weights, gradient[queries])
    return of_query, *(states.unflatten(1, (key_heads, -1)).sum(2) for states in (of_key, of_value))


# Each is one operation, as on a card, so that a graph replays it with the bounds as they are then.
_ARGUMENTS = "Tensor query, Tensor key, Tensor value, Tensor query_bounds, Tensor key_bounds, float scale, int back"
_flash = torch.library.custom_op("emulated::flash", _attention, mutates_args=(), schema=f"({_ARGUMENTS}) -> Tensor")
_flash_backward = torch.library.custom_op(
    "emulated::flash_backward",
    _attention_gradients,
    mutates_args=(),
    schema=f"(Tensor gradient, {_ARGUMENTS}) -> (Tensor, Tensor, Tensor)",
)


def _keep_inputs(ctx, inputs, output):
    ctx.save_for_backward(*inputs[:5])
    ctx.settings = inputs[5:]


_flash.register_autograd(
    lambda context, gradient: (*_flash_backward(gradient, *context.saved_tensors, *context.settings), *[None] * 4),
    setup_context=_keep_inputs,
)
_flash.register_fake(lambda query, *_: torch.empty_like(query))
_flash_backward.register_fake(lambda _, *inputs: tuple(states.new_empty(states.shape) for states in inputs[:3]))


def plain_flash(query, key, value, query_bounds, key_bounds, *_, scale, window_size, enable_gqa=False):
    return _flash(query, key, value, query_bounds, key_bounds, scale or query.shape[-1] ** -0.5, window_size[0])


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


def as_on_a_card(monkeypatch, flash=plain_flash):
    """With `flash` in place of the kernel, which a CPU lacks."""
    monkeypatch.setattr(Backend, "has_flash_attention", lambda backend, dtype: True)
    monkeypatch.setattr(Backend, "masks_grouped_heads", False)
    monkeypatch.setattr(Backend, "joins_weights", False)
    monkeypatch.setattr(Backend, "captures_graphs", True)
    monkeypatch.setattr(Backend, "bandwidth", 1e12)
    monkeypatch.setattr(Backend, "new_graphs", lambda backend: EmulatedGraphs())
    monkeypatch.setattr(EmulatedGraphs, "captures", 0)
    monkeypatch.setattr(EmulatedGraphs, "replays", 0)
    monkeypatch.setattr(packed, "varlen_attn", flash)
