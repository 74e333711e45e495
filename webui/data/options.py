"""The options that say which rows to read, and how. Several kinds of job share them."""

from typing import Any, Literal

from pydantic import model_validator

from webui.core.fields import Amount, Encoding, Lines, Options, option

NO_COLUMN = "none"  # as a role's column, it turns the role off


def _role_option(title: str, content: str) -> Any:
    description = f"{content} By default found by its name; {NO_COLUMN} turns it off."
    return option(None, title, description, holds="text", group="roles")


def encoding_option() -> Any:
    return option(None, "Encoding", "Such as gbk or big5. By default told from the bytes.", holds="text")


class ColumnOptions(Options):
    """Which column of a source holds what. They describe one file, so the page clears them for the next."""

    prompt_column: str | None = option(None, "Question column", "By default found by its name.", holds="text")
    answer_column: str | None = option(None, "Answer column", "By default found by its name.", holds="text")
    header: Literal["yes", "no"] | None = option(
        None, "First row is a header", "In a CSV or Excel file. Without a header, the columns are 1, 2 and so on."
    )
    prompt_template: str | None = option(
        None,
        "Question from several columns",
        "A text with the columns' names in braces, such as: Subject: {subject}\\n{body}",
        holds="text",
        blank="none",
    )
    answer_fields: Lines = option(
        [], "Answer from several columns", "The answer becomes a JSON object with these keys.", holds="text"
    )
    system_column: str | None = _role_option("System prompt column", "Each row's system prompt.")
    context_column: str | None = _role_option("Context column", "A passage that the question is about.")
    choices_column: str | None = _role_option("Choices column", "The options of a multiple-choice question.")
    reasoning_column: str | None = _role_option("Reasoning column", "The reasoning before the answer.")
    history_column: str | None = _role_option("History column", "Earlier questions and answers, in pairs.")
    tools_column: str | None = _role_option("Tools column", "Tool definitions, as JSON.")
    images_column: str | None = _role_option("Images column", "The paths of a row's images.")
    rejected_column: str | None = _role_option("Worse answer column", "The rejected answer of a preference pair.")
    rating_column: str | None = _role_option("Good or bad column", "False marks an answer to avoid.")
    first_choice: Literal["0", "1"] | None = option(
        None,
        "First choice's number",
        "If the answers are numbers of choices. By default told from them.",
        group="roles",
    )

    @property
    def names_the_question(self) -> bool:
        return bool(self.prompt_column or self.prompt_template)

    @property
    def names_the_answer(self) -> bool:
        return bool(self.answer_column or self.answer_fields)

    @property
    def names_columns(self) -> bool:
        """Whether the user said where the question or the answer is, which overrides any guess of the layout."""
        return self.names_the_question or self.names_the_answer


class ReadingOptions(ColumnOptions):
    """How to read a source whose layout is not obvious."""

    data_part: str | None = option(
        None,
        "Part",
        "The sheet (or several, as A/B), the file in a folder or zip, or the dataset_info.json entry.",
        holds="text",
    )
    skip_bad_rows: bool = option(False, "Skip bad rows", "Go on even if more than a fifth of the rows are unusable.")


class DataOptions(ReadingOptions):
    """Which rows to train on, and how to read them."""

    data: str = option(..., "Data", "A table, JSON or text file, a zip, a folder, or a dataset's id on the hub.")
    raw_text: bool = option(False, "Raw text", "Learn the text itself, or the question column, with no chat template.")
    encoding: Encoding | None = encoding_option()
    data_rows: Amount | None = option(
        None, "Rows to take", "Of the main file. A count such as 1000, or a weight such as 0.5x or 2x.", holds="text"
    )
    mix: Lines = option(
        [],
        "More data",
        "Other sources, each as SOURCE, SOURCE#1000, SOURCE#2x, SOURCE::PART or SOURCE[[QUESTION->ANSWER]].",
        holds="source",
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
        may_be_swept=True,
    )

    @property
    def takes_prompts(self) -> bool:
        """Whether a row may lack its answer. Its conversation then ends with an empty one."""
        return False

    @property
    def uses_every_column(self) -> bool:
        """Whether each conversation keeps its row's values."""
        return False

    @property
    def keeps_table(self) -> bool:
        """Whether the table is to be written again. Blank rows then count, cells are kept, and answers are ignored."""
        return False

    @model_validator(mode="before")
    @classmethod
    def _identity_needs_no_file(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("identity_name"):
            return {"data": ""} | values
        return values


class PromptOptions(DataOptions):
    """Which rows to ask a model, and how to read them."""

    keeps_columns: bool = False

    @property
    def takes_prompts(self) -> bool:
        return True

    @property
    def uses_every_column(self) -> bool:
        return self.keeps_columns


class TableOptions(PromptOptions):
    """How to read a table that gets a model's replies as further columns."""

    @property
    def keeps_table(self) -> bool:
        return True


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
        None, "Length limit", "Longer rows are cut at this many tokens. By default no row is cut.", ge=2, group="memory"
    )
