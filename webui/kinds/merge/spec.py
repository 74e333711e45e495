"""The options of a merge."""

import re
from typing import Literal

from webui.core.fields import Lines, Name, option
from webui.core.spec import Dtype, ModelJob

_WEIGHTED = re.compile(r"(?P<adapter>.*?)\s*#\s*(?P<weight>-?\d{1,2}(?:\.\d*)?|-?\.\d+)", re.S)


def _with_weight(text: str) -> tuple[str, float]:
    """Splits ADAPTER#0.5. An adapter without a weight has 1."""
    match = _WEIGHTED.fullmatch(text)
    if match is None:
        return text, 1.0
    return match["adapter"], float(match["weight"])


class MergeSpec(ModelJob):
    """Merge an adapter into its base, then check the result."""

    positional = "adapter"
    kind: Literal["merge"] = "merge"
    adapter: str = option(..., "Adapter", "A training result, or any PEFT folder.", holds="model")
    name: Name = option(..., "Name", "What to call the result.", holds="text")
    base: str | None = option(None, "Base model", "By default the one that the adapter was trained on.", holds="model")
    dtype: Dtype | None = option(None, "Precision", "By default the base's, or a finer one if that would lose tuning.")
    original_weights: bool = option(
        False, "Into the original weights", "For QLoRA: not the 4-bit weights that it was trained against."
    )
    weight: float = option(1.0, "Weight", "The adapter's strength.", ge=-10, le=10)
    combine: Lines = option(
        [], "More adapters", "Others on the same base to add, each as ADAPTER or ADAPTER#0.5.", holds="model"
    )
    read_pickle: bool = option(
        False, "Convert adapter_model.bin", "Reads it with torch's weights-only loader, and keeps it as NAME-adapter."
    )

    @property
    def parts(self) -> list[tuple[str, float]]:
        """Returns each adapter with its weight."""
        return [(self.adapter, self.weight), *map(_with_weight, self.combine)]

    @property
    def combines(self) -> bool:
        """Returns whether this is more than a plain merge of one adapter at full strength."""
        return self.parts != [(self.adapter, 1)]

    def texts(self, field: str) -> list[str]:
        if field == "combine":
            return [adapter for adapter, _ in self.parts[1:]]
        return super().texts(field)

    @property
    def job_name(self) -> str:
        return self.name
