"""The models that the Train tab offers first. Any other hub id or folder can be typed in."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Suggestion:
    id: str
    billions: float  # parameters
    note: str  # a key under "catalog" in locales/*/ui.yaml


SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALLEST_WITH_TOOLS = "ibm-granite/granite-4.0-350m"

# Open licences, no custom code, and a chat template that answers without a thinking phase by default.
CATALOG = (
    Suggestion(SMALLEST, 0.135, "cpu"),
    Suggestion("HuggingFaceTB/SmolLM2-360M-Instruct", 0.36, "cpu_slow"),
    Suggestion("Qwen/Qwen3.5-0.8B", 0.9, "gpu_6"),
    Suggestion("Qwen/Qwen3.5-2B", 2.3, "gpu_10"),
    Suggestion("Qwen/Qwen3-4B-Instruct-2507", 4.0, "gpu_16"),
    Suggestion("google/gemma-4-E4B-it", 8.0, "gpu_24"),
)


_MAX_DEFAULT_BILLIONS = 4
# A rough guess at what training takes, with room to spare.
_GB_PER_BILLION = 2.5
_OVERHEAD_GB = 4


def default_model(gpu_bytes: int) -> str:
    """Returns the largest suggestion, up to 4B, that trains on a GPU of this size. Without a GPU, pass 0."""
    for model in reversed(CATALOG):
        needed_bytes = (_GB_PER_BILLION * model.billions + _OVERHEAD_GB) * 1e9
        if model.billions <= _MAX_DEFAULT_BILLIONS and needed_bytes <= gpu_bytes:
            return model.id
    return SMALLEST
