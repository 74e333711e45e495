"""Models that can be built with random weights: a published config's sizes, and a tiny copy for a CPU."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from webui.system.children import child

TINY_SIZES = {
    "vocab_size": 512,
    "hidden_size": 128,  # any narrower, and a tuning moves log-probabilities far less than it does in a real model
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.1,  # with the usual 0.02, so narrow an output head can't make any token likely
}
TINY_LEARNING_RATE = 0.01


class RandomModel(BaseModel):
    name: str
    config: dict[str, Any]  # as in config.json
    learning_rate: float | None = None  # None leaves the choice to the training job


class BuildRequest(BaseModel):
    models: list[RandomModel]
    parent: Path
    device: str


QWEN3_SMALL = RandomModel(
    name="Qwen3-0.6B",
    config={
        "model_type": "qwen3",
        "vocab_size": 151_936,
        "hidden_size": 1024,
        "intermediate_size": 3072,
        "num_hidden_layers": 28,
        "num_attention_heads": 16,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "max_position_embeddings": 40_960,
        "rope_theta": 1_000_000,
        "tie_word_embeddings": True,
    },
)
QWEN3_TINY = RandomModel(name="tiny-Qwen3", config=QWEN3_SMALL.config | TINY_SIZES, learning_rate=TINY_LEARNING_RATE)


def build(models: list[RandomModel], parent: Path, device: str) -> None:
    """Writes each model that is not there yet to `parent / name`. A child does it, and so frees the device again."""
    missing = [
        model for model in {model.name: model for model in models}.values() if not (parent / model.name).exists()
    ]
    if not missing:
        return
    request = BuildRequest(models=missing, parent=parent, device=device)
    with child("webui.cli.selftest.builder", request.model_dump_json(), quiet=True) as builder:
        if builder.process.wait():
            raise builder.failure()
