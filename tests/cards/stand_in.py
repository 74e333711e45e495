"""A stand-in for an NVIDIA card: torch's meta device, which has shapes and no values, behind the card's own back end.

It runs the card's branches of the code at a model's full size, and counts what they ask of the device. It sees no
values, no choice of kernel, no fragmentation and no time. Whatever is read back from it is zero.
"""

import weakref
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import torch
from bitsandbytes.functional import quantize_4bit
from bitsandbytes.nn import Linear4bit, Params4bit
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from webui.forward.prefix_tree import flash
from webui.models.backend import BACKENDS, CudaBackend
from webui.models.device_profile import CARD
from webui.models.mixture import experts
from webui.models.mixture.packed_experts import pack_mxfp4, pack_nf4

aten = torch.ops.aten
META = torch.device("meta")
_MATMULS = (aten.mm, aten.addmm, aten.addmm_, aten.bmm, aten.baddbmm, aten._grouped_mm)
_ALLOCATIONS = (aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten._unsafe_view, aten.detach)
# These touch only the rows that they are given, however large their first argument.
_LOOKUPS = (aten.embedding, aten.index_select, aten.index, aten.gather)
_UPDATES = (aten.index_copy_, aten.index_put_, aten.scatter_add_)
_OWN_OPERATIONS = {  # what these do is counted, and not they themselves
    torch.ops.tuneproof.tree_attention.default: flash._attention._init_fn,
    torch.ops.tuneproof.tree_attention_backward.default: flash._gradients._init_fn,
}
_SHAPES = {}  # of each operation's result, or None if it is done in place


@dataclass
class Counts:
    launches: int = 0
    traffic: int = 0  # bytes read and written outside the matmuls
    to_host: int = 0  # bytes
    waits: int = 0  # copies to the host and blocking copies from it, each of which waits for the card
    peak: int = 0  # of the live tensors, with the card's runtime
    float32_matmuls: int = 0  # the size of the largest, in multiplications


class _Autocast(torch.autocast):
    """The meta device has none. The card's kernels below follow the CPU's switch, which checkpointing restores."""

    def __init__(self, device_type, *arguments, **options):
        super().__init__("cpu" if device_type == "meta" else device_type, *arguments, **options)


def _is_autocast_enabled(device_type="cpu", ask=torch.is_autocast_enabled):
    """PEFT asks without naming a device, which means a card."""
    return ask("cpu" if device_type == "meta" else device_type)


class StandInBackend(CudaBackend):
    runs_triton = False
    captures_graphs = False
    has_fused_adamw = False  # torch refuses it on the meta device

    def __init__(self, card):
        super().__init__(META)
        self._card = card

    @property
    def generation(self):
        return self._card.generation

    def upload(self, tensor):
        return tensor.to(META, non_blocking=True)

    def generator(self, seed):
        return torch.Generator()

    def free_bytes(self, processes=1):
        return self._card.total_bytes - int(CARD.runtime_bytes) - self._card.live_bytes

    def peak_bytes(self, processes=1):
        return self._card.counts.peak

    def empty_cache(self):
        pass


