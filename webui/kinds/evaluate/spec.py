"""The options of an evaluation."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from webui.core.fields import Url, is_url, option
from webui.core.spec import ModelJob
from webui.data.options import DataOptions, ReadingOptions
from webui.data.scorers.registry import scorers
from webui.evaluation.summary import JUDGE

NO_TEACHER = "none"

if TYPE_CHECKING:
    Metric = str
else:
    Metric = Literal[(*scorers(), JUDGE)]


class EvalSpec(ModelJob, ReadingOptions):
    """Score a model's answers beside its base's, on a file or on its run's held-out rows."""

    positional = "model"
    kind: Literal["eval"] = "eval"
    model: str = option(..., "Model", "A model, an adapter, a deployment, or a URL that ends in /v1.", holds="model")
    data: str | None = option(None, "Data", "Questions with their answers. By default its run's held-out rows.")
    base: str | None = option(None, "Compare with", "By default the model that it was trained from.", holds="model")
    teacher: str | None = option(
        None,
        "Teacher",
        "Set beside both. By default the one that it learned from, unless that is a URL. none leaves it out.",
        holds="model",
    )
    metric: Metric | None = option(None, "Main score", "By default the one that suits the answers.")
    max_tokens: int | None = option(None, "Longest reply", "By default from each expected answer.", ge=1)
    judge_url: Url | None = option(
        None, "Judge's URL", "An OpenAI-compatible API. It is sent the rows and replies.", holds="host", blank="none"
    )
    judge_model: str | None = option(None, "Judge's model", "Needed if the URL has several.", holds="text")
    served_name: str | None = option(None, "API name", "The model to ask a URL for, if it has several.", holds="text")
    limit: int | None = option(None, "Rows", "Ask only this many, from the start.", ge=1)
    system: str | None = option(
        None, "System prompt", "By default the one that it was trained with.", holds="text", blank="none"
    )
    tasks: str | None = option(
        None,
        "Public benchmarks",
        "Tasks of lm-evaluation-harness, with commas between, such as gsm8k,hellaswag.",
        holds="text",
        blank="none",
    )
    task_folder: str | None = option(
        None, "Your own tasks", "A folder of the harness's task files. They may run code.", holds="code", blank="none"
    )

    @property
    def task_names(self) -> list[str]:
        return (self.tasks or "").replace(",", " ").replace("，", " ").split()

    def reading(self) -> DataOptions:
        """Returns the options with which its data is read."""
        shared = self.model_dump(include=set(DataOptions.model_fields))
        return DataOptions.model_validate(shared | {"data": self.data or ""})

    @property
    def job_name(self) -> str:
        return self.model if is_url(self.model) else Path(self.model).name
