"""Put a LoRA adapter on a model."""

from collections.abc import Sequence
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners import lora
from transformers import set_seed
from transformers.pytorch_utils import Conv1D

from webui.core.problems import error
from webui.kinds.train.spec import TrainSpec
from webui.models.quantised import is_linear
from webui.models.shape import expert_rank
from webui.models.sizes import Sizes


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


def _chosen(names: list[str], wanted: str | None) -> list[str]:
    """Those that end with one of the wanted names. `experts` stands for all of theirs."""
    if not wanted:
        return names
    wishes = wanted.replace(",", " ").replace("，", " ").split() or [wanted]
    found = set()
    for wish in wishes:
        if wish == "experts":
            matches = [name for name in names if ".experts." in name]
        else:
            matches = [name for name in names if f".{name}".endswith(f".{wish}")]
        if not matches:
            known = ", ".join(sorted({name.rpartition(".")[2] for name in names}))
            raise error("invalid_option.targets", value=wish, known=known)
        found.update(matches)
    return sorted(found)


def _stacked_experts(model: Any, decoder: set[Any]) -> list[str]:
    """transformers keeps a block's experts in parameters of three axes, which are no linear layers."""
    return [
        f"{name}.{own}"
        for name, module in model.named_modules()
        if module in decoder and name.endswith(".experts")
        for own, parameter in module.named_parameters(recurse=False)
        if parameter.ndim == 3
    ]


def _expert_settings(model: Any, spec: TrainSpec, parameters: list[str]) -> dict[str, Any]:
    """A smaller rank for each expert, at the same scale as the other layers."""
    if not parameters:
        return {}
    assert spec.lora_rank and spec.lora_alpha
    rank = expert_rank(spec.lora_rank, Sizes(model.config.get_text_config().to_dict()).active_experts)
    share = rank / spec.lora_rank
    alpha = spec.lora_alpha * (share**0.5 if spec.method == "rslora" else share)
    patterns = {".".join(name.split(".")[-2:]) for name in parameters}
    return {
        "target_parameters": parameters,
        "rank_pattern": dict.fromkeys(sorted(patterns), rank),
        "alpha_pattern": dict.fromkeys(sorted(patterns), alpha),
    }


def add_adapter(model: Any, spec: TrainSpec, tokens: Sequence[int] = (), with_experts: bool = False) -> Any:
    """The embeddings of `tokens` are trained with it."""
    # Text never reaches a composite model's vision and audio towers, so they get no adapter.
    decoder = set(model.get_decoder().modules()) - {model.get_output_embeddings()}
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if layer in decoder and (is_linear(layer) or isinstance(layer, Conv1D))
    }
    chosen = _chosen([*layers, *(_stacked_experts(model, decoder) if with_experts else ())], spec.lora_targets)
    targets = [name for name in chosen if name in layers]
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
        fan_in_fan_out=any(isinstance(layers[name], Conv1D) for name in targets),
        **_expert_settings(model, spec, [name for name in chosen if name not in layers]),
    )
    # By exact type: a quantised layer is a Linear too, and has a LoRA layer of its own.
    if all(type(layers[name]) is torch.nn.Linear for name in targets):
        config._register_custom_module({torch.nn.Linear: _LeanLinear})
    return get_peft_model(model, config)
