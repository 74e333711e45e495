"""Rows of text that is learned as it stands, with no chat template."""

from dataclasses import dataclass
from typing import Self

from webui.core.i18n import Words
from webui.data import columns
from webui.data.conversation import Conversation
from webui.data.layouts.cells import as_text
from webui.data.layouts.layout import FindImage, Layout, Row, user_named_columns
from webui.data.options import DataOptions
from webui.data.records import BadRow


@dataclass(frozen=True)
class RawText(Layout):
    column: str

    @classmethod
    def match(cls, names: list[str], options: DataOptions, file: str) -> Self | None:
        if options.raw_text or (not user_named_columns(options) and columns.is_raw_text(names)):
            return cls(columns.choose_text(names, options.prompt_column, file))
        return None

    def read(self, row: Row, find_image: FindImage) -> Conversation:
        text = as_text(row.get(columns.normal(self.column)))
        if not text.strip():
            raise BadRow("no_text", column=self.column)
        return Conversation([], text=text)

    def describe(self, rows: int, words: Words) -> str:
        return words("ui.data.text", rows=rows)
