"""The options that say which rows to read, and how. Several kinds of job share them."""

from typing import Any

from pydantic import model_validator

from webui.core.fields import Amount, Encoding, Lines, Options, option


class ReadingOptions(Options):
    """How to read a source whose layout is not obvious."""

    data_part: str | None = option(
        None,
        "Part",
        "The sheet, the file in a folder or zip, or the dataset_info.json entry, if there are several.",
        holds="text",
    )
    prompt_column: str | None = option(
        None, "Question column", "Needed only when the columns are ambiguous.", holds="text"
    )
    answer_column: str | None = option(
        None, "Answer column", "Needed only when the columns are ambiguous.", holds="text"
    )
    skip_bad_rows: bool = option(False, "Skip bad rows", "Go on even if more than a fifth of the rows are unusable.")


class DataOptions(ReadingOptions):
    """Which rows to train on, and how to read them."""

    data: str = option(..., "Data", "A table, JSON or text file, a zip, a folder, or a dataset's id on the hub.")
    raw_text: bool = option(False, "Raw text", "Learn the text itself, or the question column, with no chat template.")
    encoding: Encoding | None = option(
        None, "Encoding", "Such as gbk or big5. By default told from the bytes.", holds="text"
    )
    data_rows: Amount | None = option(
        None, "Rows to take", "A count such as 1000, or a weight such as 0.5x or 2x.", holds="text"
    )
    mix: Lines = option(
        [], "More data", "Other sources, each as SOURCE, SOURCE#1000, SOURCE#2x or SOURCE::PART.", holds="source"
    )
    identity_name: str | None = option(
        None, "Model's name", "Adds rows that teach the model this name.", holds="text", blank="none"
    )
    identity_author: str | None = option(
        None, "Model's author", "Who it should say made it.", holds="text", blank="none"
    )
    identity_name_zh: str | None = option(None, "Name in Chinese", "By default the same name.", holds="text")
    identity_author_zh: str | None = option(None, "Author in Chinese", "By default the same author.", holds="text")
    identity_rows: int | None = option(
        None, "Identity rows", "By default a tenth of the other rows, from 100 to 1,000.", ge=1, le=1_000_000
    )
    system: str | None = option(
        None, "System prompt", "Given to every row that has none of its own.", holds="text", blank="none"
    )
    eval_fraction: float = option(
        0.1, "Held-out share", "Rows kept out of training, 500 at most.", ge=0, le=0.5, group="run"
    )
    eval_data: str | None = option(
        None,
        "Held-out data",
        "A source to take the held-out rows from, in place of a share.",
        holds="source",
        blank="none",
    )
    seed: int = option(
        42,
        "Seed",
        "Fixes the samples, the split, the order and the initial weights.",
        ge=0,
        lt=2**32,
        group="run",
        sweep_prefix="s",
    )

    @model_validator(mode="before")
    @classmethod
    def _identity_needs_no_file(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("identity_name"):
            return {"data": ""} | values
        return values


class TokenOptions(DataOptions):
    """Which rows to train on, and how they become tokens."""

    add_tokens: Lines = option(
        [], "New tokens", "Words or marks that each become one token, and are trained.", holds="text", group="adapter"
    )
    whole_images: bool = option(False, "Whole images", "Don't cut images into tiles. Far faster; small print is lost.")
    plain_template: bool = option(
        False, "Plain template", "Use a User:/Assistant: template in place of the model's own. For base models."
    )
    max_length: int | None = option(
        None, "Length limit", "Longer rows are cut at this many tokens. By default at most 4,096.", ge=2, group="memory"
    )
