"""Put a LoRA adapter on a model."""

from collections.abc import Sequence
from typing import Any

from peft import LoraConfig, get_peft_model
from transformers import set_seed
from transformers.pytorch_utils import Conv1D

from webui.core.problems import error
from webui.models.mixture.experts import keep_adapters_apart
from webui.models.quantized import is_linear
from webui.models.size.shape import expert_rank
from webui.models.size.sizes import loaded_sizes
from webui.training.config import TrainSpec


def add_adapter(model: Any, spec: TrainSpec, tokens: Sequence[int] = (), with_experts: bool = False) -> Any:
    """Returns the model with a new adapter. The embeddings of `tokens` are trained with it."""
    # Text never reaches a composite model's vision and audio towers, so they get no adapter.
    decoder_modules = set(model.get_decoder().modules()) - {model.get_output_embeddings()}
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if layer in decoder_modules and (is_linear(layer) or isinstance(layer, Conv1D))
    }
    expert_parameters = _stacked_experts(model, decoder_modules) if with_experts else []
    targets = _choose_targets([*layers, *expert_parameters], spec.lora_targets)
    target_layers = [name for name in targets if name in layers]
    target_experts = [name for name in targets if name not in layers]

    set_seed(spec.seed)
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=spec.lora_rank,
        lora_alpha=spec.lora_alpha,
        lora_dropout=spec.lora_dropout,
        target_modules=target_layers,
        use_dora=spec.method == "dora",
        use_rslora=spec.method == "rslora",
        trainable_token_indices=_trainable_tokens(model, tokens),
        fan_in_fan_out=any(isinstance(layers[name], Conv1D) for name in target_layers),
        **_expert_settings(model, spec, target_experts),
    )
    tuned = get_peft_model(model, config)
    keep_adapters_apart(tuned)
    return tuned


def _choose_targets(names: list[str], lora_targets: str | None) -> list[str]:
    """Returns the names that end with one of the user's targets. `experts` stands for all of the experts' names."""
    if not lora_targets:
        return names
    targets = lora_targets.replace(",", " ").replace("，", " ").split() or [lora_targets]
    chosen = set()
    for target in targets:
        if target == "experts":
            matches = [name for name in names if ".experts." in name]
        else:
            matches = [name for name in names if f".{name}".endswith(f".{target}")]
        if not matches:
            known = sorted({name.rpartition(".")[2] for name in names})
            raise error("invalid_option.targets", value=target, known=", ".join(known))
        chosen.update(matches)
    return sorted(chosen)


def _trainable_tokens(model: Any, tokens: Sequence[int]) -> dict[str, list[int]] | None:
    """Returns the tokens to train, by the name of each layer that has an embedding of them."""
    if not tokens:
        return None
    embedding = model.get_input_embeddings()
    head = model.get_output_embeddings()
    layers = [embedding] if head.weight is embedding.weight else [embedding, head]  # PEFT follows a tie by itself
    return {name: list(tokens) for name, layer in model.named_modules() if layer in layers}


def _stacked_experts(model: Any, decoder_modules: set[Any]) -> list[str]:
    """Returns the names of the experts' weights, which transformers stacks in parameters of three axes."""
    names = []
    for module_name, module in model.named_modules():
        if module in decoder_modules and module_name.endswith(".experts"):
            parameters = module.named_parameters(recurse=False)
            names += [f"{module_name}.{name}" for name, parameter in parameters if parameter.ndim == 3]
    return names


def _expert_settings(model: Any, spec: TrainSpec, parameter_names: list[str]) -> dict[str, Any]:
    """Returns the settings that give each expert a smaller rank, at the same scale as the other layers."""
    if not parameter_names:
        return {}
    assert spec.lora_rank and spec.lora_alpha
    active_experts = loaded_sizes(model).active_experts
    rank = expert_rank(spec.lora_rank, active_experts)
    rank_share = rank / spec.lora_rank
    alpha_share = rank_share**0.5 if spec.method == "rslora" else rank_share
    patterns = sorted({".".join(name.split(".")[-2:]) for name in parameter_names})  # such as experts.down_proj
    return {
        "target_parameters": parameter_names,
        "rank_pattern": dict.fromkeys(patterns, rank),
        "alpha_pattern": dict.fromkeys(patterns, spec.lora_alpha * alpha_share),
    }