class StandInCard(TorchDispatchMode):
    def __init__(self, gigabytes, generation=8):
        super().__init__()
        self.total_bytes = gigabytes * 2**30
        self.generation = generation
        self.counts = Counts()
        self.live_bytes = 0
        self._live = set()

    @contextmanager
    def plugged_in(self):
        kernels = _card_kernels()
        BACKENDS["meta"] = lambda device: StandInBackend(self)
        try:
            with patch.multiple(torch, autocast=_Autocast, is_autocast_enabled=_is_autocast_enabled), self:
                yield self
        finally:
            del BACKENDS["meta"]
            kernels._destroy()

    @contextmanager
    def counting(self):
        self.counts = Counts(peak=self.live_bytes + int(CARD.runtime_bytes))
        yield self.counts
        self.counts = Counts()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = options or {}
        if operator in _OWN_OPERATIONS:
            with self:
                return _OWN_OPERATIONS[operator](*arguments)
        inputs = _tensors_in([*arguments, *options.values()])
        on_card = [tensor for tensor in inputs if tensor.is_meta]
        kind = operator.overloadpacket
        if on_card and kind is aten._local_scalar_dense:
            self._note_read(on_card[0])
            return torch.zeros((), dtype=on_card[0].dtype).item()
        if on_card and kind is aten._to_copy and options.get("device", META).type == "cpu":
            self._note_read(on_card[0])
            return _zeros(on_card[0].shape, options.get("dtype") or on_card[0].dtype)
        if _is_blocking_upload(kind, inputs, options):
            self.counts.waits += 1
        if on_card and kind not in (aten.copy_, aten.index, aten.index_put_, aten.index_put):
            assert all(tensor.is_meta or not tensor.ndim for tensor in inputs), f"{operator} mixes two devices"

        result = _run(operator, arguments, options) if on_card else operator(*arguments, **options)
        outputs = [tensor for tensor in _tensors_in(result) if tensor.is_meta]
        for tensor in outputs:
            self._hold(tensor.untyped_storage())
        if (outputs or on_card) and not operator.is_view and kind not in _ALLOCATIONS:
            self._note_launch(operator, on_card, outputs)
        return result

    def _note_read(self, tensor):
        self.counts.waits += 1
        self.counts.to_host += tensor.nbytes

    def _note_launch(self, operator, inputs, outputs):
        counts = self.counts
        kind = operator.overloadpacket
        counts.launches += 1
        if kind in _MATMULS:
            left, right = [tensor for tensor in inputs if tensor.is_floating_point()][-2:]
            assert left.dtype == right.dtype, f"{operator} of {left.dtype} and {right.dtype}"
            if left.dtype == torch.float32:
                counts.float32_matmuls = max(counts.float32_matmuls, left.numel() * right.shape[-1])
        elif kind in _LOOKUPS:
            counts.traffic += 2 * outputs[0].nbytes
        elif kind in _UPDATES:
            counts.traffic += 2 * inputs[-1].nbytes
        elif "gemm" not in operator.name():
            counts.traffic += sum(tensor.nbytes for tensor in (*inputs, *outputs))

    def _hold(self, storage):
        if id(storage) not in self._live:
            self._live.add(id(storage))
            self.live_bytes += storage.nbytes()
            self.counts.peak = max(self.counts.peak, self.live_bytes + int(CARD.runtime_bytes))
            weakref.finalize(storage, self._release, id(storage), storage.nbytes())

    def _release(self, identity, size):
        self._live.remove(identity)
        self.live_bytes -= size


def _is_blocking_upload(kind, inputs, options):
    """Such as a plain `to`, or a list as an index. `new_tensor` is one too, but copies nothing to the meta device."""
    from_host = [tensor for tensor in inputs if not tensor.is_meta and tensor.ndim]
    if kind is aten._to_copy:
        return from_host and options.get("device") == META and not options.get("non_blocking")
    return from_host and kind in (aten.index, aten.index_put_, aten.index_put) and inputs[0].is_meta


def _zeros(shape, dtype):
    """Offloaded activations would fill this machine's memory."""
    return torch.zeros((), dtype=dtype).expand(shape) if shape.numel() > 2**24 else torch.zeros(shape, dtype=dtype)


def _tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in _tensors_in(part)]
    return [value] if isinstance(value, torch.Tensor) else []


def _signature(value):
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype, value.is_meta
    return tuple(map(_signature, value)) if isinstance(value, list | tuple) else (type(value), value)


