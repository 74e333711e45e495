"""A text that is built from several columns."""

import re
from dataclasses import dataclass
from typing import Self

from webui.core.problems import error
from webui.data.layouts.cells import as_text, is_nested
from webui.data.records import BadRow
from webui.data.row import Row
from webui.data.sample import Sample

# {name} or {{name}}. Braces around a quote or a line break are JSON that the text shows, and stay as they are.
_PLACEHOLDER = re.compile(r"""\{\{([^{}"\n]+)\}\}|\{([^{}"\n]+)\}""")


@dataclass(frozen=True)
class Template:
    text: str
    columns: dict[str, str]  # by the placeholder that stands for each

    @classmethod
    def of(cls, written: str, sample: Sample) -> Self:
        text = written.replace("\\n", "\n")  # a line break is hard to type in a flag
        columns = {match[0]: sample.require((match[1] or match[2]).strip()) for match in _PLACEHOLDER.finditer(text)}
        if not columns:
            raise error("ambiguous_columns.template", file=sample.file, columns=sample.offered)
        return cls(text, columns)

    def filled(self, row: Row, role: str) -> str:
        """Returns the text with the row's cells in it. Braces within a cell stay text."""
        cells = {}
        for placeholder, column in self.columns.items():
            value = row.take_column(column)
            row.use_as(role, column)
            if is_nested(value):
                row.note("guessed_reading.json", value)
            cells[placeholder] = as_text(value)
        if not any(cell.strip() for cell in cells.values()):
            raise BadRow("no_question", column=", ".join(self.columns.values()))
        return _PLACEHOLDER.sub(lambda match: cells[match[0]], self.text)

    def __str__(self) -> str:
        return self.text.replace("\n", "\\n")
