"""A mixture's experts by grouped matmuls, with LoRA kept apart from their weights, which may be packed in 4 bits.

PEFT adds the update to a copy of all of a block's experts in each pass, and computes a gradient of that size.
Experts in 16 bits still go that way in passes without a gradient, so that a reference is recorded as others run it.
"""

from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import Any, Protocol

import torch
from peft.tuners.lora import ParamWrapper
from torch import Tensor
from torch.nn.functional import grouped_mm, linear, one_hot
from torch.nn.utils.parametrize import is_parametrized

from webui.core.problems import error
from webui.models.backend import backend_of

PROJECTIONS = ("gate_up_proj", "down_proj")
_ALL = slice(None)
_PROOF_EXPERTS = 2
_PROOF_TOKENS = 64
_MOST_ERROR = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.1}  # as a share of the plain values


class Slab(Protocol):
    """Some consecutive outputs of every expert, packed. A block is unpacked one slab at a time."""

    def unpack(self, chosen: Tensor | slice) -> Tensor:
        """Returns those experts' weights, as (experts, outputs, inputs)."""


def is_stacked(module: Any) -> bool:
    """Returns whether the module holds a block's experts in the form that transformers gives most families."""
    is_gated = getattr(module, "has_gate", False) and hasattr(module, "is_transposed")
    return is_gated and not module.has_post_expert_norm


def is_packed(module: Any) -> bool:
    return is_stacked(module) and hasattr(module, "packed")


def weights_of(experts: Any, name: str, chosen: slice = _ALL) -> Tensor:
    """Returns a projection's weights in the layout of its parameter, unpacked if need be."""
    if not is_packed(experts):
        return getattr(experts, name)[chosen]
    by_output = torch.cat([slab.unpack(chosen) for slab in experts.packed[name]], 1)
    return by_output.mT if experts.is_transposed else by_output


def _grouped(inputs: Tensor, weights: Tensor, ends: Tensor) -> Tensor:
    """Multiplies the inputs up to each of `ends` by that expert's weights, which are (inputs, outputs)."""
    if backend_of(inputs.device).has_grouped_matmul:
        return grouped_mm(inputs, weights, offs=ends)
    parts = inputs.tensor_split(ends[:-1].tolist())
    return torch.cat([part @ matrix for part, matrix in zip(parts, weights, strict=True)])


class _PackedMatmul(torch.autograd.Function):
    """Unpacks the weights again for the backward pass, rather than keep them."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, slabs: list[Slab], ids: Tensor, ends: Tensor) -> Tensor:
        if len(ids) < len(ends) // 2:  # as in decoding, most experts are idle
            parts = [torch.bmm(inputs[:, None], slab.unpack(ids).mT)[:, 0] for slab in slabs]
        else:
            parts = [_grouped(inputs, slab.unpack(_ALL).mT, ends) for slab in slabs]
        context.slabs = slabs
        context.widths = [part.shape[1] for part in parts]
        context.save_for_backward(ends)
        return torch.cat(parts, 1)

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Any, None, None, None]:
        [ends] = context.saved_tensors
        pairs = zip(output_gradient.split(context.widths, 1), context.slabs, strict=True)
        return sum(_grouped(part.contiguous(), slab.unpack(_ALL), ends) for part, slab in pairs), None, None, None


def _experts_of(layer: Any) -> Any:
    return layer.get_base_layer() if isinstance(layer, ParamWrapper) else layer


def _adapters(layer: Any, name: str) -> Iterator[tuple[Any, str]]:
    """Yields each active adapter of a projection, with its wrapper. PEFT nests one wrapper for each projection."""
    while isinstance(layer, ParamWrapper):
        if layer.parameter_name == name and not layer.disable_adapters and not layer.merged:
            yield from ((layer, adapter) for adapter in layer.active_adapters if adapter in layer.lora_A)
        layer = layer.base_layer


def _update(wrapper: Any, adapter: str, inputs: Tensor, ids: Tensor) -> Tensor:
    """Takes each input through the matrices of all experts, and masks the others'. At so low a rank that is cheap."""
    count = wrapper.num_experts
    narrow = linear(inputs, wrapper.lora_A[adapter].weight.to(inputs.dtype)).unflatten(1, (count, -1))
    own = narrow * (wrapper.scaling[adapter] * one_hot(ids, count)[:, :, None]).to(narrow.dtype)
    return linear(own.mT.flatten(1), wrapper.lora_B[adapter].weight.to(inputs.dtype))


