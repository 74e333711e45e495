"""The options of a check."""

from pathlib import Path
from typing import Literal

from webui.core.fields import is_url, option
from webui.core.spec import ModelJob, thorough_option


class VerifySpec(ModelJob):
    """Check a model folder, or an OpenAI-compatible URL, against the adapter that it should match."""

    positional = "target"
    kind: Literal["verify"] = "verify"
    target: str = option(
        ..., "Model or URL", "A model in the workspace, a folder, or a URL that ends in /v1.", holds="model"
    )
    adapter: str | None = option(
        None, "Adapter", "The adapter that it should match, if it carries no reference.", holds="model"
    )
    base: str | None = option(None, "Base model", "By default the one that the adapter was trained on.", holds="model")
    data: str | None = option(None, "Data", "Questions to compare on, if the adapter carries no reference.")
    served_name: str | None = option(None, "API name", "The model to ask a URL for, if it has several.", holds="text")
    thorough: bool = thorough_option()

    @property
    def is_url(self) -> bool:
        return is_url(self.target)

    @property
    def job_name(self) -> str:
        return self.target if self.is_url else Path(self.target).name
