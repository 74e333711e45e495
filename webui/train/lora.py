"""Put a LoRA adapter on a model."""

from collections.abc import Sequence
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners import lora
from transformers import set_seed
from transformers.pytorch_utils import Conv1D

from webui.models.quantised import is_linear
from webui.problems import error
from webui.specs import TrainSpec


class _LeanLinear(lora.Linear):
    """PEFT's layer, with the update added in place and scaled while it is narrow. That spares three passes over the
    output each way, which on a small model take longer than the adapter's products."""

    def forward(self, x: torch.Tensor, *others: Any, **settings: Any) -> torch.Tensor:
        if others or settings or self.disable_adapters or self.merged or self.lora_variant:
            return super().forward(x, *others, **settings)
        rows = x.reshape(-1, x.shape[-1])
        output = self.base_layer(rows)
        for name in self.active_adapters:
            down, up = (each[name].weight.to(output.dtype) for each in (self.lora_A, self.lora_B))
            narrow = self.lora_dropout[name](rows.to(output.dtype)) @ down.T * self.scaling[name]
            output = output.addmm_(narrow, up.T.contiguous())  # in this layout, its backward pass takes half the time
        return output.view(*x.shape[:-1], -1)


def add_adapter(model: Any, spec: TrainSpec, tokens: Sequence[int] = ()) -> Any:
    """The embeddings of `tokens` are trained with it."""
    # Text never reaches a composite model's vision and audio towers, so they get no adapter.
    decoder = set(model.get_decoder().modules()) - {model.get_output_embeddings()}
    layers = {name: each for name, each in model.named_modules() if is_linear(each) or isinstance(each, Conv1D)}
    targets = [name for name, layer in layers.items() if layer in decoder]
    if spec.lora_targets:
        wishes = spec.lora_targets.replace(",", " ").replace("，", " ").split() or [spec.lora_targets]
        matches = {wish: [name for name in targets if f".{name}".endswith(f".{wish}")] for wish in wishes}
        if unknown := [wish for wish, names in matches.items() if not names]:
            known = ", ".join(sorted({name.rpartition(".")[2] for name in targets}))
            raise error("invalid_option.targets", value=unknown[0], known=known)
        targets = sorted({name for names in matches.values() for name in names})
    ends = (model.get_input_embeddings(), model.get_output_embeddings())
    ends = ends[: 1 if ends[0].weight is ends[1].weight else 2]  # PEFT follows a tie by itself
    set_seed(spec.seed)
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=spec.lora_rank,
        lora_alpha=spec.lora_alpha,
        lora_dropout=spec.lora_dropout,
        target_modules=targets,
        use_dora=spec.method == "dora",
        use_rslora=spec.method == "rslora",
        trainable_token_indices={name: [*tokens] for name, each in model.named_modules() if each in ends}
        if tokens
        else None,
        fan_in_fan_out=isinstance(layers[targets[0]], Conv1D),
    )
    # By exact type: a quantised layer is a Linear too, and has a LoRA layer of its own.
    if all(type(layers[name]) is torch.nn.Linear for name in targets):
        config._register_custom_module({torch.nn.Linear: _LeanLinear})
    return get_peft_model(model, config)