def _run(operator, arguments, options):
    """torch works out the meta device's shapes in Python, which is slow. A model's layers repeat, so they are kept."""
    if operator.is_view or operator.overloadpacket in _ALLOCATIONS:
        return operator(*arguments, **options)
    signature = operator, _signature([*arguments, *options.items()])
    if signature in _SHAPES:
        if _SHAPES[signature] is None:
            return arguments[0]
        shape, stride, dtype, _ = _SHAPES[signature]
        return torch.empty_strided(shape, stride, dtype=dtype, device=META)
    result = operator(*arguments, **options)
    if result is arguments[0]:
        _SHAPES[signature] = None
    elif isinstance(result, torch.Tensor) and result.is_meta and not operator._schema.is_mutable:
        _SHAPES[signature] = _signature(result)
    return result


def _autocast(*tensors):
    if not torch.is_autocast_enabled("cpu"):
        return tensors
    return [tensor if tensor is None else tensor.to(torch.get_autocast_dtype("cpu")) for tensor in tensors]


def _linear(inputs, weight, bias=None):
    inputs, weight, bias = _autocast(inputs, weight, bias)
    return inputs @ weight.T if bias is None else inputs @ weight.T + bias


def _attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, *, scale=None, enable_gqa=False):
    """As on a card: flash attention without a mask, and else the memory-efficient kernel. Neither keeps its scores."""
    query, key, value = _autocast(query, key, value)
    if attn_mask is None and query.dtype != torch.float32:
        return aten._scaled_dot_product_flash_attention(query, key, value, dropout_p, is_causal, scale=scale)[0]
    assert query.shape[1] == key.shape[1], "only the quadratic kernel takes a mask with grouped heads"
    if attn_mask is not None:
        attn_mask = attn_mask.to(query.dtype).expand(*query.shape[:3], key.shape[2])
    return aten._scaled_dot_product_efficient_attention(query, key, value, attn_mask, True, dropout_p, is_causal)[0]


class _RmsNorm(torch.autograd.Function):
    """Reads, writes and keeps what a card's kernel does. On the meta device torch would take it apart."""

    @staticmethod
    def forward(context, hidden):
        context.save_for_backward(hidden)
        return hidden.contiguous().neg()

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0].contiguous()


def _card_kernels():
    library = torch.library.Library("aten", "IMPL")
    library.impl("rms_norm", lambda hidden, *_: _RmsNorm.apply(hidden), "AutogradMeta")
    library.impl("linear", _linear, "AutogradMeta")
    library.impl("scaled_dot_product_attention", _attention, "AutogradMeta")
    return library


def load(folder, precision="bfloat16", nf4=False):
    """The model that the folder's config describes, on the stand-in card."""
    config = AutoConfig.from_pretrained(folder)
    is_mxfp4 = bool(vars(config).pop("quantization_config", None))
    loader = AutoModelForImageTextToText if hasattr(config, "vision_config") else AutoModelForCausalLM
    with META:
        model = loader.from_config(config, dtype=getattr(torch, precision))
        if nf4:
            _quantize(model, is_mxfp4)
    return model.eval()


def _quantize(model, is_mxfp4):
    for module in filter(experts.is_stacked, model.modules()):
        for name in experts.PROJECTIONS:
            weights = getattr(module, name).data
            if is_mxfp4:
                codes = weights.mT.unflatten(2, (-1, 32))[..., :16]
                setattr(module, name, pack_mxfp4(module, name, codes, codes[..., 0], model.dtype))
            else:
                setattr(module, name, pack_nf4(module, name, weights))
    experts.keep_adapters_apart(model)
    for name, layer in list(model.get_decoder().named_modules()):
        if isinstance(layer, torch.nn.Linear):
            packed = Linear4bit(layer.in_features, layer.out_features, False, model.dtype, quant_type="nf4")
            data, state = quantize_4bit(layer.weight.data, quant_type="nf4", compress_statistics=True)
            packed.weight = Params4bit(data, quant_state=state, quant_type="nf4", bnb_quantized=True, module=packed)
            model.get_decoder().set_submodule(name, packed)
    model.is_loaded_in_4bit = True
