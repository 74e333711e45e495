"""Rows of text that is learned as it stands, with no chat template."""

from dataclasses import dataclass
from typing import Self

from webui.core.i18n import Translator
from webui.core.problems import error
from webui.data import columns
from webui.data.conversation import Conversation
from webui.data.layouts.cells import as_text, is_nested
from webui.data.layouts.layout import Layout
from webui.data.layouts.template import Template
from webui.data.options import DataOptions
from webui.data.records import BadRow
from webui.data.row import Row
from webui.data.sample import Sample


@dataclass(frozen=True)
class RawText(Layout):
    source: str | Template  # a column, or a template over several

    @classmethod
    def match(cls, sample: Sample, options: DataOptions) -> Self | None:
        content = [name for name in sample.names if not (columns.is_auxiliary(name) or columns.is_bookkeeping(name))]
        if options.names_columns or [columns.normal(name) for name in content] != ["text"]:
            return None
        return None if sample.mostly(content[0], is_nested) else cls(content[0])

    @classmethod
    def chosen(cls, sample: Sample, options: DataOptions) -> Self:
        """Returns the layout for a file that the user wants read as raw text."""
        if options.prompt_template:
            return cls(Template.of(options.prompt_template, sample))
        if options.prompt_column:
            return cls(sample.require(options.prompt_column))
        content = [name for name in sample.names if not columns.is_identifier(name)]
        column = sample.named("text") or (content[0] if len(content) == 1 else None)
        if column is None:
            raise error("ambiguous_columns.text", file=sample.file, columns=sample.offered)
        return cls(column)

    def read(self, row: Row) -> Conversation:
        if isinstance(self.source, Template):
            return Conversation([], text=self.source.filled(row, "text"))
        value = row.take_column(self.source)
        text = as_text(value)
        if not text.strip():
            raise BadRow("no_text", column=self.source)
        row.use_as("text", self.source)
        if is_nested(value):
            row.note("guessed_reading.json", value)
        return Conversation([], text=text)

    def describe(self, rows: int, words: Translator) -> str:
        return words("ui.data.text", rows=rows, column=self.source)
