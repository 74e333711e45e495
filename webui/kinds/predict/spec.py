"""The options of a job that runs a model over a table."""

from pathlib import Path
from typing import Literal

from webui.core.fields import Encoding, as_name, option
from webui.core.spec import ModelJob, target_option
from webui.data.options import ColumnOptions, TableOptions, encoding_option

# They say how a file is read, and mean nothing where it needs no answers.
_OF_ANSWERS = ("answer_column", "answer_fields", "reasoning_column", "rejected_column", "rating_column", "first_choice")


class PredictSpec(ModelJob, ColumnOptions):
    """Run a model over a table, and write the table again with its replies and their confidence."""

    positional = "model"
    kind: Literal["predict"] = "predict"
    model: str = option(..., "Model", "A model, an adapter or a deployment.", holds="model")
    data: str = option(..., "Table", "Any file that Train takes. It needs no answers.")
    output: str | None = option(
        None, "Save as", "A new .csv, .xlsx, .jsonl or .parquet file. By default one among the workspace's data."
    )
    format: Literal["csv", "xlsx", "jsonl", "parquet"] | None = option(
        None, "Format", "By default that of the output's name, or else the table's own."
    )
    target_accuracy: float | None = target_option("Rows that it is not sure enough of are marked unsure.")
    data_part: str | None = option(None, "Part", "The sheet, or the file in a folder or zip.", holds="text")
    encoding: Encoding | None = encoding_option()
    max_tokens: int = option(1024, "Longest reply", "In tokens. A row whose reply reaches it gets none.", ge=1)
    language: Literal["en", "zh"] | None = option(None, "Language", "Of the reason why a row failed. By default yours.")

    @classmethod
    def options(cls) -> list[str]:
        return [name for name in super().options() if name not in _OF_ANSWERS]

    def reading(self) -> TableOptions:
        return TableOptions.model_validate(self.model_dump(include=set(TableOptions.model_fields)))

    @property
    def job_name(self) -> str:
        return as_name(Path(self.data).stem)
