"""Make every choice that the user left open. Those that depend on memory are made in `memory/`."""

import math
from dataclasses import dataclass
from typing import Any

from webui.training.config import PRESET_RANKS, TrainSpec
from webui.training.objective_traits import objective_traits


@dataclass(frozen=True)
class Preset:
    epochs: int
    min_steps: int  # a small file gets more epochs, or the adapter would barely move


PRESETS = {
    "quick": Preset(epochs=1, min_steps=20),
    "standard": Preset(epochs=2, min_steps=40),
    "thorough": Preset(epochs=4, min_steps=100),
}
# Labels, JSON and calls are right more often for long after free text would have begun to overfit.
PRESETS_FOR_EXACT_ANSWERS = {
    "quick": Preset(epochs=1, min_steps=40),
    "standard": Preset(epochs=3, min_steps=200),
    "thorough": Preset(epochs=5, min_steps=400),
}
_MAX_EPOCHS = 10

# A wider layer sums more updates, and smaller weights are changed more by each. Both of LoRA's matrices grow with the
# rate, hence the root. It gives 1.8e-3 for SmolLM2-135M, and 4.4e-4 for Granite 4.0 (350M).
_RATE_FACTOR = 0.1
_USUAL_WEIGHT_SCALE = 0.02
_MIN_RATE = 1e-4
_MAX_RATE = 2e-3
_FULL_TUNING_RATE_DIVISOR = 25
_USUAL_BATCH_SIZE = 8  # a smaller batch's gradient is noisier, and at the full rate can diverge
_MAX_BATCH_GAIN = 2  # which a batch of 128 reaches

# With one alpha, one learning rate suits every rank. rsLoRA's gives LoRA's scale at rank 16.
_LORA_ALPHA = 32.0
_RSLORA_ALPHA = 8.0

_EVALUATIONS_PER_RUN = 6
_CHECKPOINTS_PER_RUN = 10
_MIN_STEPS_BETWEEN = 5  # evaluations, or checkpoints
_MAX_STEPS_BETWEEN_CHECKPOINTS = 100


@dataclass(frozen=True)
class TrainingFacts:
    rows: int
    hidden_size: int
    precision: str
    weight_scale: float | None = None  # the root mean square of the base's weights
    has_exact_answers: bool = False


def resolve(spec: TrainSpec, facts: TrainingFacts) -> TrainSpec:
    """Returns the spec with its steps, its adapter's size, its learning rate and its intervals filled in."""
    steps_per_epoch = math.ceil(facts.rows / spec.batch_size)
    presets = PRESETS_FOR_EXACT_ANSWERS if facts.has_exact_answers else PRESETS
    epochs = spec.epochs or _default_epochs(presets[spec.fixed_preset], steps_per_epoch)
    steps = spec.max_steps or math.ceil(epochs * steps_per_epoch)

    rank = None
    alpha = None
    if spec.method != "full":
        rank = spec.lora_rank or PRESET_RANKS[spec.fixed_preset]
        default_alpha = _RSLORA_ALPHA if spec.method == "rslora" else _LORA_ALPHA
        alpha = spec.lora_alpha or default_alpha

    keep_best = spec.keep_best or bool(spec.patience)
    eval_steps = spec.eval_steps or _interval(steps, _EVALUATIONS_PER_RUN)
    if keep_best:
        save_steps = eval_steps  # the best can be kept only if every evaluation has its checkpoint
    else:
        save_steps = spec.save_steps or min(_MAX_STEPS_BETWEEN_CHECKPOINTS, _interval(steps, _CHECKPOINTS_PER_RUN))

    return spec.changed(
        epochs=None if spec.max_steps else epochs,
        max_steps=steps,
        lora_rank=rank,
        lora_alpha=alpha,
        learning_rate=spec.learning_rate or _default_learning_rate(spec, facts),
        precision=spec.precision or facts.precision,
        eval_steps=eval_steps,
        keep_best=keep_best,
        save_steps=save_steps,
    )


def _default_epochs(preset: Preset, steps_per_epoch: int) -> int:
    epochs_for_min_steps = math.ceil(preset.min_steps / steps_per_epoch)
    return max(preset.epochs, min(_MAX_EPOCHS, epochs_for_min_steps))


def _interval(steps: int, times_per_run: int) -> int:
    return max(_MIN_STEPS_BETWEEN, math.ceil(steps / times_per_run))


def _default_learning_rate(spec: TrainSpec, facts: TrainingFacts) -> float:
    rate = _RATE_FACTOR * math.sqrt((facts.weight_scale or _USUAL_WEIGHT_SCALE) / facts.hidden_size)
    rate = min(_MAX_RATE, max(_MIN_RATE, rate))
    if spec.method == "full":
        rate /= _FULL_TUNING_RATE_DIVISOR
    rate /= objective_traits()[spec.objective].learning_rate_divisor
    batch_ratio = spec.batch_size / _USUAL_BATCH_SIZE
    rate *= batch_ratio**0.5 if batch_ratio < 1 else min(_MAX_BATCH_GAIN, batch_ratio**0.25)
    return float(f"{rate:.2g}") * spec.learning_rate_factor


def continuing(spec: TrainSpec, adapter_config: dict[str, Any], quantize: str | None) -> TrainSpec:
    """Returns the spec for training an adapter further: in its own form, and on the weights that it knows."""
    if adapter_config.get("use_dora"):
        method = "dora"
    elif adapter_config.get("use_rslora"):
        method = "rslora"
    else:
        method = "lora"
    return spec.changed(
        method=method,
        lora_rank=adapter_config.get("r"),
        lora_alpha=adapter_config.get("lora_alpha"),
        lora_dropout=adapter_config.get("lora_dropout", 0.0),
        quantize=spec.quantize or quantize or "none",
    )


def with_less_memory(request: TrainSpec, tried: TrainSpec, longest: int) -> TrainSpec | None:
    """Returns what to try after memory ran out: smaller micro-batches, and then activation checkpointing.

    What the user set is never changed. Nor is anything on several machines, as they must agree.
    """
    if tried.pass_tokens is None or tried.nodes > 1:
        return None
    tokens_in_use = min(tried.pass_tokens, tried.batch_size * longest)
    fewer_tokens = max(longest, tokens_in_use // 2)
    user_set_size = request.pass_tokens or request.gradient_accumulation
    refills_memory = tried.activation_checkpointing == "partial"  # a smaller micro-batch would only recompute less
    if fewer_tokens < tried.pass_tokens and not user_set_size and not refills_memory:
        return tried.changed(pass_tokens=fewer_tokens)
    if tried.activation_checkpointing != "on" and not request.activation_checkpointing:
        return tried.changed(activation_checkpointing="on")
    return None
