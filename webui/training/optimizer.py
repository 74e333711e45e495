"""From gradients to new weights: AdamW, its schedule, gradient clipping, and loss scaling in float16."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.nn.utils import clip_grads_with_norm_, get_total_norm
from transformers import get_scheduler
from transformers.trainer_pt_utils import get_parameter_names

from webui.models import load
from webui.models.backend import backend_of
from webui.training.distributed import process_group
from webui.training.plan import Plan

# Biases and norms get no weight decay. The patterns are those of transformers' Trainer.
_NOT_DECAYED = ["bias", "layernorm", "rmsnorm", r"(?:^|\.)norm(?:$|\.)", r"_norm(?:$|\.)"]


class Optimizer:
    def __init__(self, model: Any, plan: Plan) -> None:
        self._trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._max_grad_norm = plan.max_grad_norm
        groups = _parameter_groups(model, plan.weight_decay)
        self.adamw = torch.optim.AdamW(groups, lr=plan.learning_rate, fused=backend_of(model.device).has_fused_adamw)
        self.schedule = get_scheduler(
            "constant_with_warmup" if plan.schedule == "constant" else plan.schedule,
            self.adamw,
            num_warmup_steps=plan.warmup_steps,
            num_training_steps=plan.max_steps,
        )
        # Small gradients would vanish in float16. A scaler that is not enabled passes everything through.
        self.scaler = torch.amp.GradScaler(load.device(), enabled=plan.precision == "float16")

    @property
    def learning_rate(self) -> float:
        return self.schedule.get_last_lr()[0]

    @property
    def is_sharded(self) -> bool:
        """Whether each process has a state of its own."""
        return any(map(process_group.is_sharded, self._trained))

    def backward(self, loss: torch.Tensor) -> None:
        self.scaler.scale(loss).backward()

    def step(self) -> torch.Tensor:
        """Updates the weights, clears the gradients, and returns the norm that these had before clipping."""
        self.scaler.unscale_(self.adamw)
        gradient_norm = self._clip_gradients()
        self.scaler.step(self.adamw)  # it changes nothing if a float16 gradient overflowed
        self.scaler.update()
        self.schedule.step()
        self.adamw.zero_grad()
        return gradient_norm

    def _clip_gradients(self) -> torch.Tensor:
        groups = _split_by_sharding(parameter for parameter in self._trained if parameter.grad is not None)
        norms = [process_group.full_tensor(get_total_norm([parameter.grad for parameter in group])) for group in groups]
        total_norm = torch.linalg.vector_norm(torch.stack(norms))
        if self._max_grad_norm > 0:
            for group in groups:
                clip_grads_with_norm_(group, self._max_grad_norm, total_norm)
        return total_norm


def _split_by_sharding(parameters: Iterable[Any]) -> list[list[Any]]:
    """Returns the sharded and the plain parameters apart, as torch's fused operations can't take both at once."""
    groups: dict[bool, list[Any]] = {}
    for parameter in parameters:
        groups.setdefault(process_group.is_sharded(parameter), []).append(parameter)
    return list(groups.values())


def _parameter_groups(model: Any, weight_decay: float) -> list[dict[str, Any]]:
    """Returns AdamW's groups. A checkpoint's state is matched to them by position, so their order must not change."""
    decayed_names = set(get_parameter_names(model, [torch.nn.LayerNorm], _NOT_DECAYED))
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    decayed = [parameter for name, parameter in trained.items() if name in decayed_names]
    not_decayed = [parameter for name, parameter in trained.items() if name not in decayed_names]
    groups: list[dict[str, Any]] = [
        {"params": decayed, "weight_decay": weight_decay},
        {"params": not_decayed, "weight_decay": 0.0},
    ]
    if len(_split_by_sharding(trained.values())) == 1:
        return groups
    return [group | {"params": part} for group in groups for part in _split_by_sharding(group["params"])]
