"""Make every choice that the user left open."""

import math
from dataclasses import dataclass
from typing import Any

from webui.kinds.train.spec import PRESET_RANKS, TrainSpec


@dataclass(frozen=True)
class Preset:
    epochs: int
    least_steps: int  # a small file gets more epochs, or the adapter would barely move


PRESETS = {"quick": Preset(1, 20), "standard": Preset(2, 40), "thorough": Preset(4, 100)}
_MOST_EPOCHS = 10


@dataclass(frozen=True)
class Facts:
    rows: int
    hidden_size: int
    precision: str


def resolve(spec: TrainSpec, facts: Facts) -> TrainSpec:
    preset = PRESETS[spec.preset]
    per_epoch = math.ceil(facts.rows / spec.batch_size)
    epochs = spec.epochs or max(preset.epochs, min(_MOST_EPOCHS, math.ceil(preset.least_steps / per_epoch)))
    steps = spec.max_steps or math.ceil(epochs * per_epoch)
    rank = None if spec.method == "full" else spec.lora_rank or PRESET_RANKS[spec.preset]
    # A wider layer sums more updates, so it takes a smaller rate: 1e-3 at width 576, 1.5e-4 at 4,096.
    rate = min(1e-3, max(1e-4, 0.6 / facts.hidden_size)) / (1 if rank else 15) / (1 if spec.objective == "sft" else 10)
    rate *= min(1, spec.batch_size / 8) ** 0.5  # a small batch's gradient is noisier, and at the full rate can diverge
    eval_steps, keep_best = spec.eval_steps or max(5, math.ceil(steps / 6)), spec.keep_best or bool(spec.patience)
    return spec.changed(
        epochs=None if spec.max_steps else epochs,
        max_steps=steps,
        lora_rank=rank,
        # rsLoRA divides by the rank's root, so that one alpha suits every rank. This one gives LoRA's scale at 16.
        lora_alpha=rank and (spec.lora_alpha or (8.0 if spec.method == "rslora" else 2.0 * rank)),
        learning_rate=spec.learning_rate or float(f"{rate:.2g}"),
        precision=spec.precision or facts.precision,
        eval_steps=eval_steps,
        keep_best=keep_best,
        # The best can be kept only if every evaluation has its checkpoint.
        save_steps=eval_steps if keep_best else spec.save_steps or min(100, max(5, math.ceil(steps / 10))),
    )


def continuing(spec: TrainSpec, config: dict[str, Any], quantize: str | None) -> TrainSpec:
    """An adapter goes on in its own form, on the weights that it knows."""
    method = "dora" if config.get("use_dora") else "rslora" if config.get("use_rslora") else "lora"
    own = {
        "lora_rank": config.get("r"),
        "lora_alpha": config.get("lora_alpha"),
        "lora_dropout": config.get("lora_dropout", 0.0),
    }
    return spec.changed(**own, method=method, quantize=spec.quantize or quantize or "none")


def leaner(asked: TrainSpec, tried: TrainSpec, longest: int) -> TrainSpec | None:
    """Smaller passes for the same batch, and then checkpointing. What the user set stays, and machines must agree."""
    if tried.pass_tokens is None or tried.nodes > 1:
        return None
    tokens = max(longest, min(tried.pass_tokens, tried.batch_size * longest) // 2)
    if tokens < tried.pass_tokens and not (asked.pass_tokens or asked.gradient_accumulation):
        return tried.changed(pass_tokens=tokens)
    if tried.activation_checkpointing == "off" and not asked.activation_checkpointing:
        return tried.changed(activation_checkpointing="on")
    return None
