"""What every layout provides."""

from abc import ABC, abstractmethod
from typing import Self

from webui.core.i18n import Translator
from webui.core.problems import Problem
from webui.data.conversation import Conversation
from webui.data.options import DataOptions
from webui.data.row import Row
from webui.data.sample import Sample


class Layout(ABC):
    """A way in which rows hold conversations. An instance knows the columns of one file."""

    @classmethod
    @abstractmethod
    def match(cls, sample: Sample, options: DataOptions) -> Self | None:
        """Returns the layout for a file that begins with these rows, or None if the file has another layout.

        Raises a `ProblemError` if the file has this layout, but the user must say which column is which.
        """

    @abstractmethod
    def read(self, row: Row) -> Conversation:
        """Returns the row as a conversation, or raises `BadRow`. `assemble` does what most layouts share."""

    @abstractmethod
    def describe(self, rows: int, words: Translator) -> str:
        """Returns a sentence that tells the user how the rows were understood."""

    def doubts(self, sample: Sample) -> list[Problem]:
        """Returns a warning for each part of the reading that is a guess."""
        return []
