"""What every layout provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from webui.core.i18n import Words
from webui.data.conversation import Conversation
from webui.data.options import DataOptions

Row = dict[str, Any]  # a record, with its column names passed through `columns.normal`
FindImage = Callable[[Any], str]  # takes an image as a row gives it, and returns where it is


class Layout(ABC):
    """A way in which rows hold conversations. An instance knows the columns of one file."""

    @classmethod
    @abstractmethod
    def match(cls, names: list[str], options: DataOptions, file: str) -> Self | None:
        """Returns the layout for columns with these names, or None if the file has another layout.

        Raises a `ProblemError` if the file has this layout, but the user must say which column is which.
        """

    @abstractmethod
    def read(self, row: Row, find_image: FindImage) -> Conversation:
        """Returns the row as a conversation, or raises `BadRow`. `assemble` does what most layouts share."""

    @abstractmethod
    def describe(self, rows: int, words: Words) -> str:
        """Returns a sentence that tells the user how the rows were understood."""


def user_named_columns(options: DataOptions) -> bool:
    """Returns whether the user chose a column, which overrides any guess from the columns' names."""
    return bool(options.prompt_column or options.answer_column)