def _project(layer: Any, name: str, inputs: Tensor, ids: Tensor, ends: Tensor) -> Tensor:
    experts = _experts_of(layer)
    weights = getattr(experts, name)
    inputs = inputs.to(weights.dtype)
    if is_packed(experts):
        outputs = _PackedMatmul.apply(inputs, experts.packed[name], ids, ends)
    else:
        outputs = _grouped(inputs, weights if experts.is_transposed else weights.mT, ends)
    if experts.has_bias:
        outputs = outputs + getattr(experts, f"{name}_bias")[ids]
    for wrapper, adapter in _adapters(layer, name):
        outputs = outputs + _update(wrapper, adapter, inputs, ids)
    return outputs


def _forward(layer: Any, hidden: Tensor, chosen: Tensor, shares: Tensor) -> Tensor:
    """`chosen` has the experts of each token, and `shares` the weight of each in its sum."""
    experts = _experts_of(layer)
    assert not is_parametrized(experts), "An adapter was added without `keep_adapters_apart`."
    ids, order = chosen.flatten().sort()
    numbers = torch.arange(len(experts.down_proj), device=ids.device)
    ends = torch.searchsorted(ids, numbers, right=True, out_int32=True)
    gate_and_up = _project(layer, "gate_up_proj", hidden[order // chosen.shape[1]], ids, ends)
    outputs = _project(layer, "down_proj", experts._apply_gate(gate_and_up), ids, ends)
    by_token = torch.empty_like(outputs).index_copy_(0, order, outputs).unflatten(0, chosen.shape)
    return (by_token * shares[:, :, None]).sum(1).to(hidden.dtype)


def _forward_in_training(layer: Any, *routed: Tensor) -> Tensor:
    return _forward(layer, *routed) if torch.is_grad_enabled() else type(layer).forward(layer, *routed)


def _plain_forward(layer: Any, hidden: Tensor, chosen: Tensor, shares: Tensor) -> Tensor:
    """transformers' own, on a copy of the first few experts to which the update is added as PEFT adds it."""
    experts = _experts_of(layer)
    first = slice(_PROOF_EXPERTS)
    few = copy(experts)
    few.num_experts = _PROOF_EXPERTS
    for name in PROJECTIONS:
        weights = weights_of(experts, name, first)
        for wrapper, adapter in _adapters(layer, name):
            left, right, scale = wrapper.get_delta_factors(adapter)
            weights = weights + scale * left[first] @ right[first]
        vars(few)[name] = weights
    return type(experts).forward(few, hidden, chosen, shares)


@torch.enable_grad()
def _agrees_with_plain(layer: Any) -> bool:
    """Compares the outputs, and the gradients of the inputs and of what is trained."""
    experts = _experts_of(layer)
    weights = experts.down_proj
    width = weights.shape[2 if experts.is_transposed else 1]
    hidden = torch.randn(_PROOF_TOKENS, width, generator=torch.Generator().manual_seed(0)).to(weights).requires_grad_()
    chosen = torch.arange(_PROOF_EXPERTS, device=weights.device).expand(_PROOF_TOKENS, -1)
    shares = hidden[:, :_PROOF_EXPERTS].detach()
    sources = [hidden, *(parameter for parameter in layer.parameters() if parameter.requires_grad)]

    def results(forward: Any) -> list[Tensor]:
        outputs = forward(layer, hidden, chosen, shares)
        return [outputs.detach(), *torch.autograd.grad(outputs, sources, hidden.detach(), materialize_grads=True)]

    pairs = zip(results(_forward), results(_plain_forward), strict=True)
    limit = _MOST_ERROR[weights.dtype]
    return not any((own - plain).norm().nan_to_num(torch.inf) > limit * plain.norm() for own, plain in pairs)


def _layers(model: Any) -> list[Any]:
    """Returns each block's experts, or the outermost of PEFT's wrappers around them."""
    outside = (module for module in model.modules() if not isinstance(module, ParamWrapper))
    return [child for module in outside for child in module.children() if is_stacked(_experts_of(child))]


def keep_adapters_apart(model: Any) -> None:
    """Is called after a model is loaded, and after each adapter is added. Packed experts can run in no other way."""
    layers = [layer for layer in _layers(model) if is_packed(_experts_of(layer))]
    if layers and not _agrees_with_plain(layers[0]):
        raise error("model_unsupported.packed_experts", type=model.config.model_type)
    for layer in layers:
        layer.forward = partial(_forward, layer)


def train_adapters_apart(model: Any) -> bool:
    """Does the same for experts in 16 bits, in passes with a gradient. Returns whether no copies will be kept."""
    layers = [layer for layer in _layers(model) if isinstance(layer, ParamWrapper)]
    if not layers or is_packed(_experts_of(layers[0])):
        return bool(layers)
    if not _agrees_with_plain(layers[0]):
        return False
    for layer in layers:
        layer.forward = partial(_forward_in_training, layer)
    return True
