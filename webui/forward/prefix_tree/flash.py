"""Flash attention over the runs of a prefix tree.

Each run is a sequence of its own, with a copy of its ancestors' keys. Behind a long shared prefix those copies would
dwarf the tree. Attention is then computed in two parts, which are joined by their log-sum-exps: the *far* part takes
many runs together over one copy of that prefix, and the *near* part takes each run over its other keys.
"""

from dataclasses import replace
from functools import reduce
from itertools import accumulate, chain
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention.varlen import AuxRequest, varlen_attn

from webui.forward.prefix_tree.tree import Branch, PrefixTree
from webui.models.backend import to_device

MAX_HEAD_SIZE = 256
_NEAR_ANCESTORS = 16  # that a run may have beyond those of its group
_NO_LIMIT = -1  # on one side of a window
_WHOLE = (_NO_LIMIT, _NO_LIMIT)
_CAUSAL = (_NO_LIMIT, 0)
# torch 2.11, which the GPU kit accepts, takes grouped heads without being asked.
_GROUPED_HEADS: dict[str, Any] = {"enable_gqa": True} if torch.__version__ >= "2.12" else {}


def by_token(states: Tensor) -> Tensor:
    """From a model's (1, heads, tokens, head size) to (tokens, heads, head size), as all tensors here are."""
    return states.squeeze(0).transpose(0, 1)  # an index would cost the backward pass a copy


def ancestor_count(runs: list[Branch]) -> int:
    return sum(len(run.ancestors) for run in runs)


class Parts(NamedTuple):
    near: list[Branch]  # the runs, without their far ancestors
    far: list[Branch]  # each is some consecutive runs, which here attend to its ancestors alone

    @classmethod
    def of(cls, tree: PrefixTree, window: int | None) -> "Parts":
        """Leaves the far part without keys, unless that saves much. It can't have a sliding window."""
        whole = cls(tree.runs, [Branch(0, len(tree.ids), [])])
        if window and window < tree.longest:
            return whole
        parts = cls([], [])
        for group in _groups(tree.runs):
            shared = min((run.ancestors for run in group), key=len)  # in depth-first order, the others begin with it
            parts.near.extend(replace(run, ancestors=run.ancestors[len(shared) :]) for run in group)
            parts.far.append(Branch(group[0].start, group[-1].end - group[0].start, shared))
        return parts if whole.copies - parts.copies > len(tree.ids) else whole

    @property
    def copies(self) -> int:
        return ancestor_count(self.near) + ancestor_count(self.far)


def _groups(runs: list[Branch]) -> list[list[Branch]]:
    """Returns the consecutive runs that have about as many ancestors."""
    groups: list[list[Branch]] = []
    for run in runs:
        if groups and abs(len(run.ancestors) - len(groups[-1][0].ancestors)) <= _NEAR_ANCESTORS:
            groups[-1].append(run)
        else:
            groups.append([run])
    return groups


class Sequences(NamedTuple):
    """Sequences as the kernel takes them: end to end, with their cumulative lengths in int32."""

    key_places: Tensor
    query_bounds: Tensor
    key_bounds: Tensor
    most_queries: int  # of one sequence. Any upper bound will do.
    most_keys: int

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, sides: tuple[int, int], scale: float | None
    ) -> tuple[Tensor, Tensor]:
        """Returns the output and the log-sum-exps. With more keys than queries, a causal mask aligns to the end."""
        keys, values = keys.index_select(0, self.key_places), values.index_select(0, self.key_places)
        options = {"scale": scale, "window_size": sides, "return_aux": AuxRequest(lse=True), **_GROUPED_HEADS}
        output, lse = varlen_attn(query, keys, values, *self[1:], **options)
        return output, lse


def causal_sides(window: int | None) -> tuple[int, int]:
    """Returns how far back and how far ahead a query sees."""
    return (window - 1, 0) if window else _CAUSAL


