"""Make every choice that the user left open."""

import math
from dataclasses import dataclass

from webui.specs import TrainSpec


@dataclass(frozen=True)
class Preset:
    epochs: int
    least_steps: int  # a small file gets more epochs, or the adapter would barely move
    rank: int


PRESETS = {"quick": Preset(1, 20, 8), "standard": Preset(2, 40, 16), "thorough": Preset(4, 100, 32)}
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
    rank = spec.lora_rank or preset.rank
    return spec.changed(
        epochs=None if spec.max_steps else epochs,
        max_steps=steps,
        lora_rank=rank,
        lora_alpha=spec.lora_alpha or 2.0 * rank,
        # A wider layer sums more updates, so it takes a smaller rate: 1e-3 at width 576, 1.5e-4 at 4,096.
        learning_rate=spec.learning_rate or float(f"{min(1e-3, max(1e-4, 0.6 / facts.hidden_size)):.2g}"),
        precision=spec.precision or facts.precision,
        eval_steps=spec.eval_steps or max(5, math.ceil(steps / 6)),
        save_steps=spec.save_steps or min(100, max(5, math.ceil(steps / 10))),
    )
