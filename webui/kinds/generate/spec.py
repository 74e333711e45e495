"""The options of a job in which a teacher writes the answers."""

import re
from typing import Literal

from webui.core.fields import Encoding, Name, option
from webui.core.spec import ModelJob
from webui.data.options import PromptOptions, ReadingOptions, encoding_option

TRIAL_ROWS = 10


class GenerateSpec(ModelJob, ReadingOptions):
    """Have a teacher model label texts, answer them, or write questions about documents."""

    kind: Literal["generate"] = "generate"
    teacher: str = option(
        ..., "Teacher", "A model, a deployment, or a URL that ends in /v1. A URL is sent your rows.", holds="model"
    )
    data: str = option(..., "Data", "A file of texts, or documents: PDF, Word, Markdown or HTML.")
    name: Name = option(..., "Name", "What to call the file that it writes.", holds="text")
    task: Literal["label", "answer", "questions"] | None = option(
        None, "Task", "By default label if there are labels, questions for documents, and else answer."
    )
    labels: str | None = option(
        None, "Labels", "With commas between, or one on each line. Each row gets one.", holds="text", blank="none"
    )
    instruction: str | None = option(
        None, "Instruction", "What the teacher is to do, such as what each label means.", holds="text", blank="none"
    )
    json_schema: str | None = option(
        None, "JSON schema", "Each answer must follow it. Give the schema itself.", holds="text", blank="none"
    )
    rows: int | None = option(None, "Rows", "Ask only this many, from the start. Try 10 first.", ge=1, blank="none")
    served_name: str | None = option(None, "API name", "The model to ask a URL for, if it has several.", holds="text")
    max_tokens: int = option(1024, "Longest reply", "In tokens. A reply that reaches it is left out.", ge=1)
    concurrency: int | None = option(
        None,
        "Requests at once",
        "By default 16, or up to 64 for a model that the job loads. Lower it if a server throttles.",
        ge=1,
        le=256,
    )
    encoding: Encoding | None = encoding_option()

    @property
    def label_names(self) -> list[str]:
        text = (self.labels or "").strip()
        parts = text.splitlines() if "\n" in text else re.split("[,，、]", text)
        names = (part.strip().rstrip(",，、") for part in parts)
        return list(dict.fromkeys(name for name in names if name))

    def reading(self) -> PromptOptions:
        """Returns the options with which its data is read, unless that is documents."""
        return PromptOptions.model_validate(self.model_dump(include=set(PromptOptions.model_fields)))

    @property
    def job_name(self) -> str:
        return self.name
