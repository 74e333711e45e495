"""Load a model onto the devices that this process was given."""

import ctypes
import gc
import os
import platform
import re
import warnings
from copy import deepcopy
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import torch
from peft import PeftConfig, PeftModel
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    GenerationConfig,
)

from webui.core.problems import error
from webui.models import quantized, spread
from webui.models.backend import backend_of
from webui.models.folder import overflows_float16, text_config, trained_tokens
from webui.models.locate import Source
from webui.models.mixture import experts
from webui.models.precision import choose_precision, wanted_precision
from webui.models.prompting.tokenizer import load_config
from webui.models.size.shape import loaded_bits
from webui.models.stored.tensors import (
    ADAPTER_WEIGHTS,
    TensorInfo,
    is_spare_copy,
    layer_name,
    read_header,
    read_tensors,
)

_WEIGHTS_SHARE = 0.9  # of a card's free memory
_NF4_BITS = 4
_SCALE_BITS = 0.5  # what a quantized weight's scales add to its own bits
# The levels that DDP, torch.compile, FSDP and activation checkpointing add to a layer's name.
_TORCH_WRAPPERS = re.compile(r"\b(module|_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
# Some quantized layers fetch code from the hub and run it, whatever `from_pretrained` is told.
os.environ.setdefault("USE_HUB_KERNELS", "NO")


def device() -> str:
    """Returns "cuda", "mps" or "cpu", as the queue decided. A GPU that torch can't use is an error, not a slow run."""
    kind = os.environ.get("TUNEPROOF_DEVICE", "cpu")
    if not getattr(torch, kind).is_available():
        raise error("cuda_mismatch.unusable", device=kind, torch=torch.__version__)
    return kind


def precision_here(source: Source, stored: str | None = None) -> str:
    """Returns the precision to run the model in on this process's device. `stored` is the one that it asks for."""
    kind = device()
    has_bfloat16 = backend_of(kind).has_bfloat16
    return choose_precision(kind, has_bfloat16, stored, float16_is_safe=not overflows_float16(source.weights))


def serving_precision(source: Source) -> str:
    return precision_here(source, wanted_precision(source))


def _model_class(source: Source, config: Any) -> Any:
    has_text_only_class = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING
    has_vision_class = type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if has_vision_class and (source.vision or not has_text_only_class):
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def _gpus_then_cpu() -> dict[spread.Place, int]:
    """Returns the bytes that weights may take on each visible GPU. The CPU comes last, and so takes the rest."""
    capacities: dict[spread.Place, int] = {}
    for index in range(torch.cuda.device_count()):
        free_bytes, _total = torch.cuda.mem_get_info(index)
        capacities[index] = int(_WEIGHTS_SHARE * free_bytes)
    capacities["cpu"] = 0
    return capacities


def _device_map(
    source: Source, config: Any, precision: str, capacities: dict[spread.Place, int]
) -> dict[str, spread.Place]:
    with torch.device("meta"):
        empty = _model_class(source, config).from_config(deepcopy(config), trust_remote_code=source.trust_remote_code)
    float_bytes = getattr(torch, precision).itemsize
    quantized_bits = _NF4_BITS if source.quantize else loaded_bits(source.weights)
    block_bytes = (quantized_bits + _SCALE_BITS) / 8 if quantized_bits else float_bytes
    device_map = spread.device_map(empty, capacities, block_bytes, float_bytes)
    places = sorted(set(device_map.values()), key=str)
    spread.check_copies([torch.device(place) for place in places if isinstance(place, int)])
    if len(places) == 1:
        return {"": places[0]}
    return device_map


def load_model(
    source: Source,
    precision: str,
    *,
    placement: str | dict[spread.Place, int] | None = None,
    with_adapter: bool = False,
) -> Any:
    """Loads a model in eval mode, with its adapter if it has one. Refuses what transformers and PEFT only warn about.

    `placement` is one device, or the bytes free on each. Without it the model spreads over the visible GPUs, and what
    doesn't fit stays on the CPU. `with_adapter` says that one will be added.
    """
    read_tensors(source.weights)  # a missing or truncated file gets its own message
    config = load_config(source)
    backend_of(device()).prepare()
    arguments = quantized.prepare_loading(source, config, precision, with_adapter or bool(source.adapter))
    if placement is None and device() == "cuda":
        placement = _gpus_then_cpu()
    try:
        if isinstance(placement, dict):
            arguments["device_map"] = _device_map(source, config, precision, placement)
            arguments["offload_folder"] = gettempdir()
        else:
            arguments["device_map"] = placement or device()
        model, loading_info = _model_class(source, config).from_pretrained(
            source.weights,
            config=config,
            dtype=getattr(torch, precision),
            trust_remote_code=source.trust_remote_code,
            use_safetensors=True,
            use_kernels=False,  # by default it would fetch code from the hub and run it
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            generation_config=GenerationConfig(),  # callers state every sampling setting themselves
            **arguments,
        )
    except ValueError as cause:
        if "Unrecognized configuration class" not in str(cause):
            raise
        model_type = text_config(source.weights).get("model_type")
        raise error("model_unsupported.any", model=source.base, type=model_type) from cause
    _require_all_weights(source, loading_info)
    quantized.disable_cpu_repacking(model)
    experts.keep_adapters_apart(model)
    release_memory()  # converting and stacking tensors leaves their first copies behind
    if source.adapter:
        model = add_adapter(model, source)
    return model.eval()


def _require_all_weights(source: Source, loading_info: dict[str, Any]) -> None:
    """Refuses a model in which transformers filled missing or misshapen weights with random values."""
    misshapen = [name for name, *_shapes in loading_info["mismatched_keys"]]
    not_loaded = sorted([*loading_info["missing_keys"], *misshapen])
    if not_loaded:
        raise error("weights_mismatch.missing", count=len(not_loaded), example=not_loaded[0], model=source.base)


def add_adapter(model: Any, source: Source, key: str = "default", trainable: bool = False) -> Any:
    """Loads the source's adapter under the name `key`, and returns the PEFT model. It may have others already."""
    assert source.adapter
    tensors = read_header(source.adapter / ADAPTER_WEIGHTS)
    _resize_for_added_tokens(model, source.adapter, tensors)
    config = PeftConfig.from_pretrained(str(source.adapter))
    config.inference_mode = not trainable
    try:
        with warnings.catch_warnings(action="ignore"):
            tuned = model if isinstance(model, PeftModel) else PeftModel(model, config, key)
            result = tuned.load_adapter(str(source.adapter), key, is_trainable=trainable, torch_device="cpu")
    except (RuntimeError, ValueError) as cause:
        if "size mismatch" not in str(cause) and "not found in the base model" not in str(cause):
            raise
        raise error("adapter_mismatch.shapes", base=source.base) from cause
    unused = [name for name in result.unexpected_keys if not is_spare_copy(name, tensors)]
    if renamed := _same_layer_otherwise_wrapped(unused, result.missing_keys):
        raise error("adapter_mismatch.wrapped", theirs=renamed[0], ours=renamed[1], base=source.base)
    unmatched = sorted([*unused, *result.missing_keys])
    if unmatched:
        raise error(
            "adapter_mismatch.names", count=len(unmatched), total=len(tensors), example=unmatched[0], base=source.base
        )
    experts.keep_adapters_apart(tuned)
    return tuned


def _same_layer_otherwise_wrapped(unused: list[str], missing: list[str]) -> tuple[str, str] | None:
    """Returns a layer's name in the adapter and in the model, if they differ only in the levels that wrap it."""

    def layers(tensors: list[str]) -> dict[str, str]:
        names = [name.removeprefix("base_model.model.").partition(".lora_")[0] for name in sorted(tensors)]
        return {layer_name(_TORCH_WRAPPERS.sub("", name)): name for name in names}

    ours = layers(missing)
    return next(((name, ours[layer]) for layer, name in layers(unused).items() if layer in ours), None)


def _resize_for_added_tokens(model: Any, adapter: Path, tensors: dict[str, TensorInfo]) -> None:
    """Gives the embedding as many rows as the adapter expects."""
    embedding = model.get_input_embeddings()
    base_model = model.get_base_model() if isinstance(model, PeftModel) else model
    embedding_name = next(name for name, module in base_model.named_modules() if module is embedding)
    # An adapter holds either a whole, larger embedding,
    for tensor_name, info in tensors.items():
        module_name = tensor_name.removesuffix(".weight").removesuffix(".base_layer")
        if module_name.endswith(embedding_name) and info.shape[0] != len(embedding.weight):
            model.resize_token_embeddings(info.shape[0], mean_resizing=False)
    # or only the rows of the tokens that it trained.
    needed_rows = max(trained_tokens(adapter), default=0) + 1
    if needed_rows > model.config.get_text_config().vocab_size:
        model.resize_token_embeddings(needed_rows, mean_resizing=False)


def spare_tokens(model: Any, tokenizer: Any) -> int:
    """Returns how many of the tokenizer's tokens have no row in the embedding."""
    return max(0, len(tokenizer) - len(model.get_input_embeddings().weight))


def release_memory() -> None:
    """Gives back the memory of models that were dropped, before another process needs it."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":  # workers tell it to keep freed memory, which makes steps faster
        ctypes.CDLL(None).malloc_trim(0)
    backend_of(device()).empty_cache()
