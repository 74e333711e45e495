"""Quantized bases: how each kind is loaded so that an adapter can train on it, and how it is dequantized."""

import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import BitsAndBytesConfig

from webui.core.workspace import write_json
from webui.models.folder import NF4_WITH_EXPERTS
from webui.models.locate import Source
from webui.models.mixture import experts
from webui.models.size.shape import quant_method
from webui.models.stored.tensors import INDEX, read_tensors
from webui.models.stored.values import read_tensor
from webui.system import programs

# The faster kernels have no backward pass, and some round differently from one call to the next.
_PLAIN_KERNELS = {"gptq": "torch", "awq": "torch_awq"}
# The output head, and the vision and audio towers.
_NOT_QUANTIZED = ["lm_head", r".*\b(vis|audio|connector|multi_modal|embed_vision|embed_audio)"]
_SHARD_BYTES = 2**29
_COLUMNS_PER_PASS = 2048

_NamedTensors = Iterator[tuple[str, torch.Tensor]]


def prepare_loading(source: Source, config: Any, precision: str, with_adapter: bool) -> dict[str, Any]:
    """Adjusts the config to the model's quantization, and returns the further arguments for `from_pretrained`."""
    method = str(quant_method(source.weights))
    if source.quantize or method == "bitsandbytes":
        programs.require_module("bitsandbytes")
    if method in _PLAIN_KERNELS:
        programs.require_module("gptqmodel")
        programs.require_module("optimum")
        os.environ.setdefault("GPTQMODEL_CPU_WORKERS", "2")
        torch.compiler.set_stance("force_eager")  # it would compile each layer's unpacking, and need a compiler
        config.quantization_config["backend"] = _PLAIN_KERNELS[method]
    elif method == "mxfp4" and source.quantize:  # `packed_experts.py` reads its experts
        del config.quantization_config
    elif method in ("mxfp4", "fp8"):
        config.quantization_config["dequantize"] = True
    elif method == "compressed-tensors":
        programs.require_module("compressed_tensors")
        if with_adapter:
            config.quantization_config["dequantize"] = True
    if not source.quantize:
        return {}
    quantization_config = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_compute_dtype=precision,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        llm_int8_skip_modules=_NOT_QUANTIZED,
    )
    if source.quantize == NF4_WITH_EXPERTS:
        import_module("webui.models.mixture.packed_experts")  # which needs bitsandbytes, and registers this method
        quantization_config.quant_method = NF4_WITH_EXPERTS
    return {"quantization_config": quantization_config}


def disable_cpu_repacking(model: Any) -> None:
    """Stops bitsandbytes from repacking a layer at its first inference, as it does on some CPUs.

    A repacked layer rounds more, and can't train.
    """
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False


def is_linear(module: torch.nn.Module) -> bool:
    return hasattr(module, "in_features") and hasattr(module, "out_features")


def _is_quantized_linear(module: torch.nn.Module) -> bool:
    if any(module.children()) or not is_linear(module):
        return False
    tensors = module.state_dict(keep_vars=True)
    if not tensors:
        return False
    # compressed-tensors keeps torch's own class, and adds its scales to it.
    return type(module) is not torch.nn.Linear or "weight_scale" in tensors


def _dequantized_linear(name: str, layer: Any, dtype: torch.dtype) -> _NamedTensors:
    """Yields a quantized layer's weight and bias, and leaves the layer without its bias.

    Whatever the packing, the weight is the layer's output for the identity matrix.
    """
    device = next(iter(layer.state_dict(keep_vars=True).values())).device
    bias = getattr(layer, "bias", None)
    layer.bias = None
    columns = []
    for indices in torch.arange(layer.in_features, device=device).split(_COLUMNS_PER_PASS):
        identity_rows = torch.nn.functional.one_hot(indices, layer.in_features).to(dtype)
        columns.append(layer(identity_rows).cpu())
        del identity_rows  # or it would still take memory while the next is made
    yield f"{name}.weight", torch.cat(columns).T
    if bias is not None:
        yield f"{name}.bias", bias.to(dtype)


@torch.no_grad()
def _dequantized_tensors(model: Any) -> _NamedTensors:
    seen = set()
    for name, module in model.named_modules():
        if _is_quantized_linear(module):
            yield from _dequantized_linear(name, module, model.dtype)
            continue
        for key, tensor in module.state_dict(keep_vars=True).items():
            belongs_to_child = "." in key
            if not belongs_to_child and id(tensor) not in seen:  # a tied head is written once
                seen.add(id(tensor))
                is_packed = experts.is_packed(module) and key in module.packed
                yield f"{name}.{key}".lstrip("."), experts.weights_of(module, key) if is_packed else tensor


def _unpacked_experts(blocks: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """Returns MXFP4 experts in bfloat16, which holds their values exactly. One at a time saves memory."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    count, out_features = blocks.shape[:2]
    in_features = 2 * blocks[0, 0].numel()  # a byte holds two values
    unpacked = torch.empty(count, in_features, out_features, dtype=torch.bfloat16)
    for expert in range(count):
        unpacked[expert] = convert_moe_packed_tensors(blocks[expert, None], scales[expert, None])[0]
    return unpacked


def _without_mxfp4(weights: Path) -> _NamedTensors:
    tensors = read_tensors(weights)
    for name, info in tensors.items():
        if name.endswith("_blocks"):
            plain_name = name.removesuffix("_blocks")
            scales_name = f"{plain_name}_scales"
            blocks = read_tensor(info.file, name)
            scales = read_tensor(tensors[scales_name].file, scales_name)
            yield plain_name, _unpacked_experts(blocks, scales)
        elif not name.endswith("_scales"):
            yield name, read_tensor(info.file, name)


def unpack_mxfp4(weights: Path, folder: Path) -> None:
    """Writes an MXFP4 model's weights in bfloat16. It goes from file to file, so the model is never loaded."""
    _write_shards(_without_mxfp4(weights), folder)


def write_dequantized(model: Any, folder: Path) -> None:
    """Writes a loaded model's weights, dequantized. The model is of no use afterwards."""
    _write_shards(_dequantized_tensors(model), folder)


def _write_shards(tensors: _NamedTensors, folder: Path) -> None:
    """Writes one shard at a time, so that the dequantized model is never all in memory."""
    shard: dict[str, torch.Tensor] = {}
    weight_map: dict[str, str] = {}

    def write_shard() -> None:
        number = len(set(weight_map.values())) + 1
        file = f"model-{number:05}.safetensors"
        save_file(shard, folder / file, metadata={"format": "pt"})
        weight_map.update(dict.fromkeys(shard, file))
        shard.clear()

    for name, tensor in tensors:
        if sum(held.nbytes for held in shard.values()) > _SHARD_BYTES:
            write_shard()
        shard[name] = tensor.detach().cpu().contiguous()
    write_shard()
    write_json(folder / INDEX, {"metadata": {}, "weight_map": weight_map})
