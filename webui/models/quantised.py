"""Bases with quantised weights: how each kind is loaded so that an adapter can train on it, and its plain weights."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import BitsAndBytesConfig

from webui.core.workspace import write_json
from webui.models.locate import Source
from webui.models.precision import quantisation
from webui.models.tensors import INDEX, read_tensors
from webui.models.values import read_tensor
from webui.system import programs

# The faster kernels have no backward pass, and some round differently from one call to the next.
_PLAIN_KERNELS = {"gptq": "torch", "awq": "torch_awq"}
_KEPT_WHOLE = ["lm_head", r".*\b(vis|audio|connector|multi_modal|embed_vision|embed_audio)"]  # the head, and towers
_SHARD_BYTES, _PROBED_COLUMNS = 2**29, 2048


def loading(source: Source, config: Any, precision: str, with_adapter: bool) -> dict[str, Any]:
    """More arguments for `from_pretrained`. It may change the config."""
    method = str(quantisation(source.weights).get("quant_method"))
    if source.quantize or method == "bitsandbytes":
        programs.require_module("bitsandbytes")
    if method in _PLAIN_KERNELS:
        programs.require_module("gptqmodel")
        programs.require_module("optimum")
        os.environ.setdefault("GPTQMODEL_CPU_WORKERS", "2")
        torch.compiler.set_stance("force_eager")  # it would compile each layer's unpacking, and need a compiler
        config.quantization_config["backend"] = _PLAIN_KERNELS[method]
    elif method in ("mxfp4", "fp8"):
        config.quantization_config["dequantize"] = True
    elif method == "compressed-tensors":
        programs.require_module("compressed_tensors")
        config.quantization_config.update({"dequantize": True} if with_adapter else {})
    if not source.quantize:
        return {}
    settings = {
        "bnb_4bit_quant_type": source.quantize,
        "bnb_4bit_use_double_quant": True,
        "llm_int8_skip_modules": _KEPT_WHOLE,
    }
    return {"quantization_config": BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_compute_dtype=precision, **settings)}


def settle(model: Any) -> None:
    """On some CPUs bitsandbytes repacks a layer at its first inference. It then rounds more, and can't train."""
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False


def is_linear(module: torch.nn.Module) -> bool:
    return hasattr(module, "in_features") and hasattr(module, "out_features")


@torch.no_grad()
def _plain_tensors(model: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """A layer's weights are what it makes of the identity matrix, whatever its packing."""
    seen = set()
    for name, module in model.named_modules():
        own = dict(module.state_dict(keep_vars=True)) if not any(module.children()) else None
        if own and is_linear(module) and (type(module) is not torch.nn.Linear or "weight_scale" in own):
            place, bias = next(iter(own.values())).device, getattr(module, "bias", None)
            module.bias, columns = None, []
            for ids in torch.arange(module.in_features, device=place).split(_PROBED_COLUMNS):
                columns.append(module(torch.nn.functional.one_hot(ids, module.in_features).to(model.dtype)).cpu())
            yield f"{name}.weight", torch.cat(columns).T
            yield from [] if bias is None else [(f"{name}.bias", bias.to(model.dtype))]
            continue
        direct = {key: each for key, each in module.state_dict(keep_vars=True).items() if "." not in key}
        for key, tensor in direct.items():
            if id(tensor) not in seen:  # a tied head is written once
                seen.add(id(tensor))
                yield f"{name}.{key}".lstrip("."), tensor


def _without_mxfp4(weights: Path) -> Iterator[tuple[str, torch.Tensor]]:
    """bfloat16 holds every value of MXFP4 exactly."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    tensors = read_tensors(weights)
    for name, info in tensors.items():
        if name.endswith("_blocks"):
            plain_name = name.removesuffix("_blocks")
            blocks = read_tensor(info.file, name)
            scales = read_tensor(tensors[f"{plain_name}_scales"].file, f"{plain_name}_scales")
            unpacked = torch.empty(len(blocks), 2 * blocks[0, 0].numel(), blocks.shape[1], dtype=torch.bfloat16)
            for expert in range(len(blocks)):
                unpacked[expert] = convert_moe_packed_tensors(blocks[expert, None], scales[expert, None])[0]
            yield plain_name, unpacked
        elif not name.endswith("_scales"):
            yield name, read_tensor(info.file, name)


def unpack_mxfp4(weights: Path, folder: Path) -> None:
    """From file to file, so the model is never loaded."""
    _write_shards(_without_mxfp4(weights), folder)


def write_plain(model: Any, folder: Path) -> None:
    _write_shards(_plain_tensors(model), folder)


def _write_shards(tensors: Iterator[tuple[str, torch.Tensor]], folder: Path) -> None:
    """A shard at a time, so that the plain model is never all in memory."""
    shard, places = dict[str, torch.Tensor](), dict[str, str]()

    def flush() -> None:
        file = f"model-{len({*places.values()}) + 1:05}.safetensors"
        save_file(shard, folder / file, {"format": "pt"})
        places.update(dict.fromkeys(shard, file))
        shard.clear()

    for name, tensor in tensors:
        if sum(each.nbytes for each in shard.values()) > _SHARD_BYTES:
            flush()
        shard[name] = tensor.detach().cpu().contiguous()
    flush()
    write_json(folder / INDEX, {"metadata": {}, "weight_map": places})
