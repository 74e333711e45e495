"""Call a model for the logits of chosen positions, with or without images."""

import inspect
from typing import Any

import torch
from peft import PeftModel

from webui.data.tokenize.chat_format import Inputs


def image_inputs(model: Any, images: Inputs | None, length: int) -> Inputs:
    """Returns a processor's tensors on the model's device, for a prompt that has grown to `length` tokens."""
    if not images:
        return {}
    inputs = {}
    for name, values in images.items():
        if name in ("input_ids", "attention_mask"):
            continue
        has_value_per_token = values.shape == images["input_ids"].shape
        if has_value_per_token:
            values = torch.nn.functional.pad(values, (0, length - values.shape[1]))
        dtype = model.dtype if values.is_floating_point() else None
        inputs[name] = values.to(model.device, dtype)
    return inputs


def _unwrapped(model: Any) -> Any:
    inner = getattr(model, "module", model)  # as wrapped for distributed training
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
    """Returns the logits at these positions only. Where the model allows, the others are never computed."""
    if mask is None:
        mask = torch.ones_like(ids)
    inputs = {"input_ids": ids, "attention_mask": mask, "use_cache": False}
    inputs |= image_inputs(_unwrapped(model), images, ids.shape[1])
    if can_skip_logits(model):
        return model(**inputs, logits_to_keep=positions).logits
    return model(**inputs).logits[:, positions]


def no_positions(device: torch.device) -> torch.Tensor:
    return torch.empty(0, dtype=torch.long, device=device)