class FlashTree(NamedTuple):
    """A tree's parts on a device. They are two tensors whatever the tree, so that one compiled block takes any."""

    indices: Tensor  # the three tensors of each part's `Sequences`, end to end
    sizes: Tensor  # on the host, for each part: the lengths of those three, and its two upper bounds

    @classmethod
    def of(cls, parts: Parts, device: torch.device, fixes_sizes: bool = False) -> "FlashTree":
        """With `fixes_sizes`, the upper bounds depend on the lengths alone."""
        indices: list[int] = []
        sizes = []
        near_keys = [run.path for run in parts.near]
        far_keys = [group.ancestors for group in parts.far]
        for runs, keys in ((parts.near, near_keys), (parts.far, far_keys)):
            query_counts = [run.length for run in runs]
            key_counts = [len(places) for places in keys]
            indices += chain(*keys, [0], accumulate(query_counts), [0], accumulate(key_counts))
            bound: Any = sum if fixes_sizes else max
            sizes.append([sum(key_counts), len(runs) + 1, len(runs) + 1, bound(query_counts), bound(key_counts)])
        return cls(to_device(indices, device, torch.int32), torch.tensor(sizes))

    def attend(self, query: Tensor, key: Tensor, value: Tensor, window: int | None, scale: float | None) -> Tensor:
        """Takes the model's shapes, and returns (1, tokens, heads, head size)."""
        # As a view, the values would keep all that their projection gave until the backward pass.
        states = by_token(query), by_token(key.to(value.dtype)), by_token(value).contiguous()
        output, _ = _attention(*states, self.indices.to(query.device), self.sizes, window or 0, scale)
        return output[None]


def _sequences(indices: Tensor, sizes: Tensor, window: int) -> list[tuple[Sequences, tuple[int, int]]]:
    """Returns the near part, and the far one if it has keys, each with its window."""
    near_sizes, far_sizes = sizes.tolist()
    tensors = indices.split(near_sizes[:3] + far_sizes[:3])
    near = Sequences._make([*tensors[:3], *near_sizes[3:]]), causal_sides(window)
    far = Sequences._make([*tensors[3:], *far_sizes[3:]]), _WHOLE
    return [near, far] if far_sizes[0] else [near]


@torch.library.custom_op("tuneproof::tree_attention", mutates_args=())
def _attention(
    query: Tensor, key: Tensor, value: Tensor, indices: Tensor, sizes: Tensor, window: int, scale: float | None
) -> tuple[Tensor, Tensor]:
    """It is one operation, so that the backward pass keeps no copy of a key, and `torch.compile` leaves it alone."""
    results = [part.attend(query, key, value, sides, scale) for part, sides in _sequences(indices, sizes, window)]
    output, lse = results[0]
    for far_output, far_lse in results[1:]:
        far_lse = far_lse.masked_fill(far_lse.isinf(), -torch.inf)  # the kernel gives infinity where there is no key
        lse = lse.logaddexp(far_lse)
        far_share = (far_lse - lse).exp().T[:, :, None]
        output = output.lerp(far_output, far_share.to(output.dtype))
    return output.contiguous(), lse.contiguous()


@torch.library.custom_op("tuneproof::tree_attention_backward", mutates_args=())
def _gradients(
    output_gradient: Tensor,
    output: Tensor,
    lse: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    indices: Tensor,
    sizes: Tensor,
    window: int,
    scale: float | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`varlen_attn` gives no gradient through its log-sum-exps, so this calls its backward kernel itself.

    Given the joined output and log-sum-exps, that kernel returns a part's exact share of each gradient.
    """
    no_dropout = torch.empty(2, dtype=torch.uint64, device=query.device)
    query_gradients = []
    key_gradient = key.new_zeros(key.shape)
    value_gradient = value.new_zeros(value.shape)
    for part, sides in _sequences(indices, sizes, window):
        gathered = key.index_select(0, part.key_places), value.index_select(0, part.key_places)
        of_query, of_keys, of_values = torch.ops.torch_attn._varlen_attn_backward(
            output_gradient, query, *gathered, output, lse, *part[1:], sides == _CAUSAL, no_dropout, scale, list(sides)
        )
        query_gradients.append(of_query)
        key_gradient.index_add_(0, part.key_places, of_keys)
        value_gradient.index_add_(0, part.key_places, of_values)
    return reduce(torch.add, query_gradients).contiguous(), key_gradient, value_gradient


def _keep_for_backward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.window, ctx.scale = inputs
    ctx.save_for_backward(*output, *tensors)


def _backward(context: Any, output_gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    return *_gradients(output_gradient, *context.saved_tensors, context.window, context.scale), None, None, None, None


_attention.register_autograd(_backward, setup_context=_keep_for_backward)
# What the results look like, for `torch.compile`.
_attention.register_fake(
    lambda query, *_: (query.new_empty(query.shape), query.new_empty(query.shape[1::-1], dtype=torch.float32))
)
_gradients.register_fake(lambda *tensors: tuple(states.new_empty(states.shape) for states in tensors[3:6]))
