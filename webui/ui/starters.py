"""The samples that the Train tab offers. Their rows are model-written."""

from webui.data.dataset import SAMPLE, STARTERS
from webui.models.catalog import SMALLEST, SMALLEST_WITH_TOOLS
from webui.training.config import TrainSpec

STARTER_OPTIONS = {
    "tickets": {"data": str(SAMPLE)},
    "orders": {"data": str(STARTERS / "orders.jsonl")},
    "tools": {"data": str(STARTERS / "shop-tools.jsonl")},
    "identity": {"data": "", "identity_name": "小图", "identity_author": "星河图书馆"},
}
_BEYOND_THE_SMALLEST = ("tools", "identity")  # it has no tool calls, and next to no Chinese


def starter_spec(name: str, model: str | None) -> TrainSpec:
    """Returns a quick training on the chosen base, or on the smallest that can learn this sample."""
    model = model or SMALLEST
    if model == SMALLEST and name in _BEYOND_THE_SMALLEST:
        model = SMALLEST_WITH_TOOLS
    return TrainSpec.model_validate({"name": name, "model": model, "preset": "quick", **STARTER_OPTIONS[name]})
