"""The options of an update."""

from typing import Literal

from webui.core.fields import Encoding, Name, option
from webui.core.spec import UserJob
from webui.data.options import DataOptions, ReadingOptions, encoding_option


class UpdateSpec(UserJob, ReadingOptions):
    """Add rows or corrections to a deployment's data, train again, and switch if the new version is as good."""

    positional = "name"
    kind: Literal["update"] = "update"
    name: Name = option(..., "API name", "A deployment that is serving.", holds="text")
    data: str = option(..., "New rows", "With their answers. A row replaces an old one that asks the same.")
    encoding: Encoding | None = encoding_option()

    def reading(self) -> DataOptions:
        return DataOptions.model_validate(self.model_dump(include=set(DataOptions.model_fields)))
