"""Load a model onto the devices that this process was given."""

import gc
import inspect
import os
import warnings
from copy import deepcopy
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
from webui.data.tokens import Inputs
from webui.models import quantised, spread
from webui.models.folder import overflows_float16, text_config, trained_tokens
from webui.models.locate import Source
from webui.models.precision import choose_precision, wanted_precision
from webui.models.shape import loaded_bits
from webui.models.tensors import ADAPTER_WEIGHTS, is_spare_copy, read_header, read_tensors
from webui.models.tokenizer import load_config

_WEIGHTS_SHARE = 0.85  # of a card's free memory
# Some quantised layers fetch code from the hub and run it, whatever `from_pretrained` is told.
os.environ.setdefault("USE_HUB_KERNELS", "NO")


def device() -> str:
    """ "cuda", "mps" or "cpu", as the queue decided. A GPU that torch can't use is an error, not a slow run."""
    kind = os.environ.get("TUNEPROOF_DEVICE", "cpu")
    if not getattr(torch, kind).is_available():
        raise error("cuda_mismatch.unusable", device=kind, torch=torch.__version__)
    return kind


def precision_here(source: Source, stored: str | None = None) -> str:
    kind = device()
    has_bfloat16 = kind == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return choose_precision(kind, has_bfloat16, stored, not overflows_float16(source.weights))


def serving_precision(source: Source) -> str:
    return precision_here(source, wanted_precision(source))


def _model_class(source: Source, config: Any) -> Any:
    needs_tower = source.vision or type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING
    has_tower = type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    return AutoModelForImageTextToText if has_tower and needs_tower else AutoModelForCausalLM


def _placement(source: Source, config: Any, precision: str, rooms: dict[spread.Place, int]) -> Any:
    with torch.device("meta"):
        empty = _model_class(source, config).from_config(deepcopy(config), trust_remote_code=source.trust_remote_code)
    width, bits = getattr(torch, precision).itemsize, 4 if source.quantize else loaded_bits(source.weights)
    found = spread.device_map(empty, rooms, (bits + 0.5) / 8 if bits else width, width)
    used = sorted({*found.values()}, key=str)
    spread.check_copies([torch.device(each) for each in used if isinstance(each, int)])
    return found if len(used) > 1 else {"": used[0]}


def load_model(
    source: Source,
    precision: str,
    *,
    placement: str | dict[spread.Place, int] | None = None,
    with_adapter: bool = False,
) -> Any:
    """In eval mode, with its adapter if it has one. Refuses what transformers and PEFT would only warn about.

    `placement` is one device, or the bytes free on each. Without it the model spreads over the visible GPUs, and what
    doesn't fit stays on the CPU. `with_adapter` says that one will be added.
    """
    read_tensors(source.weights)  # a missing or cut file gets its own message
    config = load_config(source)
    more = quantised.loading(source, config, precision, with_adapter or bool(source.adapter))
    if placement is None and device() == "cuda":
        free: dict[spread.Place, int] = {
            each: int(_WEIGHTS_SHARE * torch.cuda.mem_get_info(each)[0]) for each in range(torch.cuda.device_count())
        }
        placement = {**free, "cpu": 0}
    try:
        if isinstance(placement, dict):
            more |= {"device_map": _placement(source, config, precision, placement), "offload_folder": gettempdir()}
        model, info = _model_class(source, config).from_pretrained(
            source.weights,
            config=config,
            dtype=getattr(torch, precision),
            trust_remote_code=source.trust_remote_code,
            use_safetensors=True,
            use_kernels=False,  # by default it would fetch code from the hub and run it
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            generation_config=GenerationConfig(),  # callers state every sampling setting themselves
            **{"device_map": placement or device()} | more,
        )
    except ValueError as cause:
        if "Unrecognized configuration class" in str(cause):
            raise error(
                "model_unsupported.any", model=source.base, type=text_config(source.weights).get("model_type")
            ) from cause
        raise
    if wrong := sorted([*info["missing_keys"], *(each[0] for each in info["mismatched_keys"])]):
        raise error("weights_mismatch.missing", count=len(wrong), example=wrong[0], model=source.base)
    quantised.settle(model)
    return (add_adapter(model, source) if source.adapter else model).eval()


def add_adapter(model: Any, source: Source, key: str = "default", trainable: bool = False) -> Any:
    """The model may have others already."""
    assert source.adapter
    tensors = read_header(source.adapter / ADAPTER_WEIGHTS)
    embedding = model.get_input_embeddings()
    inner = model.get_base_model() if isinstance(model, PeftModel) else model
    name = next(name for name, module in inner.named_modules() if module is embedding)
    for tensor, info in tensors.items():  # added tokens come with a whole, larger embedding
        if tensor.removesuffix(".weight").removesuffix(".base_layer").endswith(name) and info.shape[0] != len(
            embedding.weight
        ):
            model.resize_token_embeddings(info.shape[0], mean_resizing=False)
    if (rows := max(trained_tokens(source.adapter), default=0) + 1) > model.config.get_text_config().vocab_size:
        model.resize_token_embeddings(rows, mean_resizing=False)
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
    unused = [each for each in result.unexpected_keys if not is_spare_copy(each, tensors)]
    if wrong := sorted([*unused, *result.missing_keys]):
        raise error("adapter_mismatch.names", count=len(wrong), total=len(tensors), example=wrong[0], base=source.base)
    return tuned


def image_inputs(model: Any, images: Inputs | None, length: int) -> Inputs:
    """A processor's tensors, for a sequence that has grown from its prompt to this length."""
    found = {}
    for name, values in (images or {}).items():
        if name != "input_ids" and images and values.shape == images["input_ids"].shape:  # a mark for each token
            values = torch.nn.functional.pad(values, (0, length - values.shape[1]))
        found[name] = values.to(model.device, model.dtype if values.is_floating_point() else None)
    return {name: values for name, values in found.items() if name not in ("input_ids", "attention_mask")}


def _unwrapped(model: Any) -> Any:
    inner = getattr(model, "module", model)  # as wrapped for several processes
    return inner.get_base_model() if isinstance(inner, PeftModel) else inner


def can_skip_logits(model: Any) -> bool:
    return "logits_to_keep" in inspect.signature(_unwrapped(model).forward).parameters


def logits_at(
    model: Any,
    ids: torch.Tensor,
    positions: torch.Tensor,
    mask: torch.Tensor | None = None,
    images: Inputs | None = None,
) -> torch.Tensor:
    """Logits at these positions only. Where the model allows, the others are never computed."""
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids) if mask is None else mask, "use_cache": False}
    inputs |= image_inputs(_unwrapped(model), images, ids.shape[1])
    if can_skip_logits(model):
        return model(**inputs, logits_to_keep=positions).logits
    return model(**inputs).logits[:, positions]


def spare_tokens(model: Any, tokenizer: Any) -> int:
    """How many of the tokenizer's tokens have no row in the embedding."""
    return max(0, len(tokenizer) - len(model.get_input_embeddings().weight))


def release_memory() -> None:
    """Give back what dropped models held, before another process needs it."""
    gc.collect()
    if device() != "cpu":
        getattr(torch, device()).empty_cache()
